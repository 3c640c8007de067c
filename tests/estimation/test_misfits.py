"""Images that break the noise model's assumptions, or only seem to."""

import imagecodecs
import numpy as np
import pytest
from scipy import ndimage
from skimage import data, transform

import surenet


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


def spots(rng, count, peaks):
    rows, columns = np.mgrid[:128, :128]
    places = rng.uniform(8, 120, (count, 2))
    shapes = [np.exp(-((rows - r) ** 2 + (columns - c) ** 2) / 8) for r, c in places]
    return np.tensordot(rng.uniform(*peaks, count), shapes, 1)


@pytest.mark.parametrize(("background", "count"), [(0.005, 3), (0.1, 12), (0.3, 12), (1, 12)])
def test_spots_on_a_dim_background_are_counts(rng, background, count):
    for _ in range(4):
        counts = rng.poisson(background + spots(rng, count, (5, 60)))
        assert surenet.estimate_noise(counts) == surenet.noise.Poisson(1)


def test_a_source_on_an_empty_background_keeps_its_flux(method, rng):
    counts = rng.poisson(spots(rng, 1, (30, 30)))
    result = surenet.denoise(counts, noise="poisson:gain=1", method=method)
    assert result.sum() == pytest.approx(counts.sum(), rel=0.01)


@pytest.mark.parametrize("name", ["coins", "astronaut", "chelsea"])
def test_a_small_busy_picture_is_not_correlated_noise(rng, name):
    picture = np.atleast_3d(getattr(data, name)()).mean(2)
    picture = transform.resize(picture, (64, 64), anti_aliasing=True)
    for _ in range(6):
        assert "correlated" not in surenet.estimate_noise(rng.normal(picture, 10)).kind


@pytest.mark.parametrize("how", ["between planes", "towards the corners"])
def test_uneven_noise_is_found_nearly_as_well_as_stated(photo, rng, how):
    if how == "between planes":
        clean, sigma = np.stack([photo[:128, 64:192]] * 2), np.array([5.0, 20.0])[:, None, None]
    else:
        clean, sigma = photo, 8 + 48 * np.square(np.mgrid[:256, :256] / 256 - 0.5).sum(0)
    noisy, options = rng.normal(clean, sigma), {"model": "fast", "stack": "off"}
    true_map = surenet.noise.VarianceMap(sigma**2 * np.ones_like(clean))
    found, stated = (surenet.denoise(noisy, noise=n, **options) for n in (None, true_map))
    assert rms(found - clean) < 10 ** (0.7 / 20) * rms(stated - clean)
    carried = surenet.denoise(noisy, noise=str(surenet.estimate_noise(noisy)), **options)
    np.testing.assert_allclose(carried, found, atol=0.01)


@pytest.mark.parametrize("stated", [20, 5])
def test_a_wrong_sigma_is_noticed_on_a_detailed_image(photo, rng, stated):
    with pytest.warns(surenet.SurenetWarning, match="does not fit"):
        surenet.denoise(rng.normal(photo, 10), sigma=stated, model="fast")


@pytest.mark.parametrize("peak", [0.3, 3, 30])
def test_cells_on_a_ground_of_zeros_are_counts(rng, peak):
    clean = peak * (spots(rng, 6, (1, 1)) > 0.1)
    assert surenet.estimate_noise(rng.poisson(clean)) == surenet.noise.Poisson(1)


@pytest.mark.parametrize("shared", [1, 0.5])
def test_planes_that_share_their_noise_are_denoised_alone(scene, rng, shared):
    fixed = rng.normal(scene, 10 * shared**0.5)
    noisy = rng.normal(fixed, 10 * (1 - shared) ** 0.5, (8, 64, 64))
    with pytest.warns(surenet.SurenetWarning, match="share their noise"):
        result = surenet.denoise(noisy, sigma=10, model="fast")
    alone = surenet.denoise(noisy[3], sigma=10, model="fast")
    np.testing.assert_allclose(result[3], alone, atol=0.01)


def test_an_image_below_the_stated_offset_gets_a_warning_and_no_figure(rng):
    noise = "poisson-gaussian:gain=2,offset=100,read=3"
    with pytest.warns(surenet.SurenetWarning) as caught:
        _, report = surenet.denoise(rng.normal(0, 8, (64, 64)), noise=noise, return_report=True)
    assert "below its offset" in str(caught[0].message)
    assert report.to_dict()["mse"] is report.to_dict()["mse_before"] is None
    assert str(report).endswith("cannot be estimated")


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_blank_frame_with_stated_noise_has_a_report(value):
    _, report = surenet.denoise(np.full((64, 64), value), sigma=10, return_report=True)
    assert "unchanged" in str(report)


@pytest.mark.parametrize("sigma", [10, None])
@pytest.mark.parametrize("wild", [1e20, -3.4e38])
def test_one_wild_pixel_does_not_stop_the_rest(photo, rng, wild, sigma):
    noisy = rng.normal(photo, 10).astype("f4")
    noisy[3, 3] = wild
    assert rms((surenet.denoise(noisy, sigma=sigma) - photo)[160:, 160:]) < 8


def test_the_colour_model_leaves_an_empty_channel_empty(scene, rng):
    noisy = rng.normal(scene[..., None], 10, (64, 64, 3)) * [1, 1, 0]
    assert not surenet.denoise(noisy, channel_axis=-1, model="color")[..., 2].any()


@pytest.mark.filterwarnings("error::surenet.SurenetWarning")
def test_the_noise_found_in_a_jpeg_fits_when_it_is_stated(photo, rng):
    grainy = photo + ndimage.gaussian_filter(rng.normal(0, 30, photo.shape), 0.8)
    noisy = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(grainy.clip(0, 255).astype("u1"), 75))
    result = surenet.denoise(noisy, noise=surenet.estimate_noise(noisy), model="fast")
    assert rms(result - photo) < rms(noisy - photo)
