"""Dim frames, against the best Gaussian blur."""

import numpy as np
import pytest
from scipy import ndimage

import surenet


def mse(a, b):
    return np.mean(np.square(a - b))


def best_blur(noisy, clean):
    return min(mse(ndimage.gaussian_filter(noisy, s), clean) for s in np.geomspace(0.5, 20, 14))


@pytest.mark.parametrize(
    ("peak", "read", "stated"),
    [(1, 0, False), (1, 1.6, True), (4, 1.6, False), (4, 5, True), (20, 1.6, False)],
)
def test_a_dim_frame_beats_the_best_blur_and_keeps_its_mean(photo, rng, peak, read, stated):
    clean = photo / photo.max() * peak
    noisy = rng.poisson(clean) + rng.normal(0, read, clean.shape)
    noise = surenet.noise.PoissonGaussian(2, 100, 2 * read) if stated else None
    result = (surenet.denoise(100 + 2 * noisy, noise=noise) - 100) / 2
    assert mse(result, clean) < 10**-0.03 * best_blur(noisy, clean)
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.005)


def test_every_method_comes_near_that_blur(method, photo, rng):
    clean = photo / photo.max()
    noisy = rng.poisson(clean) + rng.normal(0, 1.6, clean.shape)
    result = surenet.denoise(noisy, noise="poisson-gaussian:gain=1,read=1.6", method=method)
    assert mse(result, clean) < 1.4 * best_blur(noisy, clean)


def test_a_star_on_an_empty_sky_stays_sharp(rng):
    rows, columns = np.mgrid[:192, :192]
    star = 8 * np.exp(-((rows - 90) ** 2 + (columns - 101) ** 2) / 4.5)
    result = surenet.denoise(rng.normal(star, 1), sigma=1)
    assert result[90, 101] > 6.5
    assert result[:60].std() < 0.03


def test_faint_fine_texture_is_not_binned_away(rng):
    clean = 0.8 * np.sin(np.arange(128) * 1.6) * np.ones((128, 1))
    assert mse(surenet.denoise(rng.normal(clean, 1), sigma=1), clean) < 0.5 * clean.var()


@pytest.mark.parametrize("height", [-1000, 100, 60000])
@pytest.mark.parametrize("noise", ["gaussian:sigma=5", "poisson:gain=0.25"])
def test_a_hot_pixel_is_kept_and_its_neighbours_are_denoised(method, rng, height, noise):
    clean = np.tile(np.linspace(80, 120, 96), (96, 1))
    hot = np.zeros(clean.shape, bool)
    hot[0::31, 17::31] = True
    noisy = rng.normal(clean, 5) + height * hot
    result = surenet.denoise(noisy, noise=noise, method=method)
    near = ndimage.binary_dilation(hot, iterations=3) & ~hot
    assert mse(result[near], clean[near]) < 2.5**2
    np.testing.assert_allclose(result[hot], noisy[hot], rtol=0.01, atol=20)


@pytest.mark.parametrize("method", ["bump", "soft"])
def test_a_fit_to_few_photons_is_not_applied_at_a_scale_that_it_has_not_seen(method, rng):
    walls = np.abs(ndimage.gaussian_filter(rng.normal(size=(256, 256)), 6))
    clean = 0.4 + 1.5 * np.exp(-((6 * walls / walls.std()) ** 2))
    noisy = rng.poisson(clean).astype("f4")
    result = surenet.denoise(noisy, noise="poisson", method=method, transform="dwt")
    assert mse(result, clean) < best_blur(noisy, clean)
