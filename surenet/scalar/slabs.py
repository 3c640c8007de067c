"""A point mass at zero mixed with a normal or Laplace slab, fitted by maximum likelihood.

The fit is in units of the noise. A slab maps z and its width to the log of its marginal
density g(z) over the null's density, and to its posterior mean. These are the competitors in Raykar
and Zhao's paper, after Johnstone and Silverman (Annals of Statistics 2004).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from surenet.scalar.cells import Cells, summaries
from surenet.scalar.likelihoods import log_normal
from surenet.scalar.samples import Array
from surenet.scalar.tally import Tally

Slab: TypeAlias = Callable[[Array, float], tuple[Array, Array]]


def normal_slab(z: Array, width: float) -> tuple[Array, Array]:
    """The slab N(0, width^2)."""
    gain = width**2 / (1 + width**2)
    return (gain * np.minimum(np.abs(z), 1e150) ** 2 - np.log1p(width**2)) / 2, gain * z


def laplace_slab(z: Array, width: float) -> tuple[Array, Array]:
    """The slab exp(-|x| / width) / (2 width)."""
    from scipy.special import log_ndtr

    rate, bounded = 1 / width, np.clip(z, -1e6, 1e6)
    right, left = (log_ndtr(t) + t**2 / 2 for t in (bounded - rate, -bounded - rate))
    log_ratio = np.logaddexp(right, left) + np.log(rate * np.sqrt(np.pi / 2))
    return log_ratio, z - rate * np.tanh((right - left) / 2)


@dataclass(frozen=True)
class SlabPosterior:
    """The posterior under null_fraction delta(x) + (1 - null_fraction) slab(x)."""

    slab: Slab
    width: float
    null_fraction: float
    converged: bool
    iterations: int

    def null_probability(self, y: Array, size: Array) -> Array:
        return self._null(self.slab(y / size, self.width)[0])

    def mean(self, y: Array, size: Array) -> Array:
        log_ratio, mean = self.slab(y / size, self.width)
        return size * (1 - self._null(log_ratio)) * mean

    def variance(self, y: Array, size: Array) -> Array:
        return summaries(lambda rows: self.cells(y[rows], size[rows]), len(y), Cells.variance)

    def cells(self, y: Array, size: Array) -> Cells:
        z, width = y / size, self.width
        log_ratio, mean = self.slab(z, width)
        # The slab's posterior is a normal density, or two pieces of them, around this mean.
        steps = np.linspace(-8, 8, 257) * np.minimum(width, 1)
        edges = np.sort(np.c_[mean[:, None] + steps, np.zeros((len(z), 2))], axis=1)
        left, right = edges[:, :-1], edges[:, 1:]
        x = (left + right) / 2
        prior = log_normal(x / width) if self.slab is normal_slab else -np.abs(x) / width
        log = log_normal(z[:, None] - x) + prior
        masses = np.exp(log - log.max(axis=1, keepdims=True)) * (right - left) + 1e-300
        null = self._null(log_ratio)
        masses *= ((1 - null) / masses.sum(axis=1))[:, None]
        masses[np.arange(len(z)), np.sum(edges < 0, axis=1)] += null
        return Cells(size[:, None] * left, size[:, None] * right, masses)

    def _null(self, log_ratio: Array) -> Array:
        from scipy.special import expit, logit

        return expit(logit(self.null_fraction) - log_ratio)


def fit_slab(tally: Tally, slab: Slab) -> SlabPosterior:
    """The posterior under the most likely fraction of zeros and width, from a tally of z."""
    from scipy.optimize import minimize
    from scipy.special import expit, log_expit

    # Beyond this the null is impossible, and z^2 / 2 would swamp the likelihood in rounding.
    z = np.clip(tally.values, -1e3, 1e3)

    def loss(point: Array) -> float:
        log_ratio = slab(z, np.exp(point[1]))[0]
        mixture = np.logaddexp(log_expit(point[0]), log_expit(-point[0]) + log_ratio)
        return float((z**2 / 2 - mixture) @ tally.counts / tally.total)

    start = np.array([0.0, np.log(max(np.abs(z).max() / 2, 1))])
    found = minimize(loss, start, method="L-BFGS-B", bounds=[(-12, 12), (-2, 8)])
    width, fraction = float(np.exp(found.x[1])), float(expit(found.x[0]))
    return SlabPosterior(slab, width, fraction, bool(found.success), int(found.nit))
