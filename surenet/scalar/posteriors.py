"""Posteriors under a prior that is fitted to the tally of one process's samples."""

import numpy as np

from surenet.scalar.cells import Cells
from surenet.scalar.discrete import Discrete
from surenet.scalar.likelihoods import Likelihood
from surenet.scalar.mixture import Mixture
from surenet.scalar.process import Process
from surenet.scalar.samples import Array
from surenet.scalar.tally import Tally
from surenet.scalar.weights import fit_weights


class SmoothPosterior:
    """For a real x, whose prior is a `Mixture`. Samples and results have shape (n,)."""

    def __init__(self, likelihood: Likelihood, tally: Tally) -> None:
        self._mixture = Mixture(likelihood, tally.values, np.ones(len(tally.values)), tally.counts)

    def moment(self, y: Array, order: int) -> Array:
        return self._mixture.moment(y, np.ones(len(y)), order)

    def squared_error(self, y: Array, estimate: Array) -> Array:
        """E[(X - estimate)^2 | y]."""
        size = np.ones(len(y))
        return self._mixture.variance(y, size) + (self._mixture.mean(y, size) - estimate) ** 2

    def cells(self, y: Array) -> Cells:
        return self._mixture.cells(y, np.ones(len(y)))


class ChannelPosterior:
    """For the few values of a `Discrete` channel, each of which has its own prior weight."""

    def __init__(self, process: Discrete, tally: Tally) -> None:
        # One imagined sample of each value keeps a small tally from ruling any out.
        seen, imagined = np.rint(tally.values).astype(int), np.ones(len(process.values))
        # A row of zeros is a symbol that no value gives, so it leaves the prior as it is.
        matrix = process.matrix + 1e-100
        joint = matrix * fit_weights(matrix[seen], tally.counts, imagined).values
        self._table, self._values = joint / joint.sum(axis=1, keepdims=True), process.values

    def moment(self, y: Array, order: int) -> Array:
        return (self._table @ self._values**order)[y.astype(int)]

    def squared_error(self, y: Array, estimate: Array) -> Array:
        """E[(X - estimate)^2 | y]."""
        return np.sum(self._table[y.astype(int)] * (self._values - estimate[:, None]) ** 2, axis=1)

    def cells(self, y: Array) -> Cells:
        order = np.argsort(self._values)
        values = np.tile(self._values[order], (len(y), 1))
        return Cells(values, values, self._table[y.astype(int)][:, order])


def fit_posterior(process: Process, tally: Tally) -> SmoothPosterior | ChannelPosterior | None:
    """The posterior, or None for a process that is known only by its operator."""
    if isinstance(process, Discrete):
        return ChannelPosterior(process, tally)
    likelihood = process._likelihood(tally)
    return None if likelihood is None else SmoothPosterior(likelihood, tally)
