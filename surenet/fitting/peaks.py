"""Whether an image holds spots, from a count of its peaks.

Twenty faint spots in an image hardly move its risk, so SURE cannot see them. But smooth Gaussian
noise has a known number of peaks above any height, and a few more than that stand out at once. The
excess also gives the prior: the height from which a peak is more likely real than not.

References:
    Cheng and Schwartzman, "Multiple testing of local maxima for detection of peaks in random
    fields", Ann. Statist. 45, 2017.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from surenet.denoisers.frame import Frame
from surenet.denoisers.spots import Spots, above_ground, scores

WIDTHS = (1.0, 1.6, 2.5)
"""Of the matched filters. A spot of any width between loses under 3% of its score."""
_HEIGHTS = np.arange(2.0, 5.0, 0.2)
_CERTAIN = 3.0  # In standard errors. Pure noise passes it in fewer than one image of a hundred.


class _Excess(NamedTuple):
    """How sure an excess of peaks is, and the candidate's arguments that suit it."""

    certainty: float
    width: float
    threshold: float
    sign: int


def spots_in(windows: Sequence[Frame], removed: Sequence[Tensor], reach: int) -> Spots | None:
    """The candidate for any spots, given what a model of this ``reach`` removed."""
    if min(windows[0].pixels.shape[2:]) < 16:
        return None
    unit = torch.cat(
        [(r / w.noise_size())[_counted(w)] for w, r in zip(windows, removed, strict=True)]
    )
    skew = (unit.clamp(-5, 5) ** 3).mean().item() / max(unit.clamp(-5, 5).std().item() ** 3, 1e-9)
    found = [excess for width in WIDTHS for excess in _excesses(windows, removed, width, skew)]
    best = max(found, default=None)
    return Spots(*best[1:], reach) if best and best.certainty > _CERTAIN else None


def _counted(window: Frame, margin: int = 0) -> Tensor:
    """The valid pixels, less a ``margin``, where the mirrored border doubles the noise."""
    counted = torch.zeros_like(window.pixels, dtype=torch.bool)
    counted[..., margin : -margin or None, margin : -margin or None] = True
    return counted & (window.weights > 0)


def _excesses(
    windows: Sequence[Frame], removed: Sequence[Tensor], width: float, skew: float
) -> list[_Excess]:
    """Of bright and of dark spots. ``skew`` is that of the pixels' noise."""
    maps = [scores(window, own, width) for window, own in zip(windows, removed, strict=True)]
    wholes = [
        scores(window, above_ground(window, own, width), width)
        for window, own in zip(windows, removed, strict=True)
    ]
    masks = [_counted(window, round(2 * width)) for window in windows]

    def pooled(parts: list[Tensor]) -> np.ndarray:
        return torch.cat([x[mask] for x, mask in zip(parts, masks, strict=True)]).double().numpy()

    values = pooled(maps)
    if not len(values) or not np.isfinite(values).all() or not values.any():
        return []
    # The noise may be stronger than stated. The median is not moved by the spots themselves.
    scale = max(1.0, float(np.median(np.abs(values))) / 0.6745)
    slopes = [np.mean(pooled([z - z.roll(1, axis) for z in maps]) ** 2) for axis in (2, 3)]
    roughness = math.sqrt(slopes[0] * slopes[1]) / np.mean(values**2)
    # Adler's expected Euler characteristic, which is the number of peaks above a great height.
    chance = len(values) * roughness / (2 * math.pi) ** 1.5 * _HEIGHTS * np.exp(-(_HEIGHTS**2) / 2)

    def above(parts: list[Tensor], sign: int) -> tuple[np.ndarray, np.ndarray]:
        """Some heights, and how many peaks of this sign pass each."""
        # Cornish and Fisher's correction. The filter averages a skew down to 0.376 / width of it.
        heights = scale * (_HEIGHTS + sign * skew * 0.376 / width * (_HEIGHTS**2 - 1) / 6)
        own, near = sign * pooled(parts), pooled([max_pool2d(sign * z, 3, 1, 1) for z in parts])
        return heights, (own[own == near, None] > heights).sum(0)

    found = []
    for sign in 1, -1:
        heights, count = above(wholes, sign)
        # Noise with heavy tails has too many peaks of both signs.
        null = np.maximum(chance, above(maps, -sign)[1])
        deviance = 2 * (count * np.log(np.maximum(count, 1) / null) - count + null)
        certainty = np.sqrt(deviance.clip(0)) * (count > null)
        # Real peaks less false ones are most at the height where the two are equally likely.
        threshold = heights[np.argmax(count - 2 * null)]
        found.append(_Excess(certainty[_HEIGHTS >= 3].max(), width, float(threshold), sign))
    return found
