"""Values that break denoisers, for every method."""

import numpy as np
import pytest
import torch

import surenet


def rms(x):
    return np.sqrt(np.mean(np.square(x, dtype=float)))


def test_type_and_memory_layout_do_not_matter(method, scene, rng):
    values = (scene * 0.6 + 50 + rng.normal(0, 8, scene.shape)).round()
    expected = surenet.denoise(values, method=method)
    frozen = values.copy()
    frozen.flags.writeable = False
    reversed_view = values[::-1, ::-1].copy()[::-1, ::-1]
    forms = [values.astype(t) for t in ("u1", "u2", "i4", "f4", ">f4", ">u2")]
    for form in [*forms, frozen, reversed_view]:
        result = surenet.denoise(form, method=method)
        assert result.dtype.kind == "f"
        np.testing.assert_allclose(result, expected, atol=0.05)
        np.testing.assert_array_equal(form, values)


def test_a_tensor_gives_a_tensor_and_a_call_repeats(method, scene, rng):
    noisy = (scene + rng.normal(0, 10, scene.shape)).astype("f4")
    result = surenet.denoise(torch.from_numpy(noisy).requires_grad_(), method=method, device="cpu")
    assert isinstance(result, torch.Tensor)
    np.testing.assert_array_equal(result, surenet.denoise(noisy, method=method, device="cpu"))


def test_a_faint_ramp_survives(method, rng):
    ramp = np.tile(np.linspace(8000, 8060, 64), (64, 1))
    noisy = (ramp + rng.normal(0, 3, ramp.shape)).round().astype("u2")
    assert rms(surenet.denoise(noisy, method=method) - ramp) < 1.3


def test_float_bands_keep_their_means(method, rng):
    bands = np.repeat([-0.002, 0.0, 1.0, 4.0], 16)[:, None] + rng.normal(0, 0.002, (64, 64))
    result = surenet.denoise(bands, method=method)
    means = [x.reshape(4, -1).mean(1) for x in (result, bands)]
    np.testing.assert_allclose(*means, atol=3e-4)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e9, 0), (1, 1e9), (1e-25, -1e-22)])
def test_the_result_scales_and_shifts(method, scene, rng, scale, offset):
    noisy = scene + rng.normal(0, 10, scene.shape)
    moved = surenet.denoise(noisy * scale + offset, method=method)
    expected = surenet.denoise(noisy, method=method)
    np.testing.assert_allclose((moved - offset) / scale, expected, atol=0.05)


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_shot_noise_scales_in_float32(photo, rng, scale):
    noisy = (3 * rng.poisson(photo / 3) + 100).astype("f4")
    scaled, report = surenet.denoise(noisy * np.float32(scale), return_report=True)
    assert report.noise.kind == "poisson-gaussian"
    np.testing.assert_allclose(scaled / scale, surenet.denoise(noisy), atol=0.1)


@pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
def test_what_has_no_noise_comes_back_unchanged(method, scene, rng):
    constant = np.full((64, 64), 7.25)
    np.testing.assert_array_equal(surenet.denoise(constant, method=method), constant)
    np.testing.assert_array_equal(surenet.denoise(constant, sigma=3, method=method), constant)
    np.testing.assert_array_equal(surenet.denoise(scene, sigma=0, method=method), scene)
    stack = scene + rng.normal(0, 10, (5, 64, 64))
    stack[2] = 0
    result = surenet.denoise(stack, method=method)
    assert not result[2].any()
    assert rms(result[1] - scene) < 8.5


def test_nan_and_inf_stay_and_spread_nowhere(method, photo, rng):
    clean = photo[:128, 64:192]
    noisy = clean + rng.normal(0, 20, clean.shape)
    holed = noisy.copy()
    holed[:6], holed[:, -9:], holed[40, 40], holed[70, 20] = np.nan, np.nan, np.nan, -np.inf
    good = np.isfinite(holed)
    result = surenet.denoise(holed, method=method)
    np.testing.assert_array_equal(result[~good], holed[~good])
    whole = surenet.denoise(noisy, method=method)
    assert rms((result - clean)[good]) < 1.08 * rms((whole - clean)[good])


def test_masked_pixels_count_for_nothing(method, scene, rng):
    noisy = scene + rng.normal(0, 10, scene.shape)
    mask = np.zeros(scene.shape, bool)
    mask[10:20, 30:50] = True
    first = surenet.denoise(np.where(mask, 1e6, noisy), mask=mask, method=method)
    second = surenet.denoise(np.ma.masked_array(np.where(mask, -5, noisy), mask), method=method)
    assert (first[mask] == 1e6).all()
    np.testing.assert_array_equal(first[~mask], second.compressed())


def test_a_block_of_zeros_is_no_data(method, rng):
    image = 100 + rng.normal(0, 10, (64, 64))
    image[:, :38] = 0
    assert surenet.estimate_noise(image).sigma == pytest.approx(10, rel=0.12)
    result = surenet.denoise(image, method=method)
    assert not result[:, :38].any()
    assert rms(result[:, 38:] - 100) < 4


def test_hot_pixels_spoil_nothing_and_can_be_removed(method, rng):
    noisy = 100 + rng.normal(0, 5, (64, 64))
    hot = np.zeros(noisy.shape, bool)
    hot[[10, 31, 50, 50], [12, 40, 20, 21]] = True
    spiked = np.where(hot, 5000, noisy)
    assert surenet.estimate_noise(spiked).sigma == pytest.approx(5, rel=0.1)
    result = surenet.denoise(spiked, method=method)
    assert (result[hot] > 4950).all()
    assert np.abs(result - 100)[~hot].max() < 20
    assert np.abs(surenet.denoise(spiked, method=method, despike=True) - 100).max() < 15


@pytest.mark.parametrize("shot", [False, True])
def test_stars_keep_their_flux_and_the_sky_its_mean(method, rng, shot):
    rows, columns = np.mgrid[:128, :128]
    places = [(30, 31, 4e4), (64, 90, 2e5), (100, 45, 2e6)]
    stars = [
        flux * np.exp(-((rows - r) ** 2 + (columns - c) ** 2) / 3) / 9.4 for r, c, flux in places
    ]
    clean = 50 + sum(stars)
    noisy = rng.poisson(clean) if shot else clean + rng.normal(0, 7, clean.shape)
    result = surenet.denoise(noisy, method=method, despike=shot)
    for r, c, flux in places:
        aperture = np.hypot(rows - r, columns - c) < 6
        assert abs((result - noisy)[aperture].sum()) < 0.01 * flux
    assert result[:20, 60:].mean() == pytest.approx(noisy[:20, 60:].mean(), rel=0.01)


def test_a_blank_frame_grows_no_structure(rng):
    result = surenet.denoise(rng.normal(0, 10, (256, 256)))
    assert result.std() < 0.5
    assert np.abs(result).max() < 7  # The largest of so many runs from 3 to 7 between draws.


@pytest.mark.parametrize("mean", [0.1, 0.3, 1, 5])
@pytest.mark.parametrize("noise", [None, "poisson:gain=1"])
def test_low_counts_keep_their_mean_and_show_no_pattern(method, rng, mean, noise):
    counts = rng.poisson(mean, (128, 128))
    result = surenet.denoise(counts, method=method, noise=noise)
    assert result.mean() == pytest.approx(counts.mean(), rel=0.01)
    assert rms(result - mean) < 0.4 * mean**0.5
    phases = result.reshape(64, 2, 64, 2).mean((0, 2))
    assert np.ptp(phases) < 0.03 * mean
