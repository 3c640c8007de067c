"""Choosing a stack method by its estimated risk.

For a draw ``b`` of the noise, ``y + a b`` and ``y - b / a`` have uncorrelated noise. So the squared
distance of ``f(y + a b)`` from ``y - b / a`` is the error of ``f`` plus a constant. It is SURE with
a finite step: it takes one pass of ``f``, and allows for ranks and matches that jump.

References:
    Pang, Zheng, Quan and Ji, "Recorrupted-to-Recorrupted", CVPR 2021.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.denoisers.frame import Remover
from surenet.risk.sure_let import Quadratic, solve
from surenet.stacks.methods import BLINKS, METHODS, Method
from surenet.stacks.stack import Stack

_SPLIT = 0.7  # The ``a`` above. Less gives a noisier estimate, more that of a noisier image.
_SURE_OF = 2.0  # A gain counts from this many standard errors.
# Unrelated planes gain a trifle from a small weight, but would bleed into each other.
_LEAST_BLEND = 0.35
# A long method that earns this weight against the planes alone has about a fifth of their error,
# or less. The short methods do not reach that, and are not tried.
_DECISIVE = 0.85
_COARSE = 8
_SPOT = 5.0  # Deviations, in a mean of 2x2 pixels.
_MEDIAN_SQUARE = 0.455  # Of a standard normal value.


@dataclass(frozen=True)
class Trial:
    """A part of the image that the methods are tried on.

    Attributes:
        stack: Its planes, for the long methods.
        short: The few of them that the other methods and the plane-wise denoiser get.
        repeats: Those few in several runs, one run after another; None if there is one run.
        run: Which of those runs ``stack`` is from.
    """

    stack: Stack
    short: slice
    repeats: Stack | None = None
    run: int = 0


def choose(
    names: list[str],
    trials: list[Trial],
    remove: Remover,
    alone: Callable[[Stack], Tensor],
    generator: torch.Generator,
) -> tuple[str, float]:
    """The best of ``names`` and its weight against the planes ``alone``, or ``("off", 0)``."""
    splits = [_Split(trial, remove, alone, generator) for trial in trials]

    def errors(name: str, whole: bool = False) -> Tensor:
        return torch.cat([split.error(name, whole) for split in splits])

    start = errors("off")
    best, least, weight, decided = "off", start, 0.0, False
    for name in names:
        long = METHODS[name].long
        if decided and not long:
            break
        change = errors(name) - start
        # The distance from the target holds SURE's residual and its covariance in one.
        sums = change.square().sum().view(1, 1), -(start * change).sum().view(1), torch.zeros(1)
        blend = solve(Quadratic(*(part.numpy() for part in sums))).item()
        error = start + (1 if long else blend) * change
        # Two long methods are compared on all their frames, as a jolt may come at any time.
        both = long and best != "off"
        new, old = (errors(name, True), errors(best, True)) if both else (error, least)
        if blend >= _LEAST_BLEND and _is_better(new, old):
            best, least, weight = name, error, 1.0 if long else blend
            decided = long and blend > _DECISIVE
    # Blinks may be too rare for any trial to hold one, so they are kept unless that does harm.
    if best == "off" and not _is_better(start, errors(BLINKS)):
        best = BLINKS
    return best, weight


class _Split:
    """A trial as ``y + a b`` and ``y - b / a``. Each method runs on it once, if asked for."""

    def __init__(
        self,
        trial: Trial,
        remove: Remover,
        alone: Callable[[Stack], Tensor],
        generator: torch.Generator,
    ) -> None:
        self.trial, self.remove, self.alone, self.generator = trial, remove, alone, generator
        self.probe = trial.stack.probe(generator)
        self.noisier = _noisier(trial.stack, self.probe)
        self.estimates = {"off": alone(self.noisier.planes(trial.short))}

    def error(self, name: str, whole: bool) -> Tensor:
        """``f(y + a b) - (y - b / a)`` in the image's units, on the few planes or the ``whole``."""
        if name not in self.estimates:
            self.estimates[name] = self._estimate(METHODS[name])
        stack, estimate = self.trial.stack, self.estimates[name]
        planes = slice(None) if whole else self.trial.short
        if len(estimate) == len(stack.pixels):
            estimate = estimate[planes]
        error = estimate - stack.pixels[planes] + self.probe[planes] / _SPLIT
        return (error if stack.valid is None else error * stack.valid[planes]).double() * stack.unit

    def _estimate(self, method: Method) -> Tensor:
        trial = self.trial
        if method.long:
            return method.estimate(self.noisier, self.remove)
        few = self.noisier.planes(trial.short)
        if method is METHODS[BLINKS]:
            return method(few, self.remove, self.estimates["off"], 0)
        if method.runs == 1:
            return method.estimate(few, self.remove, self.estimates["off"])
        assert trial.repeats is not None
        own = slice(trial.run * len(few.pixels), (trial.run + 1) * len(few.pixels))
        draws, ratio = trial.repeats.probe(self.generator), few.unit / trial.repeats.unit
        draws[own] = ratio * self.probe[trial.short]
        repeats = _noisier(trial.repeats, draws)
        return method.estimate(repeats, self.remove, self.alone(repeats))[own] / ratio


def _noisier(stack: Stack, probe: Tensor) -> Stack:
    return replace(stack, pixels=stack.pixels + _SPLIT * probe, excess=1 + _SPLIT**2)


def _is_better(new: Tensor, old: Tensor) -> bool:
    """Whether one error is clearly less. Its scatter comes from blocks, to absorb correlation."""
    gains = avg_pool2d((old.square() - new.square()).sum(1, keepdim=True), _COARSE).flatten()
    return bool(gains.mean() > _SURE_OF * gains.std() / math.sqrt(len(gains)))


def liveliness(stack: Stack) -> float:
    """How much the planes change, in noise variances. Where they change most, a method can harm."""
    coarse = avg_pool2d(stack.pixels, 4)
    noise = avg_pool2d(stack.variance(stack.pixels.mean(0).expand_as(stack.pixels)), 4)
    return (coarse.var(0) / noise.mean(0)).mean().item()


def share_noise(stacks: list[Stack], probes: list[Tensor]) -> bool:
    """Whether fine detail changes less between planes than independent noise would make it.

    Repeated or interpolated planes do, and averaging them would keep their noise.
    """
    change = expected = 0.0
    for stack, probe in zip(stacks, probes, strict=True):
        counted = _in_both(stack)[..., 1:]
        change += stack.pixels.diff(dim=0).diff()[counted].square().sum().item()
        expected += probe.diff(dim=0).diff()[counted].square().sum().item()
    # The estimate of correlated noise is raised on purpose, so it needs more room.
    return change < (0.65 if stacks[0].deviation.spectrum is None else 0.45) * expected


def are_unrelated(stacks: list[Stack], probes: list[Tensor]) -> bool:
    """Whether more of the scene is new in each plane than is shared with the next.

    Particles of one kind have a blob in common, so mixing them would lower the risk a little. It
    would also put into each particle what only the others show.
    """
    # Overlapping bins cannot all straddle the cells of a regular grid alike.
    binned = partial(avg_pool2d, kernel_size=_COARSE, stride=_COARSE // 2)
    shared, changes = [], []
    for stack, probe in zip(stacks, probes, strict=True):
        counted = binned(_in_both(stack).float()) > 0.5
        coarse = binned(stack.pixels) / binned(probe).square().mean().sqrt()
        coarse = coarse - coarse.mean((2, 3), keepdim=True)
        shared.append((coarse[1:] * coarse[:-1])[counted])
        changes.append(coarse.diff(dim=0)[counted].square() / 2)
    # The median passes over sparse blinks. The noise's own share is 1, give or take.
    new = torch.cat(changes).median() / _MEDIAN_SQUARE - 1.2
    return not new <= torch.cat(shared).mean().clamp(min=0)


def are_blinking(stacks: list[Stack], probes: list[Tensor]) -> bool:
    """Whether planes differ by bright spots that come and go, and have no dark ones to match."""
    rises = falls = 0
    for stack, probe in zip(stacks, probes, strict=True):
        spots = avg_pool2d(stack.pixels, 2) / avg_pool2d(probe, 2).square().mean().sqrt()
        spots = spots - spots.median(0).values
        rises, falls = rises + int((spots > _SPOT).sum()), falls + int((spots < -_SPOT).sum())
    return rises > 10 * (falls + 1)


def _in_both(stack: Stack) -> Tensor:
    """Which pixels are valid in a plane and in the next."""
    valid = torch.ones_like(stack.pixels, dtype=torch.bool) if stack.valid is None else stack.valid
    return valid[1:] & valid[:-1]
