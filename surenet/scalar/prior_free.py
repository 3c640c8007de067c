"""The nonparametric estimator E[X|y] = L{P}(y) / P(y) of Raphan and Simoncelli."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from surenet.errors import InputError
from surenet.scalar import cells
from surenet.scalar.densities import DENSITIES
from surenet.scalar.discrete import Discrete
from surenet.scalar.posteriors import ChannelPosterior, SmoothPosterior, fit_posterior
from surenet.scalar.process import Process, ProcessEstimator
from surenet.scalar.samples import Array, Values, as_array, require_samples, whole
from surenet.scalar.vector import VectorGaussian, VectorKernel


def isotonic(values: Array, weights: Array, trend: int = 1) -> Array:
    """The weighted least-squares fit that never falls (trend 1) or never rises (trend -1)."""
    from scipy.optimize import isotonic_regression

    return isotonic_regression(values, weights=weights, increasing=trend > 0).x


class _Ratio:
    """L^k{P} / P for scalar y, tabulated on the density's nodes."""

    def __init__(self, process: Process, density: str, monotone: bool) -> None:
        self.process, self.monotone, self.tally = process, monotone, process.new_tally()
        # The "mixture" has no table, and uses only the tally.
        self.method = DENSITIES.get(density)

    def fit(self) -> None:
        process, tally = self.process, self.tally
        if self.method is None:
            return
        self.density = density = self.method(tally, process)
        low, high = process.identified()
        nodes, first = np.unique(np.clip(density.nodes, low, high), return_index=True)
        self.nodes, widths = nodes, density.widths[first]
        self.level, fallback = density.function(nodes), process.fallback(nodes, tally)

        # Each bin also holds imagined samples that vote for the fallback, so an empty bin gets
        # it. There are more where the ratio must cancel a wild unbiased estimate.
        wildness = ((process.unbiased(nodes) - fallback) / (process.scale or 1)) ** 2
        self.floor = ((0.1 if process.discrete else 1.0) + wildness) * density.quantum[first]
        numerator = process.operator(density.function, nodes, density.grid)
        mean = (numerator + self.floor * fallback) / (self.level + self.floor)
        if self.monotone and process.trend:
            gaps = np.minimum(np.gradient(nodes), widths) if len(nodes) > 1 else widths
            mean = isotonic(mean, (self.level + self.floor) * gaps, process.trend)
        self.mean = mean

        # Two bins into an empty stretch, the estimate has returned to the fallback.
        reach = 2 * widths if process.discrete else np.maximum(widths, 2 * (process.scale or 0))
        empty = np.diff(nodes) > reach[:-1] + reach[1:]
        extra = np.r_[(nodes - reach)[np.r_[True, empty]], (nodes + reach)[np.r_[empty, True]]]
        extra = extra[(low < extra) & (extra < high)]
        returned = process.fallback(extra, tally)
        if self.monotone and process.trend:
            limits = np.r_[-process.trend * np.inf, mean, process.trend * np.inf]
            place = np.searchsorted(nodes, extra)
            returned = np.clip(returned, *np.sort([limits[place], limits[place + 1]], axis=0))
        self.knots, order = np.unique(np.r_[nodes, extra], return_index=True)
        self.table = np.r_[mean, returned][order]
        # Next to an end of the support the last value holds, in place of the fallback.
        self.span = (
            self.knots[0] if self.knots[0] < nodes[0] else -np.inf,
            self.knots[-1] if self.knots[-1] > nodes[-1] else np.inf,
        )

    def moment(self, y: Array, order: int) -> Array:
        if order > 1:
            return self._higher_moment(y, order)
        estimate = np.interp(y, self.knots, self.table)
        beyond = (y < self.span[0]) | (y > self.span[1])
        if beyond.any():
            far = np.clip(y[beyond], *self.process.identified())
            edge = np.clip(far, *self.span)
            change = self.process.fallback(far, self.tally) - self.process.fallback(
                edge, self.tally
            )
            estimate[beyond] += change
        return self.process.feasible(estimate, y)

    def variance(self, y: Array) -> Array:
        return np.maximum(self.moment(y, 2) - self.moment(y, 1) ** 2, 0)

    def _higher_moment(self, y: Array, order: int) -> Array:
        # L^k{P} = L{m P}, where m is the moment before: this form reuses the smoothed table.
        def previous(t: Array) -> Array:
            return self.moment(np.clip(t, *self.process.identified()), order - 1)

        numerator = self.process.operator(
            lambda t: previous(t) * self.density.function(t), self.nodes, self.density.grid
        )
        # What is tabulated is the covariance of X and X^(k-1), so the mean's errors cancel.
        first = self.process.operator(self.density.function, self.nodes, self.density.grid)
        covariance = (numerator - previous(self.nodes) * first) / (self.level + self.floor)
        return previous(y) * self.moment(y, 1) + np.interp(y, self.nodes, covariance)


class PriorFree(ProcessEstimator):
    """The posterior mean as L{P} / P, with P estimated from the samples seen so far."""

    def __init__(self, process: Process, density: str | None, monotone: bool) -> None:
        super().__init__(process)
        if density is None:
            # A mixture's estimate is monotone by nature, so the plain ratio needs another density.
            density = process.best_density
            if density == "mixture" and not monotone:
                density = "histogram" if process.discrete else "kernel"
        self.density, allowed = density, _densities(process)
        if density not in allowed:
            raise InputError(
                f"{type(process).__name__} has no density {density!r}; "
                f"choose {' or '.join(allowed)}"
            )
        self._ratio = (
            VectorKernel(process)
            if isinstance(process, VectorGaussian)
            else _Ratio(process, density, monotone)
        )

    def update(self, y: Values) -> Self:
        """Take in more samples. The result is that of one fit to all of them."""
        samples = self._samples(as_array(y))
        require_samples(self._ratio.tally.total + len(samples))
        self._ratio.tally.add(samples)
        vars(self).pop("_posterior", None)
        self._ratio.fit()
        return self

    def moment(self, y: Values, order: int) -> Any:
        """E[X^order | y] = L^order{P}(y) / P(y), in y's shape; for vectors, of each component."""
        if whole(order, "the order") == 1:
            return self(y)
        return self._apply(partial((self._posterior or self._ratio).moment, order=order), y)

    def variance(self, y: Values) -> Any:
        """E[(X - estimate)^2 | y], in y's shape; for vectors, of each component.

        That is Var[X | y], plus the square of any gap between the estimate and the mixture's.
        """
        posterior = self._posterior
        if posterior is None:
            return self._apply(self._ratio.variance, y)
        return self._apply(lambda t: posterior.squared_error(t, self._estimate(t)), y)

    def quantile(self, y: Values, q: Values) -> Any:
        """The posterior's quantiles at the levels q, of shape (*q.shape, *y.shape)."""
        feasible = self.process.feasible
        return self._apply(lambda t: feasible(cells.quantiles(self._source(t), len(t), q), t), y)

    def false_sign_rate(self, y: Values) -> Any:
        """min(Pr(x <= 0 | y), Pr(x >= 0 | y)), in y's shape (Stephens, Biostatistics 2017)."""
        rate = cells.Cells.false_sign_rate
        return self._apply(lambda t: cells.summaries(self._source(t), len(t), rate), y)

    def sample(self, y: Values, count: int, *, rng: np.random.Generator | int | None = None) -> Any:
        """Draws of x from the posterior, of shape (count, *y.shape), from a generator or a seed."""

        def draw(t: Array) -> Array:
            return self.process.feasible(cells.draws(self._source(t), len(t), count, rng), t)

        return self._apply(draw, y)

    def _source(self, y: Array) -> cells.Source:
        if (posterior := self._posterior) is None:
            name = type(self.process).__name__
            raise InputError(f"no prior is fitted for {name}; use the variance in its place")
        return lambda rows: posterior.cells(y[rows])

    @cached_property
    def _posterior(self) -> SmoothPosterior | ChannelPosterior | None:
        # Each order of L takes another difference of P, which only a mixture of the likelihoods is
        # smooth enough to bear. So it gives the higher moments, whichever density gives the mean.
        return fit_posterior(self.process, self._ratio.tally)

    def _estimate(self, y: Array) -> Array:
        if self.density == "mixture" and self._posterior:
            return self.process.feasible(self._posterior.moment(y, 1), y)
        return self._ratio.moment(y, 1)


def _densities(process: Process) -> list[str]:
    """The names of the estimates of P that this process can use."""
    if isinstance(process, VectorGaussian):
        return ["kernel"]
    if isinstance(process, Discrete):
        return ["histogram", "mixture"]
    names = ["histogram", "kernel"] if process.discrete else list(DENSITIES)
    return names if type(process)._likelihood is Process._likelihood else [*names, "mixture"]


def fit_prior_free(
    y: Values, process: Process, density: str | None = None, *, monotone: bool = True
) -> PriorFree:
    """Estimate E[X|y] = L{P}(y) / P(y) from the samples y alone, of any shape.

    `density` is "mixture", "histogram", "kernel" or "local-exponential"; by default the one that
    suits the process. Where the true posterior mean is monotone under every prior, the estimate is
    made so too, unless `monotone` is false. Away from the samples it returns to the unbiased
    estimate, or with a mixture to the values that make y most likely.
    """
    return PriorFree(process, density, monotone).update(y)
