"""Integrals of the samples' likelihoods against normal densities, the parts of a fitted prior."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surenet.scalar.lattice import islands, normal_density
from surenet.scalar.likelihoods import Likelihood, Shift, log_normal
from surenet.scalar.samples import Array

ROWS = 512


@dataclass(frozen=True)
class Located:
    """Samples (n, 1), with the most likely u of each and the deviation of its noise."""

    likelihood: Likelihood
    y: Array
    size: Array
    u: Array
    deviation: Array

    def take(self, rows: Array) -> "Located":
        return locate(self.likelihood, self.y[rows, 0], self.size[rows, 0])

    def edges(self, fineness: int = 1) -> Array:
        """The edges (n, cells + 1) of cells that resolve each sample's likelihood."""
        deviations = 2 * np.sinh(np.linspace(-3.2, 3.2, 48 * fineness + 1))
        return np.clip(self.u + self.deviation * deviations, *self.likelihood.limits)

    def window(self) -> tuple[Array, Array]:
        """The left and right edges (n, cells) of those cells."""
        edges = self.edges()
        return edges[:, :-1], edges[:, 1:]

    def relative(self, u: Array) -> Array:
        """p(y|u) over its peak, so that no sample's evidence underflows: (n, nodes)."""
        log = self.likelihood.log
        return np.exp(np.minimum(log(self.y, self.size, u) - log(self.y, self.size, self.u), 1))


def locate(likelihood: Likelihood, y: Array, size: Array) -> Located:
    return Located(likelihood, *(a[:, None] for a in (y, size, *likelihood.locate(y, size))))


def batches(rows: Array) -> list[Array]:
    return [rows[start : start + ROWS] for start in range(0, len(rows), ROWS)]


def pool(likelihood: Likelihood, y: Array, size: Array, counts: Array) -> tuple[Located, Array]:
    """Merge samples that say nearly the same, so that the fit's cost stops growing with n."""
    u, deviation = likelihood.locate(y, size)
    precision = np.rint(8 * np.log(deviation / deviation.min()))
    place = np.rint(8 * u / (deviation.min() * np.exp(precision / 8)))
    cell = np.unique(precision + 1j * place, return_inverse=True)[1]
    totals = np.bincount(cell, counts)
    y, size = (np.bincount(cell, counts * values) / totals for values in (y, size))
    return locate(likelihood, y, size), totals


@dataclass(frozen=True)
class Normals:
    """Normal densities of one width, each cut off at the limits of u."""

    centres: Array
    width: float

    def knots(self) -> Array:
        """Ascending points, a third of a width apart, wherever a density is above zero."""
        step = self.width / 3
        return islands((self.centres - self.centres[0]) / step, 15) * step + self.centres[0]

    def densities(self, u: Array, limits: tuple[float, float]) -> Array:
        """Each component's density (..., k) at u (...). It ends five widths from its centre."""
        from scipy.special import ndtr

        low, high = (ndtr((limit - self.centres) / self.width) for limit in limits)
        z = np.clip((u[..., None] - self.centres) / self.width, -30, 30)
        return np.where(np.abs(z) < 5.1, normal_density(z), 0) / (self.width * (high - low))

    def quadrature(self, samples: Located) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Batches (rows, nodes, masses, densities) for integrals against likelihood and prior.

        `masses` (rows, nodes) is the likelihood times the width of each node's cell. The nodes
        follow whichever is narrower: all samples share those of the components, (nodes,) with
        densities (nodes, k), or each has its own, (rows, nodes) with densities (rows, nodes, k).
        """
        limits, knots = samples.likelihood.limits, self.knots()
        shared = np.clip([knots - self.width / 6, knots + self.width / 6], *limits)
        sharp = samples.deviation[:, 0] < self.width
        for own in (False, True):
            for rows in batches(np.flatnonzero(sharp == own)):
                batch = samples.take(rows)
                left, right = batch.window() if own else shared
                nodes = (left + right) / 2
                masses = batch.relative(nodes) * (right - left)
                yield rows, nodes, masses, self.densities(nodes, limits)

    def evidence(self, samples: Located) -> Array:
        """The density of each sample under each component, over its likelihood's peak: (n, k)."""
        if isinstance(samples.likelihood, Shift) and samples.likelihood.log_density is log_normal:
            spread = np.hypot(self.width, samples.deviation)
            z = np.clip((samples.u - self.centres) / spread, -37, 37)
            return samples.deviation / spread * np.exp(-(z**2) / 2)
        result = np.zeros((len(samples.y), len(self.centres)))
        for rows, _, masses, densities in self.quadrature(samples):
            shared = densities.ndim == 2
            result[rows] = masses @ densities if shared else (masses[:, None] @ densities)[:, 0]
        return result
