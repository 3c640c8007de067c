"""From measurements to a model: first the dependence on level, then the correlation."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surenet.estimation.blocks import cut_blocks
from surenet.estimation.clipping import clipped_pixels, low_counts
from surenet.estimation.correlation import confidence, fit_spectra
from surenet.estimation.drawings import is_drawing
from surenet.estimation.levels import Floor, Line, fit_line, noise_floor
from surenet.estimation.rings import Rings, measure_rings
from surenet.estimation.stripes import stripe_variances
from surenet.invalid import without_filled
from surenet.noise import Correlated, Gaussian, Noise, PerChannel, Poisson, PoissonGaussian
from surenet.noise.correlated import with_correlation
from surenet.transforms import to_opponent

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
    clipped: Tensor
    floor: Floor
    line: Line | None = None
    counts: Poisson | None = None
    striped: bool = False


def estimate(pixels: Tensor, kind: str = "auto") -> Estimate:
    """The noise of (plane, channel, row, column), pooled over planes. NaN pixels are ignored.

    Three channels are RGB. ``kind`` is ``"auto"`` or the kind of model to fit.
    """
    pixels = without_filled(pixels.detach().cpu(), 16)
    channels = [_measure(planes) for planes in pixels.unbind(1)]
    dependent = "poisson" in kind or (
        kind == "auto" and any(c.counts or (c.line and c.line.significant) for c in channels)
    )
    models = [_shot_noise(c, kind) if dependent else _gaussian(c) for c in channels]
    noise = _joined(models)
    errors = [
        0.01 if c.counts and dependent else (c.line if dependent and c.line else c.floor).error
        for c in channels
    ]
    clipped = torch.stack([c.clipped for c in channels], 1)
    found = Estimate(noise, float(np.mean(errors)))
    if any(c.line is None and c.floor.error for c in channels) and pixels.isfinite().any():
        found.warnings.append("there are few pixels to find the noise from; state it if you can")
    silent = any(c.floor.variance == 0 for c in channels)
    if silent or isinstance(noise, PerChannel) or not kind.startswith(("auto", "correlated")):
        return found
    return _with_correlation(found, pixels, clipped, channels, forced=kind != "auto")


def _measure(planes: Tensor) -> _Channel:
    values = planes[planes.isfinite()]
    if len(values) < 9 or values.min() == values.max() or is_drawing(planes):
        silent = Floor(0, 0, error=float(len(values) < 9))
        return _Channel(0, 1, torch.zeros_like(planes, dtype=torch.bool), silent)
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
        return _Channel(centre, scale, clipped, _from_differences(unit))
    striped = any(stripe_variances(unit))
    line = fit_line(blocks, striped)
    return _Channel(centre, scale, clipped, noise_floor(blocks, striped), line, counts, striped)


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
    if all(isinstance(model, Gaussian) for model in models):
        sigmas = [model.sigma for model in models]
        return Gaussian(float(np.mean(sigmas)) if max(sigmas) < 1.05 * min(sigmas) else sigmas)
    if all(isinstance(model, PoissonGaussian) for model in models):
        gain, offset, read = zip(*((m.gain, m.offset, m.read) for m in models), strict=True)
        counts = all(isinstance(model, Poisson) for model in models)
        return Poisson(gain, offset) if counts else PoissonGaussian(gain, offset, read)
    return PerChannel(models)


def _with_correlation(
    found: Estimate, pixels: Tensor, clipped: Tensor, channels: list[_Channel], forced: bool
) -> Estimate:
    if any(c.counts or c.line is None for c in channels) and not forced:
        return found
    color, striped = len(channels) == 3, any(c.striped for c in channels)
    base = found.noise
    if color and isinstance(base, Gaussian):
        base = Gaussian(float(np.mean(base.sigma)))  # One scale keeps colour apart from brightness.
    stable = base.stabilise(pixels)
    stable = (stable - stable.nanmean((0, 2, 3), keepdim=True)).float()
    if color:
        stable, clipped = to_opponent(stable), clipped.float().mean(1, keepdim=True)
    components = stable.unbind(1)
    rings = [r for part in components if (r := measure_rings(part, clipped[:, 0], striped))]
    if len(rings) < len(components):
        return found
    trust = 1.0 if forced else confidence(rings)
    if trust > 0:
        shapes = fit_spectra(rings, striped, trust)
    elif striped or (color and _colours_correlate(rings)):
        shapes = [
            {"variance": r.deviations()[1][5] ** 2, "width": 0.0, "white": 1.0} for r in rings
        ]
    else:
        return found
    for shape, part in zip(shapes, components, strict=True):
        rows, columns = stripe_variances(part) if striped else (0, 0)
        total = shape["variance"] + rows + columns
        white = shape["white"] * shape["variance"] / total
        shape.update(variance=total, white=white, rows=rows / total, columns=columns / total)
    values: dict[str, Any] = {name: [shape[name] for shape in shapes] for name in shapes[0]}
    deviations = np.sqrt(values.pop("variance"))
    values = {name: each if len(set(each)) > 1 else each[0] for name, each in values.items()}
    sigma = float(np.sqrt(np.mean(deviations**2)))
    correlation = Correlated(sigma, opponent=deviations / sigma if color else None, **values)
    few, many = rings[0].deviations()
    # Low frequencies cannot be measured as well as high ones, and most of the variance is there.
    error = math.hypot(0.03, 2 * math.log(many[2] / few[2]), 1 - trust, 3 / rings[0].blocks ** 0.5)
    if striped:
        found.warnings.append("the noise has stripes; those wider than a few pixels remain")
    return replace(found, noise=with_correlation(base, correlation), error=error)


def _colours_correlate(rings: list[Rings]) -> bool:
    """Whether brightness holds far more of the finest noise than either colour difference."""
    luminance, *chroma = (component.deviations()[1][5] for component in rings)
    return luminance > 1.5 * max(chroma)
