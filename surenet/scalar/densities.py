"""Estimates of the density P of the observations, from their tally."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surenet.scalar.lattice import blur, deposit, islands, normal_density
from surenet.scalar.process import Process
from surenet.scalar.samples import Array, Function
from surenet.scalar.tally import Tally

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(16)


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
    #: How much one more sample in its bin would add to the function at each node.
    quantum: Array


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


def _interpolate(grid: Array, level: Array, y: Array) -> Array:
    return np.interp(y, grid, level)


def _broken_line(
    tally: Tally, process: Process, grid: Array, level: Array, width: float, nodes: Array
) -> Density:
    """The density through the levels at the points of the grid."""
    if process.discrete:
        # L reads a neighbour of each count, so the empty neighbours carry information too.
        nodes = islands(tally.values, 1).astype(float)
    widths = np.full(len(nodes), width)
    return Density(
        partial(_interpolate, grid, level), grid, nodes, widths, 1 / (tally.total * widths)
    )


def histogram(tally: Tally, process: Process) -> Density:
    """Relative frequencies; for real y, joined by straight lines so that P has a slope."""
    width = 1.0 if process.discrete else 2 * _bandwidth(tally, process)
    ends = [end for end in process.support if np.isfinite(end) and not process.discrete]
    if len(ends) == 2:
        width = (ends[1] - ends[0]) / np.ceil((ends[1] - ends[0]) / width)
    # A bin must not straddle an end of the support.
    origin = ends[0] + width / 2 if ends else 0.0
    grid = origin + width * islands((tally.values - origin) / width, 1)
    inside = process.support + np.array([width, -width]) / 2
    centres = np.clip(grid, *inside) if ends else grid
    upper, lower = (tally.below(centres + side * width / 2, tally.counts) for side in (1, -1))
    level = (upper - lower) / (tally.total * width)
    # The slope of each line is best at its middle, which is the edge between two bins.
    edges = (grid[:-1] + width / 2)[level[:-1] + level[1:] > 0]
    edges = edges[np.abs(edges - np.clip(edges, *inside)) < width / 4]
    nodes = edges if len(edges) else tally.values[:1]
    return _broken_line(tally, process, grid, level, width, nodes)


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
    nodes = tally.values[_thin(tally.values, deviation / 2)]
    return _broken_line(tally, process, lattice * step, level, max(3.5 * deviation, step), nodes)


def match_mean(mean: Array, log_carrier: Array) -> tuple[Array, Array]:
    """The a for which c(t) exp(a t) on [-1, 1] has this mean, and the log of its integral.

    Shapes: mean (n,), and log c at the quadrature points (points, n).
    """
    t, rate = _POINTS[:, None], np.zeros_like(mean)
    for _ in range(12):
        exponent = log_carrier + rate * t
        masses = _WEIGHTS[:, None] * np.exp(exponent - exponent.max(axis=0))
        total = masses.sum(axis=0)
        first = _POINTS @ masses / total
        variance = _POINTS**2 @ masses / total - first**2
        # Newton's steps overshoot where the mass is piled against an end.
        rate += np.clip((mean - first) / (variance + 1e-9), -3, 3)
    return rate, np.logaddexp.reduce(np.log(_WEIGHTS)[:, None] + log_carrier + rate * t)


def adaptive_half_widths(tally: Tally, product: float, widest: Array) -> Array:
    """The h at each cell for which count(|y - cell| < h) h^2 = product, up to `widest`."""
    low, high = np.minimum(np.sqrt(product / tally.total), widest), widest
    for _ in range(10):
        middle = np.sqrt(low * high)
        below, above = tally.below(np.stack([-middle, middle]) + tally.values, tally.counts)
        too_wide = (above - below) * middle**2 > product
        low, high = np.where(too_wide, low, middle), np.where(too_wide, middle, high)
    return high


@dataclass(frozen=True)
class _NearestExponential:
    """level c(y) / c(node) exp(rate (y - node)) for the nearest node, within its bin."""

    process: Process
    nodes: Array
    ends: Array
    level: Array
    rate: Array

    def __call__(self, y: Array) -> Array:
        index = np.searchsorted((self.nodes[:-1] + self.nodes[1:]) / 2, y)
        node, inside = self.nodes[index], (self.ends[0, index] < y) & (y < self.ends[1, index])
        y = np.where(inside, y, node)
        carried = self.process.log_carrier(y) - self.process.log_carrier(node)
        return inside * self.level[index] * np.exp(self.rate[index] * (y - node) + carried)


def local_exponential(tally: Tally, process: Process) -> Density:
    """P(y) ~ exp(a y) by maximum likelihood in a bin around each node.

    The count in a bin times its squared width is constant, which gives every slope a the same
    variance. Between nodes, the nearest node's exponential holds. An exponential family's
    factor g(y) is part of the model.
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
    mean = (moment - count * (centre - median)) / ((count + 1) * radius)
    carrier = process.log_carrier(centre + radius * _POINTS[:, None]) - process.log_carrier(nodes)
    rate, log_integral = match_mean(mean, carrier)
    quantum = np.exp(rate * (nodes - centre) / radius - log_integral) / (radius * tally.total)
    function = _NearestExponential(process, nodes, ends, count * quantum, rate / radius)
    # The grid holds every point at which the function jumps.
    borders = (nodes[:-1] + nodes[1:]) / 2
    first, last = np.maximum(np.r_[-np.inf, borders], ends[0]), np.r_[borders, np.inf]
    grid = np.unique(np.linspace(first, np.minimum(last, ends[1]), 4))
    grid = grid[np.diff(grid, prepend=-np.inf) > 1e-9 * unit]
    return Density(function, grid, nodes, 2 * half, quantum)


DENSITIES = {"histogram": histogram, "kernel": kernel, "local-exponential": local_exponential}
