"""One array from start to end: ``decide`` once, then ``apply`` to each tile."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from surenet import tiling
from surenet.devices import keep_freed_memory
from surenet.pipeline import neighbours
from surenet.pipeline.apply import SIDE, Plan, TileFunction
from surenet.pipeline.assessment import assess
from surenet.pipeline.decide import decide
from surenet.pipeline.groups import find_groups, joined_noise
from surenet.pipeline.options import Options
from surenet.pipeline.planes import Planes
from surenet.pipeline.summary import Report, risk_fields
from surenet.tiling import Tile

Progress = Callable[[int, int], None]

_STACK_SIDE = 768  # A tile holds several planes, so it is smaller.


class Run:
    """The plans for an array. Making one reads a sample; ``write`` reads the rest."""

    def __init__(self, planes: Planes, options: Options) -> None:
        keep_freed_memory()
        self.options = options
        split = options.given is None or not options.given.color
        self.groups = find_groups(planes, options.stated, split, options.mosaic)
        self.planes = replace(planes, maps=self.groups[0].sample.planes.maps)
        self.decisions = [decide(group, options) for group in self.groups]
        self.warnings = list(dict.fromkeys(w for g in self.groups for w in g.found.warnings))
        plans: list[list[Plan]] = [[] for _ in planes.groups()]
        for decision in self.decisions:
            plans[decision.group.sample.planes.channel].append(decision.plan)
        self.function = TileFunction(planes.axes, plans)
        self.cuts = self._cuts()

    def parts(self, tile: Tile) -> tuple[Any, Any, dict[str, Any]]:
        """The data, the mask and the noise's maps, cut to ``tile.outer``. Dask arrays stay lazy."""
        planes, outer = self.planes, tile.outer
        mask = None if planes.mask is None else planes.mask[outer]
        return planes.data[outer], mask, {name: part[outer] for name, part in planes.maps.items()}

    def results(self) -> Iterable[tuple[Tile, np.ndarray]]:
        for tile in tiling.tiles(self.cuts):
            yield tile, self.function(tile, *self.parts(tile))

    def write(
        self,
        out: Any,
        progress: Progress | None = None,
        results: Iterable[tuple[Tile, np.ndarray]] | None = None,
    ) -> None:
        """Assign every tile's result to ``out``. ``results`` may come from elsewhere."""
        total = math.prod(len(cuts) for cuts in self.cuts)
        for done, (tile, result) in enumerate(results or self.results(), 1):
            out[tile.inner] = result
            if progress:
                progress(done, total)

    def report(self) -> Report:
        decisions, stated = self.decisions, self.options.stated
        figures, warnings = risk_fields([assess(each, self.options.seed) for each in decisions])
        models = [each.plan.model for each in decisions if each.plan.model]
        return Report(
            noise=joined_noise(self.groups) if isinstance(stated, str) else stated,
            method=models[0].shrinker.method if models else "none",
            stack_weight=fmean(each.plan.blend for each in decisions),
            adapted=any(each.adapted for each in decisions) if self.options.adapt else None,
            warnings=self.warnings + warnings,
            **figures,
        )

    def _cuts(self) -> list[list[tiling.Cut]]:
        axes, plans = self.planes.axes, [decision.plan for decision in self.decisions]
        cell = 2 if plans[0].mosaic else 1
        overlap, period = cell * max(p.reach for p in plans), cell * max(p.period for p in plans)
        blended = any(plan.blend for plan in plans)
        side = _STACK_SIDE if blended else SIDE
        if self.options.place.type != "cpu":
            side *= 2
        cuts = []
        for axis, size in enumerate(self.planes.data.shape):
            if axis in axes.plane and self.options.tile:
                edges = [*range(0, size, self.options.tile), size]
                cuts.append(tiling.cuts(edges, overlap, period))
            elif axis in axes.plane:
                # Up to the size of a tile with its overlap, cutting saves no memory.
                most = size if size <= side + 2 * overlap else max(side, 2 * overlap)
                cuts.append(tiling.cuts(tiling.even_edges(size, most), overlap, period))
            elif axis in axes.stack[-1:]:
                most = neighbours.GROUP if blended else side**2 // math.prod(self.planes.size)
                cuts.append(tiling.cuts(tiling.even_edges(size, max(1, most))))
            else:
                cuts.append(tiling.cuts([0, size] if axis == axes.samples else range(size + 1)))
        return cuts
