"""Raykar and Zhao's EM for sparse means: a point mass at zero and a kernel estimate of the rest.

With z = y / sigma, the density of z is w phi(z) + (1 - w) g(z), and

    p(z) = w phi / (w phi + (1 - w) g),    E[X|z] = (1 - p) (z + g' / g).

The EM alternates p with w = mean(p) and a kernel estimate of g that weights each sample by 1 - p.
"""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from surenet.errors import InputError
from surenet.scalar.lattice import blur, deposit, islands, normal_density
from surenet.scalar.samples import Array
from surenet.scalar.tally import Tally

# Beyond this many deviations no sample is null, so the EM need not visit it.
_CORE = 12
BANDWIDTHS = (0.02, 8.0)
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class KernelPosterior:
    """The posterior on the points `step * lattice`, which are contiguous over the core."""

    lattice: Array
    step: float
    null: Array
    correction: Array
    null_fraction: float
    converged: bool
    iterations: int

    def null_probability(self, y: Array, size: Array) -> Array:
        return self._look_up(y / size, self.null)

    def mean(self, y: Array, size: Array) -> Array:
        return y + size * self._look_up(y / size, self.correction)

    def cells(self, y: Array, size: Array) -> NoReturn:
        raise InputError(
            "this variant estimates the density of y and has no prior; leave the variant out"
        )

    variance = cells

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


def _reference_bandwidth(tally: Tally) -> float:
    """The normal reference rule."""
    deviation = np.sqrt(np.cov(tally.values, aweights=tally.counts, ddof=0))
    return float(np.clip(1.06 * deviation * tally.total**-0.2, *BANDWIDTHS))


def _between_samples(z: Array, counts: Array, shift: Array) -> Array:
    """The shift, interpolated between the samples and faded out away from them.

    In empty space the slope of a kernel estimate grows without bound, and means nothing.
    """
    used = z[counts > 0]
    after = np.searchsorted(used, z)
    ends = np.r_[-np.inf, used, np.inf]
    distance = np.minimum(z - ends[after], ends[after + 1] - z)
    return np.interp(z, used, shift[counts > 0]) * np.maximum(1 - distance / 3, 0)


def fit_kernel(tally: Tally, mixing: bool, bandwidth: float | None, limit: int) -> KernelPosterior:
    """Run the EM on a tally of z. Without `mixing` there is no point mass, and so no EM."""
    total, bandwidth = tally.total, bandwidth or _reference_bandwidth(tally)
    step = min(1 / 8, bandwidth / 3)
    radius = int(max(5 * bandwidth, 3) / step) + 1
    positions = tally.values / step
    lattice = islands(np.r_[positions, np.arange(-_CORE, _CORE + 1) / step], radius)
    z, counts = step * lattice, deposit(positions, tally.counts, lattice)
    offsets = np.arange(-int(5 * bandwidth / step), int(5 * bandwidth / step) + 1) * step
    taps = normal_density(offsets / bandwidth) / bandwidth

    # A heavy-tailed trace of slab makes any far value a signal, even where none was seen.
    trace = 1e-9 * 3 / (np.pi * (9 + z**2))

    def null_probability(slab: Array, phi: Array, fraction: float) -> Array:
        return total * fraction * phi / (total * fraction * phi + slab)

    core, phi = np.abs(z) <= _CORE, normal_density(z)
    null, fraction, iterations, converged = np.zeros(len(z)), 0.0, 0, not mixing
    if mixing:
        fraction = 0.5
        near_counts, near_phi = counts[core], phi[core]
        fixed = (blur(counts * ~core, taps) + trace)[core]
        p = np.full(len(fixed), fraction)
        while not converged and iterations < limit:
            slab = blur(near_counts * (1 - p), taps) + fixed
            previous, p = p, null_probability(slab, near_phi, fraction)
            fraction, iterations = float(near_counts @ p) / total, iterations + 1
            converged = bool(near_counts @ np.abs(p - previous) < _TOLERANCE * total)
        null[core] = p

    slab = blur(counts * (1 - null), taps) + trace
    null = null_probability(slab, phi, fraction)
    slope = blur(counts * (1 - null), -offsets / bandwidth**2 * taps)
    mean = (1 - null) * (z + _between_samples(z, counts, slope / slab))
    return KernelPosterior(lattice, step, null, mean - z, fraction, converged, iterations)
