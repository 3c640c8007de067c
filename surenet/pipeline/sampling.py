"""The part of an image that its noise, its fit and its risk are found from.

The choice depends on the image alone, never on the tiles, so tiling cannot change a result.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from surenet.defects.invalid import without_filled
from surenet.noise import Noise
from surenet.noise.poisson import without_pattern
from surenet.pipeline.planes import Planes, Window
from surenet.utils.tiling import even_edges

PIXELS = 600_000
_SIDE = 256
_SPARE = 8  # How many times more windows to try, where some hold no measurement.


@dataclass(frozen=True)
class Sample:
    """Windows of one size, and the ``parts`` of the image that ``Planes.read`` gives for them."""

    planes: Planes
    windows: list[Window]
    parts: list[Tensor]

    @property
    def pixels(self) -> Tensor:
        return self.parts[0] if len(self.parts) == 1 else torch.cat(self.parts)

    @property
    def share(self) -> float:
        """The part of the image that the windows cover."""
        planes = self.planes
        total = planes.runs * planes.depth * math.prod(planes.size)
        return min(1.0, sum(part[:, 0].numel() for part in self.parts) / total)

    def load(self, noise: Noise, index: int | None = None) -> tuple[Tensor, Noise]:
        """As ``Planes.load``, for one window or for all."""
        if index is None:
            return without_pattern(self.pixels, self.planes.noise_in(self.windows, noise))
        return without_pattern(
            self.parts[index], self.planes.noise_in([self.windows[index]], noise)
        )


def take_sample(
    planes: Planes, pixels: int = PIXELS, side: int = _SIDE, depth: int = 1, whole: bool = True
) -> Sample:
    """All of a small image, or about ``pixels`` in windows spread over a large one.

    A window holds up to ``depth`` neighbouring planes. Without ``whole``, a small image is
    cut into windows too.
    """
    height, width = planes.size
    edges = even_edges(planes.depth, depth)
    groups = len(edges) - 1
    if not whole or planes.runs * planes.depth * height * width > pixels:
        height = min(height, max(side, side**2 // width))
        width = min(width, side**2 // height)
    rows, columns = (-(-size // n) for size, n in zip(planes.size, (height, width), strict=True))
    total = planes.runs * groups * rows * columns
    wanted = max(1, pixels // (edges[1] * height * width))
    # Steps of the golden ratio visit every window once, and any first few lie well apart.
    step = next(s for s in range(round(total * 0.618), 2 * total + 2) if math.gcd(s, total) == 1)
    windows, parts = [], []
    for turn in range(min(total, _SPARE * wanted)):
        rest, column = divmod((total // 2 + turn * step) % total, columns)
        rest, row = divmod(rest, rows)
        run, group = divmod(rest, groups)
        top = min(row * height, planes.size[0] - height)
        left = min(column * width, planes.size[1] - width)
        cuts = slice(*edges[group : group + 2]), slice(top, top + height), slice(left, left + width)
        window = Window(run, *cuts)
        part = planes.read(window)
        if total == 1 or not without_filled(part).isnan().all():
            windows.append(window)
            parts.append(part)
        if len(windows) == wanted:
            break
    return Sample(planes, windows or [window], parts or [part])
