"""Each pixel's estimated error.

The least-squares estimate ``f(y)`` under noise of covariance ``S`` has the posterior covariance
``J S``, where ``J = df/dy``: the more a result follows its own pixel's noise, the less its
neighbours have told about it. For a draw ``b`` of the noise, ``b (J b)`` has the diagonal of that
matrix as its mean.

That is the sum of two parts. ``(J b)^2`` is the noise that was kept: it is steady, and needs little
averaging over nearby pixels. The rest is the detail that may have been lost: it scatters widely, so
it is averaged farther, and it cannot be below zero.

References:
    Manor and Michaeli, "On the posterior distribution in denoising: application to uncertainty
    quantification", ICLR 2024.
"""

import copy
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surenet.denoisers.mixture import Mixture
from surenet.estimation.local import localised
from surenet.noise import Noise
from surenet.noise.deviation import Deviation
from surenet.noise.divergence import response
from surenet.pipeline.apply import Plan, plans_for
from surenet.pipeline.planes import Planes, Window
from surenet.pipeline.probes import Place, unit_probe
from surenet.pipeline.run import Run
from surenet.transforms.borders import local_mean, wide_mean
from surenet.utils.axes import Axes
from surenet.utils.devices import own_defaults
from surenet.utils.tiling import Cut, Tile

_PROBES = 3  # Each costs one denoising.
# The steps of three-point means that make up blurs of 2 and 4 pixels.
_NEAR, _FAR = (1, 1, 2), (1, 1, 2, 3, 3)
_REACH = sum(_FAR)
_PLANES_AWAY = 4  # Where planes help each other, so little is lost that one is too few to show it.
_LEAST_COUNTS = 0.05
_SPIKE = 5.0  # Noise alone passes this many deviations once in two million pixels.


def error_run(run: Run) -> Run:
    """``run``, but its tiles hold each pixel's estimated rms error in place of the result.

    A pixel without a measurement gets NaN. Alpha, and a channel without noise, get zero.
    """
    planes, plans = run.planes, run.plans
    cell = 2 if plans[0].mosaic else 1
    period = cell * max(plan.period for plan in plans)
    reach = cell * (max(plan.reach for plan in plans) + _REACH)
    margin = math.ceil(cell * _REACH / period) * period

    def widened(cut: Cut, size: int) -> Cut:
        """The averaging needs more overlap. Whole periods keep a plan's own blocks whole."""
        start = (cut.inner.start - reach) // period * period
        return Cut(cut.inner, slice(max(0, start), min(size, cut.outer.stop + margin)))

    errors = copy.copy(run)
    shape = tuple(planes.data.shape)
    errors.function = run.windowed(partial(_tile_errors, shape, run.options.seed))
    errors.cuts = [
        [widened(cut, shape[axis]) for cut in cuts] if axis in planes.axes.plane else cuts
        for axis, cuts in enumerate(run.cuts)
    ]
    return errors


@own_defaults()
def _tile_errors(
    shape: tuple[int, ...],
    seed: int,
    axes: Axes,
    plans: list[Plan],
    tile: Tile,
    data: Any,
    mask: Any,
    maps: dict[str, Any],
) -> np.ndarray:
    """The errors of any tile of an array of ``shape``."""
    block, window = Planes(np.asarray(data), axes, mask, maps), Window(0)
    errors = np.zeros(block.data[tile.kept].shape, block.dtype)
    *outer, first = [tile.outer[axis].start for axis in axes.stack] or [0]
    for plan in plans_for(tile, axes, plans):
        part, cell = replace(block, samples=plan.samples, mosaic=plan.mosaic), 1 + plan.mosaic
        corner = [0 if axis is None else tile.outer[axis].start // cell for axis in axes.plane]
        size = [1 if axis is None else math.ceil(shape[axis] / cell) for axis in axes.plane]
        place = Place((seed, plan.channel, plan.samples[0], *outer), tuple(size), (first, *corner))
        own = pixel_errors(plan, *part.load(window, plan.noise), place)
        errors[part.index(window)] = part.scatter(own)[tile.kept]
    return errors


@torch.no_grad()
def pixel_errors(plan: Plan, pixels: Tensor, noise: Noise, place: Place) -> Tensor:
    """The estimated rms error of ``plan.apply(pixels, noise)``, shaped like ``pixels``."""
    if plan.model is None:
        return torch.zeros_like(pixels).masked_fill(pixels.isnan(), math.nan)
    pixels, noise = localised(pixels, noise)
    plan, pixels = despiked(plan.exact(), pixels, noise)
    best = least_squares(plan)
    estimate = best.apply(pixels, noise)
    deviation = _deviation(noise, estimate.nan_to_num())
    correlation, valid = _correlation_and_valid(best, pixels, noise)
    kept, lost = torch.zeros_like(pixels), torch.zeros_like(pixels)
    # A window of a long movie is large, so the arrays are reused where they can be.
    for number in range(_PROBES):
        probe = unit_probe(correlation, pixels.shape, place, number)
        probe *= valid  # Moving a filled region would turn it into a measurement.
        change = response(partial(best.apply, noise=noise), pixels, estimate, deviation * probe)
        change.div_(deviation).nan_to_num_(0, 0, 0)
        kept.addcmul_(change, change, value=1 / _PROBES)
        lost.addcmul_(change, probe.sub_(change), value=1 / _PROBES)
        del probe, change
    if plan.depth > 1:
        lost = local_mean(lost.movedim(0, -1), 1, _PLANES_AWAY).movedim(-1, 0)
    errors = (
        wide_mean(lost, _FAR).clamp_(min=0).add_(wide_mean(kept, _NEAR)).sqrt_().mul_(deviation)
    )
    if best is not plan:
        errors.hypot_(plan.apply(pixels, noise) - estimate)
    return errors.masked_fill_(~valid, math.nan)


def _correlation_and_valid(plan: Plan, pixels: Tensor, noise: Noise) -> tuple[Deviation, Tensor]:
    """The noise without its variance, and which pixels hold a measurement."""
    frame = plan.prepare(pixels, noise)[0]
    valid = torch.tensor(True) if frame.valid is None else frame.valid
    return replace(frame.deviation, variance=None), valid


def _deviation(noise: Noise, level: Tensor) -> Tensor:
    """The noise's deviation at ``level``. No level is taken as too dark for a stray photon."""
    wide = level.double()  # Squares may leave the range of float32.
    least = _LEAST_COUNTS * noise.photon(wide).square()
    return noise.variance(wide).maximum(least).sqrt().to(level.dtype)


def least_squares(plan: Plan) -> Plan:
    """``plan`` without what is a matter of taste; itself if it has none.

    Only this plan's slopes tell its error. Another's squared error is that plus the square of the
    difference between their results.
    """
    if plan.strength == plan.luma == plan.chroma == 1 and not plan.keep_flux:
        return plan
    if plan.model is not None and plan.strength > 1:
        # The mixture was weighed for the overstated noise, and smooths too much for the true one.
        plan = replace(plan, model=Mixture(plan.model.name, plan.model.alone))
    return replace(plan, strength=1.0, luma=1.0, chroma=1.0, keep_flux=0.0)


def despiked(plan: Plan, pixels: Tensor, noise: Noise) -> tuple[Plan, Tensor]:
    """The pixels without the spikes that ``plan`` removes, and a plan for what is left to do.

    Spikes are no part of the noise model, which would count their removal as lost detail.
    """
    if not plan.despike or plan.strength == 0:
        return replace(plan, despike=False), pixels
    result = least_squares(plan).apply(pixels, noise)
    spikes = (pixels - result).abs() > _SPIKE * _deviation(noise, (pixels + result) / 2)
    return replace(plan, despike=False), result.where(spikes, pixels)
