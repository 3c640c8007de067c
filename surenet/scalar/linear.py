"""The dual fit: minimise mean(f^2 - 2 L*{f}) over a linear family of estimators f."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from surenet.errors import InputError
from surenet.scalar.process import Process, ProcessEstimator
from surenet.scalar.samples import Array, Function, Values, as_array, require_samples


def inner_products(features: Array, counts: Array) -> Array:
    """sum_n counts[n] features[j, n] . features[k, n], for features (k, n) or (k, n, d)."""
    weighted = (features.T * np.sqrt(counts)[:, None]).reshape(-1, len(features))
    return weighted.T @ weighted


def solve(gram: Array, target: Array) -> Array:
    """gram^-1 target, with no weight on directions that the samples leave undetermined."""
    size = np.sqrt(np.diag(gram))
    size = np.where(size > 0, size, 1)
    inverse = np.linalg.pinv(gram / np.outer(size, size), 1e-12, hermitian=True)
    return inverse / np.outer(size, size) @ target


class LinearFit(ProcessEstimator):
    """f(y) = sum_k weights[k] basis[k](y). Its normal equations add over batches."""

    def __init__(self, process: Process, basis: Sequence[Function], grid: Array | None) -> None:
        super().__init__(process)
        if not isinstance(basis, Sequence) or not basis or not all(map(callable, basis)):
            raise InputError("the basis is not a list of functions; give one or more in a list")
        self.basis, self._grid, self._total = tuple(basis), grid, 0
        self._gram = np.zeros((len(basis), len(basis)))
        self.weights = self._target = np.zeros(len(basis))

    def update(self, y: Values) -> Self:
        """Take in more samples. The result is that of one fit to all of them."""
        samples = self._samples(as_array(y))
        require_samples(self._total + len(samples), max(2, len(self.basis)))
        if not len(samples):
            return self
        grid = self._covering(samples) if self._grid is None else self._grid
        duals = as_array(self.process.dual(self._features, samples, grid), "the basis's duals")
        # L* does not see f where E[X|y] is not identified, so neither may the squares.
        seen = (samples == np.clip(samples, *self.process.identified())).reshape(len(samples), -1)
        self._gram = self._gram + inner_products(self._features(samples), seen.all(axis=1) * 1.0)
        self._target = self._target + duals.sum(axis=-1)
        self._total += len(samples)
        self.weights = solve(self._gram, self._target)
        return self

    def _covering(self, y: Array) -> Array:
        """A grid over the samples and out to any end of the support."""
        low, high = self.process.support
        margin = 8 * (self.process.scale or 1 + y.std())
        low = low if np.isfinite(low) else y.min() - margin
        high = high if np.isfinite(high) else y.max() + margin
        return np.union1d(np.linspace(low, high, 513), np.quantile(y, np.linspace(0, 1, 257)))

    def _features(self, y: Array) -> Array:
        values = [np.broadcast_to(function(y), y.shape) for function in self.basis]
        return as_array(np.stack(values), "the basis's values")

    def _estimate(self, y: Array) -> Array:
        return np.tensordot(self.weights, self._features(y), 1)


def fit_linear(
    y: Values, process: Process, basis: Sequence[Function], *, grid: Array | None = None
) -> LinearFit:
    """The combination of the basis functions with the least estimated squared error.

    It minimises mean(f(y)^2 - 2 L*{f}(y)) over the samples y, without any penalty. Each function
    maps an array to one of the same shape, and must be continuous where y is. `grid` is that of
    `Process.dual`; by default it covers each batch.
    """
    return LinearFit(process, basis, grid).update(y)
