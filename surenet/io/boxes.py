"""Rectangular parts of an array, and how they fall on a grid of chunks."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

Box = tuple[slice, ...]
"""A slice with explicit start and stop, and step 1, for every axis."""

SLAB_VALUES = 2**21


def as_box(key: Any, shape: tuple[int, ...]) -> Box:
    """Complete an index of step-1 slices, with at most one Ellipsis, to a box within ``shape``."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if Ellipsis not in parts:
        parts.append(Ellipsis)
    at = parts.index(Ellipsis)
    parts[at : at + 1] = [slice(None)] * (len(shape) - len(parts) + 1)
    if len(parts) != len(shape) or any(
        not isinstance(part, slice) or part.step not in (None, 1) for part in parts
    ):
        raise IndexError(f"expected at most {len(shape)} slices with step 1, not {key!r}")
    bounds = (part.indices(length) for part, length in zip(parts, shape, strict=True))
    return tuple(slice(start, max(start, stop)) for start, stop, _ in bounds)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def pieces(box: Box, chunk: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Box, Box]]:
    """Cut a box along a grid, in C order.

    Yields the chunk's index, where the piece lies in the chunk, and where it lies in the box.
    """
    by_axis = []
    for part, size in zip(box, chunk, strict=True):
        cuts = []
        for index in range(part.start // size, -(-part.stop // size)):
            start, stop = max(part.start, index * size), min(part.stop, (index + 1) * size)
            in_chunk = slice(start - index * size, stop - index * size)
            cuts.append((index, in_chunk, slice(start - part.start, stop - part.start)))
        by_axis.append(cuts)
    for piece in itertools.product(*by_axis):
        indices, inner, outer = zip(*piece, strict=True)
        yield indices, inner, outer


def slab_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """The shape of a part of a few megabytes that is contiguous in C order."""
    return tuple(
        min(length, max(1, SLAB_VALUES // math.prod(shape[axis + 1 :])))
        for axis, length in enumerate(shape)
    )


def cover(shape: tuple[int, ...], chunk: Sequence[int] | None = None) -> Iterator[Box]:
    """Boxes that cover an array in C order: chunks, or by default slabs."""
    for _, _, box in pieces(as_box(..., shape), chunk or slab_shape(shape)):
        yield box
