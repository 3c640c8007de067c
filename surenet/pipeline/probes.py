"""Draws of noise that depend on a pixel's place in the image, and not on the tile around it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from surenet.noise.deviation import Deviation
from surenet.utils.seeds import seeded

# A draw repeats after this many pixels, which is farther than a result depends on to any extent.
_PERIOD = 256
_SEAM = 32  # The width over which the end of a period fades into its start.


@dataclass(frozen=True)
class Place:
    """Where a block (plane, channel, row, column) lies.

    Attributes:
        key: The seed, and whatever else tells this run of planes from all others.
        size: The rows and columns of a whole plane.
        origin: The block's first plane, row and column.
    """

    key: tuple[int, ...]
    size: tuple[int, ...]
    origin: tuple[int, ...] = (0, 0, 0)


def unit_probe(even: Deviation, shape: torch.Size, place: Place, number: int) -> Tensor:
    """Draw ``number`` of the noise ``even``, whose variance is 1 everywhere, for a block."""
    first, *corner = place.origin
    like = torch.empty(1, shape[1], *(min(size, _PERIOD + _SEAM) for size in place.size))
    planes = []
    for plane in range(first, first + shape[0]):
        field = even.probe(like, seeded(*place.key, plane, number))
        for axis, start, size in zip((2, 3), corner, place.size, strict=True):
            field = _periodic(field, axis) if size > field.shape[axis] else field
            field = field.index_select(
                axis, (start + torch.arange(shape[axis])) % field.shape[axis]
            )
        planes.append(field)
    # The signs are taken last, since the seam of a period blends two draws.
    return torch.cat(planes).sign() if even.spectrum is None else torch.cat(planes)


def _periodic(field: Tensor, axis: int) -> Tensor:
    """One period, whose end runs on into its start. ``sin^2 + cos^2 = 1`` keeps the variance."""
    head, body, tail = field.movedim(axis, -1).split([_SEAM, _PERIOD - _SEAM, _SEAM], -1)
    angle = (torch.arange(_SEAM) + 0.5) * (math.pi / 2 / _SEAM)
    return torch.cat([head * angle.sin() + tail * angle.cos(), body], -1).movedim(-1, axis)
