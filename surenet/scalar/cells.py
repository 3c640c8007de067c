"""Whole posteriors, as masses on cells, and the quantiles, sign rates and draws that they give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from surenet.errors import InputError
from surenet.scalar.quadrature import Located, batches
from surenet.scalar.samples import Array, Values, as_array, whole


@dataclass(frozen=True)
class Cells:
    """The posteriors of n samples: `masses` (n, m) that sum to 1, on ascending cells of x.

    Each mass is spread evenly from `left` to `right`. A cell without width is a point mass.
    """

    left: Array
    right: Array
    masses: Array

    @classmethod
    def of_prior(
        cls, samples: Located, knots: Array, density: Array, zero: float, flat: Array
    ) -> "Cells":
        """The posteriors under the prior `zero` delta(u) + a `density` given at the `knots`.

        `flat` (n, 1) is the evidence of a further part that is even within each sample's noise.
        """
        likelihood, window = samples.likelihood, samples.edges(2)
        shared = np.broadcast_to(np.r_[knots, 0, 0], (len(window), len(knots) + 2))
        edges = np.sort(np.clip(np.hstack([window, shared]), *likelihood.limits), axis=1)
        left, right = edges[:, :-1], edges[:, 1:]
        areas = samples.relative((left + right) / 2) * (right - left)
        # The noise of a huge sample is lost in its rounding, which leaves its cells no area.
        near = (areas + 1e-300) * ((left >= window[:, :1]) & (right <= window[:, -1:]))
        masses = areas * np.interp((left + right) / 2, knots, density, left=0, right=0)
        masses += flat * (near / near.sum(axis=1, keepdims=True))
        if zero:
            at_zero = np.arange(len(edges)), np.sum(edges < 0, axis=1)
            masses[at_zero] += zero * samples.relative(np.zeros(1))[:, 0]
        x, masses = likelihood.hidden(edges), masses / masses.sum(axis=1, keepdims=True)
        if x[0, 0] > x[0, -1]:
            x, masses = x[:, ::-1], masses[:, ::-1]
        return cls(x[:, :-1], x[:, 1:], masses)

    def quantiles(self, levels: Array) -> Array:
        """The least x (k, n) at which each distribution function reaches the `levels` (k, n)."""
        rows, ends = np.arange(len(self.masses)), self.masses.cumsum(axis=1)
        levels = np.clip(levels, 1e-12, 1 - 1e-12)
        # With its index added to each row, one search serves them all.
        index = np.searchsorted((ends + rows[:, None]).ravel(), levels + rows)
        left, right, mass, end = (a.take(index) for a in (self.left, self.right, self.masses, ends))
        return right - (right - left) * np.clip((end - levels) / mass, 0, 1)

    def false_sign_rate(self) -> Array:
        """min(Pr(x <= 0), Pr(x >= 0)), of shape (n,). No cell reaches across zero."""
        below = np.sum(self.masses, axis=1, where=self.right <= 0)
        above = np.sum(self.masses, axis=1, where=self.left >= 0)
        return np.minimum(np.minimum(below, above), 1)

    def variance(self) -> Array:
        centres = (self.left + self.right) / 2
        offsets = centres - np.sum(self.masses * centres, axis=1, keepdims=True)
        return np.sum(self.masses * offsets**2, axis=1)


#: The posteriors of the samples at some indices. They are made in batches, to bound the memory.
Source: TypeAlias = Callable[[Array], Cells]


def quantiles(source: Source, size: int, q: Values) -> Array:
    """The quantiles (*q.shape, size) of `size` samples."""
    levels = as_array(q, "the levels of the quantiles")
    if ((levels <= 0) | (levels >= 1)).any():
        raise InputError("a quantile's level is not between 0 and 1; give one such as 0.025, last")
    each = np.broadcast_to(levels.reshape(-1, 1), (levels.size, size))
    return _at_levels(source, each).reshape(*levels.shape, size)


def draws(source: Source, size: int, count: int, rng: np.random.Generator | int | None) -> Array:
    """Independent draws (count, size), as the quantiles at uniform levels."""
    return _at_levels(source, np.random.default_rng(rng).random((whole(count, "the count"), size)))


def summaries(source: Source, size: int, summary: Callable[[Cells], Array]) -> Array:
    """One number (size,) for each sample."""
    return np.concatenate([[], *(summary(source(rows)) for rows in batches(np.arange(size)))])


def _at_levels(source: Source, levels: Array) -> Array:
    result = np.empty(levels.shape)
    for rows in batches(np.arange(levels.shape[1])):
        result[:, rows] = source(rows).quantiles(levels[:, rows])
    return result
