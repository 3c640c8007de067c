"""The risk of a plan, and how far that figure can be trusted."""

import math
from statistics import fmean
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from surenet.estimation.clipping import clipped_pixels
from surenet.fitting.adaptation import held_out_cells
from surenet.invalid import without_filled
from surenet.noise import Noise, PoissonGaussian
from surenet.pipeline import neighbours
from surenet.pipeline.apply import Plan
from surenet.pipeline.decide import Decision
from surenet.pipeline.groups import Group
from surenet.pipeline.provenance import noise_of, provenance
from surenet.pipeline.sampling import take_sample
from surenet.pipeline.summary import Report, Risk, risk_fields

if TYPE_CHECKING:
    from surenet.pipeline.run import Run

_BLOCK = 16


def report_of(run: "Run") -> Report:
    """What a run does, and how well."""
    decisions = run.decisions
    figures, warnings = risk_fields([assess(each, run.options.seed) for each in decisions])
    models = [each.plan.model for each in decisions if each.plan.model]
    return Report(
        noise=noise_of(run),
        method=models[0].shrinker.method if models else "none",
        stack_weight=fmean(each.plan.blend for each in decisions),
        adapted=any(each.adapted for each in decisions) if run.options.adapt else None,
        warnings=run.warnings + warnings,
        provenance=provenance(run),
        **figures,
    )


@torch.no_grad()
def assess(decision: Decision, seed: int) -> Risk:
    """SURE of the whole plan on a sample of the image."""
    group, plan = decision.group, decision.plan.exact()
    sample = group.sample
    clipped = clipped_share(group)
    if plan.model is None:
        return Risk(0.0, 0.0, 0.0, 0.0, clipped)
    if plan.blend and not decision.adapted:
        sample = take_sample(sample.planes, 300_000, 128, neighbours.GROUP)
    generator = torch.Generator().manual_seed(seed + 1)  # Not the probe that the fit has seen.
    rows = []
    for index in range(len(sample.windows)):
        pixels, noise = sample.load(plan.noise, index)
        pixels = without_filled(pixels).double()
        terms = _pixel_terms(plan, pixels, noise, generator)
        counted = terms.isfinite().all(0)
        if decision.adapted:
            counted &= held_out_cells(pixels)
        terms = terms.masked_fill(~counted, 0)
        sums = terms.flatten(1).sum(1).tolist()
        rows.append(
            [counted.sum().item(), *sums, _scatter(terms[0], counted, bool(decision.adapted))]
        )
    counts, risks, *rest = torch.tensor(rows, dtype=torch.float64).T
    count = max(counts.sum().item(), 1)
    after, before, covariance, scatter = (column.sum().item() / count for column in (risks, *rest))
    optimism = 0.0
    if decision.fitted_here:
        # With few pixels for each weight, the fit's ridge keeps most weights near their start.
        freedom = plan.model.shrinker.degrees_of_freedom
        optimism = 2 * before * freedom / (group.sample.pixels.numel() + 8 * freedom)
    between = 0.0
    if len(rows) > 1:
        between = (risks - counts * risks.sum() / count).square().sum().item() / count**2
        between *= (1 - sample.share) * len(rows) / (len(rows) - 1)
    # Both of SURE's noise terms are proportional to the variance that the model claims.
    from_noise = group.found.error * (2 * covariance - before)
    error = math.sqrt(scatter / count + between + from_noise**2 + (optimism / 2) ** 2)
    return Risk(before, before * group.found.error, after + optimism, error, clipped)


def _pixel_terms(plan: Plan, pixels: Tensor, noise: Noise, generator: torch.Generator) -> Tensor:
    """Each pixel's risk, variance and covariance: (3, *pixels.shape)."""
    gaps = pixels.isnan()

    def function(x: Tensor) -> Tensor:
        return plan.apply(x.masked_fill(gaps, math.nan), noise)

    estimate, noisy = function(pixels), pixels.nan_to_num()
    variance = noise.variance(noisy)
    covariance = noise.covariance(function, noisy, estimate, generator)
    return torch.stack(
        [(estimate - noisy).square() - variance + 2 * covariance, variance, covariance]
    )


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
    pixels = without_filled(pixels) if group.silent else pixels
    marks = torch.stack([clipped_pixels(planes) for planes in pixels.unbind(1)], 1)
    if isinstance(noise, PoissonGaussian):  # A count of zero is a measurement.
        marks &= noise.variance(pixels).abs() > 1e-3 * noise.variance(pixels).nanmean()
    # A filled region at the bottom is padding. At the top it is saturation, which counts.
    padding = without_filled(pixels).isnan() & (pixels < pixels.nan_to_num(-math.inf).max())
    return (marks & ~padding).sum().item() / max(1, (pixels.isfinite() & ~padding).sum().item())
