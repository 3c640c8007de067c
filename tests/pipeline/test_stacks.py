"""Neighbouring planes."""

import numpy as np
import pytest

import surenet


def mse(a, b):
    return np.mean((a - b) ** 2)


def plane_wise(stack, **options):
    return np.stack([surenet.denoise(plane, **options) for plane in stack])


@pytest.fixture
def drifting(photo):
    first, second = photo[40:120, 90:170], photo[41:121, 91:171]
    return np.stack([first + share * (second - first) for share in np.linspace(0, 1, 10)])


def test_a_slowly_varying_stack_gains_a_decibel(drifting, rng):
    noisy = drifting + rng.normal(0, 25, drifting.shape)
    result, report = surenet.denoise(noisy, sigma=25, return_report=True)
    assert mse(result, drifting) < 10**-0.1 * mse(plane_wise(noisy, sigma=25), drifting)
    assert abs(report.mse - mse(result, drifting)) < 3 * report.mse_error


@pytest.mark.parametrize("height", [40, 400])
def test_a_flash_stays_in_its_frame(drifting, rng, height):
    spot = np.hypot(*(np.mgrid[:80, :80] - 40)) < 6
    clean = drifting + height * spot * (np.arange(10) == 6)[:, None, None]
    result = surenet.denoise(clean + rng.normal(0, 20, clean.shape), sigma=20)
    flash = (result - drifting)[:, spot].mean(1)
    assert flash[6] > 0.8 * height
    # A faint flash leaks about 4, and the noise's own mean over the spot has a deviation of 2.
    assert np.abs(np.delete(flash, 6)).max() < 8


def test_unrelated_planes_are_not_mixed(photo, rng):
    clean = photo.reshape(4, 64, 4, 64).swapaxes(1, 2).reshape(16, 64, 64)[4:12]
    noisy = clean + rng.normal(0, 20, clean.shape)
    np.testing.assert_allclose(
        surenet.denoise(noisy, sigma=20), surenet.denoise(noisy, sigma=20, stack="off"), atol=0.01
    )


def test_stack_off_gives_each_plane_alone(drifting, rng):
    noisy = drifting[:3] + rng.normal(0, 20, (3, 80, 80))
    result = surenet.denoise(noisy, axes="TYX", sigma=20, stack="off")
    np.testing.assert_allclose(result, plane_wise(noisy, sigma=20), atol=0.01)


def test_lit_planes_among_dark_ones_keep_their_means(method, rng):
    levels = np.array([2, 2, 200, 2, 2, 2, 200, 2])
    noisy = rng.poisson(levels[:, None, None], (8, 64, 64))
    result = surenet.denoise(noisy, method=method)
    np.testing.assert_allclose(result.mean((1, 2)), noisy.mean((1, 2)), rtol=0.01)
