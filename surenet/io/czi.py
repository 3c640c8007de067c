"""Zeiss CZI, through pylibCZIrw. Each scene is an image, and the tiles of a scene are joined."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw import czi

from surenet.errors import InputError
from surenet.io.boxes import Box, box_shape
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.image import Image, ImageFile
from surenet.io.lazy import LazyArray
from surenet.io.scenes import SharedReader, calibration, scenes

# Block, view, illumination, rotation and phase, then the usual three.
AXES = "BVIRHTZC"
TYPES = {"Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4"}
TYPES |= {"Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4"}
CACHE_BYTES = 2**28


class Subblock(NamedTuple):
    """A stored rectangle of one plane. ``shrink`` is above 1 in the lower levels of a pyramid."""

    plane: dict[str, int]
    edges: tuple[int, int, int, int]
    """Top, left, bottom and right, in the coordinates that all scenes share."""
    shrink: float


def _open(path: str) -> czi.CziReader:
    return czi.CziReader(path, cache_options=czi.CacheOptions(max_memory_usage=CACHE_BYTES))


class CziArray(LazyArray):
    """The rectangle around some subblocks of one scene, with the axes AXES, Y, X and S."""

    def __init__(self, path: Path, reader: SharedReader, blocks: list[Subblock], kind: str) -> None:
        self.reader, self.pixel_type, self.scene = reader, kind, blocks[0].plane.get("S")
        self.indices = [sorted({block.plane.get(axis, 0) for block in blocks}) for axis in AXES]
        edges = np.unique([block.edges for block in blocks], axis=0)
        self.top, self.left = edges[:, :2].min(0).tolist()
        self.tiles = edges - [self.top, self.left] * 2
        size = (*self.tiles[:, 2:].max(0), 3 if kind.startswith("Bgr") else 1)
        super().__init__(path, "CZI", (*map(len, self.indices), *size), np.dtype(TYPES[kind]))

    def read(self, box: Box) -> np.ndarray:
        *planes, rows, columns, samples = box
        block = np.empty(box_shape(box), self.dtype)
        region = self.left + columns.start, self.top + rows.start, *block.shape[-3:-1][::-1]
        wanted = [indices[part] for indices, part in zip(self.indices, planes, strict=True)]
        with self.reader.borrow() as reader:
            for at in np.ndindex(block.shape[:-3]):
                plane = {axis: own[i] for axis, own, i in zip(AXES, wanted, at, strict=True)}
                stored = reader.read(region, plane, self.scene, pixel_type=self.pixel_type)
                block[at] = stored[..., ::-1][..., samples]  # Blue is stored first.
        return block


class Uncovered(LazyArray):
    """Where no tile of a scene lies."""

    def __init__(self, scene: CziArray) -> None:
        super().__init__(scene.path, "CZI", scene.shape, np.dtype(bool))
        self.tiles = scene.tiles

    def read(self, box: Box) -> np.ndarray:
        rows, columns = box[-3:-1]
        gaps = np.ones(box_shape((rows, columns)), bool)
        tiles = np.clip(self.tiles - [rows.start, columns.start] * 2, 0, gaps.shape * 2)
        for top, left, bottom, right in tiles[(tiles[:, 2:] > tiles[:, :2]).all(1)]:
            gaps[top:bottom, left:right] = False
        return np.broadcast_to(gaps[..., None], box_shape(box)).copy()


def read(path: Path) -> ImageFile:
    shared = SharedReader(_open, path)
    with shared.borrow() as reader:
        groups = _subblocks(reader)
        metadata = ElementTree.fromstring(reader.raw_metadata)
    file = ImageFile(path, "CZI", [], native_names=["other CZI metadata and attachments"])
    for (scene, kind), blocks in sorted(groups.items()):
        full = [block for block in blocks if block.shrink == 1]
        if kind not in TYPES or not full:
            raise InputError(
                f"its pixels ({kind}) are complex or stored at another scale; export OME-TIFF"
            )
        data = CziArray(path, shared, full, kind)
        check_declared(data.shape, data.dtype)
        largest = (data.tiles[:, 2:] - data.tiles[:, :2]).max(0).tolist()
        check_declared(largest, data.dtype, limit=MAX_WHOLE_BYTES)
        named = metadata.find(f".//Dimensions/S/Scenes/Scene[@Index='{scene}'][@Name]")
        name = f"{path.stem} S{scene + 1}" if named is None else named.attrib["Name"]
        image = Image(data, None, name, _calibration(metadata, data.indices[-1]))
        image.levels = _levels(blocks, data.shape[-3:-1])
        if len(data.tiles) > 1:
            image.mask = Uncovered(data)
            if (data.tiles[:, 2:] - data.tiles[:, :2]).prod(1).sum() > math.prod(data.shape[-3:-1]):
                file.warnings = ["the tiles are joined; where they overlap, the top one is kept"]
        file.images += scenes(image, AXES + "YXS")
    return file


def _subblocks(reader: czi.CziReader) -> dict[tuple[int, str], list[Subblock]]:
    """By scene and by type of pixel, because channels may differ in it."""
    groups = defaultdict(list)
    last: list[Any] = []

    def add(_: int, info: Any) -> bool:
        place, plane = info.logicalRect, info.coordinate.to_dict()
        edges = place.y, place.x, place.y + place.h, place.x + place.w
        block = Subblock(plane, edges, place.w / info.physicalSize.w)
        groups[plane.get("S", 0), info.pixelType.name].append(block)
        if block.shrink == 1:
            last[:] = (place.x, place.y, 1, 1), plane, plane.get("S"), None, info.pixelType.name
        return True

    reader.enumerate_subblocks(add)
    if last and last[-1] in TYPES:
        reader.read(*last)  # So that a file that is cut short fails now, not after hours of work.
    return groups


def _levels(blocks: list[Subblock], size: tuple[int, ...]) -> list[dict[str, int]]:
    """As many levels, each half the last, as reach the smallest that the file holds."""
    count = round(math.log2(max(block.shrink for block in blocks)))
    return [
        {axis: math.ceil(length / 2**level) for axis, length in zip("YX", size, strict=True)}
        for level in range(1, count + 1)
    ]


def _calibration(metadata: ElementTree.Element, channels: list[int]) -> dict[str, Any]:
    def number(place: str) -> float:
        return float(metadata.findtext(place) or 0)

    sizes = {
        axis: 1e6 * number(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "ZYX"
    }
    dimensions = "Metadata/Information/Image/Dimensions"
    interval = number(f"{dimensions}/T/Positions/Interval/Increment")
    times = (metadata.findtext(f"{dimensions}/T/Positions/List/Offsets") or "").split()
    if len(times) > 1:
        interval = (float(times[-1]) - float(times[0])) / (len(times) - 1)
    names = dict(enumerate(metadata.findall(f"{dimensions}/Channels/Channel")))
    return calibration(
        sizes, interval, [names[at].get("Name", "") if at in names else "" for at in channels]
    )
