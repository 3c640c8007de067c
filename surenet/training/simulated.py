"""Simulated exposures as training data.

The scenes are the ``fast`` model's results on the noisy sources, and each is exposed twice with
independent noise. So a target is a second, quieter exposure, and never a clean pixel.
"""

from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

import torch
from torch import Tensor

from surenet.denoisers import checkpoint
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, prepare
from surenet.errors import InputError
from surenet.estimation import estimate
from surenet.estimation.settling import settled
from surenet.fitting.patches import Patches
from surenet.noise.deviation import Deviation
from surenet.noise.parsing import resolve
from surenet.simulation.noises import Pair, simulate
from surenet.simulation.tools import Dice
from surenet.training.config import Config
from surenet.training.sources import Source

T = TypeVar("T")
SIDE = 192
ALL = slice(None)


class Pool(Generic[T]):
    """``config.exposures`` simulated pairs, each made when first drawn and kept as ``keep`` gives.

    A pair costs far more to make than to learn from, so each serves several steps.
    """

    def __init__(
        self, sources: list[Source], config: Config, keep: Callable[[Pair], T], grey: float
    ) -> None:
        noise = resolve(config.simulate or config.noise, None)
        if isinstance(noise, str):
            raise InputError("config key 'simulator' needs the values of 'noise' or 'simulate'")
        model, self.size = checkpoint.load("fast"), config.exposures

        @cache
        @torch.no_grad()
        def picture(index: int) -> Tensor:
            scene = model(sources[index].pixels.float(), noise).nan_to_num()
            return (scene / scene.max()).clamp(min=0).expand(-1, 3, -1, -1)

        def pictures(dice: Dice) -> Tensor:
            return picture(dice.below(len(sources)))

        @cache
        @torch.no_grad()
        def pair(index: int) -> T:
            dice = Dice(config.seed, len(sources), index)
            return keep(simulate(pictures, config.simulator, SIDE, dice, grey))

        self._pair = pair

    def draw(self, generator: torch.Generator, count: int) -> list[T]:
        return [
            self._pair(i) for i in torch.randint(self.size, (count,), generator=generator).tolist()
        ]


class SimulatedPatches:
    """Patches of simulated exposures, told the noise that the shipped estimator finds in them.

    The model thus learns how far to trust that estimator.
    """

    def __init__(self, sources: list[Source], model: Denoiser, config: Config) -> None:
        self.model, self.side = model, min(config.patch, SIDE)
        self.pool = Pool(sources, config, self._described, grey=0 if model.color else 4)

    def draw(self, generator: torch.Generator, count: int) -> list[Patches]:
        patches = []
        for frame, target in self.pool.draw(generator, count):
            top, left = torch.randint(SIDE - self.side + 1, (2,), generator=generator).tolist()
            index = (ALL, ALL, slice(top, top + self.side), slice(left, left + self.side))
            crop = frame.crop(index).to(target.device)
            # The target's own noise only adds a constant to the loss, so it needs no probe.
            patches.append(Patches(crop, 0 * crop.pixels, target[index].float()))
        return patches

    def _described(self, pair: Pair) -> tuple[Frame, Tensor]:
        noise = estimate(pair.noisy).noise
        noisy, noise = settled(pair.noisy, noise)
        frame = prepare(noisy, noise, self.model.color)[0]
        change = noise.standardise(pair.quiet).pixels - noise.standardise(noisy).pixels
        variance = frame.deviation.pixel_variance()
        unit = 1.0 if variance is None else variance.mean().sqrt()
        profile = frame.deviation.profile(self.model.transform, noisy.shape[1], self.model.color)
        deviation = Deviation(
            None if variance is None else variance / unit**2,
            None if profile is None else profile.float(),
        )
        described = Frame(frame.pixels / unit, deviation, None, self.model.color)
        return described, (frame.pixels + change) / unit
