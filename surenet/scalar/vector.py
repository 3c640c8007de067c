"""Gaussian noise on vectors, with the tally and the kernel density that it needs."""

from collections.abc import Iterator

import numpy as np

from surenet.errors import InputError
from surenet.scalar.calculus import derivative
from surenet.scalar.process import Process
from surenet.scalar.samples import Array, Function, Values, as_array
from surenet.scalar.tally import Tally

_MATRIX_ENTRIES = 2**18


class VectorGaussian(Process):
    """y ~ N(x + mean, covariance) on the last axis. L{P} = (y - mean) P + covariance grad P.

    L maps a density (..., d) -> (...) to vectors. L* maps a field f: (..., d) -> (..., d) to the
    scalar (y - mean) . f - trace(covariance grad f).
    """

    scale = 1.0
    best_density = "kernel"

    def __init__(self, covariance: Values, mean: Values = 0.0) -> None:
        self.covariance = matrix = as_array(covariance, "the covariance")
        square = matrix.ndim == 2 and 0 < len(matrix) == matrix.shape[1]
        if not square or np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
            raise InputError("the covariance is not a symmetric matrix; give one of shape (d, d)")
        try:
            self.root = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise InputError(
                "the covariance is singular or indefinite; give a positive definite one"
            ) from None
        self.mean = as_array(mean, "the mean")
        if self.mean.shape not in ((), (len(matrix),)):
            raise InputError(f"the mean has shape {self.mean.shape}; give {len(matrix)} numbers")

    def whiten(self, y: Array) -> Array:
        """y in coordinates in which the noise is standard normal."""
        return (y - self.mean) @ np.linalg.inv(self.root).T

    def unbiased(self, y: Array) -> Array:
        return y - self.mean

    def observations(self, y: Array) -> Array:
        size = len(self.root)
        if y.shape[-1:] != (size,):
            raise InputError(f"the values have shape {y.shape}; give a last axis of length {size}")
        return y.reshape(-1, size)

    def new_tally(self) -> Tally:
        return _VectorTally(self, 1 / 64)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal(self.observations(x).shape) @ self.root.T
        return x + self.mean + noise.reshape(x.shape)

    def _along(self, f: Function, y: Array, direction: Array) -> Array:
        return derivative(lambda t: f(y + t * direction), np.zeros(()), 1e-4)

    def _operator(self, density: Function, y: Array, grid: Array | None) -> Array:
        slopes = np.stack([self._along(density, y, axis) for axis in self.root.T], axis=-1)
        return (y - self.mean) * density(y)[..., None] + slopes @ self.root.T

    def _dual(self, f: Function, y: Array, grid: Array | None) -> Array:
        divergence = sum(self._along(f, y, axis) @ axis for axis in self.root.T)
        return ((y - self.mean) * f(y)).sum(axis=-1) - divergence


class _VectorTally(Tally):
    """The count and the mean (cells, d) of the samples in cubes of `step` noise deviations."""

    def __init__(self, process: VectorGaussian, step: float) -> None:
        super().__init__(step)
        self._whiten = process.whiten
        self.values = self._keys = np.zeros((0, len(process.root)))

    def add(self, y: Array) -> None:
        keys = np.r_[self._keys, np.rint(self._whiten(y) / self.step) + 0.0]
        self._keys, index = np.unique(keys, axis=0, return_inverse=True)
        sums = np.r_[self.values * self.counts[:, None], y]
        self.counts = np.bincount(index.ravel(), np.r_[self.counts, np.ones(len(y))])
        columns = [np.bincount(index.ravel(), column) / self.counts for column in sums.T]
        self.values = np.stack(columns, axis=-1)
        self.total += len(y)


class VectorKernel:
    """L^k{P} / P for each component, with a Gaussian kernel shaped like the noise."""

    def __init__(self, process: VectorGaussian) -> None:
        # Every estimate visits every cell, so they are as coarse as the kernel allows.
        self.process, self.tally = process, _VectorTally(process, 1 / 4)

    def fit(self) -> None:
        self.cells = self.process.whiten(self.tally.values)
        self.bandwidth = 2 * self.tally.total ** (-1 / (len(self.process.root) + 6))

    def moment(self, y: Array, order: int) -> Array:
        mean = self._mean(y)
        if order == 1:
            return mean

        def previous(t: Array) -> Array:
            return self.moment(t, order - 1)

        # L{m P} / P = m L{P} / P + covariance grad m, and the last term is y m - L*{m}.
        units = np.eye(y.shape[-1])
        duals = self.process.dual(lambda t: units[:, None] * previous(t), y).T
        return (mean + self.process.unbiased(y)) * previous(y) - duals

    def variance(self, y: Array) -> Array:
        """Var[X | y] of each component, drawn towards the noise's where samples are few.

        The kernel's curvature is far less certain than its slope, and errs to below zero.
        """
        local = np.maximum(self.moment(y, 2) - self._mean(y) ** 2, 0)
        mass = np.concatenate([weights.sum(axis=1, keepdims=True) for _, weights in self._near(y)])
        imagined = 2 * (1 + self.bandwidth**-2)
        return (mass * local + imagined * np.diag(self.process.covariance)) / (mass + imagined)

    def _near(self, y: Array) -> Iterator[tuple[Array, Array]]:
        """Batches of whitened samples (n, d), with the kernel's weight (n, cells) on each cell."""
        from scipy.spatial.distance import cdist

        pieces = len(y) * len(self.cells) // _MATRIX_ENTRIES + 1
        for z in np.array_split(self.process.whiten(y), pieces):
            exponent = cdist(z, self.cells, "sqeuclidean") / (-2 * self.bandwidth**2)
            yield z, self.tally.counts * np.exp(np.maximum(exponent, -200))

    def _mean(self, y: Array) -> Array:
        shifts = []
        for z, weights in self._near(y):
            mass = weights.sum(axis=1, keepdims=True)
            # One imagined sample at z itself leaves z alone where there are no others.
            shifts.append((weights @ self.cells - mass * z) / (mass + 1))
        # The kernel adds its own variance to the noise's, and flattens the slope by as much.
        gain = (1 + self.bandwidth**2) / self.bandwidth**2
        return self.process.unbiased(y) + gain * np.concatenate(shifts) @ self.process.root.T
