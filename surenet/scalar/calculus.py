"""Derivatives, integrals and convolutions of functions given as callables.

A function maps points (n,) to values (..., n), so that a whole family is handled at once.
Wherever a grid is taken, the function counts as zero outside it.
"""

import numpy as np

from surenet.errors import InputError
from surenet.scalar.lattice import islands
from surenet.scalar.samples import Array, Function, as_array

_MATRIX_ENTRIES = 2**20


def require_grid(grid: Array | None) -> Array:
    """The grid of an operator that integrates."""
    grid = as_array([] if grid is None else grid, "the grid")
    if grid.ndim != 1 or len(grid) < 2 or (np.diff(grid) <= 0).any():
        raise InputError("this process integrates over a grid; give two or more ascending points")
    return grid


def derivative(f: Function, y: Array, step: float | Array) -> Array:
    """f'(y), by a central difference."""
    step = np.maximum(step, 1e-15 * np.abs(y))
    above, below = y + step, y - step
    return (f(above) - f(below)) / (above - below)


def _gauss_rule(f: Function, start: Array, stop: Array) -> Array:
    middle, half = (start + stop) / 2, (stop - start) / 2
    return half * (f(middle - half / np.sqrt(3)) + f(middle + half / np.sqrt(3)))


def integral_below(f: Function, y: Array, grid: Array) -> Array:
    """The integral of f from the start of the grid to each y."""
    y = np.clip(y, grid[0], grid[-1])
    cell = np.clip(np.searchsorted(grid, y, "right") - 1, 0, len(grid) - 2)
    totals = np.cumsum(_gauss_rule(f, grid[:-1], grid[1:]), axis=-1)
    return np.where(cell > 0, totals[..., cell - 1], 0) + _gauss_rule(f, grid[cell], y)


def integral_above(f: Function, y: Array, grid: Array) -> Array:
    """The integral of f from each y to the end of the grid, accurate in a thin upper tail."""
    return integral_below(lambda t: f(-t), -y, -grid[::-1])


def filtered(f: Function, y: Array, taps: Array, step: float) -> Array:
    """sum_j taps[j] f(y - j step), with j running over an odd, centred range."""
    from scipy.signal import oaconvolve

    lattice = islands(y / step, len(taps) // 2)
    values = f(lattice * step)
    result = oaconvolve(values, taps.reshape((1,) * (values.ndim - 1) + (-1,)), "same", axes=-1)
    floors = np.floor(y / step)
    index, share = np.searchsorted(lattice, floors), y / step - floors
    return (1 - share) * result[..., index] + share * result[..., index + 1]


def principal_value(f: Function, y: Array, grid: Array) -> Array:
    """The principal value of the integral of f(t) / (y - t).

    It is exact for the broken line through f on the grid: a kink at t contributes its change
    of slope times u log|u|, with u = y - t.
    """
    knots = np.r_[2 * grid[0] - grid[1], grid, 2 * grid[-1] - grid[-2]]
    slopes = np.diff(f(grid), prepend=0, append=0) / np.diff(knots)
    kinks = np.diff(slopes, prepend=0, append=0)
    parts = []
    for part in np.array_split(y.ravel(), y.size * len(knots) // _MATRIX_ENTRIES + 1):
        u = part - knots[:, None]
        # Dividing by a constant of each y changes nothing, as the kinks sum to zero, but it
        # keeps the terms small far from the grid, where they would cancel.
        far = np.abs(part - knots[len(knots) // 2]) + (knots[1] - knots[0])
        parts.append(kinks @ (u * np.log(np.maximum(np.abs(u) / far, 1e-300))))
    return np.concatenate(parts, axis=-1).reshape(*kinks.shape[:-1], *y.shape)
