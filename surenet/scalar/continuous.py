"""Continuous exponential families, and the scale mixtures that belong to them."""

import math

import numpy as np

from surenet.errors import InputError
from surenet.scalar.calculus import derivative, integral_above, integral_below, require_grid
from surenet.scalar.family_table import FamilyTable
from surenet.scalar.inversion import draw_real, unfold
from surenet.scalar.likelihoods import Likelihood, Scale
from surenet.scalar.process import Process
from surenet.scalar.samples import Array, Function
from surenet.scalar.tally import Tally

_GAUSS_RULE = np.transpose(np.polynomial.legendre.leggauss(24))


class _Family(Process):
    """A family given by log g, a strictly monotone T and the open interval in which y lies."""

    def __init__(
        self,
        log_g: Function,
        statistic: Function,
        support: tuple[float, float] = (-math.inf, math.inf),
    ) -> None:
        low, high = support
        if not low < high:
            raise InputError(f"the support {support} is empty; give (low, high) with low < high")
        self.log_g, self.statistic, self.support = log_g, statistic, (low, high)
        start = low if np.isfinite(low) else min(high, 2) - 4
        signs = np.sign(self._slope(np.linspace(start, min(high, start + 4), 11)[1:-1]))
        if abs(signs.sum()) != len(signs):
            raise InputError("the statistic is not strictly monotone; observe T(y) in place of y")
        self._rising = int(signs[0])

    def observations(self, y: Array) -> Array:
        if np.isin(y, self.support).any():
            raise InputError(f"a sample is at an end of the open support {self.support}; drop it")
        return super().observations(y)

    def log_carrier(self, y: Array) -> Array:
        return self.log_g(y)

    def _step(self, y: Array) -> Array:
        room = np.minimum(y - self.support[0], self.support[1] - y)
        return 1e-5 * np.minimum(room, 1 + np.abs(y))

    def _slope(self, y: Array) -> Array:
        # A wider step than the outer derivative's keeps this one's rounding out of it.
        return derivative(self.statistic, y, 100 * self._step(y))

    def _g_ratio(self, t: Array, y: Array) -> Array:
        return np.exp(self.log_g(t) - self.log_g(y))

    def _table(self, tally: Tally, signal: Function, lowest: float) -> Likelihood:
        # The cells grow geometrically towards the support's ends, and are fine among the samples.
        wide = unfold(np.linspace(-28, 28, 2048), *self.support)
        low, high = tally.quantile(0.01), tally.quantile(0.99)
        near = np.linspace(2 * low - high, 2 * high - low, 1024)
        edges = np.unique(np.clip(np.r_[wide, near], wide[0], wide[-1]))
        y = (edges[:-1] + edges[1:]) / 2
        # The table drops the far cells in which the user's functions overflow.
        with np.errstate(all="ignore"):
            log_masses = self.log_g(y) + np.log(np.diff(edges))
            return FamilyTable(y, log_masses, self.statistic, signal, tally, lowest)


class ContinuousExponential(_Family):
    """p(y|x) = h(x) g(y) exp(T(y) x). L{P} = (g / T') (P / g)'.

    `log_g` and `statistic` (T, strictly monotone) are functions of arrays on the open `support`.
    """

    dual_needs_zero_ends = True

    @property
    def trend(self) -> int:  # type: ignore[override]
        return self._rising

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return draw_real(self.log_g, self.statistic, x, self.support, rng)

    def _operator(self, density: Function, y: Array, grid: Array | None) -> Array:
        step = self._step(y)
        change = derivative(density, y, step) - density(y) * derivative(self.log_g, y, step)
        return change / self._slope(y)

    def _dual(self, f: Function, y: Array, grid: Array | None) -> Array:
        def scaled(t: Array) -> Array:
            return f(t) / self._slope(t)

        step = self._step(y)
        return -derivative(scaled, y, step) - scaled(y) * derivative(self.log_g, y, step)

    def _likelihood(self, tally: Tally) -> Likelihood:
        return self._table(tally, np.positive, -math.inf)


class ContinuousInverseExponential(_Family):
    """p(y|x) = h(x) g(y) exp(T(y) / x), for x > 0. L{P} = g(y) integral from y0 to y of T' P / g.

    T must fall to minus infinity at the end y0 of the support. The arguments are those of
    `ContinuousExponential`.
    """

    signal_range = (0, math.inf)

    @property
    def trend(self) -> int:  # type: ignore[override]
        return -self._rising

    def unbiased(self, y: Array) -> Array:
        end = self.support[self._rising > 0]
        total = np.zeros_like(y)
        for node, weight in _GAUSS_RULE:
            u = (node + 1) / 2
            if np.isfinite(end):
                # Squaring crowds the nodes towards the end, where g may be singular.
                t, stretch = end + (y - end) * u**2, 2 * u * np.abs(y - end)
            else:
                stretch = (1 + np.abs(y)) / (1 - u) ** 2
                t = y + self._rising * stretch * u * (1 - u)
            total += weight / 2 * stretch * self._g_ratio(t, y)
        return np.abs(self._slope(y)) * total

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        if (x == 0).any():
            raise InputError("a hidden value is 0, where this family has no density; give x > 0")
        return draw_real(self.log_g, self.statistic, 1 / x, self.support, rng)

    def _operator(self, density: Function, y: Array, grid: Array | None) -> Array:
        def integrand(t: Array) -> Array:
            return np.abs(self._slope(t)) * density(t) * np.exp(-self.log_g(t))

        integral = integral_below if self._rising > 0 else integral_above
        return np.exp(self.log_g(y)) * integral(integrand, y, self._inside(grid))

    def _dual(self, f: Function, y: Array, grid: Array | None) -> Array:
        integral = integral_above if self._rising > 0 else integral_below
        total = integral(lambda t: np.exp(self.log_g(t)) * f(t), y, self._inside(grid))
        return np.abs(self._slope(y)) * np.exp(-self.log_g(y)) * total

    def _inside(self, grid: Array | None) -> Array:
        """The part of the grid on which g and T are defined."""
        grid = require_grid(grid)
        margin = 1e-9 * np.diff(grid).min()
        return np.unique(np.clip(grid, self.support[0] + margin, self.support[1] - margin))

    def _likelihood(self, tally: Tally) -> Likelihood:
        return self._table(tally, np.reciprocal, 0.0)


class LaplacianScaleMixture(Process):
    """p(y|x) = exp(-y / x) / x, for y >= 0. L{P} = Pr(Y > y)."""

    support = signal_range = (0, math.inf)
    trend = 1
    _power = 1

    def unbiased(self, y: Array) -> Array:
        return y**self._power

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.exponential(x))

    def _operator(self, density: Function, y: Array, grid: Array | None) -> Array:
        return integral_above(density, y, require_grid(grid))

    def _dual(self, f: Function, y: Array, grid: Array | None) -> Array:
        grid = require_grid(grid)
        return integral_below(f, y, grid) - integral_below(f, np.zeros(1), grid)

    def _likelihood(self, tally: Tally) -> Likelihood:
        positive = tally.values[tally.values > 0]
        return Scale(self._power, positive[0] if len(positive) else 1e-100)


class GaussianScaleMixture(LaplacianScaleMixture):
    """y ~ N(0, x), where x is the variance. L{P} = integral of t P(t) over t > |y|.

    Only |y| bears on x, so the estimators work on the magnitudes of the samples.
    """

    _power = 2

    def observations(self, y: Array) -> Array:
        return np.abs(y).ravel()

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.normal(0, np.sqrt(x)))

    def _operator(self, density: Function, y: Array, grid: Array | None) -> Array:
        return super()._operator(lambda t: t * density(t), np.abs(y), grid)

    def _dual(self, f: Function, y: Array, grid: Array | None) -> Array:
        return y * super()._dual(f, y, grid)
