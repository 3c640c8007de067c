"""What a noise model leaves to be worked out from the pixels themselves."""

import math

import torch
from torch import Tensor

from surenet.defects.invalid import FILLED_SIDE, gaps
from surenet.estimation.cells import CELL, LEVELS
from surenet.estimation.learnt import find_factors, reach_of_factors
from surenet.noise import Noise, PerChannel
from surenet.noise.base import with_values
from surenet.noise.deviation import PILOT_REACH, pilot
from surenet.noise.gaussian import EVEN, along_curve
from surenet.noise.poisson import without_pattern
from surenet.noise.values import against
from surenet.transforms import Decimated


def localised(noisy: Tensor, noise: Noise) -> tuple[Tensor, Noise]:
    """The pixels without a camera's fixed pattern, and their noise with its map worked out.

    That map is ``sigma * curve(blurred pixels) * factor(place)``. Doing it again changes nothing.
    """
    if len(noise.parts) == noisy.shape[1] > 1:
        pixels, models = zip(*map(localised, noisy.split(1, 1), noise.parts), strict=True)
        if all(new is old for new, old in zip(models, noise.parts, strict=True)):
            return noisy, noise
        return torch.cat(pixels, 1), PerChannel(models)
    if _is_local(noise) or noisy.ndim != 4:
        return without_pattern(noisy, noise)
    values, channels, missing = noise.parameters(), noisy.shape[1], gaps(noisy)
    sigma, known = against(values["sigma"], noisy), noisy.detach()
    if missing is None:
        level = pilot(known)
    else:
        level = pilot(known.masked_fill(missing, 0)) / pilot((~missing).to(known.dtype))
        known = known.masked_fill(missing, math.nan)
    factors = along_curve(level, values["levels"], values["curve"])
    if values["uneven"]:
        profile = noise.profile(Decimated("haar", LEVELS), channels, channels == 3)
        profile = torch.ones(channels, LEVELS, 3) if profile is None else profile
        together = 3 if channels == 3 else 1
        groups = (
            (known / sigma).split(together, 1),
            factors.split(together, 1),
            profile.split(together),
        )
        places = [find_factors(*group, values["uneven"]) for group in zip(*groups, strict=True)]
        factors = factors * torch.cat(places, 1)
    return noisy, with_values(noise, EVEN | {"sigma": sigma * factors})


def localising_extent(noise: Noise) -> tuple[int, int]:
    """How many pixels away ``localised`` looks, and the period of its grid."""
    if all(map(_is_local, noise.parts)):
        return 0, 1
    uneven = max(part.parameters().get("uneven", 0) for part in noise.parts)
    return reach_of_factors(uneven) + PILOT_REACH + FILLED_SIDE, CELL


def _is_local(noise: Noise) -> bool:
    values = noise.parameters()
    return all(values.get(name, even) == even for name, even in EVEN.items())
