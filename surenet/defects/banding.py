"""Banding: measuring the offset of every row and column, where the image allows it.

A shrinker sees a few dozen pixels, so it cannot tell a wide band from the scene. A whole row can
tell, if much of it is empty ground, or if other planes show the same scene.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from surenet.noise import Gaussian, Noise
from surenet.noise.correlated import without_correlation
from surenet.transforms import Stationary
from surenet.transforms.borders import local_mean

_MAD = 0.6745  # The median size of a unit Gaussian.
_OBJECT = 3.0  # A 5x5 mean this many of its deviations from the ground is part of an object.
_LEAST_GROUND = 0.3  # The share of a row that must be ground, in nine rows out of ten.
_REAL = 4.0  # A step in the rows' levels of this many deviations is structure, not banding.


def row_offsets(plane: Tensor) -> Tensor | None:
    """Each row's offset in (row, column), (row, 1); None if the rows show too little ground."""
    if min(plane.shape) < 16:
        return None
    level = plane.nanmedian(1, keepdim=True).values.nan_to_num()
    rest = (plane - level).float()
    # This takes off column banding, and any shading from left to right.
    rest = rest - rest.nanmedian(0, keepdim=True).values
    sigma = rest.diff().abs().nanmedian() / (_MAD * 2**0.5)
    valid, rest = rest.isfinite(), rest.nan_to_num(0, 0, 0)
    shift = torch.zeros_like(level).float()
    for _ in range(2):  # Objects pull a row's median up. Leaving them out puts that right.
        objects = local_mean(rest - shift, 2, 2).abs() > _OBJECT * sigma / 5
        # A lone mark is chance, and the faint rim of a real object lies just outside its marks.
        objects = local_mean((local_mean(objects.float(), 2) > 0.5).float(), 2, 2) > 0
        ground = valid & ~objects
        shift = (rest * ground).sum(1, keepdim=True) / ground.sum(1, keepdim=True).clamp(min=1)
    if not (ground.float().mean(1) >= _LEAST_GROUND).float().mean() >= 0.9:
        return None
    levels = (level - level.median() + shift).float().view(1, 1, -1)
    # The rows' levels are a line: real horizontal structure, plus white noise that is the banding.
    transform = Stationary("haar", min(8, math.ceil(math.log2(len(level)))), ndim=1)
    lows, details = transform.analyse(levels)
    steps = levels.diff().abs()
    deviation = (steps[steps <= 6 * steps.median()].square().mean() / 2).sqrt()
    # Near an end, a coefficient holds the same rows twice, and up to twice the variance.
    places = torch.arange(details[0].shape[-1]) - transform.margin
    from_end = torch.minimum(places, len(level) - 1 - places)
    limits = [_REAL * deviation * (1 + (from_end < 2**i)) ** 0.5 for i in range(len(details))]
    banding = [c * (c.abs() < limit.to(c)) for c, limit in zip(details, limits, strict=True)]
    return transform.synthesise(0 * lows[-1], banding, [len(level)]).view(-1, 1).to(plane.dtype)


def stripe_shares(noise: Noise) -> tuple[float, float]:
    """The shares of the variance that whole rows and whole columns have in common."""
    values = noise.parameters()
    rows, columns = (float(np.mean(values.get(name, 0))) for name in ("rows", "columns"))
    return rows, columns


def with_stripes_left(noise: Noise, rows: float, columns: float) -> Noise:
    """A striped model, after all but these parts of its stripes' variances were taken off."""
    own = noise.parameters()
    white, across, down = (np.asarray(own[name]) for name in ("white", "rows", "columns"))
    total = 1 - across * (1 - rows) - down * (1 - columns)
    if not total.min() > 0:  # Stripes were all there was.
        return Gaussian(0.0)
    scaled = noise.scaled(float(total.mean()) ** 0.5)
    if np.allclose(white, total, atol=1e-4) and own["opponent"] is None:
        return without_correlation(scaled)
    shares = {"white": white, "rows": across * rows, "columns": down * columns}
    return replace(scaled, **{name: share / total for name, share in shares.items()})


def without_bands(planes: Tensor, noise: Noise) -> tuple[Tensor, Noise]:
    """One image (1, channel, row, column) less the bands that its ground shows, and its noise."""
    left, result = [1.0, 1.0], planes
    for direction, share in enumerate(stripe_shares(noise)):
        if share > 0:
            found = [row_offsets(p.mT if direction else p) for p in result[0].detach()]
            if all(offsets is not None for offsets in found):
                offsets = torch.stack(found)  # type: ignore[arg-type]
                result, left[direction] = result - (offsets.mT if direction else offsets), 0.0
    return (planes, noise) if result is planes else (result, with_stripes_left(noise, *left))
