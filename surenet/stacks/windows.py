"""Streaming a stack as overlapping windows of planes, each faded in over the one before.

Along a stack axis, a tile's own window starts where the tile starts, and runs on into the next
tile. So a tile's result is its own window's, with the end of the window before faded out over its
first planes. Such a cut's ``outer`` spans both windows.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from surenet.utils import tiling
from surenet.utils.tiling import Cut, Tile

Parts = tuple[Any, Any, dict[str, Any]]
"""The data, the mask or None, and the noise's maps."""


def cuts(windows: list[slice]) -> list[Cut]:
    """The cuts of an axis whose tiles have these windows."""
    starts = [window.start for window in windows]
    ends = [*starts[1:], windows[-1].stop]
    rows = zip(windows, [0, *starts], ends, strict=False)
    return [Cut(slice(own.start, end), slice(before, own.stop)) for own, before, end in rows]


@dataclass(frozen=True)
class Windowed:
    """Makes a function of one window into a function of any tile.

    Attributes:
        function: Takes a tile whose stack axes are one window, and its ``Parts``.
        overlaps: For each axis that is cut into windows, the planes that two of them share.
    """

    function: Callable[..., np.ndarray]
    overlaps: dict[int, int]

    def __call__(self, tile: Tile, data: Any, mask: Any, maps: dict[str, Any]) -> np.ndarray:
        """One tile by itself, as a worker needs it. That computes the windows before it again."""

        def window(back: tuple[int, ...]) -> np.ndarray:
            own = self._window(tile, back)
            pairs = zip(own.outer, tile.outer, strict=True)
            cut = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)
            own_maps = {name: values[cut] for name, values in maps.items()}
            return self.function(own, data[cut], None if mask is None else mask[cut], own_maps)

        earlier = _subsets([axis for axis in self.overlaps if tile.kept[axis].start])
        return self._faded(tile, window(()), {b: self._end(window(b), b) for b in earlier})

    def stream(
        self, tiles: Iterable[Tile], parts: Callable[[Tile], Parts]
    ) -> Iterator[tuple[Tile, np.ndarray]]:
        """All the tiles, computing each window once and keeping its end for the tiles after it."""

        def place(tile: Tile) -> list[int]:
            return [cut.start for axis, cut in enumerate(tile.inner) if axis not in self.overlaps]

        waiting: dict[tuple[int, ...], dict[tuple[int, ...], np.ndarray]] = {}
        # One place is taken through the whole stack before the next, so that few ends are kept.
        for tile in sorted(tiles, key=place):
            own = self._window(tile, ())
            result, starts = self.function(own, *parts(own)), [cut.start for cut in tile.inner]
            running_on = [axis for axis in self.overlaps if own.inner[axis] != tile.inner[axis]]
            for ahead in _subsets(running_on):
                key = tuple(tile.inner[a].stop if a in ahead else s for a, s in enumerate(starts))
                waiting.setdefault(key, {})[ahead] = self._end(result, ahead)
            yield tile, self._faded(tile, result, waiting.pop(tuple(starts), {}))
            del result  # It would stay in memory beside the next window.

    def _window(self, tile: Tile, back: tuple[int, ...]) -> Tile:
        """The tile's own window, or the one before it along the axes ``back``."""
        own = list(tile.cuts)
        for axis, overlap in self.overlaps.items():
            inner, outer = own[axis]
            ends = (
                (outer.start, inner.start + overlap) if axis in back else (inner.start, outer.stop)
            )
            own[axis] = Cut(slice(*ends), slice(*ends))
        return Tile(tuple(own))

    def _end(self, result: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        """A copy of the planes that a window shares with the next along ``axes``."""
        starts = [-self.overlaps[axis] if axis in axes else 0 for axis in range(result.ndim)]
        return result[tuple(slice(start, None) for start in starts)].copy()

    def _faded(
        self, tile: Tile, result: np.ndarray, ends: dict[tuple[int, ...], np.ndarray]
    ) -> np.ndarray:
        """``result + sum(weight (end - result))``, so that what no window changed stays exact."""
        result = result[tuple(slice(cut.stop - cut.start) for cut in tile.inner)]
        changes = []
        for back, end in sorted(ends.items()):
            shared = tuple(map(slice, np.minimum(end.shape, result.shape)))
            with np.errstate(invalid="ignore"):  # NaN and infinite pixels are in both.
                change = np.nan_to_num(end[shared] - result[shared], copy=False)
            for axis, overlap in self.overlaps.items():
                if tile.kept[axis].start:
                    rising = tiling.fade(overlap)
                    np.moveaxis(change, axis, -1)[..., :overlap] *= (
                        1 - rising if axis in back else rising
                    )
            changes.append((shared, change))
        for shared, change in changes:
            result[shared] += change
        return result


def _subsets(axes: list[int]) -> list[tuple[int, ...]]:
    """All but the empty one."""
    return [part for n in range(len(axes)) for part in itertools.combinations(axes, n + 1)]
