"""Raykar and Zhao's EM for sparse means: a point mass at zero and a kernel estimate of the rest.

With z = y / sigma, the density of z is w phi(z) + (1 - w) g(z), and

    p(z) = w phi / (w phi + (1 - w) g),    E[X|z] = (1 - p) (z + g' / g).

The EM alternates p with w = mean(p) and a kernel estimate of g that weights each sample by 1 - p.
"""

from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from torch import Tensor

from surenet.errors import InputError
from surenet.scalar.lattice import blur, deposit, islands, normal_density
from surenet.scalar.prior_free import isotonic
from surenet.scalar.samples import (
    Array,
    Estimator,
    Values,
    as_array,
    positive,
    require_samples,
    whole,
)
from surenet.scalar.sized import SparseMeans
from surenet.scalar.slabs import SlabPosterior, fit_slab, laplace_slab, normal_slab
from surenet.scalar.tally import Tally

_SLABS = {"normal": normal_slab, "laplace": laplace_slab}
_VARIANTS = ("guarded", "published", "no-mixing", *_SLABS)
# Beyond this many deviations no sample is null, so the EM need not visit it.
_CORE = 12
_BANDWIDTHS = (0.02, 8.0)
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class _KernelPosterior:
    """The posterior on the points `step * lattice`, which are contiguous over the core."""

    lattice: Array
    step: float
    null: Array
    correction: Array
    null_fraction: float

    def null_probability(self, z: Array) -> Array:
        return self._look_up(z, self.null)

    def mean(self, z: Array) -> Array:
        return z + self._look_up(z, self.correction)

    def _look_up(self, z: Array, table: Array) -> Array:
        # Indexing is several times faster than a search, and nearly every sample is in the core.
        position = np.clip(z, -_CORE, _CORE)
        far = np.flatnonzero(position != z)
        position /= self.step
        position += np.searchsorted(self.lattice, 0)
        index = position.astype(np.intp)
        position -= index
        position *= np.diff(table).take(index)
        position += table.take(index)
        position[far] = np.interp(z[far], self.step * self.lattice, table, left=0, right=0)
        return position


def _default_bandwidth(tally: Tally, variant: str) -> float:
    if variant == "guarded":
        return min(0.6 * (tally.total / 1000) ** -0.1, 0.8)
    deviation = np.sqrt(np.cov(tally.values, aweights=tally.counts, ddof=0))
    return float(np.clip(1.06 * deviation * tally.total**-0.2, *_BANDWIDTHS))


def _between_samples(z: Array, counts: Array, shift: Array) -> Array:
    """The shift, interpolated between the samples and faded out away from them.

    In empty space the slope of a kernel estimate grows without bound, and means nothing.
    """
    used = z[counts > 0]
    after = np.searchsorted(used, z)
    ends = np.r_[-np.inf, used, np.inf]
    distance = np.minimum(z - ends[after], ends[after + 1] - z)
    return np.interp(z, used, shift[counts > 0]) * np.maximum(1 - distance / 3, 0)


def _fit_kernel(
    tally: Tally, variant: str, bandwidth: float, limit: int
) -> tuple[_KernelPosterior, bool, int]:
    guarded, total = variant == "guarded", tally.total
    step = min(1 / 8, bandwidth / 3)
    radius = int(max(5 * bandwidth, 3) / step) + 1
    positions = tally.values / step
    lattice = islands(np.r_[positions, np.arange(-_CORE, _CORE + 1) / step], radius)
    z, counts = step * lattice, deposit(positions, tally.counts, lattice)
    offsets = np.arange(-int(5 * bandwidth / step), int(5 * bandwidth / step) + 1) * step
    taps = normal_density(offsets / bandwidth) / bandwidth

    # A heavy-tailed trace of slab makes any far value a signal, even where none was seen.
    trace = (0.5 if guarded else 1e-9) * 3 / (np.pi * (9 + z**2))
    # Samples within about one deviation of zero may not build the slab. Otherwise it could take
    # the shape of the null, and w would not be identifiable. Imagined nulls settle near ties.
    builders = counts * (-np.expm1(-(z**4)) if guarded else 1)
    imagined = min(20, total / 5) if guarded else 0

    def null_probability(slab: Array, phi: Array, fraction: float) -> Array:
        null = (total * fraction + imagined) * phi
        return null / (null + slab)

    core, phi = np.abs(z) <= _CORE, normal_density(z)
    null, fraction, iterations, converged = np.zeros(len(z)), 0.0, 0, variant == "no-mixing"
    if not converged:
        fraction = 0.9 if guarded else 0.5
        near_counts, near_builders, near_phi = counts[core], builders[core], phi[core]
        fixed = (blur(builders * ~core, taps) + trace)[core]
        p = np.full(len(fixed), fraction)
        while not converged and iterations < limit:
            slab = blur(near_builders * (1 - p), taps) + fixed
            previous, p = p, null_probability(slab, near_phi, fraction)
            fraction, iterations = float(near_counts @ p) / total, iterations + 1
            converged = bool(near_counts @ np.abs(p - previous) < _TOLERANCE * total)
        null[core] = p

    slab = blur(builders * (1 - null), taps) + trace
    null = null_probability(slab, phi, fraction)
    slope = blur(builders * (1 - null), -offsets / bandwidth**2 * taps)
    # The kernel adds its own variance to the noise's, and flattens the slope by as much.
    shift = (1 + bandwidth**2 if guarded else 1) * slope / slab
    mean = (1 - null) * (z + _between_samples(z, counts, shift))
    if guarded:
        mean = isotonic(mean, counts + 1e-3)
    return _KernelPosterior(lattice, step, null, mean - z, fraction), converged, iterations


@dataclass(frozen=True, repr=False)
class SparseEM(Estimator):
    """The posterior mean of sparse values, and what the fit learnt about their zeros."""

    _posterior: _KernelPosterior | SlabPosterior
    converged: bool
    iterations: int
    sigma: float

    @property
    def null_fraction(self) -> float:
        """The estimated fraction w of the hidden values that are zero."""
        return self._posterior.null_fraction

    def __call__(self, y: Values, errors: Values | None = None) -> Any:
        """The estimates, in y's shape. Any `errors` must equal the sigma of the fit."""
        self._require_sigma(errors)
        return super().__call__(y)

    def null_probability(self, y: Values, errors: Values | None = None) -> Any:
        """Pr(x = 0 | y), in y's shape."""
        self._require_sigma(errors)
        return self._apply(lambda t: self._posterior.null_probability(t / self.sigma), y)

    def _require_sigma(self, errors: Values | None) -> None:
        if errors is None:
            return
        if not np.allclose(as_array(errors, "the standard errors"), self.sigma, atol=0):
            raise InputError(
                f"this fit holds only for sigma = {self.sigma:g}; "
                "give the fit a standard error for each sample too"
            )

    def _estimate(self, y: Array) -> Array:
        return self.sigma * self._posterior.mean(y / self.sigma)


@overload
def fit_sparse_em(
    y: Values,
    sigma: float,
    variant: str = ...,
    *,
    bandwidth: float | None = ...,
    max_iterations: int = ...,
) -> SparseEM: ...
@overload
def fit_sparse_em(
    y: Values, sigma: Array | Tensor | list[float], *, max_iterations: int = ...
) -> SparseMeans: ...
def fit_sparse_em(
    y: Values,
    sigma: Any,
    variant: str = "guarded",
    *,
    bandwidth: float | None = None,
    max_iterations: int = 1000,
) -> SparseEM | SparseMeans:
    """Fit a prior with a point mass at zero to samples y, of any shape, in Gaussian noise.

    The variants are "guarded", whose fraction of zeros holds on pure noise; "published", the EM
    of the paper; and its competitors "normal", "laplace" and "no-mixing". `bandwidth`, in units
    of sigma, and `max_iterations` apply to the three that use a kernel.

    `sigma` may instead hold a standard error for each sample, broadcast against y. The slab is then
    a smooth prior fitted by maximum likelihood, and the result takes (y, errors).
    """
    limit = whole(max_iterations, "max_iterations")
    if variant not in _VARIANTS:
        raise InputError(f"there is no variant {variant!r}; choose from {', '.join(_VARIANTS)}")
    if sigma is not None and as_array(sigma, "sigma").size != 1:
        if variant != "guarded" or bandwidth is not None:
            raise InputError(
                "a variant or a bandwidth needs one sigma for all samples; "
                "with standard errors, leave both out"
            )
        return SparseMeans(y, sigma, limit)
    sigma = positive(sigma, "sigma")
    if bandwidth is not None and variant in _SLABS:
        raise InputError(f"the {variant} slab has no kernel; leave the bandwidth out")
    low, high = _BANDWIDTHS
    if bandwidth is not None and not low <= positive(bandwidth, "the bandwidth") <= high:
        raise InputError(f"the bandwidth is {bandwidth}; give {low} to {high}, in units of sigma")
    tally = Tally(1 / 64)
    tally.add(as_array(y).ravel() / sigma)
    require_samples(tally.total)
    if variant in _SLABS:
        return SparseEM(*fit_slab(tally, _SLABS[variant]), sigma)
    bandwidth = bandwidth or _default_bandwidth(tally, variant)
    return SparseEM(*_fit_kernel(tally, variant, bandwidth, limit), sigma)
