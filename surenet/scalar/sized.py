"""Estimators for samples that differ in size: in exposure, trials or standard error."""

from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import numpy as np

from surenet.errors import InputError
from surenet.scalar import cells
from surenet.scalar.likelihoods import Counts, Successes
from surenet.scalar.mixture import Mixture
from surenet.scalar.samples import Array, Values, as_array, require_samples, shaped_like


class Posterior(Protocol):
    """What a fit knows of x, given samples (n,) and their sizes (n,)."""

    def mean(self, y: Array, size: Array) -> Array: ...

    def variance(self, y: Array, size: Array) -> Array: ...

    def cells(self, y: Array, size: Array) -> cells.Cells: ...


class SizedEstimator:
    """Posteriors under one prior, for samples that each come with a size.

    Every method takes the sizes right after the samples. They may be left out if all the samples
    of the fit had one size. A tensor gives a tensor, without gradients.
    """

    #: What messages call the sizes.
    _name: ClassVar[str]

    def __init__(self, posterior: Posterior, sizes: Array) -> None:
        self._posterior = posterior
        self._size = None if np.ptp(sizes) else float(sizes[0])

    def __call__(self, y: Values, sizes: Values | None = None, /) -> Any:
        """The posterior means, in y's shape."""
        return self._apply(self._posterior.mean, y, sizes)

    def variance(self, y: Values, sizes: Values | None = None, /) -> Any:
        """Var[X | y], in y's shape."""
        return self._apply(self._posterior.variance, y, sizes)

    def quantile(self, y: Values, sizes: Any = None, /, q: Any = None) -> Any:
        """The quantiles at the levels q, of shape (*q.shape, *y.shape): (y, q) or (y, sizes, q)."""
        sizes, q = (None, sizes) if q is None else (sizes, q)
        return self._from_cells(cells.quantiles, y, sizes, q)

    def false_sign_rate(self, y: Values, sizes: Values | None = None, /) -> Any:
        """min(Pr(x <= 0 | y), Pr(x >= 0 | y)), in y's shape (Stephens, Biostatistics 2017)."""
        return self._from_cells(cells.summaries, y, sizes, cells.Cells.false_sign_rate)

    def sample(
        self,
        y: Values,
        sizes: Any = None,
        /,
        count: Any = None,
        *,
        rng: np.random.Generator | int | None = None,
    ) -> Any:
        """Draws of x, of shape (count, *y.shape): (y, count) or (y, sizes, count)."""
        sizes, count = (None, sizes) if count is None else (sizes, count)
        return self._from_cells(cells.draws, y, sizes, count, rng)

    def _from_cells(
        self, function: Callable[..., Array], y: Values, sizes: Values | None, *arguments: object
    ) -> Any:
        def result(t: Array, size: Array) -> Array:
            return function(lambda i: self._posterior.cells(t[i], size[i]), len(t), *arguments)

        return self._apply(result, y, sizes)

    def _apply(
        self, function: Callable[[Array, Array], Array], y: Values, sizes: Values | None
    ) -> Any:
        sizes = self._size if sizes is None else sizes
        if sizes is None:
            raise InputError(f"this fit had {self._name}; give them after the samples here too")
        samples, each = self._checked(y, sizes)
        result = function(samples.ravel(), each.ravel())
        return shaped_like(result.reshape(result.shape[:-1] + samples.shape), y)

    @classmethod
    def _to_fit(cls, y: Values, sizes: Values) -> tuple[Array, Array]:
        samples, each = cls._checked(y, sizes)
        require_samples(samples.size)
        return samples.ravel(), each.ravel()

    @classmethod
    def _checked(cls, y: Values, sizes: Values) -> tuple[Array, Array]:
        samples, each = as_array(y), as_array(sizes, f"the {cls._name}")
        if (each <= 0).any():
            raise InputError(f"found {each.min():g} in the {cls._name}; give positive numbers")
        try:
            each = np.broadcast_to(each, samples.shape)
        except ValueError:
            raise InputError(
                f"the {cls._name} have shape {each.shape} and the samples {samples.shape}; "
                "give one for each sample"
            ) from None
        cls._check(samples, each)
        return samples, each

    @staticmethod
    def _check(y: Array, sizes: Array) -> None:
        """Refuse samples that the likelihood cannot give."""


def _require_counts(values: Array, name: str) -> None:
    if (values < 0).any() or (values != np.rint(values)).any():
        raise InputError(f"the {name} are not all whole numbers from 0 up; give raw counts")


class Rates(SizedEstimator):
    """Rates x from counts y ~ Poisson(exposure x)."""

    _name = "exposures"

    @staticmethod
    def _check(y: Array, sizes: Array) -> None:
        _require_counts(y, "counts")


class Proportions(SizedEstimator):
    """Probabilities x from successes y ~ Binomial(trials, x)."""

    _name = "trials"

    @staticmethod
    def _check(y: Array, sizes: Array) -> None:
        _require_counts(y, "successes")
        _require_counts(sizes, "trials")
        if (y > sizes).any():
            raise InputError("a sample has more successes than trials; give the successes first")


def fit_rates(counts: Values, exposures: Values) -> Rates:
    """Fit a prior for the rates x to counts ~ Poisson(exposure x), of any shape.

    The result maps (counts, exposures) to posterior means, and its `variance` to variances. The
    exposures broadcast against the counts, and are taken to say nothing about the rates.
    """
    y, sizes = Rates._to_fit(counts, exposures)
    return Rates(Mixture(Counts(), y, sizes, np.ones(len(y))), sizes)


def fit_proportions(successes: Values, trials: Values) -> Proportions:
    """Fit a prior for the probabilities x to successes ~ Binomial(trials, x), of any shape.

    The result maps (successes, trials) to posterior means, and its `variance` to variances. The
    trials broadcast against the successes, and are taken to say nothing about the probabilities.
    """
    y, sizes = Proportions._to_fit(successes, trials)
    return Proportions(Mixture(Successes(), y, sizes, np.ones(len(y))), sizes)
