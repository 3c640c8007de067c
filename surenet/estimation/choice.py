"""From pixels to a noise model: one description, told in physical terms where those fit."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from surenet.defects.invalid import without_filled
from surenet.estimation import one_value
from surenet.estimation.cells import CELL
from surenet.estimation.drawings import is_drawing
from surenet.estimation.learnt import find_noise
from surenet.estimation.physical import Estimate, count_photons, fit_white
from surenet.estimation.stripes import stripe_variances
from surenet.noise import Correlated, Noise
from surenet.noise.correlated import with_correlation, without_correlation
from surenet.noise.deviation import pilot

# The kinds that need more than a physical fit, and the fit that each starts from.
_WHITE_PART = {
    "auto": "auto",
    "correlated": "gaussian",
    "correlated-poisson-gaussian": "poisson-gaussian",
}
_CLEARLY_LESS = 0.8  # Two sound estimates of one variance differ by less than this.
_NO_MORE = 1.05  # Any more may be motion.
DOUBTFUL = 0.66
"""Beyond this ``Estimate.error`` the user is warned, and the report claims no gain."""


def estimate(pixels: Tensor, kind: str = "auto", later: Tensor | None = None) -> Estimate:
    """The noise of (plane, channel, row, column), pooled over planes. NaN pixels are ignored.

    Three channels are RGB, and four a Bayer cell. ``kind`` is ``"auto"`` or the kind to fit.
    ``later`` holds the same places in other planes of a movie or a stack.
    """
    raw = pixels.detach().cpu()
    pixels = without_filled(raw, CELL)
    if kind in one_value.KINDS:
        return one_value.fit_strength(pixels, kind)
    if kind in ("auto", "poisson", "poisson-gaussian") and (counts := count_photons(raw, pixels)):
        return counts
    if mosaic := pixels.shape[1] == 4:  # One sensor made all four colours.
        pixels = pixels.flatten(0, 1)[:, None]
    if kind not in _WHITE_PART or any(map(_is_plain, pixels.unbind(1))):
        return fit_white(pixels, _WHITE_PART.get(kind, kind))
    if not mosaic and any(any(stripe_variances(planes)) for planes in pixels.unbind(1)):
        return _striped(pixels, fit_white(pixels, _WHITE_PART[kind], striped=True))
    found = _described(pixels, kind)
    if later is None or (changes := _changes(pixels, later.cpu().reshape_as(pixels))) is None:
        return found
    # Texture can raise the first estimate, and motion the second. Nothing lowers either.
    other, level = _described(changes, kind), pilot(pixels).double()
    first, second = (own.noise.variance(level).where(level.isfinite(), 0) for own in (found, other))
    # A few small, bright objects tilt the first one's line, and hardly show in its sum.
    tilted = (second < _CLEARLY_LESS * first).any()
    return other if tilted and second.sum() < _NO_MORE * first.sum() else found


def _described(pixels: Tensor, kind: str) -> Estimate:
    """The estimator's description, or the physical fit where it finds that to serve as well."""
    fit = fit_white(pixels, _WHITE_PART[kind])
    if not (finding := find_noise(pixels, fit)):
        return fit
    noise: Noise = finding.noise
    error = 2 * finding.doubt
    if kind == "auto" and finding.fits:
        noise, error = fit.noise.scaled(finding.share), min(fit.error, error)
    elif kind == "auto" and finding.white:
        noise = without_correlation(noise)
    elif "poisson" in kind and len(fit.noise.parts) == 1:
        noise = with_correlation(fit.noise, finding.over_fit)
    if 2 * finding.doubt <= DOUBTFUL:
        return Estimate(noise, error)
    warning = (
        f"noise is hard to tell from detail here, and may be off by a factor of "
        f"{math.exp(finding.doubt):.1f}; check the result, or state the noise"
    )
    return Estimate(noise, 2 * finding.doubt, [warning])


def _changes(pixels: Tensor, later: Tensor) -> Tensor | None:
    """The noise by which two planes differ, on a ground too smooth to hold any of their texture."""
    differences = (pixels - later) / 2**0.5
    moved = differences.nan_to_num().flatten(1).any(1)  # Not a plane and its copy.
    return (pilot(pilot(pixels + later)) / 2 + differences)[moved] if moved.any() else None


def _is_plain(planes: Tensor) -> bool:
    """Whether a channel is constant or a drawing, and so has no noise at all."""
    return not planes.diff().nan_to_num().any() or is_drawing(planes)


def _striped(pixels: Tensor, found: Estimate) -> Estimate:
    """White noise, with the offsets that its rows and columns share."""
    if len(found.noise.parts) > 1:
        return found
    stable = found.noise.stabilise(pixels)
    stripes = [stripe_variances(planes) for planes in stable.unbind(1)]
    rows, columns = torch.tensor(stripes).mean(0).tolist()
    total = 1 + rows + columns
    shares = {"white": 1 / total, "rows": rows / total, "columns": columns / total}
    shape = Correlated(total**0.5, width=0.0, **shares)
    return replace(found, noise=with_correlation(found.noise, shape))
