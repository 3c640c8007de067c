"""Whether a tuned model truly beats its start, validated on noisy pixels that it did not see.

A loss that rests on the noise model falls just as well when a network learns that model's errors.
So a gain must also show where the noise model has no say.

References:
    Batson and Royer, "Noise2Self", ICML 2019, who choose between denoisers on masked pixels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, prepare
from surenet.fitting.exposure import Exposure
from surenet.fitting.targets import half_difference, prepare_half
from surenet.losses import BlindSpots, recorrupted_pair
from surenet.transforms import Decimated, to_opponent

CELL = 32
"""The side of the squares whose scatter gives a gain's standard error."""
_CLEAR = 2.0  # Standard errors.
_DOUBT = 2.0  # The factor by which the variance of correlated noise may be off in any subband.
_HAAR = Decimated("haar", 4)


class _Trial(NamedTuple):
    """An input, and a target whose noise is independent of it.

    ``weights`` is one over the noise variance where a pixel counts, and 0 elsewhere. ``doubted`` is
    the draw ``b`` of a split whose noise model is in doubt.
    """

    frame: Frame
    restore: Callable[[Tensor], Tensor]
    target: Tensor
    weights: Tensor
    doubted: Tensor | None = None


class _Score(NamedTuple):
    """The squared error in each cell, and its slope in each subband's true noise variance."""

    errors: Tensor
    slopes: Tensor


@dataclass(frozen=True)
class Comparison:
    """Whether the model is ``better``, and the ``gain`` that needs no noise model.

    That is the fall in squared error on masked pixels or second exposures, in noise variances.
    """

    better: bool
    gain: float


class Validator:
    """Compares models with ``start`` on the counted pixels of ``windows``.

    A second exposure settles the matter alone. Without one, a model must gain on both

    - split exposures, which see all that it does but rest on the noise model;
    - masked pixels, which need no noise model but favour smoothing a little.

    Under correlated noise the holes are wide and few, and can only show a clear loss. The gain on
    split exposures must then hold for any variance within a factor of two in each subband.

    Args:
        masks: How many different masks to lay over each window.
    """

    def __init__(
        self, start: Denoiser, windows: Sequence[Exposure], masks: int, generator: torch.Generator
    ) -> None:
        self.trials: dict[str, list[_Trial]] = {"paired": [], "masked": [], "wide": [], "split": []}
        for window in windows:
            if not (variance := window.mean_variance()):
                continue
            weights = window.weights.double() / variance
            if window.second is not None:
                given = prepare(window.pixels, window.noise, window.rgb)
                self.trials["paired"].append(_Trial(*given, window.second, weights))
                continue
            b = half_difference(window, generator)
            half, other, _ = recorrupted_pair(window.pixels, b)
            doubted = b if window.correlated else None
            self.trials["split"].append(
                _Trial(*prepare_half(half, window), other, weights, doubted)
            )
            spots = BlindSpots.of(window.noise, window.pixels, generator)
            for phase in torch.randperm(spots.spacing**2, generator=generator)[:masks].tolist():
                masked, centres = spots.mask(window.pixels, generator, phase)
                given = prepare(masked, window.noise, window.rgb)
                trial = _Trial(*given, window.pixels, weights * centres)
                self.trials["wide" if window.correlated else "masked"].append(trial)
        self.trials = {kind: trials for kind, trials in self.trials.items() if trials}
        self.start = {kind: _score(start, trials) for kind, trials in self.trials.items()}

    def __call__(self, model: Denoiser) -> Comparison:
        better, total, count = bool(self.trials), 0.0, 0
        for kind, trials in self.trials.items():
            before, after = self.start[kind], _score(model, trials)
            gains, slopes = before.errors - after.errors, after.slopes - before.slopes
            worst = torch.maximum(slopes * (_DOUBT - 1), slopes * (1 / _DOUBT - 1)).sum()
            margin = _CLEAR * (gains.var() * len(gains)).sqrt() if len(gains) > 1 else torch.inf
            better &= bool(gains.sum() - worst > (-margin if kind == "wide" else margin))
            if kind != "split":
                total += gains.sum().item()
                count += sum(int(trial.weights.count_nonzero()) for trial in trials)
        return Comparison(better, total / max(count, 1))


@torch.no_grad()
def _score(model: Denoiser, trials: list[_Trial]) -> _Score:
    device = next(model.parameters()).device
    errors, slopes = [], torch.zeros(3, _HAAR.levels + 1, dtype=torch.float64)
    for frame, restore, target, weights, doubted in trials:
        estimate = restore(model.noise_in(frame.to(device)))
        # Gaps and wild pixels come back as they were, and so are the same for every model.
        counted = (weights > 0) & target.isfinite() & estimate.isfinite()
        squares = ((estimate - target).square() * weights).where(counted, 0).mean(1)
        errors.append(_cell_sums(squares)[_cell_sums(weights[:, 0]) > 0])
        if doubted is not None:
            # If the true variance is k times the model's, the independent target is y - k b.
            pair = (x.where(counted, 0) for x in (estimate.double(), 2 * doubted * weights))
            # The windows are summed first. Each one's slopes are mostly chance, and taking the
            # worst case of each would add up to more than any true gain.
            products = _subband_products(*pair).cpu() / target.shape[1]
            slopes[: len(products)] += products
    return _Score(torch.cat(errors), slopes)


def _cell_sums(x: Tensor) -> Tensor:
    return avg_pool2d(x, CELL, ceil_mode=True, divisor_override=1)


def _subband_products(first: Tensor, second: Tensor) -> Tensor:
    """The inner product of two (plane, channel, row, column) in each colour and level."""
    both = torch.cat([first, second])
    lows, details = _HAAR.analyse(to_opponent(both) if both.shape[1] == 3 else both)
    products = [torch.mul(*band.chunk(2)).flatten(2).sum((0, 2)) for band in (lows[-1], *details)]
    return torch.stack(products, 1)
