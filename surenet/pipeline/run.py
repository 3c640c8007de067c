"""One array from start to end: ``decide`` once, then ``apply`` to each tile."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surenet.denoisers.parts import SIDE
from surenet.pipeline.apply import Plan, denoise_tile
from surenet.pipeline.decide import decide
from surenet.pipeline.groups import find_groups
from surenet.pipeline.options import Options
from surenet.pipeline.planes import Planes
from surenet.pipeline.stacking import STACK_BYTES
from surenet.pipeline.together import joined
from surenet.stacks import windows
from surenet.stacks.methods import METHODS
from surenet.utils import tiling
from surenet.utils.axes import Axes
from surenet.utils.devices import keep_freed_memory
from surenet.utils.tiling import Cut, Tile

Progress = Callable[[int, int], None]
TileFunction = Callable[[Axes, list[Plan], Tile, Any, Any, dict[str, Any]], np.ndarray]
"""Like ``denoise_tile``. It holds no pixels, so it can be sent to workers."""


class Run:
    """The plans for an array. Making one reads a sample; ``write`` reads the rest.

    ``planning`` is told of the steps before the first tile: the noise, and then each group's plan.
    """

    def __init__(self, planes: Planes, options: Options, planning: Progress | None = None) -> None:
        keep_freed_memory()
        planning = planning or (lambda done, total: None)
        planning(0, 1 + len(planes.groups()))
        self.options = options
        split = not any(model.color for model in options.given.values())
        self.groups = find_groups(planes, options.stated, split, options.mosaic, options.despike)
        if options.channels == "together":
            self.groups = joined(self.groups, options.stated)
        first = self.groups[0].sample.planes
        self.planes = replace(planes, axes=first.axes, maps=first.maps)
        self.plans: list[Plan] = []
        for done, group in enumerate(self.groups, 1):
            planning(done, 1 + len(self.groups))
            self.plans.append(decide(group, options))
        self.warnings = list(dict.fromkeys(w for g in self.groups for w in g.found.warnings))
        self._windows = self._stack_windows()
        self.function = self.windowed(denoise_tile)
        self.cuts = self._cuts()

    def windowed(self, function: TileFunction) -> windows.Windowed:
        """The function of one window of planes, made to give any tile from its ``parts``."""
        overlaps = {
            axis: parts[0].stop - parts[1].start if len(parts) > 1 else 0
            for axis, parts in self._windows.items()
        }
        own = partial(_with_runs_joined, function, self.planes.axes, self.plans)
        return windows.Windowed(own, overlaps)

    def parts(self, tile: Tile) -> tuple[Any, Any, dict[str, Any]]:
        """The data, the mask and the noise's maps, cut to ``tile.outer``. Dask arrays stay lazy."""
        planes, outer = self.planes, tile.outer
        mask = None if planes.mask is None else planes.mask[outer]
        return planes.data[outer], mask, {name: part[outer] for name, part in planes.maps.items()}

    def results(self) -> Iterable[tuple[Tile, np.ndarray]]:
        return self.function.stream(tiling.tiles(self.cuts), self.parts)

    def write(
        self,
        out: Any,
        progress: Progress | None = None,
        results: Iterable[tuple[Tile, np.ndarray]] | None = None,
    ) -> None:
        """Assign every tile's result to ``out``. ``results`` may come from elsewhere."""
        total = math.prod(len(cuts) for cuts in self.cuts)
        done = itertools.count(1)  # enumerate would hold each result while the next is computed.
        for tile, result in results or self.results():
            out[tile.inner] = result
            del result
            if progress:
                progress(next(done), total)

    def _stack_windows(self) -> dict[int, list[slice]]:
        """The windows of each stack axis along which planes help each other."""
        plans = [plan for plan in self.plans if plan.stack_method != "off"]
        if not plans:
            return {}
        stack, shape = self.planes.axes.stack, self.planes.data.shape
        most = {stack[-1]: max(plan.depth for plan in plans)}
        if (runs := max(METHODS[plan.stack_method].runs for plan in plans)) > 1:
            most[stack[-2]] = runs
        return {axis: tiling.even_windows(shape[axis], most[axis]) for axis in sorted(most)}

    def _cuts(self) -> list[list[Cut]]:
        planes, plans = self.planes, self.plans
        axes, cell = planes.axes, 2 if plans[0].mosaic else 1
        overlap, period = (
            cell * max(p.reach for p in plans),
            cell * math.lcm(*(p.period for p in plans)),
        )
        side = SIDE if self.options.place.type == "cpu" else 2 * SIDE
        channels = max(len(plan.samples) for plan in plans)
        side = math.isqrt(side**2 * 3 // max(channels, 3))  # No more values than in a colour tile.
        cuts = []
        for axis, size in enumerate(planes.data.shape):
            if axis in self._windows:
                cuts.append(windows.cuts(self._windows[axis]))
            elif axis in axes.plane and self._windows:
                cuts.append(tiling.cuts(self._block_edges(size, overlap, period), overlap, period))
            elif axis in axes.plane and self.options.tile:
                edges = [*range(0, size, self.options.tile), size]
                cuts.append(tiling.cuts(edges, overlap, period))
            elif axis in axes.plane:
                # Up to the size of a tile with its overlap, cutting saves no memory.
                most = size if size <= side + 2 * overlap else max(side, 2 * overlap)
                cuts.append(tiling.cuts(tiling.even_edges(size, most), overlap, period))
            elif axis in axes.stack[-1:]:
                most = side**2 // math.prod(planes.size)
                cuts.append(tiling.cuts(tiling.even_edges(size, max(1, most))))
            else:
                cuts.append(tiling.cuts([0, size] if axis == axes.samples else range(size + 1)))
        return cuts

    def _block_edges(self, size: int, overlap: int, period: int) -> list[int]:
        """Edges at whole periods, for tiles that fit the memory with the block before them."""
        planes = (
            self.groups[0].sample.planes if self.options.channels == "together" else self.planes
        )
        depth = math.prod(parts[-1].stop - parts[-1].start for parts in self._windows.values())
        fits = math.isqrt(STACK_BYTES // (depth * planes.channels * planes.dtype.itemsize))
        if not self.options.tile and (size <= fits + overlap or math.prod(planes.size) <= fits**2):
            return [0, size]
        step = max(1, (self.options.tile or fits - period) // period) * period
        return [*range(0, size, step), size]


def _with_runs_joined(
    function: TileFunction,
    axes: Axes,
    plans: list[Plan],
    tile: Tile,
    data: Any,
    mask: Any,
    maps: dict[str, Any],
) -> np.ndarray:
    """``function`` on a window that may hold several runs, which it gets one after another."""
    stack, shape = axes.stack, data.shape
    if len(stack) < 2 or shape[stack[-2]] == 1:
        return function(axes, plans, tile, data, mask, maps)
    pair, runs, depth = stack[-2:], shape[stack[-2]], shape[stack[-1]]

    def regrouped(array: Any, *lengths: int) -> np.ndarray:
        array = np.moveaxis(np.asarray(array), pair, (0, 1))
        return np.moveaxis(array.reshape(*lengths, *array.shape[2:]), (0, 1), pair)

    cuts = list(tile.cuts)
    for axis, length in zip(pair, (1, runs * depth), strict=True):
        whole = slice(tile.inner[axis].start, tile.inner[axis].start + length)
        cuts[axis] = Cut(whole, whole)
    result = function(
        axes,
        [replace(plan, runs=runs) for plan in plans],
        Tile(tuple(cuts)),
        regrouped(data, 1, -1),
        None if mask is None else regrouped(mask, 1, -1),
        {name: regrouped(values, 1, -1) for name, values in maps.items()},
    )
    return regrouped(result, runs, depth)
