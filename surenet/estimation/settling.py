"""What a noise model leaves to be worked out from the pixels themselves."""

import math

import torch
from torch import Tensor

from surenet.defects.invalid import FILLED_SIDE, gaps
from surenet.estimation.cells import CELL, LEVELS
from surenet.estimation.learnt import find_factors, reach_of_factors
from surenet.noise import Noise, PerChannel
from surenet.noise.base import with_values
from surenet.noise.poisson import without_pattern
from surenet.noise.values import against
from surenet.transforms import Decimated


def settled(noisy: Tensor, noise: Noise) -> tuple[Tensor, Noise]:
    """The pixels without a camera's fixed pattern, and their noise with any uneven level found.

    Settling again changes nothing.
    """
    if isinstance(noise, PerChannel) and len(noise.models) == noisy.shape[1]:
        pixels, models = zip(*map(settled, noisy.split(1, 1), noise.models), strict=True)
        if all(new is old for new, old in zip(models, noise.models, strict=True)):
            return noisy, noise
        return torch.cat(pixels, 1), PerChannel(models)
    if not getattr(noise, "uneven", 0) or noisy.ndim != 4:
        return without_pattern(noisy, noise)
    channels, sigma = noisy.shape[1], against(noise.sigma, noisy)  # type: ignore[attr-defined]
    profile = noise.profile(Decimated("haar", LEVELS), channels, channels == 3)
    profile = torch.ones(channels, LEVELS, 3) if profile is None else profile
    missing = gaps(noisy)
    unit = (noisy if missing is None else noisy.masked_fill(missing, math.nan)) / sigma
    if channels == 3:
        factors = find_factors(unit, profile)
    else:
        factors = torch.cat(list(map(find_factors, unit.split(1, 1), profile.split(1))), 1)
    return noisy, with_values(noise, {"sigma": sigma * factors, "uneven": 0})


def settling_extent(noise: Noise) -> tuple[int, int]:
    """How many pixels away ``settled`` looks, and the period of its grid."""
    uneven = [model for model in getattr(noise, "models", [noise]) if getattr(model, "uneven", 0)]
    if not uneven:
        return 0, 1
    white = any(not getattr(model, "subbands", None) for model in uneven)
    return reach_of_factors(white) + FILLED_SIDE, CELL
