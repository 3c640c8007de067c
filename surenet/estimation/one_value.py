"""Fits of the noise models that have a single value, which sets their strength."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.estimation.physical import Estimate, fit_white
from surenet.noise import Noise, PerChannel, Rician, Speckle
from surenet.noise.deviation import pilot

KINDS = (Speckle.kind, Rician.kind)
_ROUNDS = 5


def fit_strength(pixels: Tensor, kind: str) -> Estimate:
    """The ``looks`` of speckle or the ``sigma`` of Rician noise, in (plane, channel, row, column).

    Under the right value, detail that is divided by its stated deviation has a deviation of 1. So a
    guess is scaled by the deviation that is found there, a few times over.
    """
    fits = [_fit_channel(planes.double(), kind) for planes in pixels.split(1, 1)]
    if len(fits) == 1:
        return fits[0]
    worst = max(fits, key=lambda fit: fit.error)
    return replace(worst, noise=PerChannel([fit.noise for fit in fits]))


def _fit_channel(pixels: Tensor, kind: str) -> Estimate:
    if (pixels < 0).sum() > 0.25 * pixels.isfinite().sum():
        raise InputError(
            f"{kind} noise is that of intensities or magnitudes, but many pixels are negative; "
            "undo any logarithm or offset, or leave the noise out"
        )
    found = fit_white(pixels, "gaussian")
    if not (sigma := _deviation(found)):
        return found
    noise: Noise = Speckle(4.0) if kind == Speckle.kind else Rician(sigma)
    for _ in range(_ROUNDS):
        stable = noise.stabilise(pixels)
        level = pilot(stable)
        found = fit_white((stable - level) / noise.stabilised().variance(level).sqrt(), "gaussian")
        noise = noise.scaled(_deviation(found) or 1.0)
    return replace(found, noise=noise)


def _deviation(found: Estimate) -> float:
    return math.sqrt(found.noise.variance(torch.zeros(1, 1, 1, 1, dtype=torch.float64)))
