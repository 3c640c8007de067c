"""The two ends of a sensor's range: clipped highlights, and a sky with hardly a photon."""

import numpy as np
import pytest
from scipy import ndimage

import surenet


@pytest.mark.parametrize("mosaic", ["none", "RGGB"])
def test_clipped_highlights_stay_white(rng, mosaic):
    lamp = ndimage.gaussian_filter(1.0 * (np.hypot(*np.mgrid[-32:32, -32:32]) < 9), 1.5)
    noisy = np.minimum(4 * rng.poisson(100 + 5000 * lamp), 4095)
    result = surenet.denoise(noisy, noise="poisson:gain=4", model=["fast"], mosaic=mosaic)
    inside = ndimage.binary_erosion(noisy == 4095, np.ones((3, 3)))
    assert inside.sum() > 200
    assert (result[inside] == 4095).all()
    assert result[:16].std() < 0.4 * noisy[:16].std()


def test_a_source_on_a_dark_sky_has_no_negative_ring_and_keeps_its_counts(rng):
    point = np.zeros((96, 96))
    point[48, 45] = 3000
    counts = rng.poisson(ndimage.gaussian_filter(point, 1.2) + 0.02)
    result = surenet.denoise(counts, noise="poisson:gain=1", model=["fast"])
    assert result.min() > -0.005
    assert result.sum() == pytest.approx(counts.sum(), rel=0.01)
