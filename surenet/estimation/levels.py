"""How the noise's variance depends on the level."""

from dataclasses import dataclass

import numpy as np
import torch

from surenet.estimation.blocks import OFF_AXIS, ORDER, OVERLAP, Blocks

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
    return _floor(_powers(blocks, striped))


def _powers(blocks: Blocks, striped: bool) -> np.ndarray:
    """(4, block): the level, and the mean power at low, high and the highest frequencies."""
    bands = torch.stack([_CHOOSING & OFF_AXIS if striped else _CHOOSING, _MEASURED, _FINEST])
    # A wild pixel's infinite power must not become NaN in the bands that leave it out.
    means = (bands / bands.sum(1, keepdim=True)).to(blocks.power) @ blocks.power.nan_to_num().T
    return torch.cat([blocks.level[None], means]).double().numpy()


def _floor(powers: np.ndarray) -> Floor:
    flat = powers[:, powers[1] <= 1.6 * np.sort(powers[1])[int(0.08 * powers.shape[1])]]
    middle = np.sort(flat[2])[(flat.shape[1] - 1) // 2]
    calm = flat[:, flat[2] <= 4 * middle]  # Not those with a hot pixel.
    level, _, variance, finest = calm.mean(1).tolist()
    if variance == 0:
        return Floor(level, 0.0, 1.0)
    sampling = 2 * 2 * OVERLAP / (calm.shape[1] * _MEASURED.sum().item()) / 1.5
    # Texture fades with frequency and white noise does not, so a tilt shows what texture is left.
    tilt = 1 - finest / variance
    return Floor(level, variance, (sampling + tilt**2) ** 0.5)


def fit_line(blocks: Blocks, striped: bool = False) -> Line:
    """The line through the noise floors of bins of like level."""
    points = [floor for floor in map(_floor, _bins(_powers(blocks, striped))) if floor.variance > 0]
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


def _bins(powers: np.ndarray) -> list[np.ndarray]:
    """Bins narrow in both count and level: bright parts are often small, and matter most."""
    powers = powers[:, powers[0].argsort()]
    level = powers[0]
    by_level = np.linspace(level[0], level[-1 - len(level) // 1000], 13)
    by_count = level[np.linspace(0, len(level) - 1, 9).astype(int)]
    cuts = [0]
    for cut in sorted(level.searchsorted([*by_level, *by_count])):
        if cuts[-1] + _FEWEST <= cut <= len(level) - _FEWEST:
            cuts.append(cut)
    return np.split(powers, cuts[1:], 1)
