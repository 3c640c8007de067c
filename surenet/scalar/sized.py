"""Estimators for samples that differ in size: in exposure, trials or standard error."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from surenet.errors import InputError
from surenet.scalar.likelihoods import Counts, Likelihood, Shift, Successes, log_normal
from surenet.scalar.mixture import Mixture
from surenet.scalar.samples import Array, Values, as_array, require_samples, shaped_like


class SizedEstimator(ABC):
    """Posterior means under one prior, for samples that each come with a size."""

    _likelihood: ClassVar[Likelihood]
    #: What messages call the sizes.
    _name: ClassVar[str]

    def __init__(self, y: Values, sizes: Values, limit: int = 1000) -> None:
        samples, each = (values.ravel() for values in self._checked(y, sizes))
        require_samples(len(samples))
        counts, zeros = np.ones(len(samples)), self._imagined_zeros(len(samples))
        self._mixture = Mixture(self._likelihood, samples, each, counts, zeros, limit)

    def __call__(self, y: Values, sizes: Values | None = None, /) -> Any:
        """The estimates, in y's shape. A tensor gives a tensor, without gradients."""
        return self._apply(partial(self._mixture.moment, order=1), y, sizes)

    def variance(self, y: Values, sizes: Values | None = None, /) -> Any:
        """Var[X | y], in y's shape."""
        return self._apply(lambda *both: self._mixture.mean_and_variance(*both)[1], y, sizes)

    def _apply(
        self, function: Callable[[Array, Array], Array], y: Values, sizes: Values | None
    ) -> Any:
        if sizes is None:
            raise InputError(f"this fit had {self._name}; give them after the samples here too")
        samples, each = self._checked(y, sizes)
        return shaped_like(function(samples.ravel(), each.ravel()).reshape(samples.shape), y)

    def _checked(self, y: Values, sizes: Values) -> tuple[Array, Array]:
        samples, each = as_array(y), as_array(sizes, f"the {self._name}")
        try:
            each = np.broadcast_to(each, samples.shape)
        except ValueError:
            raise InputError(
                f"the {self._name} have shape {each.shape} and the samples {samples.shape}; "
                "give one for each sample"
            ) from None
        if (each <= 0).any():
            raise InputError(f"found {each.min():g} in the {self._name}; give positive numbers")
        self._check(samples, each)
        return samples, each

    def _imagined_zeros(self, count: int) -> float:
        return 0

    @abstractmethod
    def _check(self, y: Array, sizes: Array) -> None:
        """Refuse samples that the likelihood cannot give."""


def _require_counts(values: Array, name: str) -> None:
    if (values < 0).any() or (values != np.rint(values)).any():
        raise InputError(f"the {name} are not all whole numbers from 0 up; give raw counts")


class Rates(SizedEstimator):
    """Rates x from counts y ~ Poisson(exposure x)."""

    _likelihood, _name = Counts(), "exposures"

    def _check(self, y: Array, sizes: Array) -> None:
        _require_counts(y, "counts")


class Proportions(SizedEstimator):
    """Probabilities x from successes y ~ Binomial(trials, x)."""

    _likelihood, _name = Successes(), "trials"

    def _check(self, y: Array, sizes: Array) -> None:
        _require_counts(y, "successes")
        _require_counts(sizes, "trials")
        if (y > sizes).any():
            raise InputError("a sample has more successes than trials; give the successes first")


class SparseMeans(SizedEstimator):
    """Sparse values x from y ~ N(x, error^2)."""

    _likelihood, _name = Shift(log_normal, 1.0), "standard errors"

    @property
    def null_fraction(self) -> float:
        """The estimated fraction w of the hidden values that are zero."""
        return self._null_fraction

    @property
    def converged(self) -> bool:
        return self._mixture.fit.converged

    @property
    def iterations(self) -> int:
        return self._mixture.fit.iterations

    def __init__(self, y: Values, errors: Values, limit: int) -> None:
        super().__init__(y, errors, limit)
        # The imagined samples, zeros and the trace's one, are no part of the data.
        count = as_array(y).size
        zeros = self._imagined_zeros(count)
        share = (self._mixture.fit.values[0] * (count + zeros + 1) - zeros) / count
        self._null_fraction = float(np.clip(share, 0, 1))

    def null_probability(self, y: Values, errors: Values | None = None, /) -> Any:
        """Pr(x = 0 | y), in y's shape."""
        return self._apply(self._mixture.null_probability, y, errors)

    def _imagined_zeros(self, count: int) -> float:
        # They settle near ties between the point mass and small values in favour of zero.
        return min(10, count / 5)

    def _check(self, y: Array, sizes: Array) -> None:
        """Any real y can occur."""


def fit_rates(counts: Values, exposures: Values) -> Rates:
    """Fit a prior for the rates x to counts ~ Poisson(exposure x), of any shape.

    The result maps (counts, exposures) to posterior means, and its `variance` to variances. The
    exposures broadcast against the counts, and are taken to say nothing about the rates.
    """
    return Rates(counts, exposures)


def fit_proportions(successes: Values, trials: Values) -> Proportions:
    """Fit a prior for the probabilities x to successes ~ Binomial(trials, x), of any shape.

    The result maps (successes, trials) to posterior means, and its `variance` to variances. The
    trials broadcast against the successes, and are taken to say nothing about the probabilities.
    """
    return Proportions(successes, trials)
