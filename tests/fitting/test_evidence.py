"""The sums behind a mixture's weights, and its candidates, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import surenet
from surenet.denoisers.candidates import Apart, Binned, Input, Mean, Model, binned
from surenet.denoisers.fourier import Fourier
from surenet.denoisers.frame import Frame
from surenet.denoisers.function import FunctionDenoiser
from surenet.denoisers.mixture import proposed
from surenet.fitting.evidence import DOUBT, Evidence
from surenet.fitting.mixing import mixture_of
from surenet.noise import Correlated
from surenet.noise.deviation import Deviation
from surenet.transforms import from_opponent


def white(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(5))


def scaling(gain):
    return FunctionDenoiser("scaling", lambda batch, sigma: gain * batch)


def weights_of(frame, doubt=1.0, candidate=None):
    """Of the input against an estimate of zero, in the finest band of each component."""
    evidence = Evidence.of(scaling(0), [candidate or Input()], [frame], 0)
    return evidence.weigh([0], doubt)[0][0, :, 0]


def test_each_channel_of_a_white_scene_gets_wieners_gain():
    frame = Frame(white(1, 2, 128, 128) * torch.tensor([2.0, 4.0])[:, None, None] ** 0.5)
    np.testing.assert_allclose(weights_of(frame), [1 / 2, 3 / 4], atol=0.02)


def test_brightness_and_colour_each_get_theirs_under_their_own_noise():
    noise = Correlated(1.0, white=1, opponent=(2, 1, 1))  # Variances of 2, 1/2 and 1/2.
    frame = Frame(from_opponent(2 * white(1, 3, 128, 128)), Deviation(None, noise), rgb=True)
    np.testing.assert_allclose(weights_of(frame), [1 - 2 / 4, 1 - 0.5 / 4], atol=0.02)


def test_invalid_pixels_do_not_count():
    pixels, valid = white(1, 1, 128, 256) * 2**0.5, torch.ones(1, 1, 128, 256, dtype=torch.bool)
    pixels[..., 140:], valid[..., 128:] = 10 * pixels[..., 140:], False
    assert weights_of(Frame(pixels, valid=valid)) == pytest.approx(0.5, abs=0.03)


def test_the_noise_of_a_sigma_that_is_a_tenth_low_is_not_put_back():
    assert weights_of(Frame(white(1, 1, 128, 128) / 0.9), DOUBT) < 0.01


def test_a_fitted_candidate_pays_for_its_freedom():
    frame, fitted = Frame(white(1, 1, 64, 64) * 2**0.5), Input()
    fitted.freedom = 1000
    assert weights_of(frame, candidate=fitted) < weights_of(frame) - 0.03


def test_the_member_of_the_least_risk_leads():
    models = {"none": scaling(0), "wiener": scaling(0.5), "all": scaling(1)}
    mixture = mixture_of(models, Frame(white(1, 1, 64, 64) * 2**0.5), 0)
    assert mixture.shares() == {"wiener": [1.0] * 6}


def test_the_mean_is_trusted_on_noise_of_any_spectrum_and_level():
    noise, variance = Correlated(1.0, width=2), torch.linspace(0.1, 9, 128).expand(1, 1, 128, 128)
    deviation = Deviation(variance, noise)
    pixels = deviation.probe(variance, torch.Generator().manual_seed(0))
    bands = proposed(Frame(pixels, deviation), 0 * pixels, pixels[None], 4)
    whole = proposed(Frame(pixels, Deviation(1e6 * variance)), 0 * pixels, pixels[None], 4)
    for (_, trusted), (_, change) in zip(bands, whole, strict=True):
        assert (trusted - change).square().sum() < 0.1 * change.square().sum()


def test_fourier_shrinkage_follows_the_level_of_the_noise():
    variance = torch.linspace(0.1, 9, 128).expand(1, 1, 64, 128)
    frame = Frame(white(1, 1, 64, 128) * variance.sqrt(), Deviation(variance))
    kept = frame.pixels - Fourier()(frame, Mean()(frame, frame.pixels))
    assert kept[..., 16:-16, 80:-16].var() < 0.03 * 6


@pytest.mark.parametrize("octaves", [1, 2])
def test_binning_and_back_neither_moves_nor_dims_a_slow_wave(octaves):
    wave = torch.sin(torch.arange(96.0) / 2 ** (octaves + 1))
    frame = Frame((wave[:, None] + wave)[None, None])
    removed = Binned(scaling(1), octaves)(frame, frame.pixels)
    assert removed[..., 16:-16, 16:-16].abs().max() < 0.03


def test_a_binned_photon_is_what_one_photon_adds_to_its_bin():
    pixels = torch.zeros(1, 1, 16, 16)
    pixels[..., 5, 6] = 0.3
    coarse = binned(Frame(pixels, Deviation(1 + pixels, None, 0.3)), scaling(1), 2)
    assert coarse.pixels.max().item() == pytest.approx(coarse.deviation.photon)


def test_a_model_is_told_of_scaled_noise_and_of_channels_apart():
    model, frame = surenet.load("fast"), Frame(white(1, 3, 32, 32).cumsum(3), rgb=True)
    with torch.no_grad():
        scaled = Model("fast", model, 0.5)(frame, frame.pixels)
        torch.testing.assert_close(
            frame.pixels - scaled, model(frame.pixels, 0.5), atol=1e-4, rtol=0
        )
        each = [
            model.noise_in(replace(frame, pixels=x, rgb=False)) for x in frame.pixels.split(1, 1)
        ]
        torch.testing.assert_close(Apart(model)(frame, frame.pixels), torch.cat(each, 1))
