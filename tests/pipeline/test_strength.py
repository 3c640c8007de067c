"""The controls of taste."""

import numpy as np
import pytest

import surenet

pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")


@pytest.mark.parametrize("contrast", [1, 30])
def test_a_strength_above_one_is_a_noise_that_is_that_much_stronger(scene, rng, contrast):
    noisy = rng.normal(contrast * scene, 10)
    expected = surenet.denoise(noisy, sigma=15)
    result = surenet.denoise(noisy, sigma=10, strength=1.5)
    np.testing.assert_allclose(result, expected, atol=1e-3 * contrast)


def test_chroma_acts_on_colour_alone(scene, rng):
    noisy = rng.normal(scene[..., None], 10, (64, 64, 3))
    options = {"sigma": 6, "axes": "YXS", "model": "fast"}
    none, usual, more = (surenet.denoise(noisy, chroma=c, **options) for c in (0, 1, 2))
    for other in none, more:
        np.testing.assert_allclose(other.mean(2), usual.mean(2), atol=1e-3)
    np.testing.assert_allclose(np.diff(none), np.diff(noisy), atol=1e-3)
    assert np.diff(more).std() < 0.5 * np.diff(usual).std()


@pytest.mark.parametrize("axes", ["YXS", "TYXS"])
def test_luma_acts_on_brightness_alone(scene, rng, axes):
    shape = (4, 64, 64, 3)[-len(axes) :]
    noisy = rng.poisson(scene[..., None] * [1, 0.8, 0.5] + 20, shape).astype(float)
    options = {"noise": "poisson:gain=1", "axes": axes, "model": ["fast"]}
    none, usual, more = (surenet.denoise(noisy, luma=c, **options) for c in (0, 1, 2))
    np.testing.assert_allclose(none.mean(-1), noisy.mean(-1), atol=1e-3)
    np.testing.assert_allclose(np.diff(none), np.diff(usual), atol=1e-3)
    assert np.abs(np.diff(more.mean(-1))).mean() < np.abs(np.diff(usual.mean(-1))).mean()


def test_a_grey_image_is_all_brightness(scene, rng):
    noisy = rng.normal(scene, 10)
    np.testing.assert_array_equal(surenet.denoise(noisy, sigma=10, luma=0, model=["fast"]), noisy)
