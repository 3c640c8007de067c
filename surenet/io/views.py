"""Other arrangements of an array, to read from or, if the array allows it, to write to."""

from pathlib import Path
from typing import Any

import numpy as np

from surenet.io.boxes import Box
from surenet.io.image import Store
from surenet.io.lazy import LazyArray


class Position(LazyArray):
    """One index along an axis of another array."""

    def __init__(self, path: Path, whole: Any, axis: int, index: int) -> None:
        shape = whole.shape[:axis] + whole.shape[axis + 1 :]
        super().__init__(path, getattr(whole, "kind", "image"), shape, whole.dtype)
        self.whole, self.axis, self.index = whole, axis, index

    def _widen(self, box: Box) -> Box:
        return (*box[: self.axis], slice(self.index, self.index + 1), *box[self.axis :])

    def read(self, box: Box) -> np.ndarray:
        return self.whole[self._widen(box)].squeeze(self.axis)

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        self.whole[self._widen(box)] = np.expand_dims(block, self.axis)


class Reordered:
    """A store whose axis ``i`` is axis ``order[i]`` of the blocks that it is given."""

    def __init__(self, store: Store, order: list[int]) -> None:
        self.store, self.order = store, order

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        self.store[tuple(box[axis] for axis in self.order)] = block.transpose(self.order)


class Merged:
    """A store whose ``axis`` is two adjacent axes of the blocks, the second of ``length``."""

    def __init__(self, store: Store, axis: int, length: int) -> None:
        self.store, self.axis, self.length = store, axis, length

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        outer, inner = box[self.axis : self.axis + 2]
        for index, part in enumerate(np.moveaxis(block, self.axis, 0), outer.start):
            joined = slice(index * self.length + inner.start, index * self.length + inner.stop)
            self.store[(*box[: self.axis], joined, *box[self.axis + 2 :])] = part
