"""One array from start to end: plan once, then denoise tile by tile."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch

from surenet import tiling
from surenet.axes import Axes
from surenet.devices import keep_freed_memory
from surenet.noise import VarianceMap
from surenet.pipeline import neighbours
from surenet.pipeline.assessment import assess
from surenet.pipeline.options import Options
from surenet.pipeline.plan import Plan
from surenet.pipeline.planes import Box, Planes
from surenet.pipeline.planning import find_groups, joined_noise, make_plan
from surenet.pipeline.summary import Report, risk_fields
from surenet.tiling import Tile

Progress = Callable[[int, int], None]

# Sides without the overlap. They hold the working memory near 1 GiB.
_TILE, _STACK_TILE = 1280, 768


@dataclass(frozen=True)
class TileFunction:
    """Denoises any tile of one array. It holds no pixels, so it can be sent to workers."""

    axes: Axes
    plans: list[list[Plan]]  # By channel.

    def __call__(self, tile: Tile, data: np.ndarray, mask: Any, variance: Any) -> np.ndarray:
        """The result for ``tile.inner``, from the three arrays cut to ``tile.outer``."""
        block, box = Planes(data, self.axes, mask), Box(0)
        result = np.array(data[tile.kept], block.dtype)  # Alpha and gaps stay as they are.
        channel = 0 if self.axes.channels is None else tile.inner[self.axes.channels].start
        for plan in self.plans[channel]:
            if plan.model is None:
                continue
            part, noise = replace(block, samples=plan.samples), plan.noise
            if isinstance(noise, VarianceMap):
                noise = noise.with_values(part.gather(variance, box))
            estimate = plan.apply(part.read(box), noise)
            values, target = part.scatter(estimate)[tile.kept], result[part.index(box)]
            np.copyto(target, values, where=~np.isnan(values) if estimate.sum().isnan() else True)
        return result


class Job:
    """The plans for an array. Making one reads a sample; ``run`` reads the rest."""

    def __init__(self, planes: Planes, options: Options) -> None:
        keep_freed_memory()
        self.planes, self.options = planes, options
        split = options.given is None or not options.given.color
        self.groups = find_groups(planes, options.stated, split)
        self.fitted = [make_plan(group, options) for group in self.groups]
        self.warnings = list(dict.fromkeys(w for g in self.groups for w in g.found.warnings))
        plans: list[list[Plan]] = [[] for _ in planes.groups()]
        for fitted in self.fitted:
            plans[fitted.group.sample.planes.channel].append(fitted.plan)
        self.function = TileFunction(planes.axes, plans)
        self.cuts = self._cuts()

    def arrays(self) -> tuple[Any, Any, Any]:
        """The data, the mask and the variance map, each None or of the data's shape."""
        return self.planes.data, self.planes.mask, self.groups[0].variance

    def read(self, tile: Tile) -> tuple[Any, ...]:
        """The arguments of ``self.function``."""
        return tile, *(None if a is None else np.asarray(a[tile.outer]) for a in self.arrays())

    def results(self) -> Iterable[tuple[Tile, np.ndarray]]:
        for tile in tiling.tiles(self.cuts):
            yield tile, self.function(*self.read(tile))

    def run(
        self,
        out: Any,
        progress: Progress | None = None,
        results: Iterable[tuple[Tile, np.ndarray]] | None = None,
    ) -> None:
        """Assign every tile's result to ``out``. ``results`` may come from elsewhere."""
        total = int(np.prod([len(cuts) for cuts in self.cuts]))
        for done, (tile, result) in enumerate(results or self.results(), 1):
            out[tile.inner] = result
            if progress:
                progress(done, total)

    def report(self) -> Report:
        figures, warnings = risk_fields([assess(f, self.options.seed) for f in self.fitted])
        models = [fitted.plan.model for fitted in self.fitted if fitted.plan.model]
        stated = self.options.stated
        return Report(
            noise=joined_noise(self.groups) if isinstance(stated, str) else stated,
            method=models[0].shrinker.method if models else "none",
            stack_weight=fmean(fitted.plan.blend for fitted in self.fitted),
            adapted=any(fitted.adapted for fitted in self.fitted) if self.options.adapt else None,
            warnings=self.warnings + warnings,
            **figures,
        )

    def _cuts(self) -> list[list[tiling.Cut]]:
        axes, plans = self.planes.axes, [fitted.plan for fitted in self.fitted]
        overlap = max(plan.reach for plan in plans)
        period = max(plan.model.transform.period if plan.model else 1 for plan in plans)
        blended = any(plan.blend for plan in plans)
        side = _STACK_TILE if blended else _TILE
        if self.options.place != torch.device("cpu"):
            side *= 2
        cuts = []
        for axis, size in enumerate(self.planes.data.shape):
            if axis in axes.plane and self.options.tile:
                cuts.append(
                    tiling.cuts([*range(0, size, self.options.tile), size], overlap, period)
                )
            elif axis in axes.plane:
                # Up to the size of a tile with its overlap, cutting saves no memory.
                most = size if size <= side + 2 * overlap else side
                cuts.append(tiling.cuts(tiling.even_edges(size, most), overlap, period))
            elif axis in axes.stack[-1:]:
                most = neighbours.GROUP if blended else side**2 // int(np.prod(self.planes.size))
                cuts.append(tiling.cuts(tiling.even_edges(size, max(1, most))))
            else:
                cuts.append(tiling.cuts([0, size] if axis == axes.samples else range(size + 1)))
        return cuts
