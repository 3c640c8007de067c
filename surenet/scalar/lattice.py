"""Regular lattices with the empty stretches cut out, so that outliers cost nothing."""

import numpy as np

from surenet.scalar.samples import Array


def covered(first: Array, last: Array) -> Array:
    """The sorted integers in the union of the ranges [first, last], both ends ascending."""
    first, last = first.astype(np.int64), last.astype(np.int64)
    first[1:] = np.maximum(first[1:], last[:-1] + 1)
    lengths = np.maximum(last - first + 1, 0)
    return np.arange(lengths.sum()) + np.repeat(first - np.cumsum(lengths) + lengths, lengths)


def islands(positions: Array, radius: int) -> Array:
    """The sorted integers within `radius` of the two integers around any position.

    A filter of that radius can run over the result as if it were contiguous: what it carries
    across a cut is too far from every position to matter.
    """
    floors = np.unique(np.floor(positions))
    return covered(floors - radius, floors + radius + 1)


def deposit(positions: Array, counts: Array, lattice: Array) -> Array:
    """Share each count between its two neighbours on the lattice, which keeps the mean."""
    floors = np.floor(positions)
    index, upper = np.searchsorted(lattice, floors), counts * (positions - floors)
    size = len(lattice)
    return np.bincount(index, counts - upper, size) + np.bincount(index + 1, upper, size)


def blur(values: Array, taps: Array) -> Array:
    """Convolve with an odd number of centred taps, keeping the length."""
    radius = len(taps) // 2
    return np.convolve(values, taps)[radius : radius + len(values)]


def normal_density(z: Array) -> Array:
    """The standard normal density."""
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)
