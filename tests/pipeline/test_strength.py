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
