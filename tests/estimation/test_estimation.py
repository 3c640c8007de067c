"""Finding the noise from the image."""

import imagecodecs
import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import data

import surenet
from surenet import noise as models


def rms(x):
    return np.sqrt(np.mean(np.square(x, dtype=float)))


@pytest.mark.parametrize("sigma", [5, 25, 75])
def test_white_noise(photo, rng, sigma):
    noise = surenet.estimate_noise(photo + rng.normal(0, sigma, photo.shape))
    assert type(noise) is models.Gaussian
    assert noise.sigma == pytest.approx(sigma, rel=0.03)


@pytest.mark.parametrize("texture", ["grass", "gravel"])
def test_texture_under_white_noise_is_not_correlation(rng, texture):
    clean = getattr(data, texture)()
    assert type(surenet.estimate_noise(clean + rng.normal(0, 25, clean.shape))) is models.Gaussian


@pytest.mark.parametrize("name", ["camera", "coins", "brick", "chelsea", "grass", "gravel"])
def test_a_clean_image_comes_back_almost_unchanged(name):
    clean = getattr(data, name)()[:300, :300]
    assert rms(surenet.denoise(clean, axes="YXS"[: clean.ndim]) - clean) < 255 * 10**-1.9


def test_shot_noise(photo, rng):
    noisy = 100 + 2 * rng.poisson(photo / 2) + rng.normal(0, 3, photo.shape)
    noise = surenet.estimate_noise(noisy)
    assert noise.gain == pytest.approx(2, rel=0.05)
    assert noise.variance(torch.tensor([[[150.0]]])).item() == pytest.approx(109, rel=0.06)


def test_low_counts_with_a_gain_and_an_offset(rng):
    assert surenet.estimate_noise(100 + 3 * rng.poisson(0.4, (64, 64))) == models.Poisson(3, 100)


def test_the_digits_of_a_dim_8_bit_frame_are_not_its_photons(photo, rng):
    photons = rng.poisson((photo - np.median(photo)).clip(0) / 12 + 0.2)
    noisy = (3 + 3 * photons + rng.normal(0, 0.25, photo.shape)).round()
    assert surenet.estimate_noise(noisy).gain == pytest.approx(3, rel=0.15)


def test_a_stack_is_pooled(rng):
    levels = np.linspace(20, 400, 40)[:, None, None]
    assert surenet.estimate_noise(2 * rng.poisson(levels / 2, (40, 24, 24))).gain == pytest.approx(
        2, rel=0.1
    )


@pytest.mark.parametrize("kind", models.parsing.KINDS)
def test_a_stated_kind_is_kept(photo, rng, kind):
    assert surenet.estimate_noise(rng.poisson(photo + 20), kind=kind).kind == kind


@pytest.mark.parametrize("size", [64, 256])
@pytest.mark.parametrize("how", ["averaged", "repeated", "interpolated", "blurred"])
def test_correlated_noise_is_recognised_and_removed(rng, how, size):
    clean = 100 + 30 * np.sin(np.arange(size) / 20) * np.ones((size, 1))
    white = rng.normal(0, 1, (size, size))
    half = white[: size // 2, : size // 2]
    field = {
        "averaged": ndimage.uniform_filter(white, 2),
        "repeated": ndimage.zoom(half, 2, order=0),
        "interpolated": ndimage.zoom(half, 2, order=1),
        "blurred": ndimage.gaussian_filter(white, 1.2),
    }[how]
    result, report = surenet.denoise(clean + 10 * field / field.std(), return_report=True)
    assert report.noise.kind == "correlated"
    assert rms(result - clean) < 5


def test_noise_that_colours_share_is_removed(rng):
    clean = data.chelsea()[:200, 100:300].astype(float)
    noisy = clean + rng.normal(0, 15, (200, 200, 1)) + rng.normal(0, 3, clean.shape)
    result, report = surenet.denoise(noisy, channel_axis=-1, return_report=True)
    assert report.noise.opponent[0] > 4 * report.noise.opponent[1]
    blurs = (ndimage.gaussian_filter(noisy, (width, width, 0)) for width in (0.6, 0.8, 1, 1.3))
    assert rms(result - clean) < 1.06 * min(rms(blur - clean) for blur in blurs)  # Within 0.5 dB.


@pytest.mark.parametrize("turned", [False, True])
def test_stripes_on_a_picture_are_partly_removed_and_the_rest_is_reported(photo, rng, turned):
    noisy = rng.normal(photo, 5) + rng.normal(0, 10, (256, 1))
    with pytest.warns(surenet.SurenetWarning, match="stripes"):
        result = surenet.denoise(noisy.T if turned else noisy, model="fast")
    assert rms((result.T if turned else result) - photo) < 0.7 * rms(noisy - photo)


def test_clipping_is_found_from_the_data_and_does_not_bias_the_fit(rng):
    noisy = rng.normal(5, 25, (64, 64)).clip(0, None)
    with pytest.warns(surenet.SurenetWarning, match="clipped"):
        _, report = surenet.denoise(noisy, return_report=True)
    assert report.noise.sigma == pytest.approx(25, rel=0.1)
    assert report.clipped == pytest.approx((noisy == 0).mean())
    assert np.isnan(report.mse)


def test_saturated_highlights(photo, rng):
    noisy = (8 * photo + rng.normal(0, 60, photo.shape)).round().clip(None, 1500).astype("i2")
    with pytest.warns(surenet.SurenetWarning, match="clipped"):
        _, report = surenet.denoise(noisy, return_report=True)
    assert report.noise.sigma == pytest.approx(60, rel=0.06)
    assert report.clipped == pytest.approx((noisy == 1500).mean(), abs=0.01)


@pytest.mark.parametrize("side", [4, 13])
def test_a_label_mask_comes_back_unchanged(rng, side):
    labels = rng.integers(0, 4 if side == 4 else 200, (8, 8)).repeat(side, 0).repeat(side, 1)
    np.testing.assert_array_equal(surenet.denoise(labels), labels)


@pytest.mark.parametrize("mean", [0.03, 0.1])
def test_sparse_photons_are_no_drawing(rng, mean):
    assert surenet.estimate_noise(rng.poisson(mean, (128, 128))).kind == "poisson"


def test_white_noise_saved_as_a_jpeg_is_removed_as_if_stated(rng):
    clean = data.chelsea()[:192, 100:292]
    pixels = rng.normal(clean, 15).round().clip(0, 255).astype("u1")
    noisy = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(pixels, 90, subsampling="420"))
    found, stated = (surenet.denoise(noisy, axes="YXS", sigma=s) for s in (None, 15))
    assert rms(found - clean) < 10 ** (0.3 / 20) * rms(stated - clean)


def test_faint_stars_in_a_crowd_keep_their_height(rng):
    fluxes = 40 * rng.random((192, 192)) ** -0.8 * (rng.random((192, 192)) < 0.05)
    clean = ndimage.gaussian_filter(fluxes, 1.3)
    result = surenet.denoise(clean + ndimage.gaussian_filter(rng.normal(0, 2, clean.shape), 0.6))
    ground = ndimage.median_filter(clean, 9)
    faint = (clean == ndimage.maximum_filter(clean, 3)) & (abs(clean - ground - 6) < 3)
    assert (result - ground)[faint].sum() > 0.8 * (clean - ground)[faint].sum()


@pytest.mark.parametrize(("width", "share"), [(0.55, 0.6), (0.7, 0.3)])
def test_a_crowd_of_sharp_stars_is_not_taken_for_shot_noise(rng, width, share):
    fluxes = 10 * rng.random((192, 192)) ** -0.9 * (rng.random((192, 192)) < share)
    clean = ndimage.gaussian_filter(fluxes * np.linspace(0.4, 2.5, 192), width)
    result = surenet.denoise(rng.normal(clean, 2))
    ground = ndimage.median_filter(clean, 15)
    faint = (clean == ndimage.maximum_filter(clean, 5)) & (abs(clean - ground - 40) < 20)
    assert (result - ground)[faint].sum() > 0.8 * (clean - ground)[faint].sum()


def test_a_photographs_brightness_noise_is_read_on_the_high_side(rng):
    clean = data.chelsea()[:256, 100:356].astype(float)
    grey_noise = rng.normal(0, np.sqrt(2 * clean.mean(2, keepdims=True)))
    noisy = clean + grey_noise + ndimage.gaussian_filter(rng.normal(0, 10, clean.shape), (1, 1, 0))
    variance = surenet.estimate_noise(noisy, axes="YXS").variance(torch.full((1, 3, 1, 1), 100.0))
    assert 0.95 < (variance.mean().item() / (200 + 100 / (4 * np.pi))) ** 0.5 < 1.25
