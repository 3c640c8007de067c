"""Whether a tuned model truly beats its start, judged on noisy pixels that it did not learn from.

A loss that rests on the noise model falls just as well when a network learns that model's errors.
So a gain must also show where the noise model has no say.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, prepare
from surenet.fitting.exposure import Exposure
from surenet.fitting.halves import half_difference, prepare_half
from surenet.transforms import Decimated, to_opponent

CELL = 32
"""The side of the squares whose scatter gives a gain's standard error."""
_CLEAR = 2.0  # Standard errors.
_DOUBT = 2.0  # The factor by which the variance of correlated noise may be off in any subband.
_WEAK, _WIDEST = 0.1, 4  # A hole spans the correlations above the first, up to this radius.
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
class Verdict:
    """Whether the model is ``better``, and the ``gain`` that needs no noise model.

    That is the fall in squared error on masked pixels or second exposures, in noise variances.
    """

    better: bool
    gain: float


class Judge:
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
            half, doubted = (
                prepare_half(window.pixels + b, window),
                b if window.correlated else None,
            )
            self.trials["split"].append(_Trial(*half, window.pixels - b, weights, doubted))
            radius = _correlation_radius(b) if window.correlated else 0
            for phase in torch.randperm(_spacing(radius) ** 2, generator=generator)[:masks]:
                trial = _masked(window, weights, radius, int(phase), generator)
                self.trials["wide" if window.correlated else "masked"].append(trial)
        self.trials = {kind: trials for kind, trials in self.trials.items() if trials}
        self.start = {kind: _score(start, trials) for kind, trials in self.trials.items()}

    def __call__(self, model: Denoiser) -> Verdict:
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
        return Verdict(better, total / max(count, 1))


@torch.no_grad()
def _score(model: Denoiser, trials: list[_Trial]) -> _Score:
    device = next(model.parameters()).device
    errors, slopes = [], [torch.zeros(0)]
    for frame, restore, target, weights, doubted in trials:
        estimate = restore(model.noise_in(frame.to(device)))
        # Gaps and wild pixels come back as they were, and so are the same for every model.
        counted = (weights > 0) & target.isfinite() & estimate.isfinite()
        squares = ((estimate - target).square() * weights).where(counted, 0).mean(1)
        errors.append(_cell_sums(squares)[_cell_sums(weights[:, 0]) > 0])
        if doubted is not None:
            # If the true variance is k times the model's, the independent target is y - k b.
            pair = (x.where(counted, 0) for x in (estimate.double(), 2 * doubted * weights))
            slopes.append(_subband_products(*pair) / target.shape[1])
    return _Score(torch.cat(errors), torch.cat(slopes))


def _cell_sums(x: Tensor) -> Tensor:
    return avg_pool2d(x, CELL, ceil_mode=True, divisor_override=1)


def _subband_products(first: Tensor, second: Tensor) -> Tensor:
    """The inner product of two (plane, channel, row, column) in each plane, colour and level."""
    both = torch.cat([first, second])
    lows, details = _HAAR.analyse(to_opponent(both) if both.shape[1] == 3 else both)
    products = [torch.mul(*band.chunk(2)).flatten(2).sum(2) for band in (lows[-1], *details)]
    return torch.cat(products).flatten()


def _correlation_radius(draw: Tensor) -> int:
    """The greatest distance at which a draw of the noise still correlates with itself."""
    for lag in range(1, _WIDEST + 1):
        products = [(draw * draw.roll(lag, axis)).mean().abs() for axis in (-2, -1)]
        if torch.maximum(*products) < _WEAK * draw.square().mean():
            return lag - 1
    return _WIDEST


def _spacing(radius: int) -> int:
    return 4 * (radius + 1)


def _masked(
    window: Exposure, weights: Tensor, radius: int, phase: int, generator: torch.Generator
) -> _Trial:
    """A grid of square holes, whose centres are to be predicted.

    Each hole is filled with a copy of the square beside it. So it holds the image's real noise,
    whatever that is, and a model that keeps more of it does worse.
    """
    pixels, spacing, side = window.pixels, _spacing(radius), 2 * radius + 1
    rows, columns = (
        (torch.arange(size) + shift) % spacing
        for size, shift in zip(pixels.shape[2:], divmod(phase, spacing), strict=True)
    )
    holes = (rows < side)[:, None] & (columns < side)
    centres = (rows == radius)[:, None] & (columns == radius)
    down, right = ((0, 1), (2, 1), (1, 0), (1, 2))[int(torch.randint(4, (), generator=generator))]
    # Beyond the border there is nothing to copy, so a hole there is a gap, and does not count.
    beside = pad(pixels, (side,) * 4, value=torch.nan)[..., down * side :, right * side :]
    beside = beside[..., : len(rows), : len(columns)]
    given = prepare(beside.where(holes, pixels), window.noise, window.rgb)
    return _Trial(*given, pixels, weights * centres)
