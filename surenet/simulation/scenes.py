"""What the simulated noise lies on: crops of pictures, drawn specimens, and overlays of dyes.

Each function gives (1, 3, side, side), from 0 to 1. Only bright stars go beyond.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from surenet.simulation import specimens
from surenet.simulation.tools import Dice, luminance

Pictures = Callable[[Dice], Tensor]
"""Gives a random picture, grey or RGB, from 0 to 1: (1, 1 or 3, row, column)."""


def crop(pictures: Pictures, side: int, dice: Dice, soft: bool = False) -> Tensor:
    """Part of a picture, enlarged or reduced. A camera's pictures at full size are ``soft``."""
    picture = pictures(dice)
    zoom = dice.log_uniform(1, 5) if soft else dice.choice([1, dice.log_uniform(0.4, 2.5)])
    size = min(round(side / zoom), *picture.shape[2:])
    if zoom == 1 and size < side < 1.5 * size:
        # Enlarging would soften the finest detail, which is what is most like noise.
        for axis in 2, 3:
            picture = torch.cat([picture, picture.flip(axis)], axis).narrow(axis, 0, side)
        size = side
    top, left = (dice.below(length - size + 1) for length in picture.shape[2:])
    part = picture[..., top : top + size, left : left + size]
    if size != side:
        part = interpolate(part, (side, side), mode="bicubic", antialias=size > side)
    part = part.rot90(dice.below(4), (2, 3))
    if part.shape[1] == 1:
        return _painted(part.clamp(0, 1), dice)
    faded = dice.choice([0, dice.uniform(0, 0.8)], [2, 1])
    part = part.lerp(part.mean((2, 3), keepdim=True), faded)
    return (part * dice.choice([1, dice.uniform(0.25, 1.2)])).clamp(0, 1)


def busy_crop(pictures: Pictures, side: int, dice: Dice) -> Tensor:
    """Fine detail that fills the frame: the busiest of several crops."""
    crops = [crop(pictures, side, dice) for _ in range(4)]
    return max(crops, key=lambda part: part[:, :1, ::4].diff().abs().median().item())


def drawn(side: int, dice: Dice) -> Tensor:
    """A specimen of any kind, which may fill the frame or give way to another."""
    kinds, odds = list(specimens.SPECIMENS), list(specimens.SPECIMENS.values())
    kind = dice.choice(kinds, odds)
    field = kind(side, dice)
    if kind is specimens.stars:
        sky = dice.choice([0, dice.log_uniform(0.01, 0.3)])
        tint = 1 + 0.15 * dice.normal(1, 3, 1, 1).clamp(-2, 2)
        return (field + sky * (1 + 0.1 * dice.smooth_field(side, 3)).abs()) * tint
    if dice.chance(0.25):
        outline = (dice.log_uniform(2, 40) * dice.smooth_field(side, 3 + dice.below(5))).sigmoid()
        other = dice.choice([torch.zeros_like(field), dice.choice(kinds, odds)(side, dice)])
        field = field.lerp(other, outline)
    return _painted(field.clamp(0, 1), dice)


def dyes(pictures: Pictures, side: int, dice: Dice) -> Tensor:
    """Three unrelated subjects, one in each channel, as microscopes export their stains."""
    parts = [drawn(side, dice) if dice.chance(0.7) else crop(pictures, side, dice) for _ in "rgb"]
    return torch.cat([luminance(part) * dice.log_uniform(0.3, 1) for part in parts], 1)


def _painted(field: Tensor, dice: Dice) -> Tensor:
    """A grey field between two colours: bright on black, dark on white, or of low contrast."""
    low = dice.choice([0, dice.uniform(0, 0.15), dice.uniform(0.1, 0.6)])
    high = dice.choice([1, low + (1 - low) * dice.log_uniform(0.15, 1)])
    colourful = dice.choice([0, 0.1, 0.3])
    first, last = (
        (level * (1 + colourful * dice.normal(1, 3, 1, 1))).clamp(0, 1)
        for level in dice.choice([(low, high), (high, low)], [3, 1])
    )
    return first + (last - first) * field
