"""A camera, from the light on its sensor to the file that it saves."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import conv2d, interpolate, pad

from surenet.simulation.tools import Dice, as_jpeg, luminance, rounded
from surenet.transforms.gaussian import blurred

Exposure = Callable[[float], Tensor]
"""Takes a picture. Each call has fresh noise, of the given multiple of the usual deviation."""


def camera(scene: Tensor, dice: Dice) -> Exposure:
    """Shot and read noise on a Bayer sensor, developed plainly or as a camera's firmware does."""
    side = scene.shape[-1]
    sites = torch.zeros(1, 3, side, side)
    for colour, row, column in (0, 0, 0), (1, 0, 1), (1, 1, 0), (2, 1, 1):
        sites[0, colour, row::2, column::2] = 1
    # A sensor's colours overlap. Undoing that, and the white balance, amplifies colour noise.
    overlap = torch.tensor([[0, 1, 0.25], [0.5, 0, 0.7], [0.15, 1, 0]]) * dice.log_uniform(
        0.04, 0.6
    )
    overlap = overlap * (0.25 * dice.normal(3, 3)).exp()
    to_sensor = torch.eye(3) + overlap
    balance = torch.tensor([dice.uniform(1, 2.4), 1, dice.uniform(1.2, 2.6)])[:, None, None]
    to_sensor = to_sensor / to_sensor.sum(1, keepdim=True)
    processed = dice.chance(0.72)
    # Firmware bends the highlights over, which leaves them nearly free of noise.
    shoulder = dice.uniform(0.5, 4) if processed else 1e-3
    linear = -torch.log1p(scene.clamp(0, 1) ** 2.2 * math.expm1(-shoulder)) / shoulder
    light = _mixed(to_sensor, linear) / balance
    raw = (light * sites).sum(1, keepdim=True)
    gain = dice.log_uniform(*((1.5e-4, 5e-3) if processed else (2e-4, 4e-2)))
    deviation = (gain * raw + (gain * dice.log_uniform(0.7, 4)) ** 2).sqrt()
    sharp, clips_raw = dice.uniform(0.3, 1), dice.chance(0.5)
    finish = _firmware(dice, gain) if processed else rounded

    def expose(strength: float) -> Tensor:
        noisy = raw + strength * deviation * dice.normal(*raw.shape)
        noisy = noisy.clamp(min=0) if clips_raw else noisy
        linear = _mixed(to_sensor.inverse(), _demosaiced(noisy * balance, sites, sharp))
        linear = torch.expm1(-shoulder * linear.clamp(0, 1)) / math.expm1(-shoulder)
        # Like sRGB's curve, this one is straight near black.
        return finish((linear + 0.002) ** (1 / 2.2) * 1.062 - 0.063)

    return expose


def _mixed(matrix: Tensor, x: Tensor) -> Tensor:
    return (matrix @ x.flatten(2)).view(x.shape)


def _demosaiced(raw: Tensor, sites: Tensor, sharp: float) -> Tensor:
    """Each colour interpolated. ``sharp`` is the share of fine detail that they lend each other."""
    line = torch.tensor([0.5, 1, 0.5])
    square, cross = line[:, None] * line, torch.tensor([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    kernels = torch.stack([square, cross, square])[:, None]

    def spread(x: Tensor) -> Tensor:
        return conv2d(pad(x * sites, (1, 1, 1, 1), "reflect"), kernels, groups=3)

    plain = spread(raw)
    own = (plain * sites).sum(1, keepdim=True)
    wide = pad(own, (2, 2, 2, 2), "reflect")
    around = wide[..., :-4, 2:-2] + wide[..., 4:, 2:-2] + wide[..., 2:-2, :-4] + wide[..., 2:-2, 4:]
    return plain + (1 - sites) * (0.6 * sharp) * (own - around / 4)


def _firmware(dice: Dice, gain: float) -> Callable[[Tensor], Tensor]:
    """Smoothing of colour, and of brightness away from edges; sharpening; JPEG, maybe twice."""
    chroma_width, chroma_kept = dice.log_uniform(0.8, 5), dice.choice([0, dice.uniform(0, 0.3)])
    width, share = dice.uniform(0.6, 1.8), dice.choice([0, dice.uniform(0.2, 0.9)], [1, 3])
    softness = dice.choice([0, dice.uniform(0.45, 0.95)], [1, 4])
    edge = gain**0.5 * dice.log_uniform(0.4, 3)
    sharpening, radius = dice.choice([0, dice.uniform(0.2, 1.5)]), dice.uniform(0.7, 1.6)
    quality, subsampling = round(dice.uniform(88, 99)), dice.choice(["444", "422", "420"])
    first_save = (quality, subsampling) if dice.chance(0.85) else None
    second_save = round(dice.uniform(70, 92)) if dice.chance(0.45) else None
    down, right = dice.below(8), dice.below(8)

    def finish(picture: Tensor) -> Tensor:
        light = luminance(picture)
        colour = picture - light
        if chroma_width > 2:  # A wide blur is quicker at half size.
            half = blurred(interpolate(colour, scale_factor=0.5, mode="area"), chroma_width / 2)
            smooth = interpolate(half, colour.shape[2:], mode="bilinear")
        else:
            smooth = blurred(colour, chroma_width)
        detail = light - blurred(light, width)
        flat = 1 / (1 + (blurred(detail.square(), 1.0) / edge**2).square())
        light = blurred(light - share * flat * detail, softness)
        light = light + sharpening * (light - blurred(light, radius)) if sharpening else light
        picture = rounded(light + smooth.lerp(colour, chroma_kept))
        if first_save:
            picture = as_jpeg(picture, *first_save)
        if second_save:  # After cropping, the blocks lie on another grid.
            picture = as_jpeg(picture.roll((down, right), (2, 3)), second_save, "420")
            picture = picture.roll((-down, -right), (2, 3))
        return picture

    return finish
