"""The part of an image that its noise, its fit and its risk are found from.

The choice depends on the image alone, never on the tiles, so tiling cannot change a result.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from surenet.invalid import without_filled
from surenet.noise import Noise, VarianceMap
from surenet.pipeline.planes import Box, Planes
from surenet.tiling import even_edges

PIXELS = 600_000
_SIDE = 256
_SPARE = 8  # How many times more windows to try, where some hold no measurement.


@dataclass(frozen=True)
class Sample:
    """Windows of one size, as tensors (plane, channel, row, column) with NaN for what to ignore."""

    planes: Planes
    boxes: list[Box]
    windows: list[Tensor]

    @property
    def pixels(self) -> Tensor:
        return self.windows[0] if len(self.windows) == 1 else torch.cat(self.windows)

    @property
    def share(self) -> float:
        """The part of the image that the windows cover."""
        planes = self.planes
        total = planes.runs * planes.depth * math.prod(planes.size)
        return min(1.0, sum(window[:, 0].numel() for window in self.windows) / total)

    def noise(self, noise: Noise, variance: Any, index: int | None = None) -> Noise:
        """``noise`` on one window or on all. ``variance`` is a map's values for the whole image."""
        if not isinstance(noise, VarianceMap):
            return noise
        boxes = self.boxes if index is None else [self.boxes[index]]
        return noise.with_values(torch.cat([self.planes.gather(variance, box) for box in boxes]))


def take_sample(planes: Planes, pixels: int = PIXELS, side: int = _SIDE, depth: int = 1) -> Sample:
    """All of a small image, or about ``pixels`` in windows spread over a large one.

    A window holds up to ``depth`` neighbouring planes.
    """
    height, width = planes.size
    edges = even_edges(planes.depth, depth)
    groups = len(edges) - 1
    if planes.runs * planes.depth * height * width > pixels:
        height = min(height, max(side, side**2 // width))
        width = min(width, side**2 // height)
    rows, columns = (-(-size // n) for size, n in zip(planes.size, (height, width), strict=True))
    total = planes.runs * groups * rows * columns
    wanted = max(1, pixels // (edges[1] * height * width))
    # Steps of the golden ratio visit every window once, and any first few lie well apart.
    step = next(s for s in range(round(total * 0.618), 2 * total + 2) if math.gcd(s, total) == 1)
    boxes, windows = [], []
    for turn in range(min(total, _SPARE * wanted)):
        rest, column = divmod((total // 2 + turn * step) % total, columns)
        rest, row = divmod(rest, rows)
        run, group = divmod(rest, groups)
        top = min(row * height, planes.size[0] - height)
        left = min(column * width, planes.size[1] - width)
        cuts = slice(*edges[group : group + 2]), slice(top, top + height), slice(left, left + width)
        box = Box(run, *cuts)
        window = planes.read(box)
        if total == 1 or not without_filled(window).isnan().all():
            boxes.append(box)
            windows.append(window)
        if len(boxes) == wanted:
            break
    return Sample(planes, boxes or [box], windows or [window])
