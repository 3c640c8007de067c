"""Fits of white noise's physical parameters: a deviation, or a gain, offset and read noise."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from surenet.estimation.blocks import cut_blocks
from surenet.estimation.clipping import clipped_pixels, low_counts
from surenet.estimation.drawings import is_drawing
from surenet.estimation.levels import Floor, Line, fit_line, noise_floor
from surenet.noise import Gaussian, Noise, PerChannel, Poisson, PoissonGaussian

_FEWEST_BLOCKS = 16


@dataclass(frozen=True)
class Estimate:
    """A noise model, and the relative standard ``error`` of its variance."""

    noise: Noise
    error: float
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Channel:
    """What one channel says on its own, in units where ``pixel = centre + scale * value``."""

    centre: float
    scale: float
    floor: Floor
    line: Line | None = None
    counts: Poisson | None = None


def count_photons(raw: Tensor, pixels: Tensor) -> Estimate | None:
    """The model of ``raw`` if it is a few whole photons. ``pixels`` is it without padding."""
    models = []
    for channel in range(raw.shape[1]):
        # A wide region of zeros is either a ground without light, or padding.
        if not (
            model := low_counts(raw[:, channel])
            or (pixels is not raw and low_counts(pixels[:, channel]))
        ):
            return None
        models.append(model)
    return Estimate(_joined(models), 0.01)


def fit_white(pixels: Tensor, kind: str, striped: bool = False) -> Estimate:
    """The white noise of (plane, channel, row, column): of one ``kind``, or with "auto" the best.

    With ``striped``, the frequencies that stripes lie in are left out.
    """
    channels = [_measure(planes, striped) for planes in pixels.unbind(1)]
    dependent = "poisson" in kind or (
        kind == "auto" and any(c.counts or (c.line and c.line.significant) for c in channels)
    )
    models = [_shot_noise(c, kind) if dependent else _gaussian(c) for c in channels]
    errors = [
        0.01 if c.counts and dependent else (c.line if dependent and c.line else c.floor).error
        for c in channels
    ]
    found = Estimate(_joined(models), float(np.mean(errors)))
    if any(c.line is None and c.floor.error for c in channels) and pixels.isfinite().any():
        found.warnings.append("there are few pixels to find the noise from; state it if you can")
    return found


def _measure(planes: Tensor, striped: bool) -> _Channel:
    values = planes[planes.isfinite()]
    if len(values) < 9 or values.min() == values.max() or is_drawing(planes):
        silent = Floor(0, 0, error=float(len(values) < 9))
        return _Channel(0, 1, silent)
    # Statistics are taken on values of size 1, so that no square leaves the range of float32.
    some = values[:: max(1, len(values) // 4096)]
    centre = some.median().item()
    scale = (some - centre).abs().median().item() or (values - centre).abs().mean().item()
    unit = ((planes - centre) / scale).float()
    counts = low_counts(planes)
    clipped = clipped_pixels(planes)
    if counts:
        clipped &= planes > values.min()
    blocks = cut_blocks(unit, clipped)
    if len(blocks) < _FEWEST_BLOCKS:
        return _Channel(centre, scale, _from_differences(unit))
    line = fit_line(blocks, striped)
    return _Channel(centre, scale, noise_floor(blocks, striped), line, counts)


def _from_differences(planes: Tensor) -> Floor:
    """For lines and tiny images: the median size of second differences along the longer side."""
    curvature = planes.diff(n=2, dim=1 if planes.shape[1] > planes.shape[2] else 2).abs()
    count = int(curvature.isfinite().sum())
    if count < 8:
        return Floor(0, 0, 1)
    return Floor(0, (curvature.nanmedian().item() / 0.6745) ** 2 / 6, 3 / math.sqrt(count))


def _gaussian(channel: _Channel) -> Gaussian:
    return Gaussian(channel.scale * math.sqrt(channel.floor.variance))


def _shot_noise(channel: _Channel, kind: str) -> Noise:
    line, scale = channel.line, channel.scale
    if channel.counts:
        return channel.counts
    if channel.floor.variance == 0:
        return Gaussian(0.0)
    if line is None:
        level, variance, gain = channel.centre, channel.floor.variance * scale**2, 0.0
    else:
        level, variance = channel.centre + scale * line.lowest, line.base * scale**2
        gain = line.slope * scale
    if line is None or not (line.significant or (gain > 0 and "poisson-gaussian" in kind)):
        level = channel.centre + scale * channel.floor.level
        variance = channel.floor.variance * scale**2
        if "poisson" in kind and level > 0:
            return Poisson(variance / level)  # One level shows no slope: assume no offset.
        gain = math.sqrt(variance) / 300  # As good as none.
    # Only the line is measurable, not how it divides into offset and read noise.
    at_zero = variance - gain * level
    if kind == "poisson":
        return Poisson(gain, -at_zero / gain)
    if at_zero >= 0:
        return PoissonGaussian(gain, 0.0, math.sqrt(at_zero))
    return PoissonGaussian(gain, -at_zero / gain, 0.0)


def _joined(models: list[Any]) -> Noise:
    if len(models) == 1:
        return models[0]
    if len({model.kind for model in models}) > 1:
        return PerChannel(models)
    names = {"sigma", "gain", "offset", "read"} & models[0].parameters().keys()
    values = {name: [model.parameters()[name] for model in models] for name in names}
    if (sigmas := values.get("sigma")) and max(sigmas) < 1.05 * min(sigmas):
        return Gaussian(float(np.mean(sigmas)))
    return replace(models[0], **values)
