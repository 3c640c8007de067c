"""What the estimator sees of how noise follows the level: statistics of detail at a few levels."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.estimation.cells import CELL
from surenet.transforms.borders import local_mean, mirror

KNOTS = 12
SIZES, SHAPES = 13, 5
_PLENTY = 200**2  # More pixels than this count as this many, the most that training has shown.
_TINY = 1e-6  # A variance that stands for none, where the noise is roughly of size 1.


class Knots(NamedTuple):
    """Statistics (1, statistic, knot) of the pixels whose blurred level lies near each knot.

    Attributes:
        sizes: Logarithms of deviations. The rms of four bands, from fine to coarse, in the calmest
            places; their rms everywhere; their mean sizes; and the usual roughness.
        shapes: The detail's skew, the share of it that is exactly zero, the log of the number of
            pixels, and the knot's level, on a straight and on a logarithmic scale.
    """

    sizes: Tensor
    shapes: Tensor


class Spread(NamedTuple):
    """How the pixels are shared out among the knots, which lie at ``levels``.

    Attributes:
        weights: (plane, knot, row, column), by each pixel's blurred level. They sum to 1, or to 0
            near a NaN. Only the pixels that ``thinned`` keeps are there.
    """

    levels: Tensor
    weights: Tensor

    def means(self, *values: Tensor) -> Tensor:
        """The mean of each of ``values`` at each knot, (value, knot)."""
        sums = torch.stack(values, 1).flatten(2) @ self.weights.flatten(2).mT
        return sums.sum(0) / (self.weights.sum((0, 2, 3)) + 1e-3)

    def shares(self, channels: int) -> Tensor:
        """The share of each cell's pixels that falls to each knot, (plane, knot, row, column)."""
        sums = avg_pool2d(self.weights, CELL // 2).unflatten(0, (-1, channels)).sum(1) + 1e-5
        return sums / sums.sum(1, keepdim=True)


def thinned(x: Tensor) -> Tensor:
    """The means of 2x2 pixels of (plane, channel, row, column), with the channels as planes.

    The blurred level hardly changes over so few, and the knots then cost a quarter as much.
    """
    x = x.flatten(0, 1)
    x = x[:, ::2] + x[:, 1::2]
    return (x[..., ::2] + x[..., 1::2]) / 4


def measure_knots(pixels: Tensor) -> tuple[Knots, Spread] | None:
    """The knots of (plane, channel, row, column), pooled; None if no pixel is far from a NaN.

    The pixels are float32, with noise roughly of size 1, and a whole number of cells a side.
    """
    once = local_mean(pixels, 2)
    twice = local_mean(once, 2)
    level = thinned(local_mean(twice, 2, 1, 2))  # As in ``pilot``, which the curve is applied to.
    finest = mirror(mirror(pixels, 2, 1, 1), 3, 1, 1).diff(n=2, dim=2).diff(n=2, dim=3) / 6
    # The factors give each band the deviation of white noise, more or less.
    bands, coarse = [finest, pixels - once, 4 * (once - twice)], 5 * (thinned(twice) - level)
    squares = [*(thinned(band.square()) for band in bands), coarse.square()]
    magnitudes = [*(thinned(band.abs()) for band in bands), coarse.abs()]
    down, across = torch.gradient(level, dim=(1, 2))
    roughness = local_mean(squares[3] + 25 * (down.square() + across.square()), 2) + _TINY
    usable = roughness.isfinite()
    if not usable.any():
        return None
    spread = _spread(level, usable)

    def means(*values: Tensor) -> Tensor:
        return spread.means(*(x.nan_to_num(0, 0, 0) for x in values))

    usual, cube, zeros = means(
        roughness.log(), thinned(bands[1] ** 3), thinned(1.0 * (finest == 0))
    )
    # Calm places are chosen by coarse detail, which is nearly independent of fine noise.
    calm = 1 / (1 + (3 * roughness / (spread.weights.movedim(1, 3) @ usual).exp()).square())
    variances = [
        means(*(calm * square for square in squares)) / (means(calm) + 1e-9),
        everywhere := means(*squares),
        means(*magnitudes).square() * math.pi / 2,
        usual.exp()[None],
    ]
    sizes = (torch.cat(variances) + _TINY).log() / 2
    counts, height = 4 * spread.weights.sum((0, 2, 3)), spread.levels - spread.levels[0]
    shapes = [
        (cube / (everywhere[1] + _TINY) ** 1.5).clamp(-4, 4),
        4 * zeros,
        ((counts * min(1, _PLENTY / counts.sum().item())).log1p() - 7) / 2,
        2 * height / height[-1] - 1,
        (height / sizes[0].median().exp()).log1p() / 2,
    ]
    return Knots(sizes[None], torch.stack(shapes)[None]), spread


def _spread(level: Tensor, usable: Tensor) -> Spread:
    """Knots half by rank and half by value: bright parts are often small, and matter most."""
    values = level[usable].double().numpy()
    values = np.sort(values[:: len(values) // 8192 | 1])
    values = values[len(values) // 1000 : len(values) - len(values) // 1000]
    position = np.linspace(0, 1, len(values)) + (values - values[0]) / (np.ptp(values) + _TINY)
    knots = np.interp(np.linspace(0, position[-1], KNOTS), position, values)
    # Many pixels may share one level, and knots must not.
    knots += np.linspace(0, 0.1 + 1e-5 * np.abs(knots).max(), KNOTS)
    places = torch.from_numpy(np.interp(level.numpy(), knots, np.arange(KNOTS))).float()
    distances = places.where(usable, -1)[:, None] - torch.arange(KNOTS)[:, None, None]
    return Spread(torch.from_numpy(knots).float(), distances.abs_().neg_().add_(1).relu_())
