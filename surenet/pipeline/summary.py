"""The report that ``denoise`` returns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from statistics import fmean
from typing import Any

import numpy as np

from surenet.estimation.choice import DOUBTFUL
from surenet.noise import Noise
from surenet.pipeline.provenance import methods_text

# Most real frames have a few pixels at a limit, which does no harm. Beyond this share, the scene
# itself lies there or past it, where nothing was measured.
_MOST_CLIPPED = 1 / 4


@dataclass(frozen=True)
class Risk:
    """Mean squared errors of the valid pixels, and standard errors, in the image's units."""

    before: float
    before_error: float
    after: float
    after_error: float
    clipped: float


@dataclass(frozen=True)
class Report:
    """What was done, and how well. Errors are mean squared errors in the input's units.

    Attributes:
        noise: The model that was found or stated.
        method: The method that ran; ``"none"`` if there was no noise to remove.
        mse, mse_error: The estimated error of the result, and its standard error, which includes
            the uncertainty of an estimated noise model. NaN where the estimate means nothing.
        mse_before, mse_before_error: The same for the input.
        clipped: The share of pixels that pile up at the lowest or the highest value.
        stack_weight: The weight of neighbouring planes, from 0 (plane by plane) to 1.
        adapted: Whether ``adapt`` lowered the risk and was kept; None if it was not asked for.
        warnings: The assumptions that failed.
        stack: How the planes of a stack helped each other; ``"off"`` if they did not.
        mixture: Each model's or safeguard's weight in each of six bands, from fine to coarse. For
            colour, six more follow for the colour differences. Several channels give their mean.
        provenance: The version, the options, the noise and the models, without any path.
        error_map: Each pixel's estimated rms error, like the result; None unless asked for.
        items: For a batch, each item's own report. The figures above are then their means, and
            ``noise`` and ``provenance`` are the first item's.
    """

    noise: Noise
    method: str
    mse: float
    mse_error: float
    mse_before: float
    mse_before_error: float
    clipped: float
    stack_weight: float
    adapted: bool | None
    warnings: list[str]
    stack: str = "off"
    mixture: dict[str, list[float]] = field(default_factory=dict, repr=False)
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)
    error_map: Any = field(default=None, repr=False, compare=False)
    items: tuple["Report", ...] = field(default=(), repr=False)

    @property
    def methods_text(self) -> str:
        """A sentence for the methods section of a paper."""
        return methods_text(self.provenance, self.stack, bool(self.items))

    def to_dict(self) -> dict[str, Any]:
        """Values that JSON can hold: the noise as text, None for NaN, and no error map."""
        names = [own.name for own in fields(self) if own.name not in ("error_map", "items")]
        values = {name: getattr(self, name) for name in [*names, "methods_text"]}
        unknown = {k: None for k, v in values.items() if isinstance(v, float) and math.isnan(v)}
        items = {"items": [item.to_dict() for item in self.items]} if self.items else {}
        return values | unknown | items | {"noise": str(self.noise)}

    def __str__(self) -> str:
        if self.method == "none" or self.mse_before == 0:
            return "no noise to remove; unchanged"
        before = f"{self.mse_before**0.5:.3g}"
        if math.isnan(self.mse_before):
            outcome = "the error cannot be estimated"
        elif math.isnan(self.mse):
            outcome = f"rms noise {before}; the remaining error cannot be estimated"
        else:
            gain = 10 * math.log10(self.mse_before / self.mse)
            spread = 10 / math.log(10) * self.mse_error / self.mse
            outcome = f"rms error {before} -> {self.mse**0.5:.3g} ({gain:+.1f} +/- {spread:.1f} dB)"
        noises = [report.noise for report in self.items or [self]]
        kinds = dict.fromkeys(m.kind for noise in noises for m in noise.parts)
        stack = "" if self.stack == "off" else f", stack {self.stack}"
        return f"{' and '.join(kinds)} noise, method {self.method}{stack}, {outcome}"


def batch_report(items: list[Report]) -> Report:
    """One report for items of one size."""

    def each(name: str) -> list[Any]:
        return [getattr(item, name) for item in items]

    means = ("mse", "mse_before", "clipped", "stack_weight")
    figures: dict[str, Any] = {name: fmean(each(name)) for name in means}
    figures |= {n: math.hypot(*each(n)) / len(items) for n in ("mse_error", "mse_before_error")}
    return replace(
        items[0],
        method=next((method for method in each("method") if method != "none"), "none"),
        stack=next((stack for stack in each("stack") if stack != "off"), "off"),
        adapted=None if items[0].adapted is None else any(each("adapted")),
        warnings=list(dict.fromkeys(warning for item in items for warning in item.warnings)),
        mixture=mean_shares(each("mixture")),
        items=tuple(items),
        **figures,
    )


def mean_shares(
    mixtures: list[dict[str, list[float]]], names: Iterable[str] = ()
) -> dict[str, list[float]]:
    """The mean of several ``Mixture.shares``. Those for all channels count for colour too.

    ``names`` are given even if they have no weight.
    """
    mixtures = [mixture for mixture in mixtures if mixture]
    bands = max((len(weights) for each in mixtures for weights in each.values()), default=0)
    totals = {name: np.zeros(bands) for name in names}
    for name, weights in (pair for mixture in mixtures for pair in mixture.items()):
        totals[name] = totals.get(name, 0) + np.resize(weights, bands) / len(mixtures)
    return {name: total.tolist() for name, total in totals.items()}


def risk_fields(risks: list[Risk]) -> tuple[dict[str, Any], list[str]]:
    """The report's figures over all groups of channels, and warnings about them."""
    after, clipped = fmean(r.after for r in risks), fmean(r.clipped for r in risks)
    error = math.hypot(*(r.after_error for r in risks)) / len(risks)
    before_error = math.hypot(*(r.before_error for r in risks)) / len(risks)
    before = fmean(r.before for r in risks)
    warnings, reason = [], None
    if before < 0 or not math.isfinite(before_error):
        reason, before_error = "the noise model does not fit", math.nan
        before = before if before > 0 else math.nan
    elif any(risk.before_error > DOUBTFUL * risk.before for risk in risks):
        reason = "the noise is in doubt"
    elif clipped > _MOST_CLIPPED and before > 0:
        reason = f"{clipped:.0%} of the pixels are clipped, and stay too dark or too bright"
    elif before > 0 and not after > 0:
        reason = "it is too small to measure on this many pixels"
    if reason:
        after = error = math.nan
        warnings.append(f"the remaining error cannot be estimated: {reason}")
    elif after - before > error:
        warnings.append("the result seems worse than the input; keep the input, or lower strength")
    figures = {"mse": after, "mse_error": error, "mse_before": before}
    return figures | {"mse_before_error": before_error, "clipped": clipped}, warnings
