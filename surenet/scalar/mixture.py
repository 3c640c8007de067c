"""A smooth prior fitted by maximum likelihood, and the posterior that it gives.

In the likelihood's coordinate u, the prior is

    w_0 delta(u) + w_1 trace(u) + sum_k w_k N(u; centre_k, width_k^2).

The point mass is for sparse values only. The trace is a wide Cauchy density, which leaves a sample
far from all others alone. The first normal density is the one of a hierarchical model, and on a few
samples it is the whole prior, which then shrinks as James and Stein do. Further levels follow with
widths that halve, down to the one with the best estimated likelihood of new samples. Because this
is a true prior, every variance is positive, and samples of different sizes inform each other.
"""

import math
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from surenet.scalar.cells import Cells
from surenet.scalar.lattice import islands
from surenet.scalar.likelihoods import Likelihood
from surenet.scalar.quadrature import ROWS, Located, Normals, batches, locate, pool
from surenet.scalar.samples import Array
from surenet.scalar.weights import fit_weights

# Fewer samples than this near a component would fit their own noise with it.
_FEWEST_SAMPLES = 20
_MOST_CENTRES = 64
_MOST_LEVELS = 14
# A finer level must raise the score by this much, so that ties go to the smoother prior.
_MARGIN = 1.0
# The trace and the point mass keep the weight of this many samples, so that neither is ruled out.
_LEAST_SAMPLES = 0.1
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def _supported_centres(samples: Located, counts: Array, width: float, origin: float) -> Array:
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

    `sparse` adds the point mass. No normal density is narrower than `narrowest`.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        y: Array,
        size: Array,
        counts: Array,
        sparse: bool = False,
        limit: int = 1000,
        narrowest: float = 0,
    ) -> None:
        self.likelihood, self.sparse = likelihood, sparse
        self._narrowest = narrowest
        samples, counts = pool(likelihood, y, size, counts)
        low, self._middle, high = np.quantile(
            samples.u[:, 0], [0.02, 0.5, 0.98], weights=counts, method="inverted_cdf"
        )
        noise = np.quantile(samples.deviation[:, 0], 0.5, weights=counts, method="inverted_cdf")
        self._spread = max((high - low) / 3, noise, narrowest)

        first, zeros = self._one_normal(samples, counts, low, high, noise)
        # Where there are zeros, imagined ones settle near ties with small values in their favour.
        imagined_zeros = min(10, zeros * counts.sum() / 3)
        columns = [self._point_mass(samples), self._trace(samples)]
        self._fit = fit_weights(np.hstack(columns), counts, np.array([imagined_zeros, 1]), limit)
        levels: list[Normals] = []
        self._levels: list[Normals] = []
        for level in chain([first], self._finer_levels(samples, counts, noise)):
            levels.append(level)
            columns.append(level.evidence(samples))
            evidence = np.hstack(columns)
            imagined = np.r_[imagined_zeros, 1, np.zeros(evidence.shape[1] - 2)]
            start = self._fit.values if self._levels else None
            fit = fit_weights(evidence, counts, imagined, limit, start)
            if fit.score > self._fit.score + _MARGIN or not (self.sparse or self._levels):
                self._fit, self._levels = fit, levels.copy()
            elif len(levels) >= max(len(self._levels), 1) + 3:
                break
        # The imagined samples steer the fit, but are no part of the data.
        total = counts.sum()
        seen = self._fit.values * (total + imagined_zeros + 1)
        seen[:2] = np.maximum(seen[:2] - [imagined_zeros, 1], 0)
        self.null_fraction = min(float(seen[0] / total), 1.0)
        seen[:2] += _LEAST_SAMPLES
        weights = seen / seen.sum()
        self._zero, self._trace_weight = weights[0] * self.sparse, weights[1]
        ends = np.cumsum([2] + [len(level.centres) for level in self._levels])
        self._weights = np.split(weights, ends)[1:-1]

    @property
    def converged(self) -> bool:
        return self._fit.converged

    @property
    def iterations(self) -> int:
        return self._fit.iterations

    def _one_normal(
        self, samples: Located, counts: Array, low: float, high: float, noise: float
    ) -> tuple[Normals, float]:
        """The normal prior of a hierarchical model, averaged over its unknown centre and width.

        This is Efron and Morris's "Data analysis using Stein's estimator" (JASA 1975) for any
        likelihood. The most likely width is often zero on a few samples, which would give every
        x the same estimate and no interval, so the shrinkage is averaged over a grid that is even
        in the width's logarithm. The expected share of zeros comes with it.
        """
        centres = np.unique(
            np.clip(np.linspace(low - noise, high + noise, 49), *self.likelihood.limits)
        )
        if self.sparse:  # A slab of a few values may lie wholly beyond the bulk of the samples.
            far = samples.u[(samples.u < low - noise) | (samples.u > high + noise)]
            far = np.unique(np.rint(2 * far / noise)) * noise / 2
            centres = np.unique(np.r_[centres, far[:: len(far) // 32 + 1]])
        widths = np.geomspace(max(noise / 8, self._narrowest), 3 * self._spread, 12)
        zeros = np.array(
            [0.0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.998] if self.sparse else [0.0]
        )
        point_mass, trace = self._point_mass(samples), self._trace(samples) / counts.sum()
        log = np.empty((len(widths), len(zeros), len(centres)))
        for row, width in zip(log, widths, strict=True):
            slab = Normals(centres, width).evidence(samples) + _LEAST_SAMPLES * trace
            row[:] = [counts @ np.log(w * point_mass + (1 - w) * slab) for w in zeros]
            row[:, ~self._allowed(centres, width, noise)] = -np.inf
        joint = np.exp(log - log.max())
        joint /= joint.sum()
        chances = joint.sum(axis=1)
        centre = chances.sum(axis=0) @ centres
        shrinkage = chances.sum(axis=1) @ (noise / np.hypot(widths, noise)) ** 2
        variance = noise**2 * (1 / shrinkage - 1) + chances.sum(axis=0) @ (centres - centre) ** 2
        return Normals(np.array([centre]), variance**0.5), joint.sum(axis=(0, 2)) @ zeros

    def _finer_levels(self, samples: Located, counts: Array, noise: float) -> Iterator[Normals]:
        """Rows of normal densities whose widths halve, wherever the samples can tell them apart."""
        for width in self._spread / 2.0 ** np.arange(_MOST_LEVELS):
            centres = _supported_centres(samples, counts, width, self._middle)
            centres = centres[self._allowed(centres, width, noise)]
            if len(centres) and width >= self._narrowest:
                yield Normals(centres, width)

    def _allowed(self, centres: Array, width: float, noise: float) -> Array:
        """A mask that leaves out narrow densities at zero, which could act as the point mass."""
        return (np.hypot(centres, width) > noise / 2) | (not self.sparse)

    def _point_mass(self, samples: Located) -> Array:
        return samples.relative(np.zeros(1)) if self.sparse else np.zeros_like(samples.u)

    def _trace(self, samples: Located) -> Array:
        """The evidence (n, 1) under the trace, which is taken as flat within the noise."""
        area = np.zeros_like(samples.u)
        for rows in batches(np.arange(len(area))):
            batch = samples.take(rows)
            left, right = batch.window()
            area[rows, 0] = np.sum(batch.relative((left + right) / 2) * (right - left), axis=1)
        spread = np.hypot(self._spread, samples.deviation)
        distance = np.minimum(np.abs(samples.u - self._middle) / spread, 1e50)
        # The noise of a huge sample is lost in its rounding, which leaves the window no area.
        return np.maximum(area, 1e-3 * samples.deviation) / (np.pi * spread * (1 + distance**2))

    def _integrals(self, samples: Located, order: int) -> Array:
        """The integrals (order + 1, n) of (x - most likely x)^k against prior and likelihood."""
        hidden = self.likelihood.hidden
        anchor, sums = hidden(samples.u), np.zeros((order + 1, len(samples.y)))

        def add(rows: Array | slice, nodes: Array, masses: Array) -> None:
            offsets = np.where(masses > 0, hidden(nodes) - anchor[rows], 0)
            for power in range(order + 1):
                sums[power, rows] += masses.sum(axis=1)
                masses = masses * offsets

        add(slice(None), np.zeros(1), self._zero * self._point_mass(samples))
        nodes = np.clip(samples.u + samples.deviation * _HERMITE_NODES, *self.likelihood.limits)
        shares = _HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum()
        add(slice(None), nodes, self._trace_weight * self._trace(samples) * shares)
        for level, own in zip(self._levels, self._weights, strict=True):
            for rows, nodes, masses, densities in level.quadrature(samples):
                add(rows, nodes, masses * (densities @ own))
        return sums

    def _tabulated(self, function: Callable[[Located], Array], y: Array, size: Array) -> Array:
        """function(samples), of shape (k, n), for a function that changes slowly with y."""
        if len(y) <= ROWS or np.ptp(size):
            pairs, index = np.unique(y + 1j * size, return_inverse=True)
            return function(locate(self.likelihood, pairs.real, pairs.imag))[:, index]
        # A table serves, with the first and the last sample in every 1/32 of the noise.
        ordered = np.unique(y)
        u, deviation = self.likelihood.locate(ordered, size[: len(ordered)])
        borders = np.diff(np.floor(32 * u / deviation)) != 0
        knots = ordered[np.r_[True, borders] | np.r_[borders, True]]
        table = function(locate(self.likelihood, knots, size[: len(knots)]))
        return np.array([np.interp(y, knots, row) for row in table])

    def _offsets(self, y: Array, size: Array, order: int) -> tuple[Array, Array]:
        """The most likely x (n,), and E[(X - that)^k | y] for k from 1 to `order`: (order, n)."""

        def offsets(samples: Located) -> Array:
            sums = self._integrals(samples, order)
            return sums[1:] / sums[0]

        anchor = self.likelihood.hidden(self.likelihood.locate(y, size)[0])
        return anchor, self._tabulated(offsets, y, size)

    def moment(self, y: Array, size: Array, order: int) -> Array:
        """E[X^order | y], for y and size of shape (n,)."""
        anchor, offsets = self._offsets(y, size, order)
        terms = (math.comb(order, k) * anchor ** (order - k) * o for k, o in enumerate(offsets, 1))
        return anchor**order + sum(terms)

    def mean(self, y: Array, size: Array) -> Array:
        return self.moment(y, size, 1)

    def variance(self, y: Array, size: Array) -> Array:
        first, second = self._offsets(y, size, 2)[1]
        return np.maximum(second - first**2, 0)

    def null_probability(self, y: Array, size: Array) -> Array:
        """The posterior's share (n,) of the point mass."""

        def share(samples: Located) -> Array:
            return self._zero * self._point_mass(samples).T / self._integrals(samples, 0)

        return self._tabulated(share, y, size)[0]

    def cells(self, y: Array, size: Array) -> Cells:
        """The whole posteriors of a batch of samples."""
        samples, limits = locate(self.likelihood, y, size), self.likelihood.limits
        knots = np.unique(np.concatenate([[0], *(level.knots() for level in self._levels)]))
        knots = np.sort(np.r_[knots, (knots[1:] + knots[:-1]) / 2])
        table = np.zeros(len(knots))
        for level, own in zip(self._levels, self._weights, strict=True):
            table += level.densities(knots, limits) @ own
        trace = self._trace_weight * self._trace(samples)
        return Cells.of_prior(samples, knots, table, self._zero, trace)
