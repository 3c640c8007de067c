"""The kinds of noise. Each takes a scene, draws its own settings, and gives an ``Exposure``."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from surenet.simulation.camera import Exposure, camera
from surenet.simulation.tools import (
    Dice,
    as_jpeg,
    grid,
    luminance,
    polar_frequencies,
    rounded,
)
from surenet.transforms.gaussian import blurred


@dataclass(frozen=True)
class Counter:
    """Exposures whose variance is ``gain * level + read^2``, and that were not clipped."""

    expose: Exposure
    gain: float
    read: float

    def __call__(self, strength: float) -> Tensor:
        return self.expose(strength)


def white(scene: Tensor, dice: Dice) -> Exposure:
    sigma = dice.log_uniform(1.5, 120) / 255
    if dice.chance(0.2):
        sigma = sigma * (0.4 * dice.normal(1, scene.shape[1], 1, 1)).exp()  # type: ignore[assignment]
    return _added(scene, sigma, dice)


def sensor(scene: Tensor, dice: Dice) -> Exposure:
    """Photon counts with read noise, from less than one photon to thousands."""
    peak, read = dice.log_uniform(0.5, 5000), dice.choice([0, dice.log_uniform(0.3, 8)], [1, 2])
    light = scene.clamp(min=0) ** dice.choice([1, 2.2])
    store = rounded if dice.chance(0.15) else torch.clone

    def expose(strength: float) -> Tensor:
        photons = peak / strength**2
        counts = torch.poisson(light * photons, dice.generator)
        return store(counts / photons + strength * read / peak * dice.normal(*scene.shape))

    return expose if store is rounded else Counter(expose, 1 / peak, read / peak)


def uneven(scene: Tensor, dice: Dice) -> Exposure:
    """White noise whose level changes over the picture, smoothly or at a seam."""
    field = dice.smooth_field(scene.shape[-1], 2 + dice.below(2))
    field = field.sign() * 0.7 if dice.chance(0.3) else field
    sigma = dice.log_uniform(3, 50) / 255 * (dice.uniform(0.15, 0.9) * field).exp()
    return _added(scene, sigma, dice)


def resampled(scene: Tensor, dice: Dice) -> Exposure:
    """A noisy picture that was enlarged or blurred."""
    side, zoom = scene.shape[-1], dice.choice([2, dice.uniform(1.05, 3)])
    if dice.chance(0.35):
        expose, width = dice.choice([white, sensor])(scene, dice), dice.uniform(0.4, 1.3)
        return lambda strength: blurred(expose(strength), width)
    small = interpolate(scene, (round(side / zoom),) * 2, mode="bilinear", antialias=True)
    expose = dice.choice([white, sensor])(small, dice)
    mode = dice.choice(["nearest", "bilinear", "bicubic"], [1, 2, 2])
    return lambda strength: interpolate(expose(strength), (side, side), mode=mode)


def grain(scene: Tensor, dice: Dice) -> Exposure:
    """Film grain and its like: clumps of any size and direction, partly shared by the colours."""
    width, sigma = dice.log_uniform(0.35, 2.2), dice.log_uniform(2, 40) / 255
    across = width * dice.log_uniform(0.15, 2.5) if dice.chance(0.25) else width
    widths = dice.choice([(width, across), (across, width)])
    fine, shared = dice.choice([0, dice.uniform(0, 0.8)]), dice.choice([0, 1, dice.uniform()])
    light = luminance(scene).clamp(0, 1)
    # Film is grainiest in the middle tones.
    level = (0.25 + 3 * light * (1 - light)) if dice.chance(0.5) else 1
    stores: list[Callable[[Tensor], Tensor]] = [torch.clone, rounded, _saved(dice)]
    finish = dice.choice(stores)

    def expose(strength: float) -> Tensor:
        field = dice.normal(*scene.shape).lerp(dice.normal(*light.shape), shared)
        field = blurred(field, *widths)
        field = field / field.std() + fine * dice.normal(*scene.shape)
        return finish(scene + strength * sigma * level * field)

    return expose


def jpeg(scene: Tensor, dice: Dice) -> Exposure:
    """White noise, saved as a JPEG."""
    sigma, save = dice.log_uniform(3, 45) / 255, _saved(dice)
    return lambda strength: save(scene + strength * sigma * dice.normal(*scene.shape))


def none(scene: Tensor, dice: Dice) -> Exposure:
    as_saved = partial(as_jpeg, quality=95, subsampling="420")
    stores: list[Callable[[Tensor], Tensor]] = [torch.clone, rounded, as_saved]
    picture = dice.choice(stores, [2, 3, 1])(scene)
    return lambda _: picture


def scanner(scene: Tensor, dice: Dice) -> Exposure:
    """Nearly white noise: up to twice as strong at coarse scales, often along one axis only."""
    radius, angle = polar_frequencies(scene.shape[-1])
    along = radius * dice.choice([torch.ones(()), angle.cos().abs(), angle.sin().abs()])
    excess = dice.log_uniform(0.1, 1.2) * (-((dice.log_uniform(0.5, 3) * along) ** 2) / 2).exp()
    deviation = dice.log_uniform(2, 70) / 255 * dice.choice([torch.ones(()), _curve(scene, dice)])
    return _added(scene, deviation, dice, lambda: dice.field(1 + excess, scene.shape[1]))


def speckle(scene: Tensor, dice: Dice) -> Exposure:
    """Coherent light or sound, of 1 to 16 looks, shown as intensity, amplitude or in decibels."""
    looks, power = round(dice.log_uniform(1, 16)), dice.choice([1, 0.5, 0], [2, 1, 1])
    widths = dice.choice([(0, 0), (dice.uniform(0.2, 0.8), dice.log_uniform(0.3, 1.8))])

    def draw() -> Tensor:
        gamma = dice.numbers.standard_gamma(looks, scene.shape, np.float32) + 1e-6
        grains = blurred(torch.from_numpy(gamma), *widths)
        grains = grains**power if power else grains.log()
        return grains / grains.mean() - 1 if power else grains - grains.mean()

    # The logarithm makes the noise additive.
    return _added(scene, scene + 0.003 if power else dice.uniform(0.04, 0.2), dice, draw)


def streaks(scene: Tensor, dice: Dice) -> Exposure:
    """Filtered back-projection: noise with a ramp for its power, drawn out where rays are few."""
    side = scene.shape[-1]
    radius, angle = polar_frequencies(side)
    ramp = (radius + 0.05).sqrt() * (-((dice.uniform(0.3, 1.3) * radius) ** 2) / 2).exp()
    direction, strength = dice.uniform(0, math.pi), dice.uniform(0, 2.5)
    fans = [
        ramp * (strength * (2 * (angle - direction - turn)).cos()).exp()
        for turn in (0, dice.uniform(0, 1))
    ]
    between = (2 * dice.smooth_field(side, 2)).sigmoid()
    level = dice.log_uniform(2, 50) / 255 * (0.25 * dice.smooth_field(side, 3)).exp()

    def draw() -> Tensor:
        first, second = (dice.field(fan, scene.shape[1]) for fan in fans)
        return between.sqrt() * first + (1 - between).sqrt() * second

    return _added(scene, level, dice, draw)


def heavy(scene: Tensor, dice: Dice) -> Exposure:
    """White noise with heavy tails: Student's t."""
    freedom = dice.log_uniform(3, 12)

    def draw() -> Tensor:
        return torch.from_numpy(dice.numbers.standard_t(freedom, scene.shape)).float()

    return _added(scene, dice.log_uniform(2, 40) / 255, dice, draw)


def bent(scene: Tensor, dice: Dice) -> Exposure:
    """White noise whose variance is no straight line of the level, as after a gamma curve."""
    return _added(scene, dice.log_uniform(3, 70) / 255 * _curve(scene, dice), dice)


def confined(scene: Tensor, dice: Dice) -> Exposure:
    """Noise in a part of the picture only. The rest is blank, or a clean inset."""
    side = scene.shape[-1]
    rows, columns = grid(side)
    disc = torch.hypot(rows - side * dice.uniform(), columns - side / 2) < side * 0.55
    box = (rows > side * dice.uniform(0, 0.6)) & (columns > side * dice.uniform(0, 0.4))
    inside = dice.choice([disc, box, dice.smooth_field(side, 4) > -0.3])
    rest = dice.choice([scene, 0 * scene, 0 * scene + dice.uniform()])
    expose = dice.choice([white, sensor, scanner, grain])(scene, dice)
    return lambda strength: expose(strength).where(inside, rest)


def tinted(scene: Tensor, dice: Dice) -> Exposure:
    """A noisy grey picture that was toned, so that all its colours share one noise."""
    expose = dice.choice([white, sensor, grain], [3, 1, 2])(luminance(scene), dice)
    tint = (dice.log_uniform(0.05, 0.6) * dice.normal(1, scene.shape[1], 1, 1)).exp()
    store = rounded if dice.below(2) else torch.clone
    return lambda strength: store(expose(strength) * tint / tint.max())


def mosaic(scene: Tensor, dice: Dice) -> Exposure:
    """A Bayer sensor's counts as they are, whose pattern of colours is part of the scene."""
    gains = dice.uniform(0.4, 1), 1, dice.uniform(0.4, 1)
    light = torch.empty_like(scene[:, :1])
    for colour, row, column in (0, 0, 0), (1, 0, 1), (1, 1, 0), (2, 1, 1):
        sites = ..., slice(row, None, 2), slice(column, None, 2)
        light[sites] = gains[colour] * scene[:, colour % scene.shape[1]][sites]
    return sensor(light.expand_as(scene), dice)


NOISES: dict[str, Callable[[Tensor, Dice], Exposure]] = {
    noise.__name__: noise
    for noise in (
        *(white, sensor, uneven, bent, heavy, mosaic, scanner, speckle, streaks),
        *(resampled, grain, jpeg, camera, confined, tinted, none),
    )
}
WHITE = ("white", "sensor", "uneven", "bent", "heavy", "mosaic")
"""The kinds in which each pixel's noise is independent of any other's."""


def _curve(scene: Tensor, dice: Dice) -> Tensor:
    """Each pixel's relative deviation: rising with the level, falling, or peaking between."""
    level = scene.clamp(0, 1)
    rising = (level + dice.log_uniform(0.003, 0.3)) ** dice.uniform(0.2, 1)
    saturating = rising * (1 + dice.log_uniform(0.02, 0.5) - level) ** dice.uniform(0.5, 1.5)
    curve = dice.choice([rising, saturating, rising**-0.5], [3, 3, 1])
    return curve / curve.square().mean().sqrt()


def _added(
    scene: Tensor, sigma: float | Tensor, dice: Dice, draw: Callable[[], Tensor] | None = None
) -> Exposure:
    """``scene + sigma draw()``, at times stored in 8 bits. The default draw is white."""
    store = rounded if dice.chance(0.3) else torch.clone
    noise = draw or (lambda: dice.normal(*scene.shape))
    return lambda strength: store(scene + strength * sigma * noise())


def _saved(dice: Dice) -> Callable[[Tensor], Tensor]:
    quality, subsampling = round(dice.uniform(65, 97)), dice.choice(["444", "420"], [1, 2])
    return lambda picture: as_jpeg(picture, quality, subsampling)
