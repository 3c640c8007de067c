"""Tile geometry, as slices."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Cut(NamedTuple):
    """Along one axis: the part that a tile yields, and the wider part that it reads."""

    inner: slice
    outer: slice


class Tile(NamedTuple):
    """One ``Cut`` for each axis. ``array[outer][kept]`` is ``array[inner]``."""

    cuts: tuple[Cut, ...]

    @property
    def inner(self) -> tuple[slice, ...]:
        return tuple(cut.inner for cut in self.cuts)

    @property
    def outer(self) -> tuple[slice, ...]:
        return tuple(cut.outer for cut in self.cuts)

    @property
    def kept(self) -> tuple[slice, ...]:
        return tuple(slice(i.start - o.start, i.stop - o.start) for i, o in self.cuts)


def even_edges(size: int, most: int) -> list[int]:
    """The edges of the fewest parts of at most ``most``, as equal as they can be."""
    count = -(-size // most)
    return [size * part // count for part in range(count + 1)]


def cuts(edges: Sequence[int], overlap: int = 0, period: int = 1) -> list[Cut]:
    """The parts between ``edges``. Each reads ``overlap`` more, from a multiple of ``period``."""
    return [
        Cut(
            slice(start, stop),
            slice(max(0, (start - overlap) // period * period), min(edges[-1], stop + overlap)),
        )
        for start, stop in itertools.pairwise(edges)
    ]


def tiles(cuts_by_axis: Sequence[Sequence[Cut]]) -> list[Tile]:
    """Every combination, in the array's own order."""
    return [Tile(combination) for combination in itertools.product(*cuts_by_axis)]


def windows(edges: Sequence[int], overlap: int) -> list[slice]:
    """The parts between ``edges``, each running on by ``overlap`` into the next."""
    return [slice(start, stop + overlap) for start, stop in itertools.pairwise(edges)]


def even_windows(size: int, most: int) -> list[slice]:
    """The fewest equal windows of at most ``most`` planes that overlap enough for a fade."""
    if size <= most:
        return [slice(0, size)]
    overlap = min(most // 4, max(8, most // 12))
    return windows(even_edges(size - overlap, most - overlap), overlap)


def fade(length: int) -> np.ndarray:
    """The weight of a window over the ``length`` samples that it shares with the one before."""
    return (np.arange(length) + 0.5) / length
