"""Removing more or less than the noise, as a matter of taste."""

from dataclasses import replace

from torch import Tensor

from surenet.denoisers.frame import Frame, Remover


def overstated(frame: Frame, strength: float) -> Frame:
    """The frame as a model sees it when its noise counts ``strength`` times, if that is above 1."""
    return replace(frame, pixels=frame.pixels / strength) if strength > 1 else frame


def with_strength(
    remove: Remover, frame: Frame, strength: float, luma: float, chroma: float
) -> Tensor:
    """What ``remove`` finds if the noise is ``strength`` times as strong, where that is above 1.

    Subtracting more than the noise would add noise of the opposite sign. Dividing the pixels
    overstates the noise instead, so that weak detail goes with it. ``luma`` and ``chroma`` are
    further factors, for brightness and for colour differences. Those below 1 are for ``in_part``.
    """
    strength, luma, chroma = (max(factor, 1) for factor in (strength, luma, chroma))

    def at(factor: float) -> Tensor:
        return remove(frame) if factor == 1 else factor * remove(overstated(frame, factor))

    if not frame.rgb:
        return at(strength)
    if luma == chroma:
        return at(strength * luma)
    # A model reads each part for the other too. A pass for each keeps their factors apart.
    return _scaled(at(strength * luma), 1, 0) + _scaled(at(strength * chroma), 0, 1)


def in_part(noisy: Tensor, estimate: Tensor, strength: float, luma: float, chroma: float) -> Tensor:
    """The estimate with only a share of the noise removed, for each factor that is below 1.

    This works on the image's own values, so that a factor of 0 leaves its part exactly as it was.
    """
    strength, luma, chroma = (min(factor, 1) for factor in (strength, luma, chroma))
    if (luma < 1 or chroma < 1) and noisy.shape[1] > 1:
        estimate = noisy - _scaled((noisy - estimate).nan_to_num(0, 0, 0), luma, chroma)
    return estimate if strength == 1 else noisy.lerp(estimate, strength)


def _scaled(x: Tensor, luma: float, chroma: float) -> Tensor:
    """Scale the mean of the channels, and their differences from it."""
    mean = x.mean(1, keepdim=True)
    return luma * mean + chroma * (x - mean)
