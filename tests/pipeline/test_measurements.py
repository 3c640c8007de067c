"""What people measure: spots, flux, and channels, against linear filters and the truth."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import surenet
from surenet.denoisers.frame import Frame, prepare
from surenet.denoisers.spots import scores
from surenet.fitting.peaks import spots_in
from surenet.noise import Correlated, Gaussian, Poisson
from surenet.noise.deviation import Deviation

QUICK = {"model": "fast"}


def mse(a, b):
    return np.mean(np.square(a - b))


def stars(ratio, width=1.3, side=192):
    """A grid of spots that stand ``ratio`` deviations high after a matched filter."""
    points = np.zeros((side, side))
    points[16::32, 16::32] = 1
    return points > 0, ratio * 2 * np.pi**0.5 * width * ndimage.gaussian_filter(points, width)


@pytest.mark.parametrize("sign", [1, -1])
def test_faint_stars_keep_their_flux_on_a_smooth_sky(sign, rng):
    places, clean = stars(6.3)
    noisy, distance = rng.normal(sign * clean, 1), ndimage.distance_transform_edt(~places)
    result, report = surenet.denoise(noisy, sigma=1, return_report=True, **QUICK)
    assert 0.8 < result[distance <= 5].sum() / noisy[distance <= 5].sum() < 1.1
    assert result[distance > 10].std() < 0.08
    assert report.mixture["spots"][2] > 0.5
    np.testing.assert_allclose(np.sum(list(report.mixture.values()), 0), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("true", "told"),
    [
        (Gaussian(1), Gaussian(1)),
        (Gaussian(1), Gaussian(0.9)),
        (Correlated(1, width=1), Correlated(1, width=1)),
        (Poisson(), Poisson()),
    ],
    ids=["white", "a tenth low", "correlated", "half a photon"],
)
def test_pure_noise_holds_no_spots(true, told):
    generator, found = torch.Generator().manual_seed(0), 0
    for _ in range(10):
        frame = prepare(true.sample(torch.full((1, 1, 128, 128), 0.5), generator), told)[0]
        found += spots_in([frame], [frame.pixels - frame.pixels.mean()], 0) is not None
    assert found == 0


def test_a_few_spots_are_found_with_their_width_and_sign(rng):
    pixels = torch.tensor(rng.normal(-stars(4.5, 2.5)[1], 1)).float()[None, None]
    spots = spots_in([Frame(pixels)], [pixels], 0)
    assert spots.width > 1 and spots.sign == -1 and 2.5 < spots.threshold < 4


@pytest.mark.parametrize("radius", [3, 8])
@pytest.mark.parametrize("width", [0.1, 0.2, 0.33, 0.8])
def test_keep_flux_holds_the_sum_over_an_aperture_whatever_the_model_does(radius, width, rng):
    distance = np.hypot(*np.mgrid[-32:32, -32:32])
    noise = rng.normal(size=distance.shape)
    noisy = 1e3 * np.exp(-((distance / (width * radius)) ** 2) / 2) + noise
    erased = surenet.denoise(noisy, sigma=1, model=[lambda y, sigma: 0 * y], keep_flux=radius)
    for aperture in distance <= radius, distance <= 2 * radius:
        assert erased[aperture].sum() == pytest.approx(noisy[aperture].sum(), rel=0.04)
    assert erased[distance > 30].std() < 0.5


def test_keep_flux_holds_in_a_stack_and_in_tiles_and_spares_gaps(rng):
    noisy = rng.normal(np.tile(stars(3, side=32)[1], (4, 1, 18)), 1)
    noisy[1, 3, 5] = np.nan
    options = {"sigma": 1, "keep_flux": 4, "axes": "TYX", "model": ["fast"]}
    result = surenet.denoise(noisy, **options)
    np.testing.assert_allclose(surenet.denoise(noisy, tile=256, **options), result, atol=1e-3)
    assert np.array_equal(np.isnan(result), np.isnan(noisy))
    sums = [ndimage.gaussian_filter(x[2], 4) for x in (noisy, result)]
    assert np.std(sums[0] - sums[1]) < 0.05 * np.std(sums[0])


@pytest.fixture
def dyes(rng):
    smooth = ndimage.gaussian_filter(rng.normal(size=(2, 64, 64)), (0, 4, 4))
    return ndimage.gaussian_filter(1.0 * (np.abs(smooth) < 0.3 * smooth.std()), (0, 1, 1))


def test_spectral_bins_help_each_other_in_any_axis_order_and_with_their_own_noise(dyes, rng):
    spectra = np.exp(-((np.arange(8)[:, None] - (2, 5)) ** 2) / 8)
    clean, sigmas = 3 * np.tensordot(spectra, dyes, 1), np.linspace(0.8, 1.6, 8)
    noisy, options = rng.normal(clean, sigmas[:, None, None]), {"sigma": sigmas, **QUICK}
    apart = surenet.denoise(noisy, axes="CYX", sigma=sigmas, model=["fast"])
    together = surenet.denoise(noisy, axes="CYX", channels="together", **options)
    assert mse(together, clean) < 0.6 * mse(apart, clean)
    last = surenet.denoise(np.moveaxis(noisy, 0, -1), axes="YXC", channels="together", **options)
    np.testing.assert_allclose(np.moveaxis(last, -1, 0), together, atol=1e-3)


def test_a_bright_channel_guides_a_dim_one(dyes, rng):
    clean = np.stack([10 + 200 * dyes[0], 2 + 4 * dyes[0]])
    noisy, options = rng.poisson(clean), {"axes": "CYX", "noise": "poisson:gain=1", **QUICK}
    together, apart = (surenet.denoise(noisy, channels=c, **options) for c in ("together", "apart"))
    assert mse(together[1], clean[1]) < 0.25 * mse(apart[1], clean[1])
    assert mse(together[0], clean[0]) < 1.1 * mse(apart[0], clean[0])


def test_spots_of_one_channel_do_not_show_in_unrelated_ones(dyes, rng):
    places, spots = stars(14, 1.5, 128)
    clean = np.stack([spots, *np.tile(2 * dyes, (2, 2))])
    noise = rng.normal(size=clean.shape)
    options = {"sigma": 1, "axes": "CYX", "channels": "together", **QUICK}
    shown, without = (
        surenet.denoise(clean * [[[on]], [[1]], [[1]]] + noise, **options) for on in (1, 0)
    )
    assert np.abs((shown - without)[1:, places].mean(1)).max() < 0.01 * spots.max()


def test_a_movie_takes_its_channels_together_and_has_a_report(dyes, rng):
    clean = np.array([1, 2, 3, 4, 2])[:, None, None] * dyes[0, :32, :32] * np.ones((6, 1, 1, 1))
    noisy = rng.normal(clean, 1)
    options = {"sigma": 1, "axes": "TCYX", "channels": "together", **QUICK}
    result, report = surenet.denoise(noisy, return_report=True, error_map=True, **options)
    assert mse(result, clean) < 0.05 and report.error_map.shape == noisy.shape
    assert report.stack != "off" and report.mse < 0.1 * report.mse_before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep_flux": 0.2}, "a radius of 1 to 100"),
        ({"keep_flux": True}, "a radius"),
        ({"channels": "joint"}, "apart, together"),
        ({"channels": "together", "method": "bump"}, "only a network"),
        ({"channels": "together", "axes": "CYXS"}, "colours too"),
    ],
)
def test_a_bad_option_names_the_cause(options, cause, rng):
    with pytest.raises(surenet.InputError, match=cause):
        surenet.denoise(rng.normal(size=(2, 16, 16, 3)), **{"axes": "CYXZ", "sigma": 1, **options})


def test_despike_finds_the_noise_and_the_mixture_without_the_spikes(rng):
    clean = 100 + 40 * np.sin(np.arange(128) / 20) * np.ones((128, 1))
    noisy = clean + 10 * rng.standard_t(3, clean.shape)
    result = surenet.denoise(noisy, despike=True, **QUICK)
    assert mse(result, clean) < mse(ndimage.gaussian_filter(noisy, 2), clean)


def test_a_noisy_pixel_of_a_camera_scores_like_any_other():
    variance = torch.ones(400, 1, 17, 17)
    variance[..., 8, 8] = 100
    frame = Frame(torch.zeros_like(variance), Deviation(variance))
    noise = frame.probe(torch.Generator().manual_seed(0))
    assert scores(frame, noise, 1.0)[..., 8, 8].std().item() == pytest.approx(1, abs=0.12)
