"""Finding the bands of a whole array. This reads every plane once, before any is denoised."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from surenet.defects.banding import row_offsets, stripe_shares, with_stripes_left
from surenet.defects.invalid import without_filled
from surenet.noise import Noise
from surenet.pipeline.planes import ALL, BANDS, Planes, Window
from surenet.utils.tiling import even_edges

_LONGEST = 2048  # This much of a row measures its offset well enough.
_MOST_PLANES, _MOST_PIXELS = 32, 2**25  # That are averaged to show a still scene.
_FEWEST_PLANES = 4


def room_for_bands(planes: Planes) -> Planes:
    """``planes`` with offsets of zero for each row and each column, for ``take_bands`` to fill."""
    shape = planes.data.shape
    maps = {}
    for name, along in zip(BANDS, reversed(planes.axes.plane), strict=True):
        own = np.zeros([1 if axis == along else n for axis, n in enumerate(shape)], planes.dtype)
        maps[name] = np.broadcast_to(own, shape)
    return replace(planes, maps=planes.maps | maps)


def take_bands(planes: Planes, noise: Noise) -> tuple[Noise, list[str]]:
    """Fill in a group's offsets, and give the noise that is then left, with any warning."""
    left = [1.0, 1.0]
    for direction, share in enumerate(stripe_shares(noise)):
        if share > 0:
            left[direction] = _measure(planes, direction)
    warnings = []
    if any(
        part > 0.5 and share > 0 for part, share in zip(left, stripe_shares(noise), strict=True)
    ):
        warnings.append(
            "the noise has stripes, and those wider than a few pixels remain: there is too little "
            "empty ground, and no still stack, to measure them on"
        )
    return with_stripes_left(noise, *left), warnings


def _measure(planes: Planes, direction: int) -> float:
    """Store the offsets of the rows (0) or columns (1); the share of their variance that stays."""
    found, left = [], 0.0
    for window in _windows(planes, direction):
        pixels = without_filled(planes.read(window))
        pixels = pixels.mT if direction else pixels
        offsets = _offsets(pixels)
        if offsets is None and len(pixels) >= _FEWEST_PLANES:
            # Less their mean, planes of a still scene are empty. The mean's own bands stay.
            offsets = _offsets(pixels - pixels.nanmean(0))
            changing = offsets is not None and offsets.std() > _noise_of_row_means(pixels)
            offsets, left = offsets if changing else None, max(left, 1 / len(pixels))
        if offsets is None:
            return 1.0
        found.append((window, offsets.mT if direction else offsets))
    store = planes.maps[BANDS[direction]].base
    for window, offsets in found:
        store[planes.index(Window(window.run, window.planes))] = planes.scatter(offsets)
    return left


def _noise_of_row_means(pixels: Tensor) -> float:
    """Twice the scatter that white noise alone gives to the mean of a row."""
    return 2 * pixels.diff().abs().nanmedian().item() / pixels.shape[-1] ** 0.5


def _offsets(pixels: Tensor) -> Tensor | None:
    """(plane, channel, row, 1), if every plane that holds data shows its ground."""
    found = []
    for plane in pixels.flatten(0, 1):
        offsets = plane.new_zeros(len(plane), 1) if plane.isnan().all() else row_offsets(plane)
        if offsets is None:
            return None
        found.append(offsets)
    return torch.stack(found).unflatten(0, pixels.shape[:2])


def _windows(planes: Planes, direction: int) -> Iterator[Window]:
    length = planes.size[1 - direction]
    start = max(0, (length - _LONGEST) // 2)
    middle = slice(start, start + _LONGEST)
    area = planes.size[direction] * min(length, _LONGEST) * planes.channels
    edges = even_edges(planes.depth, max(1, min(_MOST_PLANES, _MOST_PIXELS // area)))
    for run in range(planes.runs):
        for depth in map(slice, edges, edges[1:]):
            yield Window(run, depth, middle, ALL) if direction else Window(run, depth, ALL, middle)
