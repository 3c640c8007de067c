"""The kinds of noise, and pairs of exposures of random scenes under them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from surenet.simulation import scenes
from surenet.simulation.camera import Exposure, camera
from surenet.simulation.tools import Dice, as_jpeg, blurred, luminance, rounded

QUIET = 0.25
"""The deviation of the second exposure's noise, beside that of the first."""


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

    return expose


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


NOISES: dict[str, Callable[[Tensor, Dice], Exposure]] = {
    noise.__name__: noise for noise in (white, sensor, uneven, resampled, grain, jpeg, camera, none)
}
WHITE = ("white", "sensor", "uneven")


class Pair(NamedTuple):
    """Two exposures of one scene, with independent noise: (1, channel, side, side)."""

    kind: str
    noisy: Tensor
    quiet: Tensor


def simulate(
    pictures: scenes.Photographs, shares: Mapping[str, float], side: int, dice: Dice, grey: float
) -> Pair:
    """A random scene under a random noise. ``grey`` is the chance that it has one channel."""
    kind = dice.choice(list(shares), list(shares.values()))
    wide = side + 16  # Cropped afterwards, so that no grid lies in a known place.
    subjects: list[Callable[[], Tensor]] = [
        lambda: scenes.photograph(
            pictures, wide, dice, soft=kind == "camera" and dice.chance(0.85)
        ),
        lambda: scenes.texture(pictures, wide, dice),
        lambda: scenes.stars(wide, dice),
        lambda: scenes.text(wide, dice),
        lambda: scenes.shading(wide, dice),
    ]
    odds = {"camera": (90, 6, 1, 2, 1), "none": (45, 40, 8, 7, 0)}.get(kind, (58, 13, 18, 3, 8))
    scene, as_grey = (
        dice.choice(subjects, odds)(),
        dice.chance(grey / (4 if kind == "camera" else 1)),
    )
    expose = NOISES[kind](luminance(scene) if as_grey and kind != "camera" else scene, dice)
    top, left, turn = dice.below(16), dice.below(16), dice.below(4)
    both = torch.cat([expose(1.0), expose(QUIET)])[..., top : top + side, left : left + side]
    both = (luminance(both) if as_grey else both).rot90(turn, (2, 3))
    return Pair(kind, both[:1], both[1:])


def _added(scene: Tensor, sigma: float | Tensor, dice: Dice) -> Exposure:
    store = rounded if dice.chance(0.3) else torch.clone
    return lambda strength: store(scene + strength * sigma * dice.normal(*scene.shape))


def _saved(dice: Dice) -> Callable[[Tensor], Tensor]:
    quality, subsampling = round(dice.uniform(65, 97)), dice.choice(["444", "420"], [1, 2])
    return lambda picture: as_jpeg(picture, quality, subsampling)
