"""Blocks of a TIFF series, decoded strip by strip or tile by tile."""

import math
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from surenet.io.boxes import Box, as_box, box_shape, pieces
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared, quiet
from surenet.io.lazy import LazyArray, file_stamp
from surenet.io.raw import read_box
from surenet.io.spill import SPILL
from surenet.io.tiff import sets


def open_tiff(path: Path, ome_only: bool = False) -> tifffile.TiffFile:
    """``ome_only`` makes the OME-XML decide the series, over any other description."""
    flags: dict[str, Any] = {"is_mmstack": False, "is_shaped": False} if ome_only else {}
    path, xml = sets.locate(path)
    return tifffile.TiffFile(path, omexml=xml and xml[: xml.rindex("OME>") + 4], **flags)


class Index:
    """Where the pixels of a series lie. It needs no open file."""

    def __init__(self, series: Any) -> None:
        key = series.keyframe
        self.stored = key.dtype.newbyteorder(key.parent.byteorder)
        self.offset = None if series.is_multifile else series.dataoffset
        if self.offset is not None:
            self.file = key.parent.filehandle.path
            return
        self.pages = [
            (page.parent.filehandle.path, page.dataoffsets, page.databytecounts) for page in series
        ]
        # Axes: page, separate sample, depth, row, column, interleaved sample.
        self.shape = (len(self.pages), *key.shaped)
        self.tiled = key.is_tiled
        self.segment: tuple[int, ...]
        if self.tiled:
            self.segment = (1, 1, key.tiledepth, key.tilelength, key.tilewidth, key.shaped[-1])
        else:
            self.segment = (1, 1, 1, key.rowsperstrip, *key.shaped[-2:])
        self.grid = [-(-n // side) for n, side in zip(self.shape, self.segment, strict=True)]
        self.plain = (key.compression, key.predictor, key.fillorder) == (1, 1, 1) and (
            key.bitspersample == 8 * self.stored.itemsize
        )
        self.nodata = key.nodata
        self.decoder = partial(key.decode, jpegtables=key.jpegtables, jpegheader=key.jpegheader)

    def read(self, box: Box) -> np.ndarray:
        block = np.empty(box_shape(box), self.stored.newbyteorder("="))
        for at, inner, outer in pieces(box, self.segment):
            file, offsets, counts = self.pages[at[0]]
            number = int(np.ravel_multi_index(at[1:], self.grid[1:]))
            offset, count = offsets[number], counts[number]
            if not offset or not count:
                block[outer] = self.nodata
            elif self.plain and not self.tiled:
                with open(file, "rb") as stream:
                    block[outer] = self._read_strip(stream, offset, at, inner)
            elif self.tiled:
                block[outer] = self._decode(file, offset, count, number)[inner]
            else:
                decode = partial(self._decode, file, offset, count, number)
                block[outer] = SPILL.read((self, at), decode, inner)
        return block

    def _read_strip(self, stream: Any, offset: int, at: tuple[int, ...], box: Box) -> np.ndarray:
        rows = min(self.segment[3], self.shape[3] - at[3] * self.segment[3])
        return read_box(stream, offset, (1, 1, 1, rows, *self.segment[4:]), self.stored, box)

    def _decode(self, file: str, offset: int, count: int, number: int) -> np.ndarray:
        with open(file, "rb") as stream:
            stream.seek(offset)
            return self.decoder(stream.read(count), number)[0][None, None]


@lru_cache(maxsize=4)
def _indices(path: Path, stamp: tuple[int, ...], ome_only: bool) -> dict[tuple[int, int], Index]:
    """A file's series, parsed once in each process however often an array is unpickled."""
    with quiet(), open_tiff(path, ome_only) as tiff:
        return {
            (number, level): Index(each)
            for number, series in enumerate(tiff.series)
            for level, each in enumerate(series.levels)
            if all(page is not None for page in each)
        }


class TiffArray(LazyArray):
    """Level ``place[1]`` of series ``place[0]``."""

    def __init__(self, path: Path, series: Any, place: tuple[int, int], ome_only: bool) -> None:
        super().__init__(path, "TIFF", series.shape, series.dtype)
        self.place, self.ome_only, self.stamp = place, ome_only, file_stamp(path)

    def read(self, box: Box) -> np.ndarray:
        index = _indices(self.path, self.stamp, self.ome_only)[self.place]
        if index.offset is not None:
            with open(index.file, "rb") as stream:
                return read_box(stream, index.offset, self.shape, index.stored, box)
        # Apart from axes of length 1, the series' last axes are the page's.
        long = [(n, part) for n, part in zip(self.shape, box, strict=True) if n > 1]
        within: list[slice] = []
        for length in reversed(index.shape[1:]):
            n, part = long.pop() if length > 1 and long else (1, slice(0, 1))
            if n != length:
                return SPILL.read(index, partial(self._whole, index), box)
            within.insert(0, part)
        lengths = [n for n, _ in long]
        pages = np.arange(math.prod(lengths)).reshape(lengths)[tuple(part for _, part in long)]
        block = np.empty((pages.size, *box_shape(tuple(within))), self.dtype)
        for at, page in enumerate(pages.ravel().tolist()):
            block[at : at + 1] = index.read((slice(page, page + 1), *within))
        return block.reshape(box_shape(box))

    def _whole(self, index: Index) -> np.ndarray:
        """The only way to read a series whose declared shape cuts across its pages."""
        check_declared(self.shape, self.dtype, limit=MAX_WHOLE_BYTES)
        return index.read(as_box(..., index.shape)).reshape(self.shape)


class Expanded(LazyArray):
    """The colours (..., 3) of an array of indices into ``palette`` (entries, 3)."""

    def __init__(self, indices: LazyArray, palette: np.ndarray) -> None:
        super().__init__(indices.path, "TIFF", (*indices.shape, 3), palette.dtype)
        self.indices, self.palette = indices, palette

    def read(self, box: Box) -> np.ndarray:
        return self.palette[:, box[-1]][self.indices[box[:-1]]]
