"""Simulated exposures as training data.

The scenes are drawn, or are a small model's results on the noisy sources, and each is exposed twice
with independent noise. So a target is a second, quieter exposure, and never a clean pixel.
"""

from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from surenet.denoisers import checkpoint
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, centred, prepare
from surenet.errors import InputError
from surenet.fitting.patches import Patches
from surenet.noise import PoissonGaussian
from surenet.noise.deviation import Deviation, pilot
from surenet.noise.parsing import resolve
from surenet.simulation import QUIET, WHITE, Dice, Pair, simulate
from surenet.training.config import Config
from surenet.training.sources import Source
from surenet.transforms import to_opponent
from surenet.transforms.borders import local_mean

T = TypeVar("T")
SIDE = 192
ALL = slice(None)
_BINS, _CELL = 8, 16


class Pool(Generic[T]):
    """``config.exposures`` simulated pairs, each made when first drawn and kept as ``keep`` gives.

    A pair costs far more to make than to learn from, so each serves several steps.
    """

    def __init__(
        self, sources: list[Source], config: Config, keep: Callable[[Pair], T], grey: float
    ) -> None:
        pictures, self.size = pictures_of(sources, config), config.exposures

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


def pictures_of(sources: list[Source], config: Config) -> Callable[[Dice], Tensor]:
    """What the simulator cuts scenes from: the sources, denoised by ``config.scene_model``."""
    noise = resolve(config.simulate or config.noise, None)
    if isinstance(noise, str):
        raise InputError("config key 'simulator' needs the values of 'noise' or 'simulate'")
    model = checkpoint.load(config.scene_model)

    @cache
    @torch.no_grad()
    def picture(index: int) -> Tensor:
        pixels = sources[index].pixels.float()
        frame, restore = prepare(pixels, noise, pixels.shape[1] == 3)
        scene = restore(model.noise_in(frame)).nan_to_num()
        return (scene / scene.max()).clamp(min=0)

    return lambda dice: picture(dice.below(len(sources)))


class SimulatedPatches:
    """Patches of simulated exposures, each told its noise about as well as an estimator tells it.

    The description is measured from the two exposures and then spoilt at random. The model thus
    learns how far to trust one, and does not come to depend on the habits of one estimator.
    """

    def __init__(self, sources: list[Source], model: Denoiser, config: Config) -> None:
        self.model, self.side = model, min(config.patch, SIDE)
        self.pool = Pool(sources, config, self._described, grey=0 if model.color else 4)

    def draw(self, generator: torch.Generator, count: int) -> list[Patches]:
        return [self._patch(*pair, generator) for pair in self.pool.draw(generator, count)]

    def _patch(self, frame: Frame, target: Tensor, generator: torch.Generator) -> Patches:
        top, left = torch.randint(SIDE - self.side + 1, (2,), generator=generator).tolist()
        flips = [axis for axis in (2, 3) if torch.rand((), generator=generator) < 0.5]

        def cut(x: Tensor) -> Tensor:
            return x[ALL, ALL, top : top + self.side, left : left + self.side].flip(flips)

        crop = frame.moved(cut)
        variance = crop.deviation.variance
        assert variance is not None
        # It weighs what a recorrupted patch with as quiet a target does. The exposure's variance
        # is 1 on average, and a share of that keeps a patch without noise from weighing all.
        weight = 1 / QUIET / (0.9 * variance.mean() + 0.1)
        # The target's own noise only adds a constant to the loss, so it needs no probe.
        return Patches(crop, 0 * crop.pixels, cut(target), weight[None])

    def _described(self, pair: Pair) -> tuple[Frame, Tensor]:
        """A frame whose variance is 1 on average, and its target."""
        if pair.counts:
            noise = PoissonGaussian(gain=pair.counts[0], read=pair.counts[1])
            frame = prepare(pair.noisy, noise, self.model.color)[0]
            change = noise.standardise(pair.quiet).pixels - noise.standardise(pair.noisy).pixels
            pixels, variance, profile = frame.pixels, frame.deviation.pixel_variance(), None
            assert variance is not None
        else:
            pixels, change = centred(pair.noisy), pair.quiet - pair.noisy
            dice = Dice(int(pair.noisy.double().abs().sum() * 1000))
            variance, profile = self._measured(pair, dice)
        # A model takes the mean variance of the colours, so that is all that needs keeping.
        variance, unit = variance.mean(1, keepdim=True), variance.mean().sqrt()
        deviation = Deviation((variance / unit**2).expand_as(pixels), profile)
        return Frame(pixels / unit, deviation, None, self.model.color), (pixels + change) / unit

    def _measured(self, pair: Pair, dice: Dice) -> tuple[Tensor, Tensor | None]:
        """The variance of each pixel and the profile, with errors like an estimator's."""
        noise, color = (pair.noisy - pair.quiet) / (1 + QUIET**2) ** 0.5, self.model.color
        energy = noise.square() + 1e-10
        variance = energy.mean().expand_as(noise)
        if pair.kind != "white":
            curve = _curve_of_level(energy / variance, pilot(pair.noisy))
            variance = variance * curve ** dice.choice([1, dice.uniform(0.5, 1)])
            factors = _factors_of_place(energy / variance)
            variance = variance * factors ** dice.choice([1, dice.uniform(0, 1)])
            variance = variance * (energy.mean() / variance.mean())
        if pair.kind in WHITE and not color:
            return variance, None
        even = noise / variance.mean(1, keepdim=True).sqrt()
        details = self.model.transform.analyse(to_opponent(even) if color else even)[1]
        energies = torch.stack([level.square().mean((3, 4)) for level in details], 2)
        logs = (energies + 1e-4).log() / 2
        if pair.kind == "scanner":  # Nearly white noise is often taken for white.
            finest = logs[:, :, :1].mean(3, keepdim=True)
            logs = logs.lerp(finest, dice.choice([0, dice.uniform()]))
        coarseness = torch.linspace(0, 1, logs.shape[2])[:, None]
        error = 0.06 * dice.normal(1) + 0.03 * dice.normal(*logs.shape)
        error = error + 0.1 * dice.normal(1, logs.shape[1], 1, 1) * coarseness
        doubt = {"white": 0, "camera": 1.8, "jpeg": 1.8}.get(pair.kind, 1)
        return variance, (logs + doubt * error).exp()


def _curve_of_level(energy: Tensor, level: Tensor) -> Tensor:
    """At each pixel, the mean ``energy`` of those of like ``level``, from bins joined by lines."""
    levels, energies = level.flatten().numpy()[::5], energy.flatten().numpy()[::5]
    bins = np.array_split(levels.argsort(), _BINS)
    knots, means = ([values[own].mean() for own in bins] for values in (levels, energies))
    return torch.from_numpy(np.interp(level.numpy(), knots, means)).float() + 0.003


def _factors_of_place(energy: Tensor) -> Tensor:
    """The mean ``energy`` around each pixel, too smooth to tell of the noise that was drawn."""
    cells = avg_pool2d(energy.mean(1, keepdim=True), _CELL)
    cells = cells.lerp(local_mean(cells, 2), 0.8)
    return interpolate(cells, energy.shape[2:], mode="bilinear") + 0.01
