"""What the learnt estimator sees of an image: statistics of its detail in cells of 16x16 pixels."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from surenet.transforms import to_opponent

CELL = 16
LEVELS = 4
FILTERS = 6
"""Haar's three details at every shift, then three second differences, which ignore a ramp."""
# The logarithm of a size is cut off this far below the image's own unit. Flat cells lie there.
_FLOOR = 1e-3


class Cells(NamedTuple):
    """Statistics (plane, ..., row, column) of each cell, where sizes are in a unit of choice.

    Attributes:
        sizes: The log rms of each filter's output, (.., channel, level, filter, ..). Each filter
            has unit norm, so white noise gives its deviation in all of them.
        shapes: (.., channel, level, 3, ..): two measures of how peaked the detail is, and its
            skew. Noise is neither; edges are peaked, and stars are skewed.
        brightness: (plane, 1, row, column).
        valid: (plane, 1, row, column): 1 where the cell holds no NaN and is not constant.
    """

    sizes: Tensor
    shapes: Tensor
    brightness: Tensor
    valid: Tensor


def measure_cells(pixels: Tensor) -> Cells:
    """The cells of float32 (plane, 1 or 3, row, column), whose noise is roughly of size 1.

    A plane must be at least 16 pixels a side. A part of a cell at its end is left out.
    """
    rows, columns = (size // CELL * CELL for size in pixels.shape[2:])
    x = pixels[..., :rows, :columns]
    x = to_opponent(x) if x.shape[1] == 3 else x
    brightness, sizes, shapes = avg_pool2d(x[:, :1], CELL), [], []
    for level in range(LEVELS):
        pool = CELL >> level
        wide = pad(x, (1, 1, 1, 1), "reflect")
        across, down = wide.diff(dim=3), wide.diff(dim=2)
        bend_across, bend_down = across.diff(dim=3), down.diff(dim=2)[..., 1:-1]
        outputs = (
            (across[..., 1:-1, 1:] + across[..., 2:, 1:], 2),
            (down[..., 1:, 1:-1] + down[..., 1:, 2:], 2),
            (across[..., 1:, 1:].diff(dim=2), 2),
            (bend_across[..., 1:-1, :], 6**0.5),
            (bend_down, 6**0.5),
            (bend_across.diff(n=2, dim=2), 6),
        )
        rms = [cell_means(y.square(), pool).sqrt() / norm + _FLOOR for y, norm in outputs]
        peak = (bend_across[..., 1:-1, :] + bend_down) / -(20**0.5)
        square = peak.square()
        size = cell_means(square, pool).sqrt() + _FLOOR
        ratios = (
            cell_means(outputs[2][0].abs(), pool) / 2 / rms[2],
            cell_means(peak.abs(), pool) / size,
        )
        skew = cell_means(square * peak, pool) / size**3
        sizes.append(torch.stack(rms, 2).log())
        shapes.append(torch.stack([*(4 * (ratio - 0.8) for ratio in ratios), skew], 2))
        x = 2 * avg_pool2d(x, 2)
    size, shape = torch.stack(sizes, 2), torch.stack(shapes, 2)
    whole = (size.flatten(1, 3).sum(1, True) + shape.flatten(1, 3).sum(1, True)).isfinite()
    valid = whole & (size[:, :1, 0, :2].amax(2) > torch.tensor(1.001 * _FLOOR).log())
    kept = valid[:, :, None, None]
    return Cells(
        size.where(kept, 0),
        shape.where(kept, 0),
        brightness.where(valid, 0).clamp(-1e6, 1e6),
        valid.float(),
    )


def in_units(pixels: Tensor, unit: float) -> tuple[Tensor, float]:
    """``(pixels - centre) / unit`` in float32, where no cube overflows, and that centre."""
    centre = pixels[..., ::CELL, ::CELL].nanmedian().nan_to_num().item()
    return ((pixels - centre) / unit).clamp(-1e6, 1e6).float(), centre


def rough_unit(pixels: Tensor) -> float:
    """A size between the noise's and the detail's, which scales with the pixels; 0 if constant."""
    some = pixels[:, :, :: max(1, pixels[:, :, :, ::64].numel() // 1024)]
    steps = (some[..., 2:] - some[..., :-2]).abs()
    steps = steps[(steps > 0) & steps.isfinite()]
    return steps.median().item() if len(steps) else 0.0


def cell_means(x: Tensor, side: int) -> Tensor:
    """The mean of each square. Two sums are several times quicker than torch's pooling."""
    return x.unflatten(2, (-1, side)).sum(3).unflatten(3, (-1, side)).sum(4) / side**2
