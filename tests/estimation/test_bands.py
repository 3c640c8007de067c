"""Row and column banding."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import surenet
from surenet.estimation.stripes import stripe_variances


def mse(a, b):
    return np.mean(np.square(a - b))


@pytest.fixture
def spots(rng):
    points = np.zeros((160, 192))
    points[rng.integers(0, 160, 30), rng.integers(0, 192, 30)] = rng.uniform(100, 400, 30)
    return 100 + ndimage.gaussian_filter(points, 2)


@pytest.mark.filterwarnings("error::surenet.SurenetWarning")
@pytest.mark.parametrize(("rows", "columns"), [(0.5, 0), (2, 0), (0, 2), (1, 1)])
def test_bands_on_an_empty_ground_are_removed(spots, rng, rows, columns):
    plain = rng.normal(spots, 1)
    bands = rng.normal(0, rows, (160, 1)) + rng.normal(0, columns, 192)
    banded = plain + bands - bands.mean()  # Nothing can tell their mean from the ground's level.
    result, noise = surenet.denoise(banded, model="fast"), surenet.estimate_noise(banded)
    assert mse(result, spots) < 10**0.1 * mse(surenet.denoise(plain, model="fast"), spots)
    again = surenet.denoise(banded, model="fast", noise=str(noise), tile=100)
    module = surenet.load("fast")(torch.tensor(banded)[None, None], noise)[0, 0].detach()
    for other in again, module:
        np.testing.assert_allclose(other, result, atol=0.01)


def test_real_horizontal_structure_stays(spots, rng):
    clean = (
        spots + 6 * (np.abs(np.arange(160) - 50) < 8)[:, None] + np.linspace(0, 10, 160)[:, None]
    )
    noisy = rng.normal(clean, 1) + rng.normal(0, 1, (160, 1))
    rows = (surenet.denoise(noisy, model="fast") - clean).mean(1)
    assert abs(rows[44:56].mean()) < 1
    assert rows.std() < 0.6


def test_bands_that_change_are_removed_from_a_still_stack(photo, rng):
    clean = photo[64:160, 64:192]
    bands = rng.normal(0, 10, (12, 96, 1))
    noisy = rng.normal(clean, 5, (12, *clean.shape)) + bands - bands.mean(1, keepdims=True)
    noise = "correlated:sigma=11.18,white=0.2,rows=0.8"
    result = surenet.denoise(noisy, noise=noise, model="fast", stack="off")
    with pytest.warns(surenet.SurenetWarning, match="stripes.* remain"):
        alone = surenet.denoise(noisy[0], noise=noise, model="fast")
    assert mse(result[0], clean) < 0.6 * mse(alone, clean)


@pytest.mark.parametrize(
    ("share", "width", "height"), [(0.15, 0.8, 3000), (0.15, 0.8, 300), (0.5, 0, 200)]
)
def test_the_lines_of_a_spectrum_are_no_bands(share, width, height, rng):
    lines = (rng.random(160) < share) * rng.uniform(0, height, 160)
    clean = np.tile(50 + ndimage.gaussian_filter(lines, width), (160, 1))
    noisy = rng.poisson(clean)
    assert np.std(surenet.denoise(noisy) - clean) < 0.8 * np.std(noisy - clean)


def test_strong_bands_on_an_empty_ground_are_always_found(rng):
    planes = rng.normal(0, 1, (20, 1, 256, 256)) + rng.normal(0, 2, (20, 1, 256, 1))
    found = [stripe_variances(plane)[0] for plane in torch.tensor(planes)]
    np.testing.assert_allclose(found, 4, rtol=0.6)
