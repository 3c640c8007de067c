"""Quick checks of a noise model against the pixels."""

from torch import Tensor

from surenet.estimation.blocks import OFF_AXIS, ORDER, cut_blocks, quantile
from surenet.estimation.choice import Estimate
from surenet.noise import Noise
from surenet.transforms import Decimated

_SIDE = 128


def stated_estimate(pixels: Tensor, noise: Noise) -> Estimate:
    """``noise`` as an estimate without error, and a warning if the pixels plainly contradict it.

    Texture can only add to the finest detail. So the noise is overstated if the typical block has
    far less, and understated if even the flattest blocks have far more.
    """
    top, left = (max(0, (size - _SIDE) // 2) for size in pixels.shape[2:])
    index = (slice(0, 4), slice(None), slice(top, top + _SIDE), slice(left, left + _SIDE))
    window, own = pixels[index], noise.crop(index)
    profile = own.profile(Decimated("haar", 1), window.shape[1], False)
    deviations = own.variance(window.double()).nanmean((2, 3), keepdim=True).sqrt()
    found = Estimate(noise, 0.0)
    if (
        deviations.isnan() & (window.diff().nan_to_num() != 0).flatten(2).any(2)[..., None, None]
    ).any():
        warning = "the stated noise does not fit: the image lies below its offset; lower that"
        return Estimate(noise, float("inf"), [warning])
    for channel, (planes, deviation) in enumerate(
        zip(window.unbind(1), deviations.unbind(1), strict=True)
    ):
        blocks = cut_blocks(
            (planes / deviation).nan_to_num(float("nan"), float("nan"), float("nan"))
        )
        if len(blocks) < 30:
            continue
        power = blocks.power[:, OFF_AXIS & (ORDER >= 8)].mean(1)
        if profile is not None:
            power = power / profile[channel, 0, 2] ** 2
        most, least = power.mean().sqrt().item(), (quantile(power, 0.05) / 0.6).sqrt().item()
        # For correlated noise, one Haar subband is only a rough guide to these frequencies.
        if most < (0.75 if profile is None else 0.2) or least > (1.6 if profile is None else 2.5):
            ratio = min(most, max(least, 1))
            found.warnings.append(
                f"the stated noise does not fit: the finest detail has {ratio:.2g} times its "
                "deviation; leave it out to have it estimated"
            )
            return Estimate(noise, float("inf"), warnings=found.warnings)
    return found


def checked_for_evenness(pixels: Tensor, found: Estimate) -> Estimate:
    """``found``, with a warning if much of the image holds far stronger white noise than it says.

    An estimate comes from the flattest blocks, so it misses noisier planes or regions. Texture is
    no cause for alarm: unlike white noise, it is stronger at middle frequencies than at high ones.
    """
    noise = found.noise
    if noise.profile(Decimated("haar", 1), pixels.shape[1], False) is not None:
        return found
    stable = noise.stabilise(pixels)
    power = cut_blocks((stable - stable.nanmedian()).flatten(0, 1).float()).power
    middle, high = power[:, (ORDER >= 4) & (ORDER < 8)].mean(1), power[:, ORDER >= 8].mean(1)
    if len(power) < 100 or ((high > 2.5) & (middle < 1.2 * high)).float().mean() < 0.08:
        return found
    warning = (
        "some planes or regions are much noisier than the rest, and keep much of it; state a "
        "variance map, or name the planes' axis C"
    )
    return Estimate(noise, float("inf"), [*found.warnings, warning])
