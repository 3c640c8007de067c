"""Processes whose observations are symbols or counts."""

import math
from abc import abstractmethod

import numpy as np

from surenet.errors import InputError
from surenet.scalar.family_table import FamilyTable
from surenet.scalar.inversion import draw_count
from surenet.scalar.likelihoods import Counts, Likelihood
from surenet.scalar.process import Process
from surenet.scalar.samples import Array, Function, Values, as_array, whole
from surenet.scalar.tally import Tally


class Discrete(Process):
    """A channel with matrix[j, i] = Pr(y = j | x = values[i]). L = A diag(values) A^-1.

    The observations are row numbers, and `values` defaults to the column numbers. With more rows
    than columns the pseudo-inverse serves.
    """

    discrete = True
    best_density = "mixture"

    def __init__(self, matrix: Values, values: Values | None = None) -> None:
        self.matrix = matrix = as_array(matrix, "the channel matrix")
        if matrix.ndim != 2 or (matrix < 0).any() or not np.allclose(matrix.sum(axis=0), 1):
            raise InputError(
                "the channel matrix does not hold Pr(y = row | x = column); "
                "give non-negative columns that each sum to 1"
            )
        rows, columns = matrix.shape
        if rows < columns or np.linalg.cond(matrix) > 1e10:
            raise InputError(
                "the channel matrix is singular, so different priors give the same observations; "
                "merge the values that it cannot tell apart"
            )
        self.values = as_array(np.arange(columns) if values is None else values, "the values")
        if self.values.shape != (columns,) or len(np.unique(self.values)) < columns:
            raise InputError(f"the values do not fit the matrix; give {columns} distinct numbers")
        self.support = (0, rows - 1)
        self.signal_range = (self.values.min(), self.values.max())
        self._transfer = (matrix * self.values) @ np.linalg.pinv(matrix)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        matches = x[..., None] == self.values
        if not matches.any(axis=-1).all():
            raise InputError("a hidden value is not among the channel's values; give only those")
        thresholds = np.cumsum(self.matrix, axis=0)[:-1].T[matches.argmax(axis=-1)]
        return (thresholds <= rng.random(x.shape)[..., None]).sum(axis=-1)

    def _operator(self, density: Function, y: Array, grid: Array | None) -> Array:
        return self._multiply(self._transfer, density, y)

    def _dual(self, f: Function, y: Array, grid: Array | None) -> Array:
        return self._multiply(self._transfer.T, f, y)

    def _multiply(self, matrix: Array, f: Function, y: Array) -> Array:
        rows = self.observations(y).astype(int).reshape(y.shape)
        return (f(np.arange(len(matrix), dtype=float)) @ matrix.T)[..., rows]


class _PowerSeries(Process):
    """p(n|x) = h(x) g(n) x^(trend n), for which L{P}(n) = g(n) / g(n + trend) P(n + trend).

    Where n + trend leaves the support, P says nothing about E[X|n], and L is zero.
    """

    discrete = True
    best_density = "mixture"
    support = (0, math.inf)
    signal_range = (0, math.inf)

    def identified(self) -> tuple[float, float]:
        return max(0, -self.trend), self.support[1] - max(0, self.trend)

    def _operator(self, density: Function, y: Array, grid: Array | None) -> Array:
        low, high = self.identified()
        n = np.clip(y, low, high)
        return (n == y) * self._ratio(n) * density(n + self.trend)

    def _dual(self, f: Function, y: Array, grid: Array | None) -> Array:
        n = np.clip(y - self.trend, *self.identified())
        return (n == y - self.trend) * self._ratio(n) * f(n)

    @abstractmethod
    def _ratio(self, n: Array) -> Array:
        """g(n) / g(n + trend)."""


class Poisson(_PowerSeries):
    """n ~ Poisson(x). L{P}(n) = (n + 1) P(n + 1)."""

    trend = 1

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.poisson(x))

    def _ratio(self, n: Array) -> Array:
        return n + 1

    def _likelihood(self, tally: Tally) -> Likelihood:
        return Counts()


class DiscreteExponential(_PowerSeries):
    """p(n|x) = h(x) g(n) x^n for n = 0, ..., largest. L{P}(n) = g(n) / g(n + 1) P(n + 1).

    `log_g` is the logarithm of g, as a function of arrays; h follows by normalisation.
    """

    trend = 1

    def __init__(self, log_g: Function, largest: int | None = None) -> None:
        self.log_g = log_g
        self.support = (0, math.inf if largest is None else whole(largest, "the largest count"))
        if self.support[1] < 10:
            # So few counts leave the prior open, while the samples fill every bin.
            self.best_density = "histogram"

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        slope = self.trend * np.log(np.maximum(x, 1e-300))
        return draw_count(self.log_g, slope, self.support[1], rng)

    def _ratio(self, n: Array) -> Array:
        return np.exp(self.log_g(n) - self.log_g(n + self.trend))

    def _likelihood(self, tally: Tally) -> Likelihood:
        # Every count up to 1024, and then counts that stand for their neighbours as well.
        end = min(self.support[1], 1e4 * (tally.values[-1] + 1)) + 1
        edges = np.unique(np.rint(np.r_[0 : min(end, 1024), np.geomspace(1, end, 4096)]))
        n = np.floor((edges[:-1] + edges[1:]) / 2)
        log_masses = self.log_g(n) + np.log(np.diff(edges))
        return FamilyTable(n, log_masses, np.positive, self._signal, tally, unbounded=self.trend)

    def _signal(self, theta: Array) -> Array:
        return np.exp(self.trend * theta)


class DiscreteInverseExponential(DiscreteExponential):
    """p(n|x) = h(x) g(n) x^-n. L{P}(n) = g(n) / g(n - 1) P(n - 1), for n of at least 1."""

    trend = -1
