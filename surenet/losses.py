"""Losses that train any module on noisy images alone.

Each takes ``(function, batch, noise)`` and gives one differentiable loss for each item, (batch,):

- ``function`` maps (batch, channel, *space) to the same shape. A surenet model may be given as it
  is, and is then told the noise of its input.
- ``batch`` holds noisy images, in any units.
- ``noise`` is their noise model, or the deviation of white Gaussian noise.

Each loss is an unbiased estimate of the function's mean squared error on the input that it is
given, in the squared units of the batch. So one of them may fall below zero by chance.

``sure`` differentiates the function. The others make an input and a target with independent noise,
and rest on Noise2Noise: the squared distance to such a target is the true error plus the target's
variance. ``train`` makes its pairs with the same functions.

References:
    Lehtinen et al., "Noise2Noise: learning image restoration without clean data", ICML 2018.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.noise import Noise
from surenet.noise.base import Function
from surenet.noise.gaussian import as_noise
from surenet.risk.sure import sure
from surenet.utils.devices import plain_tensors
from surenet.utils.seeds import seeded

__all__ = ["blind_spot", "recorrupted", "split", "sure"]

# A blind spot spans the distances at which the noise's correlation is above the first, up to a
# radius of the second.
_WEAK, _WIDEST = 0.1, 4


class Pair(NamedTuple):
    """An input, a target whose noise is independent of it, and a draw of the target's noise."""

    given: Tensor
    target: Tensor
    probe: Tensor

    def risks(self, estimate: Tensor) -> Tensor:
        """Each pixel's estimate of the squared error of ``estimate``, made from ``given``."""
        if estimate.shape != self.target.shape:
            shapes = tuple(self.target.shape), tuple(estimate.shape)
            raise InputError("the function must keep the shape {}, but gave {}".format(*shapes))
        return (estimate - self.target).square() - self.probe.square()


def recorrupted_pair(noisy: Tensor, draw: Tensor, added: Tensor | float = 1.0) -> Pair:
    """``y + a b`` and ``y - b / a``. Their noises have the covariance ``S - S = 0``."""
    return Pair(noisy + added * draw, noisy - draw / added, draw * (1 + added**-2) ** 0.5)


@plain_tensors()
def recorrupted(
    function: Function,
    batch: Tensor,
    noise: Noise | float | Tensor,
    *,
    added: float = 0.5,
    seed: int | None = None,
) -> Tensor:
    """``|f(y + a b) - (y - b / a)|^2``, less the target's variance, for a draw ``b`` of the noise.

    It is for Gaussian noise, white or correlated. The function learns to remove ``sqrt(1 + a^2)``
    times that noise, so a smaller ``added``, which is ``a``, has less bias and a noisier gradient.
    ``seed`` fixes the draw, which by default comes from torch's global generator.

    References:
        Pang, Zheng, Quan and Ji, "Recorrupted-to-Recorrupted", CVPR 2021.
    """
    model, generator = _checked(batch, noise, seed)
    if not 0 < added < math.inf:
        raise InputError(f"added must be above 0, not {added}")
    pair = recorrupted_pair(batch, model.probe(batch, generator), added)
    return _risks(function, pair, model, math.hypot(1, added)).flatten(1).mean(1)


@plain_tensors()
def split(
    function: Function, batch: Tensor, noise: Noise | float | Tensor, *, seed: int | None = None
) -> Tensor:
    """``|f(y + b) - (y - b)|^2``, less the target's variance, for two halves of the exposure.

    Each photon is dealt to one half or the other, so this holds for counts however few, and for
    any other noise model. The function learns to remove twice the noise's variance.

    References:
        Monroy, Bacca and Tachella, "Generalized Recorrupted-to-Recorrupted", CVPR 2025.
    """
    model, generator = _checked(batch, noise, seed)
    pair = recorrupted_pair(batch, model.split(batch, generator))
    return _risks(function, pair, model, math.sqrt(2)).flatten(1).mean(1)


@plain_tensors()
def blind_spot(
    function: Function, batch: Tensor, noise: Noise | float | Tensor, *, seed: int | None = None
) -> Tensor:
    """``|f(y with holes) - y|^2`` at the centres of the holes, less the noise's variance.

    One pixel in 16 is replaced by a neighbour, and must be predicted. The noise model only sets
    the constant, and widens the holes if it is correlated, so a wrong level teaches nothing wrong.
    The price is a smoother result, since the function never learns to trust a pixel itself.
    The batch must be (batch, channel, row, column).

    References:
        Krull, Buchholz and Jug, "Noise2Void", CVPR 2019.
        Batson and Royer, "Noise2Self: blind denoising by self-supervision", ICML 2019.
    """
    model, generator = _checked(batch, noise, seed)
    spots = BlindSpots.of(model, batch, generator)
    if batch.ndim != 4 or min(batch.shape[2:]) < 2 * spots.spacing:
        raise InputError(f"blind_spot needs images of at least {2 * spots.spacing} pixels a side")
    given, centres = spots.mask(batch, generator)
    pair = Pair(given, batch, torch.zeros_like(batch))
    risks = _risks(function, pair, model, 1.0) - model.squared_error(batch, batch)
    return risks[..., centres].flatten(1).mean(1)


class BlindSpots(NamedTuple):
    """A grid of square holes, ``2 radius + 1`` pixels a side."""

    radius: int

    @classmethod
    def of(cls, noise: Noise, like: Tensor, generator: torch.Generator | None) -> "BlindSpots":
        """Holes so wide that no pixel outside one shares much noise with its centre."""
        if not noise.correlated:
            return cls(0)
        draw = noise.probe(like.detach().nan_to_num(), generator)
        for lag in range(1, _WIDEST + 1):
            products = [(draw * draw.roll(lag, axis)).mean().abs() for axis in (-2, -1)]
            if torch.maximum(*products) < _WEAK * draw.square().mean():
                return cls(lag - 1)
        return cls(_WIDEST)

    @property
    def spacing(self) -> int:
        return 4 * (self.radius + 1)

    def mask(
        self, pixels: Tensor, generator: torch.Generator | None, phase: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """The pixels (..., row, column) with holes, and a mask (row, column) of their centres.

        Each hole is filled with a copy of a square beside it. So it holds the image's real noise,
        whatever that is, and a model that keeps more of it does worse. ``phase`` is one of the
        grid's ``spacing^2`` places, by default a random one.
        """
        side, spacing = 2 * self.radius + 1, self.spacing
        drawn, direction = divmod(int(torch.randint(4 * spacing**2, (), generator=generator)), 4)
        starts = divmod(drawn if phase is None else phase, spacing)
        rows, columns = (
            (torch.arange(size, device=pixels.device) + start) % spacing
            for size, start in zip(pixels.shape[-2:], starts, strict=True)
        )
        holes = (rows < side)[:, None] & (columns < side)
        centres = (rows == self.radius)[:, None] & (columns == self.radius)
        axis, step = direction // 2 - 2, side if direction % 2 else -side
        # At the border a hole copies from its other side. A mirror would give it its own pixels.
        places = torch.arange(pixels.shape[axis], device=pixels.device) + step
        inside = (places >= 0) & (places < len(places))
        places = places.where(inside, places - 2 * step).clamp(0, len(places) - 1)
        return pixels.index_select(axis, places).where(holes, pixels), centres


def _checked(
    batch: Tensor, noise: Noise | float | Tensor, seed: int | None
) -> tuple[Noise, torch.Generator | None]:
    if not isinstance(batch, Tensor) or batch.ndim < 3 or not batch.is_floating_point():
        raise InputError("batch must be a floating-point tensor of shape (batch, channel, *space)")
    return as_noise(noise, batch), None if seed is None else seeded(seed)


def _risks(function: Function, pair: Pair, noise: Noise, factor: float) -> Tensor:
    """``factor`` is the deviation of the input's noise, over that of ``noise``."""
    if hasattr(function, "takes_noise"):
        return pair.risks(function(pair.given, noise.scaled(factor)))  # type: ignore[call-arg]
    return pair.risks(function(pair.given))
