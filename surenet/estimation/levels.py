"""How the noise's variance depends on the level."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from surenet.estimation.blocks import OFF_AXIS, ORDER, OVERLAP, Blocks, quantile

_CHOOSING = (ORDER > 0) & (ORDER < 8)
_MEASURED = OFF_AXIS & (ORDER >= 8)
_FINEST = ORDER >= 11
_FEWEST = 12  # Blocks in a bin.
_MISFIT = 0.04  # No sensor follows a line more closely than this, so no bin may claim to.


@dataclass(frozen=True)
class Floor:
    """The variance at high frequencies in flat blocks, and its relative standard error."""

    level: float
    variance: float
    error: float


@dataclass(frozen=True)
class Line:
    """``variance = base + slope (level - lowest)`` through ``points``, up to level ``highest``."""

    base: float
    slope: float
    lowest: float
    highest: float
    significant: bool
    error: float
    points: list[Floor]


def noise_floor(blocks: Blocks, striped: bool = False) -> Floor:
    """Measure high frequencies in the blocks whose low frequencies are about as weak as any."""
    texture = blocks.power[:, _CHOOSING & OFF_AXIS if striped else _CHOOSING].mean(1)
    flat = texture <= 1.6 * quantile(texture, 0.08)
    power = blocks.power[flat]
    measured = power[:, _MEASURED].mean(1)
    calm = measured <= 4 * measured.median()  # Not those with a hot pixel.
    variance = measured[calm].mean().item()
    if variance == 0:
        return Floor(blocks.level[flat].mean().item(), 0.0, 1.0)
    sampling = 2 * 2 * OVERLAP / (calm.sum().item() * _MEASURED.sum().item()) / 1.5
    # Texture fades with frequency and white noise does not, so a tilt shows what texture is left.
    tilt = 1 - power[calm][:, _FINEST].mean().item() / variance
    error = (sampling + tilt**2) ** 0.5
    return Floor(blocks.level[flat][calm].mean().item(), variance, error)


def fit_line(blocks: Blocks, striped: bool = False) -> Line:
    """The line through the noise floors of bins of like level."""
    points = [floor for part in _bins(blocks) if (floor := noise_floor(part, striped)).variance > 0]
    points = points or [Floor(blocks.level.mean().item(), 0.0, 1.0)]
    level, variance, error = np.array([(p.level, p.variance, p.error) for p in points]).T
    lowest, highest = float(level.min()), float(level.max())
    if len(points) < 3 or highest == lowest:
        return Line(float(np.median(variance)), 0.0, lowest, highest, False, 1.0, points)
    # The unknowns are the variances at the two ends, which keeps the system well scaled.
    position = (level - lowest) / (highest - lowest)
    design = np.stack([1 - position, position], 1)
    fitted, trust = variance, np.ones_like(variance)
    for _ in range(12):
        spread = np.hypot(error, _MISFIT) * fitted
        weighted = design * (trust / spread**2)[:, None]
        covariance = np.linalg.pinv(weighted.T @ design)
        ends = np.maximum(covariance @ weighted.T @ variance, variance.min() / 4)
        fitted = design @ ends
        # Texture only ever raises a bin, so bins above the line lose their say sooner.
        residual = (variance - fitted) / (np.hypot(error, _MISFIT) * fitted)
        trust = 1 / (1 + (residual / np.where(residual > 0, 1.5, 3)) ** 2)
    rise, contrast = ends[1] - ends[0], np.array([-1, 1])
    significant = rise > max(0.25 * ends[0], 4 * (contrast @ covariance @ contrast) ** 0.5)
    overall = float(np.sum(trust / error**2) ** -0.5)
    misfit = float(
        np.average((variance / fitted - 1) ** 2, weights=trust / (error**2 + _MISFIT**2))
    )
    error_of_line = (overall**2 + misfit / 2) ** 0.5
    slope = float(rise / (highest - lowest))
    return Line(float(ends[0]), slope, lowest, highest, bool(significant), error_of_line, points)


def _bins(blocks: Blocks) -> list[Blocks]:
    """Bins narrow in both count and level: bright parts are often small, and matter most."""
    level, order = blocks.level.sort()
    by_level = torch.linspace(0, 1, 13) * (level[-1 - len(level) // 1000] - level[0]) + level[0]
    by_count = level[torch.linspace(0, len(level) - 1, 9).long()]
    cuts = [0]
    for cut in torch.searchsorted(level, torch.cat([by_level, by_count])).sort().values.tolist():
        if cuts[-1] + _FEWEST <= cut <= len(level) - _FEWEST:
            cuts.append(cut)
    parts = [order[start:stop] for start, stop in pairwise([*cuts, len(level)])]
    return [Blocks(blocks.level[part], blocks.power[part]) for part in parts]
