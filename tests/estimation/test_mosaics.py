"""Bayer mosaics."""

import numpy as np
import pytest
import torch
from skimage import data

import surenet
from surenet.estimation.mosaics import is_mosaic


def mosaic(pattern, shape=(129, 160)):
    rgb = data.chelsea()[60 : 60 + shape[0], 150 : 150 + shape[1]] * np.array([0.6, 1, 0.7])
    plane = np.empty(shape)
    for index, colour in enumerate(pattern):
        site = slice(index // 2, None, 2), slice(index % 2, None, 2)
        plane[site] = rgb[site][..., "RGB".index(colour)]
    return plane


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_a_mosaic_is_found_and_each_colour_is_denoised(pattern, rng):
    clean = mosaic(pattern)
    noisy = rng.poisson(clean)
    with pytest.warns(surenet.SurenetWarning, match="Bayer"):
        result = surenet.denoise(noisy)
    np.testing.assert_array_equal(surenet.denoise(noisy, mosaic=pattern), result)
    for row, column in np.ndindex(2, 2):
        ours, before, true = (x[row::2, column::2] for x in (result, noisy, clean))
        assert ours.mean() == pytest.approx(before.mean(), rel=0.002)
        assert np.mean((ours - true) ** 2) < 0.7 * np.mean((before - true) ** 2)


def test_tiles_of_a_mosaic_equal_the_whole(rng):
    noisy = rng.normal(np.tile(mosaic("RGGB", (33, 160)), 8)[:, :-1], 10)
    noisy[5, 301] = np.nan
    options = {"mosaic": "RGGB", "model": "fast", "sigma": 10}
    tiled = surenet.denoise(noisy, tile=333, **options)
    np.testing.assert_allclose(tiled, surenet.denoise(noisy, **options), atol=2e-3)


@pytest.mark.parametrize("name", ["camera", "brick", "grass", "text", "page", "checkerboard"])
@pytest.mark.parametrize("sigma", [0, 10])
def test_other_pictures_are_no_mosaics(name, sigma, rng):
    picture = rng.normal(getattr(data, name)(), sigma)
    odd_rows = 5 * (np.arange(len(picture)) % 2)[:, None]
    for pixels in picture, picture + odd_rows:
        assert not is_mosaic(torch.tensor(pixels)[None, None])
