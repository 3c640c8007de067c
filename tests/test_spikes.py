"""Lone pixels, against a loop over every pixel; impulses, against a median filter."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import surenet
from surenet.defects.spikes import find_spikes, without_lone_pixels


@pytest.mark.parametrize("uneven", [False, True])
def test_the_quick_search_misses_no_lone_pixel(rng, uneven):
    deviation = rng.uniform(0.5, 2, (2, 1, 14, 17)) if uneven else np.ones((2, 1, 14, 17))
    pixels = rng.normal(0, 0.3, deviation.shape)
    pixels += (rng.random(pixels.shape) < 0.12) * rng.uniform(-30, 30, pixels.shape)
    wide, expected = np.pad(pixels, [(0, 0), (0, 0), (1, 1), (1, 1)], "reflect"), pixels.copy()
    for place in np.ndindex(pixels.shape):
        plane, _, row, column = place
        around = np.delete(wide[plane, 0, row : row + 3, column : column + 3], 4)
        middle = np.sort(around)[3]
        unit = max(deviation[place], np.sort(abs(around - middle))[-2] / 2)
        share = np.clip((abs(pixels[place] - middle) / unit - 8) / 4, 0, 1)
        expected[place] += share * (middle - pixels[place])
    assert (expected != pixels).sum() > 15
    given = torch.tensor(deviation) if uneven else torch.ones(())
    np.testing.assert_allclose(without_lone_pixels(torch.tensor(pixels), given), expected)


def test_dense_impulses_are_cleared_better_than_by_a_median(photo, rng):
    clean = photo[:128, :128]
    noisy = np.where(rng.random(clean.shape) < 0.05, rng.choice([0, 255], clean.shape), clean)
    noisy = rng.normal(noisy, 5)
    result = surenet.denoise(noisy, sigma=5, despike=True, model="fast")
    assert np.std(result - clean) < np.std(ndimage.median_filter(noisy, 3) - clean)


def test_neither_stars_nor_texture_are_spikes(rng):
    stars = np.zeros((64, 64))
    stars[8::16, 8::16] = np.geomspace(300, 1e6, 16).reshape(4, 4)
    scenes = np.stack([ndimage.gaussian_filter(stars, 1), rng.normal(0, 50, stars.shape)])
    marks = find_spikes(torch.tensor(scenes)[:, None], torch.ones(()))
    assert not marks[0].any()
    assert marks[1].float().mean() < 0.01
