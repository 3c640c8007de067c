"""Samples summarised in fine cells, so that a fit's cost does not grow with their number."""

import numpy as np

from surenet.scalar.samples import Array

# Beyond this many cells from zero, float64 can no longer difference within a cell.
_FARTHEST_CELL = 2.0**40
_DENSE_CELLS = 2**17
# Without a step, cells are 1/1024 of their distance from zero wide, down to this magnitude.
_CELLS_PER_E_FOLD = 1024
_SMALLEST = 1e-100


def _group(keys: Array, values: Array) -> tuple[Array, Array, Array]:
    """The distinct keys, with the count and the sum of the values of each; keys may repeat."""
    low, high = keys.min(), keys.max()
    if high - low <= _DENSE_CELLS:
        index = keys - low
        counts = np.bincount(index)
        used = np.flatnonzero(counts)
        return used + low, counts[used], np.bincount(index, values)[used]
    # Only the outliers need sorting.
    probe = np.sort(keys[:: len(keys) // 100 + 1])
    near = np.abs(keys - probe[len(probe) // 2]) <= _DENSE_CELLS // 2
    dense, counts, sums = _group(keys[near], values[near])
    far = keys[~near]
    return np.r_[dense, far], np.r_[counts, np.ones(len(far))], np.r_[sums, values[~near]]


class Tally:
    """The count and the mean of the samples in each occupied cell, in ascending order.

    The cells do not depend on the data, so batches add up to the tally of all their samples.
    """

    def __init__(self, step: float | None) -> None:
        self.step = step
        self.total = 0
        self.values: Array = np.zeros(0)
        self.counts: Array = np.zeros(0)
        self._keys: Array = np.zeros(0, dtype=np.int64)

    def add(self, y: Array) -> None:
        """Count the samples y, of shape (n,)."""
        if not len(y):
            return
        limit = 1 / _SMALLEST if self.step is None else _FARTHEST_CELL * self.step
        y = np.clip(y, -limit, limit)
        cells = _CELLS_PER_E_FOLD * np.arcsinh(y / _SMALLEST) if not self.step else y / self.step
        keys, counts, sums = _group(np.rint(cells, out=cells).astype(np.int64), y)
        self._keys, index = np.unique(np.r_[self._keys, keys], return_inverse=True)
        sums = np.bincount(index, np.r_[self.values * self.counts, sums])
        self.counts = np.bincount(index, np.r_[self.counts, counts])
        self.values = sums / self.counts
        self.total += len(y)

    def below(self, y: Array, weights: Array) -> Array:
        """The sum of the cells' weights below each y, with each spread evenly over its cell."""
        edges = (self._keys[:, None] + np.array([-0.5, 0.5])).ravel()
        edges = edges * self.step if self.step else _SMALLEST * np.sinh(edges / _CELLS_PER_E_FOLD)
        return np.interp(y, edges, np.repeat(np.r_[0, np.cumsum(weights)], 2)[1:-1])

    def quantile(self, level: float) -> float:
        """The value below which this fraction of the samples lies."""
        ranks = np.cumsum(self.counts) - self.counts / 2
        return float(np.interp(level * self.total, ranks, self.values))

    def spread(self) -> float:
        """A positive deviation that ignores outliers, and is the standard one for normal data."""
        quartiles = (self.quantile(0.75) - self.quantile(0.25)) / 1.349
        return max(quartiles, self.step or 1e-3 * abs(self.quantile(0.5))) or 1.0
