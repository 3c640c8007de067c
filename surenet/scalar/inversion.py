"""Sampling from p(y) proportional to g(y) exp(slope T(y)) by inverting its distribution."""

from collections.abc import Iterator

import numpy as np

from surenet.errors import InputError
from surenet.scalar.samples import Array, Function

# Anything this far below the peak of a log density is never drawn.
_NEGLIGIBLE = 20.0
_LARGEST_COUNT = 2**22
_CELLS = 256
_IMPROPER = "p(y|x) does not sum to a finite total for some hidden value; give x in its range"


def _groups(slope: Array) -> Iterator[Array]:
    """Indices of similar slopes, so that one narrow table serves each group."""
    order = np.argsort(slope, axis=None)
    if len(order):
        yield from np.array_split(order, min(len(order), max(64, len(order) // 1024)))


def _extent(log_g: Array, statistic: Array, slope: Array) -> slice:
    """The stretch of a table that holds the mass of every one of the ascending slopes."""
    log_weights = log_g + slope[[0, -1], None] * statistic
    alive = log_weights > log_weights.max(axis=1, keepdims=True) - _NEGLIGIBLE
    index = np.flatnonzero(alive.any(axis=0))
    return slice(max(index[0] - 1, 0), index[-1] + 2)


def _choose(log_g: Array, statistic: Array, slope: Array, rng: np.random.Generator) -> Array:
    """One table index for each slope."""
    log_weights = log_g + slope[:, None] * statistic
    totals = np.cumsum(np.exp(log_weights - log_weights.max(axis=1, keepdims=True)), axis=1)
    return (totals < totals[:, -1:] * rng.random((len(slope), 1))).sum(axis=1)


def draw_count(log_g: Function, slope: Array, largest: float, rng: np.random.Generator) -> Array:
    """One count in [0, largest] for each slope, with T(n) = n."""
    result, size = np.zeros(slope.size, dtype=np.int64), 64
    for group in _groups(slope):
        slopes = slope.flat[group]
        while True:
            n = np.arange(min(size, largest + 1), dtype=float)
            extent = _extent(log_g(n), n, slopes)
            if extent.stop < size:
                break
            if size >= _LARGEST_COUNT:
                raise InputError(_IMPROPER)
            size *= 4
        result[group] = extent.start + _choose(log_g(n[extent]), n[extent], slopes, rng)
    return result.reshape(slope.shape)


def unfold(u: Array, low: float, high: float) -> Array:
    """Map the real line onto the support, with geometric steps towards each end."""
    if np.isfinite(low) and np.isfinite(high):
        return low + (high - low) / (1 + np.exp(-u))
    if np.isfinite(low):
        return low + np.exp(u)
    return high - np.exp(-u) if np.isfinite(high) else np.sinh(u)


def draw_real(
    log_g: Function,
    statistic: Function,
    slope: Array,
    support: tuple[float, float],
    rng: np.random.Generator,
) -> Array:
    """One value in the support for each slope, from a density that is constant on fine cells."""

    def table(u: Array) -> tuple[Array, Array, Array]:
        edges = unfold(u, *support)
        centres = (edges[:-1] + edges[1:]) / 2
        return (
            edges,
            log_g(centres) + np.log(np.maximum(np.diff(edges), 1e-300)),
            statistic(centres),
        )

    result, wide = np.zeros(slope.size), np.linspace(-28, 28, 2**13)
    edges, wide_log_g, wide_statistic = table(wide)
    for group in _groups(slope):
        slopes = slope.flat[group]
        extent = _extent(wide_log_g, wide_statistic, slopes)
        ends = wide[extent.start], wide[min(extent.stop, len(wide) - 1)]
        if np.abs(unfold(np.array(ends), *support)).max() > 1e11:
            raise InputError(_IMPROPER)
        edges, *columns = table(np.linspace(*ends, _CELLS + 1))
        cell = _choose(columns[0], columns[1], slopes, rng)
        result[group] = rng.uniform(edges[cell], edges[cell + 1])
    return result.reshape(slope.shape)
