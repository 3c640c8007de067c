"""Planes that hold a mask or labels. They have no noise, whatever lies beside them in a stack."""

from collections import Counter
from typing import Any

import numpy as np

from surenet.utils.axes import Axes

_ROWS_AT_ONCE = 256


def label_planes(data: Any, axes: Axes) -> np.ndarray:
    """Which planes are masks: an array like ``data``, but of length 1 along Y and X.

    ``data`` needs only ``shape`` and slicing. Of a noisy plane, two rows are read.
    """
    rows, columns = axes.plane
    if rows is None or columns is None or axes.samples is not None:
        return np.zeros([1] * len(data.shape), bool)
    plane = rows, columns
    found = np.zeros([1 if at in plane else n for at, n in enumerate(data.shape)], bool)
    for index in np.ndindex(found.shape):
        box = [slice(None) if at in plane else slice(i, i + 1) for at, i in enumerate(index)]
        found[index] = _is_labels(data, box, plane)
    return found


def _is_labels(data: Any, box: list[slice], plane: tuple[int, int]) -> bool:
    """Whether the objects on a plane's background are patches of one value each.

    A thresholded image also has specks, so with two values it is enough that most of the objects'
    pixels lie within patches. Photon counts never fill an area without reaching a third value.
    """
    height, width = (data.shape[axis] for axis in plane)

    def rows(start: int, count: int) -> np.ndarray:
        box[plane[0]] = slice(start, start + count)
        return np.moveaxis(np.asarray(data[tuple(box)]), plane, (0, 1)).reshape(-1, width)

    def within_patches(part: np.ndarray) -> np.ndarray:
        corner = part[:-1, :-1]
        return (corner == part[1:, :-1]) & (corner == part[:-1, 1:])

    if min(height, width) < 8 or within_patches(rows(height // 2, 2)).mean() < 0.25:
        return False
    pixels, within = Counter[float](), Counter[float]()
    for start in range(0, height - 1, _ROWS_AT_ONCE):
        part = rows(start, _ROWS_AT_ONCE + 1)
        values, flat = part[:-1, :-1], within_patches(part)
        if flat.mean() < 0.25:
            return False
        for counter, counted in (pixels, values), (within, values[flat]):
            counter.update(dict(zip(*np.unique(counted, return_counts=True), strict=True)))
    objects = [value for value, _ in pixels.most_common()[1:]]
    least = 0.5 if len(objects) == 1 else 0.8
    return sum(within[value] for value in objects) > least * sum(pixels[value] for value in objects)
