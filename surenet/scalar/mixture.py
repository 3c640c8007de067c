"""A smooth prior fitted by maximum likelihood, and the posterior that it gives.

In the likelihood's coordinate u, the prior is

    w_0 delta(u) + w_1 trace(u) + sum_k w_k N(u; centre_k, width_k^2).

The point mass is for sparse values only. The trace is a wide Cauchy density, which leaves a sample
far from all others alone. The widths halve from level to level, and the depth is the one with the
best estimated likelihood of new samples. Because this is a true prior, every variance is positive,
and samples of different sizes inform each other.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surenet.scalar.lattice import islands, normal_density
from surenet.scalar.likelihoods import Likelihood
from surenet.scalar.samples import Array
from surenet.scalar.weights import fit_weights

# Fewer samples than this near a component would fit their own noise with it.
_FEWEST_SAMPLES = 20
_MOST_CENTRES = 64
_MOST_LEVELS = 14
# A finer level must raise the score by this much, so that ties go to the smoother prior.
_MARGIN = 1.0
# The edges of the quadrature's cells around a sample, in deviations of its noise.
_WINDOW = 2 * np.sinh(np.linspace(-3.2, 3.2, 49))
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_ROWS = 512


@dataclass(frozen=True)
class _Located:
    """Samples (n, 1), with the most likely u of each and the deviation of its noise."""

    likelihood: Likelihood
    y: Array
    size: Array
    u: Array
    deviation: Array

    def take(self, rows: Array) -> "_Located":
        return _locate(self.likelihood, self.y[rows, 0], self.size[rows, 0])

    def window(self) -> tuple[Array, Array]:
        """The left and right edges (n, cells) of cells that resolve each sample's likelihood."""
        edges = np.clip(self.u + self.deviation * _WINDOW, *self.likelihood.limits)
        return edges[:, :-1], edges[:, 1:]

    def relative(self, u: Array) -> Array:
        """p(y|u) over its peak, so that no sample's evidence underflows: (n, nodes)."""
        log = self.likelihood.log
        return np.exp(np.minimum(log(self.y, self.size, u) - log(self.y, self.size, self.u), 1))


def _locate(likelihood: Likelihood, y: Array, size: Array) -> _Located:
    return _Located(likelihood, *(a[:, None] for a in (y, size, *likelihood.locate(y, size))))


def _batches(rows: Array) -> list[Array]:
    return [rows[start : start + _ROWS] for start in range(0, len(rows), _ROWS)]


def _pool(likelihood: Likelihood, y: Array, size: Array, counts: Array) -> tuple[_Located, Array]:
    """Merge samples that say nearly the same, so that the fit's cost stops growing with n."""
    u, deviation = likelihood.locate(y, size)
    precision = np.rint(8 * np.log(deviation / deviation.min()))
    place = np.rint(8 * u / (deviation.min() * np.exp(precision / 8)))
    cell = np.unique(precision + 1j * place, return_inverse=True)[1]
    totals = np.bincount(cell, counts)
    y, size = (np.bincount(cell, counts * values) / totals for values in (y, size))
    return _locate(likelihood, y, size), totals


@dataclass(frozen=True)
class _Level:
    """Normal densities of one width, each cut off at the limits of u."""

    centres: Array
    width: float

    def quadrature(self, samples: _Located) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Batches (rows, nodes, masses, densities) for integrals against likelihood and prior.

        `masses` (rows, nodes) is the likelihood times the width of each node's cell. The nodes
        follow whichever is narrower: all samples share those of the components, (nodes,) with
        densities (nodes, k), or each has its own, (rows, nodes) with densities (rows, nodes, k).
        """
        from scipy.special import ndtr

        low, high = samples.likelihood.limits
        inside = ndtr((high - self.centres) / self.width) - ndtr((low - self.centres) / self.width)
        step = self.width / 3
        lattice = islands((self.centres - self.centres[0]) / step, 15) * step + self.centres[0]
        shared = np.clip([lattice - step / 2, lattice + step / 2], low, high)
        sharp = samples.deviation[:, 0] < self.width
        for own in (False, True):
            for rows in _batches(np.flatnonzero(sharp == own)):
                batch = samples.take(rows)
                left, right = batch.window() if own else shared
                nodes = (left + right) / 2
                z = np.clip((nodes[..., None] - self.centres) / self.width, -30, 30)
                densities = np.where(np.abs(z) < 5, normal_density(z), 0) / (self.width * inside)
                yield rows, nodes, batch.relative(nodes) * (right - left), densities

    def evidence(self, samples: _Located) -> Array:
        """The density of each sample under each component, over its likelihood's peak: (n, k)."""
        result = np.zeros((len(samples.y), len(self.centres)))
        for rows, _, masses, densities in self.quadrature(samples):
            shared = densities.ndim == 2
            result[rows] = masses @ densities if shared else (masses[:, None] @ densities)[:, 0]
        return result


def _supported_centres(samples: _Located, counts: Array, width: float, origin: float) -> Array:
    """The places, `width` apart, where there are enough samples to tell so narrow a component."""
    places = np.clip((samples.u[:, 0] - origin) / width, -1e15, 1e15)
    cells, index = np.unique(np.rint(places), return_inverse=True)
    busiest = np.sort(cells[np.argsort(-np.bincount(index, counts), kind="stable")[:256]])
    centres = origin + width * islands(busiest, 2)
    centres = np.unique(np.clip(centres, *samples.likelihood.limits))
    spread = np.hypot(width, samples.deviation)
    near = np.abs(samples.u - centres) < 1.5 * spread
    # A sample's information about the component's variance falls as (width / spread)^4.
    information = (counts * (width / spread[:, 0]) ** 4) @ near
    enough = (counts @ near >= min(_FEWEST_SAMPLES, counts.sum() / 4)) & (information >= 2)
    best = np.argsort(-information * enough, kind="stable")[: min(enough.sum(), _MOST_CENTRES)]
    return centres[np.sort(best)]


class Mixture:
    """The prior fitted to samples y (n,) of these sizes (n,), each seen `counts` (n,) times.

    `imagined_zeros` above 0 adds the point mass, with that many samples known to come from it.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        y: Array,
        size: Array,
        counts: Array,
        imagined_zeros: float = 0,
        limit: int = 1000,
    ) -> None:
        self.likelihood, self.sparse = likelihood, imagined_zeros > 0
        samples, counts = _pool(likelihood, y, size, counts)
        low, self._middle, high = np.quantile(
            samples.u[:, 0], [0.02, 0.5, 0.98], weights=counts, method="inverted_cdf"
        )
        noise = np.quantile(samples.deviation[:, 0], 0.5, weights=counts, method="inverted_cdf")
        self._spread = max((high - low) / 3, noise)

        columns = [self._point_mass(samples), self._trace(samples)]
        self.fit = fit_weights(np.hstack(columns), counts, np.array([imagined_zeros, 1]), limit)
        levels: list[_Level] = []
        self._levels: list[_Level] = []
        for width in self._spread / 2.0 ** np.arange(_MOST_LEVELS):
            centres = _supported_centres(samples, counts, width, self._middle)
            if self.sparse:
                # A narrow component at zero could stand in for the point mass.
                centres = centres[np.hypot(centres, width) > noise / 2]
            if not len(centres):
                continue
            levels.append(_Level(centres, width))
            columns.append(levels[-1].evidence(samples))
            evidence = np.hstack(columns)
            imagined = np.r_[imagined_zeros, 1, np.zeros(evidence.shape[1] - 2)]
            fit = fit_weights(evidence, counts, imagined, limit)
            if fit.score > self.fit.score + _MARGIN:
                self.fit, self._levels = fit, levels.copy()
            elif len(levels) >= len(self._levels) + 3:
                break

    def _point_mass(self, samples: _Located) -> Array:
        return samples.relative(np.zeros(1)) if self.sparse else np.zeros_like(samples.u)

    def _trace(self, samples: _Located) -> Array:
        """The evidence (n, 1) under the trace, which is taken as flat within the noise."""
        area = np.zeros_like(samples.u)
        for rows in _batches(np.arange(len(area))):
            batch = samples.take(rows)
            left, right = batch.window()
            area[rows, 0] = np.sum(batch.relative((left + right) / 2) * (right - left), axis=1)
        spread = np.hypot(self._spread, samples.deviation)
        distance = np.minimum(np.abs(samples.u - self._middle) / spread, 1e50)
        # The noise of a huge sample is lost in its rounding, which leaves the window no area.
        return np.maximum(area, 1e-3 * samples.deviation) / (np.pi * spread * (1 + distance**2))

    def _integrals(self, samples: _Located, order: int) -> Array:
        """The integrals (order + 1, n) of (x - most likely x)^k against prior and likelihood."""
        hidden, weights = self.likelihood.hidden, self.fit.values
        anchor, sums = hidden(samples.u), np.zeros((order + 1, len(samples.y)))

        def add(rows: Array | slice, nodes: Array, masses: Array) -> None:
            offsets = np.where(masses > 0, hidden(nodes) - anchor[rows], 0)
            for power in range(order + 1):
                sums[power, rows] += masses.sum(axis=1)
                masses = masses * offsets

        add(slice(None), np.zeros(1), weights[0] * self._point_mass(samples))
        nodes = np.clip(samples.u + samples.deviation * _HERMITE_NODES, *self.likelihood.limits)
        shares = _HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum()
        add(slice(None), nodes, weights[1] * self._trace(samples) * shares)
        ends = np.cumsum([2] + [len(level.centres) for level in self._levels])
        for level, own in zip(self._levels, np.split(weights, ends)[1:-1], strict=True):
            for rows, nodes, masses, densities in level.quadrature(samples):
                add(rows, nodes, masses * (densities @ own))
        return sums

    def _offsets(self, y: Array, size: Array, order: int) -> tuple[Array, Array]:
        """The most likely x (n,), and E[(X - that)^k | y] for k up to `order`: (order + 1, n)."""
        pairs, index = np.unique(y + 1j * size, return_inverse=True)
        samples = _locate(self.likelihood, pairs.real, pairs.imag)
        anchor = self.likelihood.hidden(samples.u[:, 0])
        if len(pairs) > 8 * _ROWS and np.ptp(size) == 0:
            # The offsets change slowly with y, so a table 1/32 of the noise apart serves.
            cell = np.floor(32 * samples.u[:, 0] / samples.deviation[:, 0])
            borders = np.diff(cell) != 0
            knots = np.flatnonzero(np.r_[True, borders] | np.r_[borders, True])
            sums = self._integrals(samples.take(knots), order)
            offsets = np.array(
                [np.interp(pairs.real, pairs.real[knots], s / sums[0]) for s in sums]
            )
        else:
            sums = self._integrals(samples, order)
            offsets = sums / sums[0]
        return anchor[index], offsets[:, index]

    def moment(self, y: Array, size: Array, order: int) -> Array:
        """E[X^order | y], for y and size of shape (n,)."""
        anchor, offsets = self._offsets(y, size, order)
        terms = [math.comb(order, k) * anchor ** (order - k) * offsets[k] for k in range(order + 1)]
        return np.sum(terms, axis=0)

    def mean_and_variance(self, y: Array, size: Array) -> tuple[Array, Array]:
        """E[X | y] and Var[X | y], for y and size of shape (n,)."""
        anchor, offsets = self._offsets(y, size, 2)
        return anchor + offsets[1], np.maximum(offsets[2] - offsets[1] ** 2, 0)

    def null_probability(self, y: Array, size: Array) -> Array:
        """The posterior's share (n,) of the point mass."""
        samples = _locate(self.likelihood, y, size)
        return self.fit.values[0] * self._point_mass(samples)[:, 0] / self._integrals(samples, 0)[0]
