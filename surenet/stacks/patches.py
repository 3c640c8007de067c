"""A movie as half-overlapping square patches, each a matrix of frames by pixels."""

import math

import torch
from torch import Tensor

from surenet.transforms.borders import mirror

_STEP = 8
SIDE = 2 * _STEP


class Patches:
    """Products with every patch of (frame, channel, row, column).

    ``maps`` are (patch, component, channel, SIDE, SIDE), and ``courses`` (patch, component, frame).

    A copy of each patch would be four copies of the movie. It is stored once instead, as a list of
    blocks in reading order, and patch ``n`` is made of block ``n``, the next one, and the two
    below those. Patches that would wrap around the right edge are not ``real``.
    """

    def __init__(self, movie: Tensor) -> None:
        self._shape = movie.shape
        for axis in 2, 3:
            size = movie.shape[axis]
            movie = mirror(movie, axis, 0, max(SIDE - size, -size % _STEP))
        blocks = movie.unflatten(3, (-1, _STEP)).unflatten(2, (-1, _STEP))
        self._grid = _, width = blocks.shape[2], blocks.shape[4]
        self._blocks = blocks.permute(2, 4, 0, 1, 3, 5).flatten(3).flatten(0, 1).contiguous()
        count = len(self._blocks) - width - 1
        self._quarters = [slice(first, first + count) for first in (0, 1, width, width + 1)]
        self.real = torch.arange(count) % width < width - 1

    def courses(self, maps: Tensor) -> Tensor:
        """Each frame's inner product with each map. All patches may share one set of maps."""
        total = self._blocks.new_zeros(len(self.real), maps.shape[1], self._shape[0])
        for quarter, part in zip(self._quarters, _quartered(maps), strict=True):
            total.baddbmm_(part.expand(len(total), -1, -1), self._blocks[quarter].mT)
        return total

    def maps(self, courses: Tensor) -> Tensor:
        """Each pixel's inner product with each course."""
        parts = torch.stack([courses @ self._blocks[quarter] for quarter in self._quarters])
        parts = parts.view(2, 2, *courses.shape[:2], -1, _STEP, _STEP)
        return parts.permute(2, 3, 4, 0, 5, 1, 6).reshape(*courses.shape[:2], -1, SIDE, SIDE)

    def movie(self, courses: Tensor, maps: Tensor) -> Tensor:
        """The sum of ``course x map`` over the components, with the patches faded together."""
        taper = torch.sin(math.pi * (torch.arange(SIDE) + 0.5) / SIDE)
        window = taper[:, None] * taper * self.real.view(-1, 1, 1, 1, 1)
        window = window.expand(-1, 1, *maps.shape[2:])
        weight, total = torch.zeros_like(self._blocks[:, :1]), torch.zeros_like(self._blocks)
        for quarter, part in zip(self._quarters, _quartered(window), strict=True):
            weight[quarter] += part
        for quarter, part in zip(self._quarters, _quartered(maps * window), strict=True):
            total[quarter].baddbmm_(courses.mT, part / weight[quarter])
        frames, channels, rows, columns = self._shape
        movie = total.view(*self._grid, frames, channels, _STEP, _STEP).permute(2, 3, 0, 4, 1, 5)
        return movie.flatten(4).flatten(2, 3)[..., :rows, :columns]


def _quartered(maps: Tensor) -> list[Tensor]:
    return [part.flatten(2) for half in maps.split(_STEP, 3) for part in half.split(_STEP, 4)]
