"""The error of a plan's result, and how far that figure can be trusted.

For a result ``f`` of pixels ``y``, with noise of variance ``v`` and ``c = E[noise f]``, there are
two estimates of the mean squared error:

- SURE, ``(f - y)^2 - v + 2 c``, holds for any ``f``. But it is a small difference of large terms:
  if ``v`` is 2% off, SURE is commonly 20% off.
- The posterior variance, ``c`` alone, hardly depends on ``v``. But it holds only as far as ``f`` is
  the best estimate for this kind of scene.

The report gives their mean, weighted by how uncertain each is.
"""

import math
from statistics import fmean

import torch
from torch import Tensor

from surenet.defects.invalid import fill_values, without_filled
from surenet.estimation.clipping import clipped_pixels
from surenet.estimation.local import localised
from surenet.fitting.adaptation import held_out_cells
from surenet.noise import Noise
from surenet.noise.divergence import response
from surenet.pipeline.apply import Plan
from surenet.pipeline.error_map import despiked, least_squares
from surenet.pipeline.groups import Group
from surenet.pipeline.provenance import noise_of, provenance
from surenet.pipeline.run import Run
from surenet.pipeline.sampling import Sample, take_sample
from surenet.pipeline.summary import Report, Risk, mean_shares, risk_fields
from surenet.utils.seeds import seeded

_BLOCK = 16
# How far the posterior variance commonly is from the true error, as a share of it. Rules
# that are fitted to one image are farther than a network from the best estimate.
_NETWORK_MISFIT, _FITTED_MISFIT = 0.1, 0.3
# A model may let this share of all the noise through. That adds as much to the posterior variance,
# but only its square to the error, which matters where nearly all the noise is removed.
_LEAK = 0.01
_STACK_PIXELS, _STACK_SIDES = 300_000, (48, 128)


def report_of(run: Run) -> Report:
    """What a run does, and how well."""
    plans, seed = run.plans, run.options.seed
    risks = [assess(*each, seed) for each in zip(run.groups, plans, strict=True)]
    figures, warnings = risk_fields(risks)
    models = [plan.model for plan in plans if plan.model]
    listed = run.options.given if len(run.options.given) > 1 else ()
    methods = [plan.stack_method for plan in plans]
    return Report(
        noise=noise_of(run),
        method=models[0].shrinker.method if models else "none",
        mixture=mean_shares([model.shares() for model in models], listed),
        stack_weight=fmean(plan.blend for plan in plans),
        adapted=any(plan.adapted for plan in plans) if run.options.adapt else None,
        warnings=run.warnings + warnings,
        stack=next((method for method in methods if method != "off"), "off"),
        provenance=provenance(run),
        **figures,
    )


@torch.no_grad()
def assess(group: Group, plan: Plan, seed: int) -> Risk:
    """The error of the whole plan, on a sample of the image."""
    plan = plan.exact()
    clipped = clipped_share(group)
    if plan.model is None:
        return Risk(0.0, 0.0, 0.0, 0.0, clipped)
    sample = _sample_for(group, plan)
    counts, *columns = _window_sums(plan, sample, bool(plan.adapted), seed).T
    count = max(counts.sum().item(), 1)
    means = [column.sum().item() / count for column in columns]
    sure, posterior, variance, covariance, spikes, sure_scatter, posterior_scatter = means
    optimism = 0.0
    if plan.fitted_here:
        # With few pixels for each weight, the fit's ridge keeps most weights near their start.
        freedom = plan.model.shrinker.degrees_of_freedom
        optimism = 2 * variance * freedom / (group.sample.pixels.numel() + 8 * freedom)
    # Clipping takes about its own share off the variance.
    doubt = math.hypot(group.found.error, clipped)
    # SURE adds the noise that is kept, and takes off the noise that is removed. A noise model errs
    # on the two apart, so their errors do not cancel. The second is SURE's own.
    from_noise = doubt * (variance - covariance)
    sure_error = math.hypot(math.sqrt(sure_scatter / count), from_noise, optimism / 2)
    network = plan.model.shrinker._pretrained
    # A network can only fall short of the best estimate, so its misfit has a sign. A stack method
    # gives some noise back on purpose, and its slopes err the other way.
    if network and plan.stack_method == "off":
        posterior *= 1 + _NETWORK_MISFIT / 2
    misfit = posterior * (_NETWORK_MISFIT if network else _FITTED_MISFIT)
    misfit = math.hypot(misfit, min(_LEAK * variance, posterior / 3))
    posterior_error = math.hypot(math.sqrt(posterior_scatter / count), misfit)
    sure, posterior = sure + optimism, posterior + optimism / 2
    # Texture and a scene's own grain can only add to an estimate of the noise, so overstated noise
    # is the likely cause where SURE is the lower. Under stated noise, that is plain only below half
    # the posterior variance: about so much is noise that was kept, which is error in any case.
    least = posterior if network and group.found.error else posterior / 2
    sure_error = math.hypot(sure_error, max(0.0, least - sure))
    after, error, weight = _combined(sure, sure_error, posterior, posterior_error)
    # The noise that is kept counts in both estimates, so their mean knows it no better.
    error = math.hypot(error, doubt * covariance)
    if len(counts) > 1:  # The windows differ, and others might have been drawn.
        risks = columns[1].lerp(columns[0], weight)
        between = (risks - counts * risks.sum() / count).square().sum().item() / count**2
        between *= (1 - sample.share) * len(counts) / (len(counts) - 1)
        error = math.hypot(error, math.sqrt(between))
    return Risk(variance + spikes, variance * group.found.error, after, error, clipped)


def _sample_for(group: Group, plan: Plan) -> Sample:
    """Windows as deep as the plan needs. The deeper they are, the narrower, to bound the cost."""
    sample, depth = group.sample, plan.depth
    if depth == 1 or plan.adapted:
        return sample
    narrowest, widest = _STACK_SIDES
    side = min(max(math.isqrt(_STACK_PIXELS // depth), narrowest), widest)
    return take_sample(sample.planes, _STACK_PIXELS, side, depth)


def _window_sums(plan: Plan, sample: Sample, held_out: bool, seed: int) -> Tensor:
    """(window, 8): the pixels counted, the sums of ``_pixel_terms``, and the first two's scatter.

    With ``held_out``, only the pixels that adaptation has not seen are counted.
    """
    generator = seeded(seed, 1)  # Not the probe that the fit has seen.
    windows = []
    for index in range(len(sample.windows)):
        pixels, noise = localised(*sample.load(plan.noise, index))
        pixels = without_filled(pixels).double()
        terms = _pixel_terms(plan, pixels, noise, generator)
        counted = terms.isfinite().all(0) & (held_out_cells(pixels) if held_out else True)
        terms = terms.masked_fill(~counted, 0)
        scatters = [_scatter(term, counted, held_out) for term in terms[:2]]
        windows.append([counted.sum().item(), *terms.flatten(1).sum(1).tolist(), *scatters])
    return torch.tensor(windows, dtype=torch.float64)


def _pixel_terms(plan: Plan, pixels: Tensor, noise: Noise, generator: torch.Generator) -> Tensor:
    """Each pixel's SURE, posterior variance, noise variance, covariance, and squared spike.

    The shape is (5, *pixels.shape), with NaN where a pixel holds no measurement.
    """
    plan, calm = despiked(plan, pixels, noise)
    estimate, covariance = _response(plan, calm, noise, generator)
    posterior = covariance
    if (best := least_squares(plan)) is not plan:
        other, posterior = _response(best, calm, noise, generator)
        posterior = posterior + (estimate - other).square()
    variance = noise.squared_error(calm.nan_to_num(), estimate.nan_to_num())
    sure = (estimate - calm).square() - variance + 2 * covariance
    return torch.stack([sure, posterior, variance, covariance, (pixels - calm).square()])


def _response(
    plan: Plan, pixels: Tensor, noise: Noise, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The result, and each pixel's estimate of its covariance with the noise."""
    gaps, noisy = pixels.isnan(), pixels.nan_to_num()

    def function(x: Tensor) -> Tensor:
        return plan.apply(x.masked_fill(gaps, math.nan), noise)

    estimate = function(pixels)
    if not noise.photon(noisy).any():
        return estimate, noise.covariance(function, noisy, estimate, generator)
    # The exact identity for counts takes two passes and probes few pixels, so it scatters widely.
    # It needs the slope over one count. With the variance of the noisy pixel, a derivative gives
    # the slope at the top of that step, and with the clean one's, at its foot; this is their mean.
    probe = noise.probe((noisy + estimate.nan_to_num()) / 2, generator)
    return estimate, probe * response(function, noisy, estimate, probe)


def _combined(
    sure: float, sure_error: float, posterior: float, posterior_error: float
) -> tuple[float, float, float]:
    """The mean of both estimates by their precisions, its standard error, and SURE's weight.

    A model that is unfit for the scene loses more than its slopes show. So where SURE is the
    larger by over twice their errors, the posterior variance's error is raised to explain that.
    """
    excess = (sure - posterior) / 2
    if excess > math.hypot(sure_error, posterior_error):
        posterior_error = math.sqrt(excess**2 - sure_error**2)
    both = math.hypot(sure_error, posterior_error)
    if not 0 < both < math.inf:
        return sure, both, 1.0
    weight = (posterior_error / both) ** 2
    return posterior + weight * (sure - posterior), sure_error * posterior_error / both, weight


def _scatter(risks: Tensor, counted: Tensor, sampled: bool) -> float:
    """The variance of the sum of ``risks``, from the sums of blocks, which absorb correlation.

    Differences between neighbouring blocks leave out most of how the true error varies over the
    image. That variation is no uncertainty, unless only a ``sampled`` part of the image counts.
    """
    centred = (risks - risks.sum() / counted.sum().clamp(min=1)) * counted
    side = [max(1, min(_BLOCK * (1 + sampled), size // 4)) for size in risks.shape[2:]]
    sums = torch.nn.functional.avg_pool2d(centred, side, divisor_override=1).sum(1).flatten()
    if sampled or len(sums) < 2:
        return sums.square().sum().item()
    return sums.diff().square().sum().item() / 2


def clipped_share(group: Group) -> float:
    """The share of the sampled pixels that pile up at the lowest or the highest value."""
    pixels, noise = (
        group.sample.pixels,
        group.sample.planes.noise_in(group.sample.windows, group.found.noise),
    )
    if group.silent:
        pixels = without_filled(pixels)
    elif (missing := fill_values(pixels)) is not None:
        pixels = pixels.masked_fill(missing, math.nan)
    marks = torch.stack([clipped_pixels(planes) for planes in pixels.unbind(1)], 1)
    if noise.photon(pixels).all():  # A count of zero is a measurement.
        marks &= noise.variance(pixels).abs() > 1e-3 * noise.variance(pixels).nanmean()
    # A filled region at the bottom is padding. At the top it is saturation, which counts.
    padding = without_filled(pixels).isnan() & (pixels < pixels.nan_to_num(-math.inf).max())
    return (marks & ~padding).sum().item() / max(1, (pixels.isfinite() & ~padding).sum().item())
