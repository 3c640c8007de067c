"""Removing more or less than the noise, as a matter of taste."""

from dataclasses import replace

from torch import Tensor

from surenet.denoisers.frame import Frame, Remover
from surenet.transforms import from_opponent, to_opponent


def overstated(frame: Frame, strength: float) -> Frame:
    """The frame as a model sees it when its noise counts ``strength`` times, if that is above 1."""
    return replace(frame, pixels=frame.pixels / strength) if strength > 1 else frame


def with_strength(remove: Remover, frame: Frame, strength: float, chroma: float) -> Tensor:
    """What ``remove`` finds if the noise is ``strength`` times as strong, where that is above 1.

    Subtracting more than the noise would add noise of the opposite sign. Dividing the pixels
    overstates the noise instead, so that weak detail goes with it. ``chroma`` is a further factor
    for colour differences; below 1, it is the share of their noise that is removed.
    """
    strength = max(strength, 1)
    if chroma == 1 or not frame.rgb:
        if strength == 1:
            return remove(frame)
        return strength * remove(overstated(frame, strength))

    def scaled(x: Tensor, brightness: float, color: float) -> Tensor:
        factors = x.new_tensor([brightness, *[color] * (x.shape[1] - 1)])
        return from_opponent(to_opponent(x) * factors[:, None, None])

    pixels = scaled(frame.pixels, 1 / strength, 1 / (strength * max(chroma, 1)))
    return scaled(remove(replace(frame, pixels=pixels)), strength, strength * chroma)
