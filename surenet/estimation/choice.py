"""From pixels to a noise model: a physical one where that fits, and otherwise a learnt one."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.defects.invalid import without_filled
from surenet.defects.spikes import without_lone_pixels
from surenet.estimation.cells import CELL, LEVELS, measure_cells
from surenet.estimation.clipping import clipped_pixels
from surenet.estimation.drawings import is_drawing
from surenet.estimation.learnt import Finding, find_factors, find_profile
from surenet.estimation.physical import Estimate, count_photons, fit_white
from surenet.estimation.stripes import stripe_variances
from surenet.noise import Correlated, Gaussian, Noise, PerChannel, PoissonGaussian
from surenet.noise.correlated import from_profile, with_correlation
from surenet.noise.values import times
from surenet.transforms import to_opponent

# Beyond this ``_misfit``, a physical model is given up. Where one is right, texture under weak
# noise still reaches 0.12, and the fit is then far more exact than the estimator.
_MISFIT = 0.16
# Texture down to the finest scale raises a physical fit. The estimator is less exact, but sees
# through texture, so it is believed where it finds less than this share of that fit's deviation.
_TEXTURED = 0.9
# With enough pixels, a physical fit of true noise is good to 6%. One that is this uncertain has
# found detail even in its flattest blocks.
_CROWDED, _ENOUGH = 0.18, 128**2
_DETAIL_EVERYWHERE = (
    "fine detail fills the image, as in a crowded star field, so only the noise of its calmest "
    "parts is removed; state the noise if you know it"
)
_FLAT = 0.8  # The least that a finest subband of white noise seems to have, beside coarser ones.
_WHITE = 0.3  # In doubt the noise is taken as white, which removes the least.
_SURE = 0.12  # The doubt that the estimator has on a plain image.
_LARGEST_MARGIN = 1.15
_DOUBTFUL = 0.33  # The mean log error of the profile, beyond which the user is warned.


def estimate(pixels: Tensor, kind: str = "auto") -> Estimate:
    """The noise of (plane, channel, row, column), pooled over planes. NaN pixels are ignored.

    Three channels are RGB, and four a Bayer cell. ``kind`` is ``"auto"`` or the kind to fit.
    """
    raw = pixels.detach().cpu()
    pixels = without_filled(raw, CELL)
    if kind in ("auto", "poisson", "poisson-gaussian") and (counts := count_photons(raw, pixels)):
        return counts
    if kind.startswith("correlated"):
        return _correlated(pixels, kind)
    # One sensor made all four colours of a mosaic, and its noise is white.
    if mosaic := pixels.shape[1] == 4:
        pixels = pixels.flatten(0, 1)[:, None]
    if kind != "auto" or any(map(_is_plain, pixels.unbind(1))):
        return fit_white(pixels, kind)
    if not mosaic and _has_stripes(pixels):
        return _striped(pixels, fit_white(pixels, kind, striped=True))
    finding = find_profile(pixels)
    if finding is None:
        return fit_white(pixels, kind)
    if finding.white > _WHITE or mosaic:
        return _white(pixels, finding)
    if pixels.shape[1] == 3 and (found := _white_in_brightness(pixels, finding)):
        return found
    return _learnt(finding, replace(_spectrum(pixels, finding), uneven=1))


def with_margin(found: Estimate) -> Estimate:
    """An estimate as it is best denoised with: a photograph's is raised by its expected error.

    Under correlated noise, too low a level costs far more than too high a one. Only brightness is
    raised, since that is where a camera's smoothing hides noise from the estimator.
    """
    noise = found.noise
    if not getattr(noise, "subbands", None) or not (old := getattr(noise, "opponent", None)):
        return found
    new = (min(math.exp(found.error / 2), _LARGEST_MARGIN) * old[0], *old[1:])
    factor = math.hypot(*new) / math.hypot(*old)
    shares = tuple(x / factor for x in new)
    return replace(found, noise=replace(noise.scaled(factor), opponent=shares))  # type: ignore[call-arg]


def _white(pixels: Tensor, finding: Finding) -> Estimate:
    """The physical fit, unless the estimator shows it to be wrong."""
    found, sigma = fit_white(pixels, "auto"), finding.profile.log().mean().exp().item()
    if found.error > _CROWDED and pixels.isfinite().sum() >= _ENOUGH * pixels.shape[1]:
        return Estimate(_least_noise(pixels, finding), found.error, [_DETAIL_EVERYWHERE])
    # Clipping takes noise away. The fit allows for that, and the estimator sees what is left.
    clipped = torch.stack([clipped_pixels(planes) for planes in pixels.unbind(1)], 1)
    if _misfit(pixels.masked_fill(clipped, math.nan), found.noise) >= _MISFIT:
        return _learnt(finding, Gaussian(sigma, uneven=1))
    share = sigma / _typical_deviation(pixels, found.noise)
    if not share < _TEXTURED or clipped.float().mean() > 0.01:
        return found
    return _learnt(finding, found.noise.scaled(share))


def _white_in_brightness(pixels: Tensor, finding: Finding) -> Estimate | None:
    """For RGB whose colour alone was smoothed, as by a fine JPEG; None for any other.

    Brightness then gets a physical fit, which fine texture fools less than it does the estimator.
    """
    own = finding.profile[0]
    if own[0].min() < _FLAT * own[1:3].mean():
        return None
    brightness = to_opponent(pixels)[:, :1]
    found = _white(brightness, finding._replace(profile=own[None]))
    noise, typical = found.noise, _typical_deviation(brightness, found.noise)
    if getattr(noise, "uneven", 0) or not typical > 0:
        return None
    if isinstance(noise, PoissonGaussian):  # Brightness is root three times a colour's level.
        gain, offset = times(noise.gain, 3**0.5), times(noise.offset, 3**-0.5)
        noise = PoissonGaussian(gain, offset, noise.read)
    profile = torch.cat([torch.ones_like(own)[None], finding.profile[1:] / typical])
    return replace(found, noise=with_correlation(noise, from_profile(profile)))


def _typical_deviation(pixels: Tensor, noise: Noise) -> float:
    """The geometric mean over the image, which is what the estimator gives."""
    variances = noise.variance(avg_pool2d(pixels.double(), 8))
    return (variances[variances > 0].log().mean() / 2).exp().item()


def _least_noise(pixels: Tensor, finding: Finding) -> Noise:
    """What is certainly noise: the calmest blocks' less its error, or the finest subband's.

    Crowded stars grow in variance with their light, just as photons do. So neither a line of
    variance against level nor the estimator's coarser subbands can be believed there.
    """
    floor, finest = fit_white(pixels, "gaussian"), finding.profile[:, 0, -1].mean().item()
    sigma = floor.noise.variance(pixels[:1, :, :1, :1].double()).mean().sqrt().item()
    return floor.noise.scaled(min(math.exp(-floor.error), finest / (sigma or 1)))


def _spectrum(pixels: Tensor, finding: Finding) -> Correlated:
    """The estimator's profile, as noise that does not depend on where the wavelet's grid lies."""
    # Enlarged noise can be empty at the finest level on one grid, and strong on the other.
    other = find_profile(pixels[..., 1:, 1:]) or finding
    profile = ((finding.profile.square() + other.profile.square()) / 2).sqrt()
    # The estimator errs upwards when in doubt. The colour model has learnt to expect that.
    return from_profile(
        profile * (1 if len(profile) == 3 else math.exp(min(0, _SURE - finding.doubt)))
    )


def _has_stripes(pixels: Tensor) -> bool:
    return any(any(stripe_variances(planes)) for planes in pixels.unbind(1))


def _is_plain(planes: Tensor) -> bool:
    """Whether a channel is constant or a drawing, and so has no noise at all."""
    return not planes.diff().nan_to_num().any() or is_drawing(planes)


def _learnt(finding: Finding, noise: Noise) -> Estimate:
    found = Estimate(noise, 2 * finding.doubt)
    if finding.doubt > _DOUBTFUL:
        found.warnings.append(
            f"noise is hard to tell from detail here, and may be off by a factor of "
            f"{math.exp(finding.doubt):.1f}; check the result, or state the noise"
        )
    return found


def _misfit(pixels: Tensor, noise: Noise) -> float:
    """The rms of the log ratio between the noise in each cell and that of a white model.

    There are two witnesses. The finest detail is exact, but texture raises it. The estimator sees
    through texture, but is only good to a tenth or so. What counts is what both agree on.
    """
    if min(pixels.shape[2:]) < CELL:
        return 0.0
    standard = noise.standardise(pixels)
    calm = (standard.pixels - standard.pixels.nanmedian()).float()
    calm = without_lone_pixels(calm, torch.ones(()))
    cells, unit = measure_cells(calm), torch.ones(pixels.shape[1], LEVELS, 3)
    finest, middle = cells.sizes[:, :, 0, -1].mean(1, True), cells.sizes[:, :, 1, -1].mean(1, True)
    first, second = avg_pool2d(find_factors(calm, unit).log(), CELL), finest
    if (variance := standard.deviation.pixel_variance()) is not None:
        expected = avg_pool2d(variance.mean(1, keepdim=True), CELL).log() / 2
        first, second = first - expected, second - expected
    # Unlike white noise, texture is stronger at the next scale, which discounts an excess.
    excess = (torch.minimum(first, second) - 2 * (middle - finest).relu()).relu()
    agreed = excess + torch.maximum(first, second).clamp(max=0)
    return agreed[cells.valid > 0].square().nanmean().sqrt().nan_to_num().item()


def _correlated(pixels: Tensor, kind: str) -> Estimate:
    """A correlated model on request: the level's line if it is asked for, and the profile."""
    striped = _has_stripes(pixels)
    found = fit_white(pixels, "poisson-gaussian" if "poisson" in kind else "gaussian", striped)
    if striped:
        return _striped(pixels, found)
    base = found.noise if "poisson" in kind else Gaussian(1.0)
    stable = base.stabilise(pixels)
    finding = None if pixels.shape[1] == 4 else find_profile(stable)
    if finding is None or isinstance(base, PerChannel):
        return found
    return _learnt(finding, with_correlation(base, _spectrum(stable, finding)))


def _striped(pixels: Tensor, found: Estimate) -> Estimate:
    """White noise, with the offsets that its rows and columns share."""
    if isinstance(found.noise, PerChannel):
        return found
    stable = found.noise.stabilise(pixels)
    stripes = [stripe_variances(planes) for planes in stable.unbind(1)]
    rows, columns = torch.tensor(stripes).mean(0).tolist()
    total = 1 + rows + columns
    shares = {"white": 1 / total, "rows": rows / total, "columns": columns / total}
    shape = Correlated(total**0.5, width=0.0, **shares)
    return replace(found, noise=with_correlation(found.noise, shape))
