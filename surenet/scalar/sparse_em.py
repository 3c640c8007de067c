"""Sparse means: a point mass at zero and a slab, after Raykar and Zhao (AISTATS 2010)."""

from typing import Any

import numpy as np

from surenet.errors import InputError
from surenet.scalar.kernel_slab import BANDWIDTHS, KernelPosterior, fit_kernel
from surenet.scalar.likelihoods import Shift, log_normal
from surenet.scalar.mixture import Mixture
from surenet.scalar.samples import Array, Values, positive, whole
from surenet.scalar.sized import SizedEstimator
from surenet.scalar.slabs import SlabPosterior, fit_slab, laplace_slab, normal_slab
from surenet.scalar.tally import Tally

_SLABS = {"normal": normal_slab, "laplace": laplace_slab}
_VARIANTS = ("guarded", "published", "no-mixing", *_SLABS)


class SparseEM(SizedEstimator):
    """Sparse values x from y ~ N(x, error^2), and what the fit learnt about their zeros."""

    _name = "standard errors (sigma)"
    _posterior: Mixture | KernelPosterior | SlabPosterior

    @property
    def null_fraction(self) -> float:
        """The estimated fraction w of the hidden values that are zero."""
        return self._posterior.null_fraction

    @property
    def converged(self) -> bool:
        return self._posterior.converged

    @property
    def iterations(self) -> int:
        return self._posterior.iterations

    def null_probability(self, y: Values, errors: Values | None = None, /) -> Any:
        """Pr(x = 0 | y), in y's shape."""
        return self._apply(self._posterior.null_probability, y, errors)


class _OneSigma(SparseEM):
    """The paper's variants, which are fitted in units of the one sigma."""

    def _apply(self, function: Any, y: Values, sizes: Values | None) -> Any:
        if sizes is not None and not np.allclose(
            self._checked(y, sizes)[1], self._size or 0, atol=0
        ):
            raise InputError(
                f"this variant holds only for sigma = {self._size:g}; leave the variant out"
            )
        return super()._apply(function, y, None)


def _tally(y: Array, sigma: float) -> Tally:
    tally = Tally(1 / 64)
    tally.add(y / sigma)
    return tally


def fit_sparse_em(
    y: Values,
    sigma: Values,
    variant: str = "guarded",
    *,
    bandwidth: float | None = None,
    max_iterations: int = 1000,
) -> SparseEM:
    """Fit a prior with a point mass at zero to samples y, of any shape, in Gaussian noise.

    `sigma` is one number, or a standard error for each sample that broadcasts against y.

    The "guarded" slab is a smooth prior that cannot take the shape of the point mass, so its
    fraction of zeros holds on pure noise. The paper's variants need one sigma: "published" is its
    EM, and "normal", "laplace" and "no-mixing" are its competitors. `bandwidth` is the deviation
    of the kernel, or the least one in the guarded slab, in units of the median sigma.
    """
    limit = whole(max_iterations, "max_iterations")
    if variant not in _VARIANTS:
        raise InputError(f"there is no variant {variant!r}; choose from {', '.join(_VARIANTS)}")
    if bandwidth is not None and variant in _SLABS:
        raise InputError(f"the {variant} slab has no kernel; leave the bandwidth out")
    low, high = BANDWIDTHS
    if bandwidth is not None and not low <= positive(bandwidth, "the bandwidth") <= high:
        raise InputError(f"the bandwidth is {bandwidth}; give {low} to {high}, in units of sigma")
    samples, errors = SparseEM._to_fit(y, sigma)
    tally = None if np.ptp(errors) else _tally(samples, errors[0])

    if variant == "guarded":
        counts = np.ones(len(samples))
        if tally:
            samples, counts = errors[0] * tally.values, tally.counts
            errors = errors[: len(counts)]
        narrowest = (bandwidth or 0) * float(np.median(errors))
        prior = Mixture(Shift(log_normal, 1.0), samples, errors, counts, True, limit, narrowest)
        return SparseEM(prior, errors)
    if tally is None:
        raise InputError(f"the {variant} variant needs one sigma for all samples; leave it out")
    if variant in _SLABS:
        return _OneSigma(fit_slab(tally, _SLABS[variant]), errors)
    return _OneSigma(fit_kernel(tally, variant == "published", bandwidth, limit), errors)
