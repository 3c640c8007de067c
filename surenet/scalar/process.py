"""What the estimators need to know about an observation process."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from surenet.errors import InputError
from surenet.scalar.likelihoods import Likelihood
from surenet.scalar.samples import Array, Estimator, Function, Values, as_array, shaped_like
from surenet.scalar.tally import Tally


class Process(ABC):
    """A known law p(y|x), with the operator L for which L{p(.|x)} = x p(.|x).

    Then E[X|y] = L{P}(y) / P(y) for the density P of Y, whatever the prior, and the dual L*
    gives E[X f(Y)] = E[L*{f}(Y)]. A new process implements `_draw`, `_operator` and `_dual`.
    """

    #: Whether y is an integer.
    discrete = False
    #: The closed intervals in which y and x lie.
    support: tuple[float, float] = (-math.inf, math.inf)
    signal_range: tuple[float, float] = (-math.inf, math.inf)
    #: The size of the noise, where it is the same for every x.
    scale: float | None = None
    #: 1 or -1 where E[X|y] rises or falls with y under every prior, otherwise 0.
    trend = 0
    #: The density that `fit_prior_free` uses unless told otherwise.
    best_density = "local-exponential"
    #: Whether L* holds only for functions that are zero at a finite end of the support.
    dual_needs_zero_ends = False

    def sample(self, x: Values, rng: np.random.Generator | int | None = None) -> Any:
        """Draw one observation for each hidden value, from a generator or a seed."""
        hidden = as_array(x, "the hidden values")
        self._require_within(hidden, self.signal_range, "a hidden value")
        return shaped_like(self._draw(hidden, np.random.default_rng(rng)), x)

    def operator(self, density: Function, y: Values, grid: Array | None = None) -> Array:
        """L{density}(y).

        The Cauchy, uniform, inverse exponential and scale mixture processes integrate. They need
        an ascending `grid` that resolves the function, and take it to be zero outside.
        """
        return self._operator(density, as_array(y), grid)

    def dual(self, function: Function, y: Values, grid: Array | None = None) -> Array:
        """L*{function}(y), with `grid` as in `operator`."""
        return self._dual(function, as_array(y), grid)

    def unbiased(self, y: Array) -> Array:
        """L*{1}(y): the estimate of x that uses no prior."""
        return self._dual(np.ones_like, y, None)

    def fallback(self, y: Array, tally: Tally) -> Array:
        """The estimate where the samples in the tally are too sparse to give a better one."""
        return self.unbiased(y)

    def feasible(self, estimate: Array, y: Array) -> Array:
        """The estimate, clipped to the values of x that can give y."""
        return np.clip(estimate, *self.signal_range)

    def log_carrier(self, y: Array) -> Array:
        """The logarithm of a known factor of every p(y|x), which a density need not estimate."""
        return np.zeros_like(y)

    def identified(self) -> tuple[float, float]:
        """The interval of y on which P determines E[X|y]."""
        return self.support

    def observations(self, y: Array) -> Array:
        """The samples, checked, flattened to (n,) and reduced to what bears on x."""
        self._require_within(y, self.support, "a sample")
        if self.discrete and (y != np.rint(y)).any():
            name = type(self).__name__
            raise InputError(f"the support of {name} is whole numbers only; give raw counts")
        return y.ravel()

    def new_tally(self) -> Tally:
        """An empty tally whose cells are much finer than the noise."""
        return Tally(1.0 if self.discrete else self.scale and self.scale / 32)

    def _likelihood(self, tally: Tally) -> Likelihood | None:
        """p(y|x) for the x that these samples call for, if it is known as more than L."""
        return None

    def _require_within(self, values: Array, interval: tuple[float, float], what: str) -> None:
        low, high = interval
        if values.size and (values.min() < low or values.max() > high):
            culprit = values.min() if values.min() < low else values.max()
            raise InputError(
                f"{what} is {culprit:g}, outside the support [{low:g}, {high:g}] of "
                f"{type(self).__name__}; correct the data or choose another process"
            )

    @abstractmethod
    def _draw(self, x: Array, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def _operator(self, density: Function, y: Array, grid: Array | None) -> Array: ...

    @abstractmethod
    def _dual(self, f: Function, y: Array, grid: Array | None) -> Array: ...


class ProcessEstimator(Estimator):
    """An estimator for one process, which keeps learning as samples arrive."""

    def __init__(self, process: Process) -> None:
        if not isinstance(process, Process):
            raise InputError(f"{process!r} is not a process; give one such as Gaussian(sigma)")
        self.process = process

    def _samples(self, y: Array) -> Array:
        return self.process.observations(y)
