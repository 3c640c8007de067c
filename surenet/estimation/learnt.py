"""The shipped estimator, on pixels in any units."""

from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from surenet.estimation.cells import CELL, Cells, measure_cells, rough_unit
from surenet.estimation.network import REACH, Estimator, with_three_channels
from surenet.transforms.borders import local_mean
from surenet.utils.devices import constant

WEIGHTS = Path(__file__).parents[1] / "weights" / "estimator.safetensors"
_FEWEST_CELLS = 6
_NEIGHBOURHOOD = 3  # Cells to each side.


class Finding(NamedTuple):
    """What the estimator says of an image.

    Attributes:
        profile: Each Haar subband's deviation, (channel, level, orientation); opponent for RGB.
        white: The probability that the noise is white.
        doubt: The mean factor by which ``profile`` is expected to be off, as a logarithm.
    """

    profile: Tensor
    white: float
    doubt: float


@constant
def _estimator() -> Estimator:
    with torch.random.fork_rng(devices=[]):  # Building layers draws random numbers.
        estimator = Estimator()
    estimator.load_state_dict(safetensors.torch.load(WEIGHTS.read_bytes()))
    return estimator.eval().requires_grad_(False)


@torch.no_grad()
def find_profile(pixels: Tensor) -> Finding | None:
    """The noise of (plane, 1 or 3, row, column), pooled over planes; None if they are too small."""
    if min(pixels.shape[2:]) < CELL or not (unit := rough_unit(pixels)):
        return None
    # The first part of the estimator does not mind where a cell lies, so planes go side by side.
    cells = Cells(*(torch.cat(part.split(1), -1) for part in _cells(pixels, unit)))
    if cells.valid.sum() < _FEWEST_CELLS:
        return None
    reading = _estimator()(cells, torch.tensor([float(pixels.shape[1] == 3)]))
    profile = reading.profile[0, : pixels.shape[1]].double().exp() * unit
    return Finding(profile, reading.white.sigmoid().item(), reading.doubt.exp().item())


@torch.no_grad()
def find_factors(pixels: Tensor, profile: Tensor) -> Tensor:
    """The noise at each pixel over that of ``profile``, (plane, 1, row, column)."""
    if min(pixels.shape[2:]) < CELL:
        return torch.ones_like(pixels[:, :1])
    unit = profile[0, 1, 2].item()
    logs = pad((profile / unit).log().float(), (0, 0, 0, 0, 0, 3 - len(profile)))
    color = torch.full((len(pixels),), float(pixels.shape[1] == 3))
    cells = _cells(pixels.cpu(), unit)
    logs = logs.expand(len(pixels), -1, -1, -1)
    factors = _estimator().factors(cells, color, logs)
    if (profile == unit).all():
        # The estimator leans towards the level that it is told, and white noise may be far from
        # that in a whole plane. So it is asked again, around the level of the neighbourhood.
        level = _around(_capped(factors, cells, len(profile)), cells, _NEIGHBOURHOOD).nan_to_num()
        anchored = cells._replace(sizes=cells.sizes - level[:, None, None])
        factors = _capped(level + _estimator().factors(anchored, color, logs), cells, len(profile))
    factors = interpolate(factors, scale_factor=CELL, mode="bilinear").exp()
    rows, columns = (size % CELL for size in pixels.shape[2:])
    return pad(factors, (0, columns, 0, rows), "replicate").to(pixels)


def reach_of_factors(white: bool) -> int:
    """How many pixels away ``find_factors`` looks."""
    return 2 * REACH + _NEIGHBOURHOOD * CELL if white else REACH


def _capped(factors: Tensor, cells: Cells, channels: int) -> Tensor:
    """White noise cannot be stronger than the finest detail, which is measured more exactly."""
    finest = (2 * cells.sizes[:, :channels, 0, -1]).exp().mean(1, keepdim=True)
    return factors.fmin(_around(finest, cells, 1).log() / 2)


def _around(values: Tensor, cells: Cells, radius: int) -> Tensor:
    return local_mean(values * cells.valid, 2, radius) / local_mean(cells.valid, 2, radius)


def _cells(pixels: Tensor, unit: float) -> Cells:
    some = pixels[..., ::CELL, ::CELL].transpose(0, 1).flatten(1)
    centre = some.nanmedian(1).values.nan_to_num()[:, None, None]
    return with_three_channels(measure_cells(((pixels - centre) / unit).float()))
