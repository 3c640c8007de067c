"""Two exposures from one: ``y + b`` and ``y - b``, as if each had had half the light."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoisers.frame import Frame, prepare
from surenet.fitting.exposure import Exposure


def half_difference(exposure: Exposure, generator: torch.Generator) -> Tensor:
    """A draw of ``b``, in float64. Each half has twice the variance of the exposure."""
    pixels = exposure.pixels.double()
    level = pixels.nanmedian().nan_to_num()
    return exposure.noise.split(pixels.where(pixels.isfinite(), level), generator)


def prepare_half(half: Tensor, exposure: Exposure) -> tuple[Frame, Callable[[Tensor], Tensor]]:
    """``frame.prepare`` for one half. All that the model is told comes from this half alone."""
    frame, restore = prepare(half, exposure.noise, exposure.rgb)
    # A photon counts double in a half, and the division takes a root of two off that again.
    deviation = replace(frame.deviation, photon=frame.deviation.photon * math.sqrt(2))
    frame = replace(frame, pixels=frame.pixels / math.sqrt(2), deviation=deviation)
    return frame, lambda removed: restore(removed * math.sqrt(2))
