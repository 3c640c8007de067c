"""Nikon ND2, through the nd2 package. Each stage position is an image."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from surenet.io.boxes import Box, box_shape
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.image import Image, ImageFile
from surenet.io.lazy import LazyArray, file_stamp
from surenet.io.scenes import SharedReader, calibration, scenes
from surenet.io.spill import SPILL


class Nd2Array(LazyArray):
    """All frames. The axes are the experiment's loops, then C, Y, X and S."""

    def __init__(self, path: Path, reader: SharedReader, source: nd2.ND2File) -> None:
        self.reader, self.stamp = reader, file_stamp(path)
        self.loops = {axis: n for axis, n in source.sizes.items() if axis not in "CYXS"}
        self.frame = tuple(source.sizes.get(axis, 1) for axis in "CYXS")
        self.compressed = source.is_legacy or source.attributes.compressionType is not None
        super().__init__(path, "ND2", (*self.loops.values(), *self.frame), source.dtype)

    def read(self, box: Box) -> np.ndarray:
        numbers = np.arange(math.prod(self.shape[:-4])).reshape(self.shape[:-4])[box[:-4]]
        block = np.empty(box_shape(box), self.dtype)
        # The library maps the file into memory. Closing it again gives those pages back.
        with self.reader.borrow() as reader, reader:
            for at, number in np.ndenumerate(numbers):
                load = partial(self._frame, reader, int(number))
                key = self.path, self.stamp, int(number)
                block[at] = SPILL.read(key, load, box[-4:]) if self.compressed else load()[box[-4:]]
        return block

    def _frame(self, reader: nd2.ND2File, number: int) -> np.ndarray:
        return reader.read_frame(number).reshape(self.frame)[..., ::-1]  # Blue is stored first.


def read(path: Path) -> ImageFile:
    shared = SharedReader(nd2.ND2File, path)
    file = ImageFile(path, "ND2", [], native_names=["other ND2 metadata, ROIs and binary layers"])
    with shared.borrow() as source, source:
        data = Nd2Array(path, shared, source)
        check_declared(data.shape, data.dtype)
        if data.compressed:
            check_declared(data.frame, data.dtype, limit=MAX_WHOLE_BYTES)
        else:
            recorded = source.attributes.sequenceCount, *data.frame
            check_declared(recorded, data.dtype, room=path.stat().st_size)
        if (missing := math.prod(data.loops.values()) - source.attributes.sequenceCount) > 0:
            file.warnings.append(f"{missing:,} planned frames were never recorded, and are zeros")
        image = Image(data, None, path.stem, _calibration(source, data.loops))
    file.images = scenes(image, [*data.loops, *"CYXS"])
    return file


def _calibration(source: nd2.ND2File, loops: dict[str, int]) -> dict[str, Any]:
    if source.is_legacy:
        sizes = dict(zip("XY", source.voxel_size(), strict=False))
        return calibration(sizes, None, ())
    channels = source.metadata.channels or []
    volume = channels[0].volume
    known = zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True)
    sizes = {axis: size for axis, size, calibrated in known if calibrated}
    return calibration(sizes, _interval(source, loops), [each.channel.name for each in channels])


def _interval(source: nd2.ND2File, loops: dict[str, int]) -> float | None:
    """The mean time between frames as it was measured. The planned one is zero for "no delay"."""
    if "T" not in loops:
        return None
    stride = math.prod(list(loops.values())[list(loops).index("T") + 1 :])
    steps = min(loops["T"] - 1, (source.attributes.sequenceCount - 1) // stride)
    try:
        frames: list[Any] = [source.frame_metadata(number) for number in (0, steps * stride)]
    except IndexError:  # The file holds no times.
        return None
    first, last = (frame.channels[0].time.relativeTimeMs for frame in frames)
    return (last - first) / 1000 / max(steps, 1)
