"""What the simulated noise lies on: photographs, and things that look like noise but are not.

Each function gives (1, 3, side, side), from 0 to 1.
"""

import string
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn.functional import interpolate

from surenet.simulation.tools import Dice, blurred

Photographs = Callable[[Dice], Tensor]
"""Gives a random picture, (1, 3, row, column)."""


def photograph(pictures: Photographs, side: int, dice: Dice, soft: bool = False) -> Tensor:
    """A crop, enlarged or reduced. A camera's pictures at full size are ``soft``."""
    picture = pictures(dice)
    zoom = dice.log_uniform(1, 5) if soft else dice.choice([1, dice.log_uniform(0.4, 2.5)])
    size = min(round(side / zoom), *picture.shape[2:])
    top, left = (dice.below(length - size + 1) for length in picture.shape[2:])
    crop = picture[..., top : top + size, left : left + size]
    if size != side:
        crop = interpolate(crop, (side, side), mode="bicubic", antialias=size > side)
    crop = crop.rot90(dice.below(4), (2, 3))
    crop = crop.lerp(
        crop.mean((2, 3), keepdim=True), dice.choice([0, dice.uniform(0, 0.8)], [2, 1])
    )
    return (crop * dice.choice([1, dice.uniform(0.25, 1.2)])).clamp(0, 1)


def stars(side: int, dice: Dice) -> Tensor:
    """Points of light, from a few to a crowd. Faint ones far outnumber bright ones."""
    count = round(side**2 * dice.log_uniform(0.0005, 0.3))
    fluxes = dice.numbers.uniform(1e-5, 1, count) ** -dice.uniform(0.6, 1.4)
    sky = np.bincount(dice.numbers.integers(side**2, size=count), fluxes, side**2)
    field = blurred(torch.tensor(sky).float().view(1, 1, side, side), dice.log_uniform(0.6, 3))
    # Most of the range goes to the common stars. The brightest are far above it, as they are.
    field = field / field.flatten().quantile(dice.uniform(0.97, 0.9995)).clamp(min=1e-6)
    ground = dice.choice([0, dice.log_uniform(0.01, 0.3)])
    tint = 1 + 0.15 * dice.normal(1, 3, 1, 1).clamp(-2, 2)
    return (0.6 * field + ground * (1 + 0.1 * dice.smooth_field(side, 3)).abs()) * tint


def texture(pictures: Photographs, side: int, dice: Dice) -> Tensor:
    """Fine detail that fills the frame: a weave, grit, or a photograph's busiest part."""
    kind = dice.below(4)
    if kind < 2:
        crops = [photograph(pictures, side, dice) for _ in range(6)]
        return max(crops, key=lambda crop: crop[..., ::4, :].diff().abs().median().item())
    rows, columns = torch.meshgrid(*[torch.arange(float(side))] * 2, indexing="ij")
    if kind == 2:
        pattern = torch.zeros(1, 1, side, side)
        for _ in range(1 + dice.below(3)):
            down, across = dice.normal(2) * dice.log_uniform(0.2, 1.2)
            phase = down * rows + across * columns + dice.uniform(0, 4) * dice.smooth_field(side, 8)
            pattern += (dice.log_uniform(0.5, 4) * phase.sin()).tanh()
    else:
        # Pebbles and fibres are smooth noise that has been cut into shapes with sharp outlines.
        width = dice.log_uniform(1, 4)
        base = blurred(dice.normal(1, 1, side, side), width, width * dice.log_uniform(0.5, 3))
        base = base / base.std()
        pattern = dice.choice([(4 * base).tanh(), base.abs().sqrt(), (base - 0.5).relu().sqrt()])
    pattern = pattern / pattern.std().clamp(min=1e-3) * (1 + 0.25 * dice.smooth_field(side, 10))
    colour = dice.uniform(0.25, 0.7) + 0.08 * dice.normal(1, 3, 1, 1)
    return (colour * (1 + dice.log_uniform(0.04, 0.35) * pattern)).clamp(0, 1)


def text(side: int, dice: Dice) -> Tensor:
    page, size = Image.new("L", (side, side)), round(dice.log_uniform(7, 30))
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(size)
    letters = list(string.ascii_lowercase + " " * 6)
    for top in range(0, side, round(size * dice.uniform(1, 1.6))):
        pen.text((0, top), "".join(dice.numbers.choice(letters, 3 * side // size)), 255, font)
    ink = blurred(torch.tensor(np.array(page) / 255).float()[None, None], dice.uniform(0, 1))
    paper, pigment = (
        dice.uniform(*span) + 0.03 * dice.normal(1, 3, 1, 1) for span in ((0.6, 0.95), (0, 0.3))
    )
    return (paper + (pigment - paper) * (ink if dice.chance(0.8) else 1 - ink)).clamp(0, 1)


def shading(side: int, dice: Dice) -> Tensor:
    """Next to nothing: an empty field, or a wall."""
    field = dice.choice([0, dice.log_uniform(0.003, 0.2)]) * dice.smooth_field(
        side, 2 + dice.below(8)
    )
    return (dice.uniform(0.15, 0.7) + 0.04 * dice.normal(1, 3, 1, 1) + field).clamp(0, 1)
