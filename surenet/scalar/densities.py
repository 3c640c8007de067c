"""Estimates of the density P of the observations, from their tally."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surenet.scalar.lattice import blur, deposit, islands, normal_density
from surenet.scalar.process import Process
from surenet.scalar.samples import Array, Function
from surenet.scalar.tally import Tally


@dataclass(frozen=True)
class Density:
    """A density, with the places where it is worth evaluating and how well it is known there."""

    function: Function
    #: Ascending points that resolve the function, which is zero outside them.
    grid: Array
    #: Ascending points among the samples, a fraction of a bin apart.
    nodes: Array
    #: The width of the bin at each node.
    widths: Array


def _thin(values: Array, spacing: Array | float) -> Array:
    """A mask of ascending values that lie about `spacing` apart, with both ends."""
    gaps = np.diff(values, prepend=values[0])
    keep = np.diff(np.floor(np.cumsum(np.minimum(gaps / spacing, 1))), prepend=-1) > 0
    keep[-1] = True
    return keep


def _bandwidth(tally: Tally, process: Process) -> float:
    """A kernel's deviation, shrinking as n^(-1/7), the best rate for a derivative."""
    spread = tally.spread()
    if process.discrete:
        # The noise of a count grows as its root; wider kernels would blur the prior.
        return 0.6 * min(spread, (tally.quantile(0.5) + 1) ** 0.5) * tally.total ** (-1 / 7)
    if process.scale:
        spread = float(np.clip(spread, process.scale, 2 * process.scale))
    return 0.8 * spread * tally.total ** (-1 / 7)


def _broken_line(
    tally: Tally, process: Process, grid: Array, level: Array, width: float
) -> Density:
    """The density through the levels at the points of the grid."""
    if process.discrete:
        # L reads a neighbour of each count, so the empty neighbours carry information too.
        nodes = islands(tally.values, 1).astype(float)
    else:
        nodes = tally.values[_thin(tally.values, width / 8)]
    function = partial(np.interp, xp=grid, fp=level)
    return Density(function, grid, nodes, np.full(len(nodes), width))


def histogram(tally: Tally, process: Process) -> Density:
    """Relative frequencies; for real y, joined by straight lines so that P has a slope."""
    width = 1.0 if process.discrete else 2 * _bandwidth(tally, process)
    ends = [end for end in process.support if np.isfinite(end) and not process.discrete]
    if len(ends) == 2:
        width = (ends[1] - ends[0]) / np.ceil((ends[1] - ends[0]) / width)
    # A bin must not straddle an end of the support.
    origin = ends[0] + width / 2 if ends else 0.0
    grid = origin + width * islands((tally.values - origin) / width, 1)
    centres = np.clip(grid, *(process.support + np.array([width, -width]) / 2)) if ends else grid
    upper, lower = (tally.below(centres + side * width / 2, tally.counts) for side in (1, -1))
    return _broken_line(tally, process, grid, (upper - lower) / (tally.total * width), width)


def kernel(tally: Tally, process: Process) -> Density:
    """A Gaussian kernel estimate, reflected at the ends of the support."""
    deviation = _bandwidth(tally, process)
    step = 1.0 if process.discrete else deviation / 6
    radius = int(5 * deviation / step) + 1
    values, counts = tally.values, tally.counts
    for end, outwards in zip(process.support, (-0.5, 0.5), strict=True):
        near = np.abs(tally.values - end) < radius * step
        mirror = end + outwards * process.discrete
        values = np.r_[values, 2 * mirror - tally.values[near]]
        counts = np.r_[counts, tally.counts[near]]
    lattice = islands(values / step, radius + 1)
    taps = normal_density(np.arange(-radius, radius + 1) * step / deviation)
    level = blur(deposit(values / step, counts, lattice), taps / (taps.sum() * step * tally.total))
    return _broken_line(tally, process, lattice * step, level, max(3.5 * deviation, step))


def exponential_rate(mean: Array) -> Array:
    """The a for which exp(a t) on [-1, 1] has this mean: the root of coth a - 1/a = mean."""
    size = np.clip(np.abs(mean), 1e-4, 0.99)
    rate = size * (3 - size**2) / (1 - size**2)
    for _ in range(3):
        rate -= (1 / np.tanh(rate) - 1 / rate - size) / (1 / rate**2 - 1 / np.sinh(rate) ** 2)
    return np.where(mean < 0, -rate, rate)


def adaptive_half_widths(tally: Tally, product: float, widest: Array) -> Array:
    """The h at each cell for which count(|y - cell| < h) h^2 = product, up to `widest`."""
    low, high = np.minimum(np.sqrt(product / tally.total), widest), widest
    for _ in range(10):
        middle = np.sqrt(low * high)
        below, above = tally.below(np.stack([-middle, middle]) + tally.values, tally.counts)
        too_wide = (above - below) * middle**2 > product
        low, high = np.where(too_wide, low, middle), np.where(too_wide, middle, high)
    return high


def _nearest_exponential(y: Array, nodes: Array, half: Array, level: Array, rate: Array) -> Array:
    index = np.searchsorted((nodes[:-1] + nodes[1:]) / 2, y)
    offset = y - nodes[index]
    inside = np.abs(offset) <= half[index]
    return inside * level[index] * np.exp(rate[index] * offset * inside)


def local_exponential(tally: Tally, process: Process) -> Density:
    """P(y) ~ exp(a y) by maximum likelihood in a bin around each node.

    The count in a bin times its squared width is constant, which gives every slope a the same
    variance. Between nodes, the nearest node's exponential holds.
    """
    unit = process.scale or tally.spread()
    # Uncapped, the bin of an outlier would grow until it reached the bulk, and be pulled into it.
    widest = np.full(len(tally.values), 2.5 * unit)
    if not process.scale:
        widest += np.abs(tally.values - tally.quantile(0.5)) / 2
    half = adaptive_half_widths(tally, 5 * unit**2 * tally.total ** (4 / 7), widest)
    keep = _thin(tally.values, half / 6)
    nodes, half = tally.values[keep], half[keep]
    ends = np.clip(np.stack([nodes - half, nodes + half]), *process.support)
    centre, radius = ends.mean(axis=0), (ends[1] - ends[0]) / 2
    median = tally.quantile(0.5)
    count = np.diff(tally.below(ends, tally.counts), axis=0)[0]
    moment = np.diff(tally.below(ends, tally.counts * (tally.values - median)), axis=0)[0]
    # One imagined sample at the centre keeps the slope of a nearly empty bin moderate.
    rate = exponential_rate((moment - count * (centre - median)) / ((count + 1) * radius)) / radius
    shape = rate * np.exp(rate * (nodes - centre)) / (2 * np.sinh(rate * radius))
    function = partial(
        _nearest_exponential, nodes=nodes, half=half, level=count / tally.total * shape, rate=rate
    )
    # The grid holds every point at which the function jumps.
    borders = (nodes[:-1] + nodes[1:]) / 2
    first, last = np.maximum(np.r_[-np.inf, borders], ends[0]), np.r_[borders, np.inf]
    grid = np.unique(np.linspace(first, np.minimum(last, ends[1]), 4))
    return Density(function, grid[np.diff(grid, prepend=-np.inf) > 1e-9 * unit], nodes, 2 * half)


DENSITIES = {"histogram": histogram, "kernel": kernel, "local-exponential": local_exponential}
