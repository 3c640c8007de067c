"""Lone pixels, against a loop over every pixel."""

import numpy as np
import pytest
import torch

from surenet.defects.spikes import without_lone_pixels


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
