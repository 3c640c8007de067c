"""The report that ``denoise`` returns."""

import math
from dataclasses import dataclass, fields
from statistics import fmean
from typing import Any

from surenet.noise import Noise
from surenet.pipeline.assessment import Risk

_MOST_CLIPPED = 0.1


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

    def to_dict(self) -> dict[str, Any]:
        """Values that JSON can hold: the noise as text, and None for NaN."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        unknown = {k: None for k, v in values.items() if isinstance(v, float) and math.isnan(v)}
        return values | unknown | {"noise": str(self.noise)}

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
        kinds = dict.fromkeys(model.kind for model in getattr(self.noise, "models", [self.noise]))
        return f"{' and '.join(kinds)} noise, method {self.method}, {outcome}"


def risk_fields(risks: list[Risk]) -> tuple[dict[str, float], list[str]]:
    """The report's figures over all groups of channels, and warnings about them."""
    after, clipped = fmean(r.after for r in risks), fmean(r.clipped for r in risks)
    error = math.hypot(*(r.after_error for r in risks)) / len(risks)
    before_error = math.hypot(*(r.before_error for r in risks)) / len(risks)
    before = fmean(r.before for r in risks)
    warnings = []
    if clipped > 0.01 and before > 0:
        warnings.append(
            f"{clipped:.1%} of the pixels are clipped; they stay too dark or too bright"
        )
    reason = None
    if before < 0 or not math.isfinite(before_error):
        reason, before_error = "the noise model does not fit", math.nan
        before = before if before > 0 else math.nan
    elif clipped > _MOST_CLIPPED and before > 0:
        reason = "too many pixels are clipped"
    elif before > 0 and not after > error:
        reason = "it is smaller than its own uncertainty"
    if reason:
        after = error = math.nan
        warnings.append(f"the remaining error cannot be estimated: {reason}")
    elif after - before > error:
        warnings.append("the result seems worse than the input; keep the input, or lower strength")
    figures = {"mse": after, "mse_error": error, "mse_before": before}
    return figures | {"mse_before_error": before_error, "clipped": clipped}, warnings
