"""The curve, the profile and the factor: what they find, and what they must leave."""

import numpy as np
import pytest
import torch
from scipy import ndimage, spatial

import surenet
from surenet.noise import Correlated, Gaussian, parse

SIDE = 128
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE]
HILLS = 100 + 80 * np.sin(ROWS / 15) * np.cos(COLUMNS / 20)


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


def deviation(noise, *levels):
    return noise.variance(torch.tensor([[[levels]]], dtype=torch.float64)).sqrt().flatten().numpy()


def membranes(rng):
    tree = spatial.cKDTree(rng.uniform(0, SIDE, (SIDE**2 // 90, 2)))
    nearest = tree.query(np.stack([ROWS, COLUMNS], -1), 2)[0]
    return ndimage.gaussian_filter(np.exp(-(np.diff(nearest)[..., 0] ** 2)), 1.2)


def ridges(rng):
    white = rng.normal(size=(SIDE, SIDE))
    radius = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.fftfreq(SIDE))
    return np.fft.ifft2(np.fft.fft2(white) * (abs(radius - 0.2) < 0.03)).real


SCENES = {
    "membranes": membranes,
    "ridges": ridges,
    "granules": lambda rng: ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 1.6),
    "lattice": lambda _: np.exp(np.cos(ROWS * 0.9) + np.cos(COLUMNS * 0.9)),
    "level fringes": lambda _: np.sin(ROWS * 1.1),
    "upright fringes": lambda _: np.sin(COLUMNS * 0.6),
}


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_that_fills_the_frame_is_not_noise(rng, name):
    clean = SCENES[name](rng)
    noise = surenet.estimate_noise(rng.normal(40 * clean / clean.std(), 10))
    assert deviation(noise, 0) == pytest.approx(10, rel=0.2)
    assert "correlated" not in noise.kind


def test_variance_runs_straight_between_the_knots_of_a_curve():
    noise = parse("gaussian:sigma=2,levels=-10/30/50,curve=1/3/2")
    np.testing.assert_allclose(deviation(noise, -99, 10, 30, 99), [2, 20**0.5, 6, 4])
    assert parse(str(noise)) == noise.channel(1, 3) == noise


@pytest.mark.parametrize("values", ["levels=1/2", "levels=2/1,curve=1/2", "levels=1/2,curve=0/1"])
def test_a_senseless_curve_is_refused(values):
    with pytest.raises(surenet.InputError, match="levels"):
        parse(f"gaussian:sigma=2,{values}")


def test_a_bent_curve_is_found_and_can_be_stated(rng):
    def true(level):
        return 3 + 12 * np.exp(-(((level - 90) / 45) ** 2))

    noisy = rng.normal(HILLS, true(HILLS))
    result, report = surenet.denoise(noisy, model="fast", return_report=True)
    levels = np.array([35, 90, 165])
    np.testing.assert_allclose(deviation(report.noise, *levels), true(levels), rtol=0.3)
    assert rms(result - HILLS) < rms(ndimage.gaussian_filter(noisy, 1.5) - HILLS)
    stated = surenet.denoise(noisy, model="fast", noise=str(report.noise), tile=64)
    np.testing.assert_allclose(stated, result, atol=0.01)


def test_nearly_white_noise_gets_its_profile(rng):
    white = rng.normal(0, 10, (SIDE + 1, SIDE))
    noise = surenet.estimate_noise(HILLS + white[1:] + 0.25 * white[:-1])
    assert isinstance(noise, Correlated)
    # With a = 0.25, diagonal detail has 1 + a^2 - a of the variance, and wide detail (1 + a)^2.
    assert noise.subbands[6] / noise.subbands[2] == pytest.approx(1.36, rel=0.12)


def test_a_second_frame_tells_grain_from_noise(rng):
    grain = HILLS + rng.normal(0, 12, HILLS.shape)
    assert deviation(surenet.estimate_noise(rng.normal(grain, 5)), 100) > 11
    noise = surenet.estimate_noise(rng.normal(grain, 5, (2, SIDE, SIDE)))
    assert type(noise) is Gaussian
    assert noise.sigma == pytest.approx(5, rel=0.06)


def test_copies_of_a_frame_still_have_its_noise(rng):
    noise = surenet.estimate_noise(np.stack([rng.normal(HILLS, 8)] * 2))
    assert deviation(noise, 100) == pytest.approx(8, rel=0.1)


def test_no_gain_is_claimed_when_the_noise_is_in_doubt(rng, monkeypatch):
    find = surenet.estimation.choice.find_noise
    monkeypatch.setattr(
        "surenet.estimation.choice.find_noise", lambda *given: find(*given)._replace(doubt=0.5)
    )
    with pytest.warns(surenet.SurenetWarning) as caught:
        _, report = surenet.denoise(rng.normal(HILLS, 8), model="fast", return_report=True)
    assert "state the noise" in str(caught[0].message)
    assert np.isnan(report.mse)
    assert "dB" not in str(report)


@pytest.mark.filterwarnings("error::surenet.SurenetWarning")
def test_a_little_clipping_is_reported_without_a_warning(rng):
    noisy = rng.normal(HILLS, 8).clip(35, None)
    _, report = surenet.denoise(noisy, model="fast", return_report=True)
    assert report.clipped == pytest.approx((noisy == 35).mean())
    assert report.mse < report.mse_before
