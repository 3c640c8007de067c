"""The shipped estimator, on pixels in any units."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from surenet.estimation.cells import CELL, in_units, measure_cells
from surenet.estimation.evidence import measure
from surenet.estimation.network import REACH, Estimator
from surenet.estimation.physical import Estimate
from surenet.noise import Correlated
from surenet.noise.correlated import from_profile
from surenet.transforms.borders import local_mean
from surenet.utils.devices import constant

WEIGHTS = Path(__file__).parents[1] / "weights" / "estimator.safetensors"
# Where the two are nearly a tie, the physical fit is the more exact, and tells the user more.
_LEAST_LOG_ODDS = -1.5
_VERY_UNEVEN, _AROUND = 0.7, 3  # The second is in cells to each side.
_MOST_HIDDEN = 1.2
_FLAT = 1.1  # The estimator cannot tell subbands apart that differ by less than this.


class Finding(NamedTuple):
    """What the estimator says of an image and of its physical fit.

    Attributes:
        noise: The full description: a curve, a profile, and how uneven the noise is.
        over_fit: The profile alone, as a multiple of the physical fit's noise.
        white: Whether the profile is as good as flat.
        fits: Whether the physical fit serves as well, once its deviation is scaled by ``share``.
        doubt: The mean factor by which the better of the two is expected to be off, as a logarithm.
    """

    noise: Correlated
    over_fit: Correlated
    white: bool
    fits: bool
    share: float
    doubt: float


@constant
def _estimator() -> Estimator:
    with torch.random.fork_rng(devices=[]):  # Building layers draws random numbers.
        estimator = Estimator()
    estimator.load_state_dict(safetensors.torch.load(WEIGHTS.read_bytes()))
    return estimator.eval().requires_grad_(False)


@torch.no_grad()
def find_noise(pixels: Tensor, fit: Estimate) -> Finding | None:
    """The noise of (plane, 1 or 3, row, column), pooled over planes; None if they are too small."""
    if not (measured := measure(pixels, fit)):
        return None
    evidence, unit = measured.evidence, measured.unit
    reading = _estimator()(evidence)
    profile, valid = reading.profile[0].double().exp(), evidence.cells.valid
    if len(profile) == 3:
        # Real cameras hide more noise in brightness than the simulated one, and the more so, the
        # more they have smoothed the finest level.
        profile[0] *= ((profile[0, 1, 2] / profile[0, 0, 2]) ** 0.25).clamp(1, _MOST_HIDDEN)
    typical = (evidence.physical[:, :1] * valid).sum() / valid.sum()
    # A few digits are more than an estimate has, and keep the text form short.
    levels = measured.centre + unit * measured.spread.levels.double()
    digits = 1 - math.floor(math.log10(levels.diff().min()))
    noise = replace(
        from_profile(profile * unit),
        uneven=max(0.01, round(reading.uneven.item(), 2)),
        levels=[round(level, digits) for level in levels.tolist()],
        curve=[float(f"{x:.3g}") for x in reading.curve[0].exp().tolist()],
    )
    return Finding(
        noise,
        over_fit=from_profile(profile / typical.exp()),
        white=bool(profile.max() < _FLAT * profile.min()),
        fits=reading.fits.item() > _LEAST_LOG_ODDS,
        share=min(1.0, reading.shift.exp().item()),  # Texture only ever raises the fit.
        doubt=reading.doubt.exp().item(),
    )


@torch.no_grad()
def find_factors(pixels: Tensor, of_level: Tensor, profile: Tensor, uneven: float) -> Tensor:
    """The noise at each pixel over ``of_level * profile``, (plane, 1, row, column).

    Args:
        of_level: The curve's value at each pixel.
        profile: Each Haar subband's deviation, (channel, level, orientation); opponent for RGB.
    """
    if min(pixels.shape[2:]) < CELL:
        return torch.ones_like(pixels[:, :1])
    unit = profile[0, 1, 2].item()
    cells = measure_cells(in_units(pixels.cpu(), unit)[0])
    told = avg_pool2d(of_level.cpu().float().square().mean(1, keepdim=True), CELL).log() / 2
    logs = (profile / unit).log().float().expand(len(pixels), -1, -1, -1)
    freedom = torch.full((len(pixels),), min(uneven, 1.0))
    factors = _estimator().factors(cells, told, logs, freedom)
    if uneven > _VERY_UNEVEN:
        # The estimator leans towards the level that it is told, and a whole plane may be far from
        # that. So it is asked again, around the level of the neighbourhood.
        around, valid = (local_mean(x, 2, _AROUND) for x in (factors * cells.valid, cells.valid))
        around = around / (valid + 1e-6)
        factors = around + _estimator().factors(cells, told + around, logs, freedom)
    factors = interpolate(factors, scale_factor=CELL, mode="bilinear").exp()
    rows, columns = (size % CELL for size in pixels.shape[2:])
    return pad(factors, (0, columns, 0, rows), "replicate").to(pixels)


def reach_of_factors(uneven: float) -> int:
    """How many pixels away ``find_factors`` looks."""
    return 2 * REACH + _AROUND * CELL if uneven > _VERY_UNEVEN else REACH
