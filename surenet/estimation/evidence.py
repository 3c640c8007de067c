"""All that the estimator is shown of an image."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.estimation.blocks import variance_left
from surenet.estimation.cells import CELL, Cells, in_units, measure_cells, rough_unit
from surenet.estimation.clipping import clipped_pixels
from surenet.estimation.knots import Knots, Spread, measure_knots
from surenet.estimation.physical import Estimate
from surenet.transforms import to_opponent

_FEWEST_CELLS = 6


class Evidence(NamedTuple):
    """The statistics of a batch of images, each in a unit of its own.

    Attributes:
        shares: The share of each cell's pixels at each knot, (image, knot, row, column).
        physical: The log deviation that the physical fit expects in each cell, (image, channel,
            row, column); opponent for RGB.
        error: That fit's own relative error, (image,).
    """

    cells: Cells
    knots: Knots
    shares: Tensor
    physical: Tensor
    error: Tensor


class Measurement(NamedTuple):
    """One image's evidence, which is of ``(pixels - centre) / unit``."""

    evidence: Evidence
    spread: Spread
    centre: float
    unit: float


def measure(pixels: Tensor, fit: Estimate) -> Measurement | None:
    """That of (plane, 1 or 3, row, column) and its physical ``fit``; None if it is too small."""
    if min(pixels.shape[2:]) < CELL or not (unit := rough_unit(pixels)):
        return None
    pixels = pixels[..., : pixels.shape[2] // CELL * CELL, : pixels.shape[3] // CELL * CELL]
    x, centre = in_units(pixels, unit)
    cells = measure_cells(x)
    if cells.valid.sum() < _FEWEST_CELLS or not (knots := measure_knots(x)):
        return None
    # Clipping takes noise away. The fit is of the noise before that, and the cells see the rest.
    clipped = torch.stack([clipped_pixels(planes) for planes in pixels.unbind(1)], 1).float()
    variance = fit.noise.variance(avg_pool2d(pixels.double(), 4)).clamp(min=0) / unit**2
    variance = variance.float() * variance_left(avg_pool2d(clipped, 4))
    variance = avg_pool2d(variance, CELL // 4).nan_to_num()
    if x.shape[1] == 3:
        mixing = to_opponent(torch.eye(3)[None])[0].square()
        variance = torch.einsum("oc,pc...->po...", mixing, variance)

    def joined(part: Tensor) -> Tensor:
        """Planes side by side: the first part of the estimator does not mind where a cell lies."""
        return torch.cat(part.split(1), -1)

    evidence = Evidence(
        Cells(*map(joined, cells)),
        knots[0],
        joined(knots[1].shares(x.shape[1])),
        joined(variance.clamp(1e-6, 1e12).log() / 2),
        torch.tensor([min(fit.error, 1.0)]),
    )
    return Measurement(evidence, knots[1], centre, unit)
