"""Windows in time and blocks in space leave no seam, however the tiles are computed."""

import gc
import weakref
from dataclasses import replace

import dask.array
import numpy as np
import pytest
import torch

import surenet
from surenet.noise import Gaussian
from surenet.stacks import windows
from surenet.stacks.blocks import in_blocks
from surenet.stacks.methods import METHODS
from surenet.utils import tiling


@pytest.fixture
def short_windows(monkeypatch):
    for name in "low-rank", "registered low-rank":
        monkeypatch.setitem(METHODS, name, replace(METHODS[name], depth=40, step=32))


@pytest.mark.usefixtures("short_windows")
def test_a_long_movie_has_no_seam_and_is_the_same_from_tiles_and_dask(photo, rng):
    clean = np.tile(photo[60:84, 90:190], (104, 1, 1))
    noisy = rng.normal(clean, 20).astype("f4")
    noisy[30:36, 4:9, 30:40] = np.inf
    options, calls = {"axes": "TYX", "sigma": 20, "model": "fast", "device": "cpu"}, []
    whole = surenet.denoise(noisy, progress=lambda *call: calls.append(call), **options)
    assert calls == [(1, 3), (2, 3), (3, 3)]
    lazy = surenet.denoise(dask.array.from_array(noisy, 30), tile=64, **options)
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), whole)
    np.testing.assert_array_equal(np.isinf(whole), np.isinf(noisy))
    # Two windows find different mean images. A hard cut would jump by all of that difference.
    error = (whole - clean)[:, 10:]
    jump = error[45:60].mean(0) - error[5:25].mean(0)
    assert np.tensordot(np.diff(error, axis=0), jump).max() < 0.4 * np.square(jump).sum()
    assert np.square(error).mean((0, 1)).max() < 20**2 / 10


def test_windows_along_two_axes_fade_linearly_and_are_computed_once():
    parts = tiling.even_windows(20, 8), tiling.even_windows(40, 24)
    data, seen = np.zeros((20, 40)), []

    def own_number(tile, data, mask, maps):
        seen.append(tile)
        return data + tile.inner[0].start + 100 * tile.inner[1].start

    function = windows.Windowed(own_number, {0: 2, 1: 6})
    tiles, result = tiling.tiles([windows.cuts(own) for own in parts]), np.empty_like(data)
    for tile, values in function.stream(tiles, lambda tile: (data[tile.outer], None, {})):
        result[tile.inner] = values
    assert len(seen) == len(tiles) == 6
    down = np.interp(np.arange(20), [5.5, 7.5, 11.5, 13.5], [0, 6, 6, 12])
    across = np.interp(np.arange(40), [16.5, 22.5], [0, 1700])
    np.testing.assert_allclose(result, down[:, None] + across)
    for tile in tiles:
        np.testing.assert_array_equal(
            function(tile, data[tile.outer], None, {}), result[tile.inner]
        )


def test_a_window_is_freed_without_the_garbage_collector():
    pixels = torch.zeros(4, 1, 300, 20)
    alive = weakref.ref(pixels)
    gc.disable()
    try:
        result = in_blocks(lambda x, _: x + 1, pixels, Gaussian(1.0), METHODS["low-rank"], 4, 1)
        del pixels
        assert alive() is None
    finally:
        gc.enable()
    assert (result == 1).all()
