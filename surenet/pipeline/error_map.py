"""Each pixel's estimated error.

The least-squares estimate ``f(y)`` under noise of covariance ``S`` has the posterior covariance
``J S``, where ``J = df/dy``: the more a result follows its own pixel's noise, the less its
neighbours have told about it. For a draw ``b`` of the noise, ``b (J b)`` has the diagonal of that
matrix as its mean. A few draws give a rough figure, which is then averaged over nearby pixels.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from surenet import invalid
from surenet.devices import own_defaults
from surenet.noise import Noise
from surenet.pipeline.apply import Plan, TileFunction
from surenet.pipeline.planes import Planes, Window
from surenet.pipeline.probes import Place, unit_probe
from surenet.tiling import Cut, Tile
from surenet.transforms.borders import local_mean

if TYPE_CHECKING:
    from surenet.pipeline.run import Run

_PROBES = 3
_STEP = 0.1
_REACH = 4
_SPIKE = 5.0  # Noise alone passes this many deviations once in two million pixels.


def error_run(run: "Run") -> "Run":
    """``run``, but its tiles hold each pixel's estimated rms error in place of the result.

    A pixel without a measurement gets NaN. Alpha, and a channel without noise, get zero.
    """
    planes, plans = run.planes, [decision.plan for decision in run.decisions]
    cell = 2 if plans[0].mosaic else 1
    period = cell * max(plan.period for plan in plans)
    margin = math.ceil(cell * _REACH / period) * period
    errors = copy.copy(run)
    shape = tuple(planes.data.shape)
    errors.function = _ErrorFunction(planes.axes, run.function.plans, shape, run.options.seed)
    errors.cuts = [
        [_widened(cut, margin, shape[axis]) for cut in cuts] if axis in planes.axes.plane else cuts
        for axis, cuts in enumerate(run.cuts)
    ]
    return errors


def _widened(cut: Cut, margin: int, size: int) -> Cut:
    start, stop = cut.outer.start - margin, cut.outer.stop + margin
    return Cut(cut.inner, slice(max(0, start), min(size, stop)))


@dataclass(frozen=True)
class _ErrorFunction(TileFunction):
    """The errors of any tile of an array of ``shape``."""

    shape: tuple[int, ...]
    seed: int

    @own_defaults()
    def __call__(self, tile: Tile, data: Any, mask: Any, maps: dict[str, Any]) -> np.ndarray:
        block, window = Planes(np.asarray(data), self.axes, mask, maps), Window(0)
        errors = np.zeros(block.data[tile.kept].shape, block.dtype)
        channel = 0 if self.axes.channels is None else tile.inner[self.axes.channels].start
        for plan in self.plans[channel]:
            part = replace(block, samples=plan.samples, mosaic=plan.mosaic)
            place = self._place(tile, plan, channel)
            own = pixel_errors(plan, *part.load(window, plan.noise), place)
            errors[part.index(window)] = part.scatter(own)[tile.kept]
        return errors

    def _place(self, tile: Tile, plan: Plan, channel: int) -> Place:
        axes, cell = self.axes, 2 if plan.mosaic else 1
        *outer, first = [tile.outer[axis].start for axis in axes.stack] or [0]
        corner = [0 if axis is None else tile.outer[axis].start // cell for axis in axes.plane]
        size = [1 if axis is None else math.ceil(self.shape[axis] / cell) for axis in axes.plane]
        return Place((self.seed, channel, plan.samples[0], *outer), tuple(size), (first, *corner))


@torch.no_grad()
def pixel_errors(plan: Plan, pixels: Tensor, noise: Noise, place: Place) -> Tensor:
    """The estimated rms error of ``plan.apply(pixels, noise)``, shaped like ``pixels``."""
    if plan.model is None:
        return torch.zeros_like(pixels).masked_fill(pixels.isnan(), math.nan)
    plan, pixels = plan.exact(), pixels.double()
    result = estimate = plan.apply(pixels, noise)
    if plan.despike:
        pixels = result.where(spikes_removed(pixels, result, noise), pixels)
    if (best := least_squares(plan)) is not plan:
        estimate = best.apply(pixels, noise)
    frame = best.prepare(pixels, noise)[0]
    valid = torch.ones_like(pixels, dtype=torch.bool) if frame.valid is None else frame.valid
    variance = noise.variance(estimate.nan_to_num()).clamp(min=0)
    # Moving a filled region would turn it into a measurement.
    gaps = invalid.gaps(pixels)
    step = _STEP * variance.sqrt() * (1 if gaps is None else ~gaps)
    slope = torch.zeros_like(pixels)
    for number in range(_PROBES):
        probe = unit_probe(frame.deviation, pixels.shape, place, number)
        change = (best.apply(pixels + step * probe, noise) - estimate) / step
        slope += probe * change.nan_to_num(0, 0, 0) / _PROBES
    for _ in range(_REACH):
        slope = local_mean(slope, 2)
    squared = variance * slope.clamp(min=0.002) + (result - estimate).square()
    return squared.sqrt().masked_fill(~valid, math.nan)


def least_squares(plan: Plan) -> Plan:
    """``plan`` without what is a matter of taste; itself if it has none.

    Only this plan's slopes tell its error. Another's error is that plus the square of their
    difference.
    """
    if plan.strength == plan.chroma == 1 and not plan.despike:
        return plan
    return replace(plan, strength=1.0, chroma=1.0, despike=False)


def spikes_removed(pixels: Tensor, result: Tensor, noise: Noise) -> Tensor:
    """Where more was removed than the noise can explain."""
    return (pixels - result).square() > _SPIKE**2 * noise.variance(pixels.maximum(result))
