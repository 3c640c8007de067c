"""Zarr 2 and 3: bare arrays, groups of arrays, and OME-Zarr.

The output is a copy of the source's folder in which the images are new arrays.
"""

import copy
import json
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from surenet.errors import InputError
from surenet.io import ngff
from surenet.io.boxes import Box, cover
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared, quiet
from surenet.io.formats import split_suffix
from surenet.io.image import Image, ImageFile, Request, Store
from surenet.io.lazy import LAZY_BYTES, LazyArray
from surenet.io.raw import stage

# Every block that touches a chunk rewrites all of it, so larger chunks are collected first.
DIRECT_CHUNK_BYTES = 2**23
NEW_CHUNK_SIDE = 512


@dataclass
class Native:
    """Paths within the folder: of the images, of their pyramids' groups, and of lower levels."""

    arrays: list[str] = field(default_factory=list)
    pyramids: list[str] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)


class ZarrArray(LazyArray):
    def __init__(self, path: Path, array: zarr.Array) -> None:
        super().__init__(path, "Zarr", array.shape, array.dtype)
        self.array = zarr.open_array(self.path / array.path, mode="r")

    def read(self, box: Box) -> np.ndarray:
        return np.asarray(self.array[box])


class Reordered:
    """A store whose axis ``i`` is axis ``order[i]`` of the blocks that it is given."""

    def __init__(self, store: Store, order: list[int]) -> None:
        self.store, self.order = store, order

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        self.store[tuple(box[axis] for axis in self.order)] = block.transpose(self.order)


def _walk(node: Any) -> Iterator[Any]:
    """Yield the arrays and the pyramids. Labels lie inside a pyramid, and so are passed over."""
    if isinstance(node, zarr.Array) or ngff.multiscale(node.attrs.asdict()):
        yield node
    else:
        for _, child in sorted(node.members(), key=lambda item: (len(item[0]), item[0])):
            yield from _walk(child)


def read(path: Path) -> ImageFile:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Group):
        root = zarr.open_group(path, mode="r", use_consolidated=False)
    nodes = list(_walk(root))
    # Arrays of one dimension in a group are coordinates.
    chosen = [node for node in nodes if isinstance(node, zarr.Group)] or [
        node for node in nodes if node is root or node.ndim > 1
    ]
    if not chosen:
        raise InputError("the Zarr group holds no image; give one that has an array of pixels")
    native = Native()
    file = ImageFile(path, "Zarr", [], native=native)
    array: Any
    for node in chosen:
        attributes = node.attrs.asdict()
        if isinstance(node, zarr.Group):
            array, *levels = (node[name] for name in ngff.level_paths(attributes))
            axes, calibration = ngff.describe(attributes, array.ndim)
            native.pyramids.append(node.path)
            native.levels += [level.path for level in levels]
            if "labels" in node:
                file.native_names.append("labels")
        else:
            array, calibration = node, attributes.pop("calibration", {})
            if not isinstance(calibration, dict):
                calibration = {}
            names = getattr(node.metadata, "dimension_names", None)
            axes = ngff.letters(names or attributes.pop("_ARRAY_DIMENSIONS", None))
        check_declared(array.shape, array.dtype)
        check_declared(array.chunks, array.dtype, limit=MAX_WHOLE_BYTES)
        name = node.path or split_suffix(path)[0]
        file.images.append(Image(ZarrArray(path, array), axes, name, calibration))
        native.arrays.append(array.path)
        if attributes:
            file.native_names.append("Zarr attributes")
    if native.levels:
        file.native_names.append("lower resolution levels")
    file.native_names += [f"array {node.path}" for node in nodes if node not in chosen]
    return file


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    wants_ome = split_suffix(path)[1].lower() == ".ome.zarr"
    with quiet():
        if request.native and (request.native.pyramids or not wants_ome):
            targets = _like_source(path, request)
        else:
            request.dropped += request.like.native_names
            targets = _new(path, request, wants_ome)
    stores: list[Store] = []
    staged = []
    for array, order in targets:
        store: Any = array
        unit = array.shards or array.chunks
        if math.prod(unit) * array.dtype.itemsize > DIRECT_CHUNK_BYTES:
            store = stage(path, request, array.shape, array.dtype)
            staged.append((array, store, unit))
        stores.append(Reordered(store, order))
    yield stores

    for array, store, unit in staged:
        for box in cover(array.shape, unit):
            array[box] = store[box]
    with quiet():
        root = zarr.open(path, mode="r+") if not request.native else _reconsolidated(path, request)
        if request.record:
            details = {"provenance": json.loads(request.provenance)} if request.provenance else {}
            root.attrs["surenet"] = {"history": request.history} | details


def _reconsolidated(path: Path, request: Request) -> Any:
    """Open the output, with its summary of all metadata renewed if the source has one."""
    source = zarr.open(request.like.path, mode="r")
    if isinstance(source, zarr.Group) and source.metadata.consolidated_metadata:
        zarr.consolidate_metadata(path)
    return zarr.open(path, mode="r+")


def _copy_tree(source: Path, target: Path, without: set[Path]) -> None:
    """Copy contents but not permissions, so that a read-only source gives an ordinary output."""
    if source in without:
        return
    if source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            _copy_tree(child, target / child.name, without)
    else:
        shutil.copyfile(source, target)


def _like_source(path: Path, request: Request) -> list[tuple[zarr.Array, list[int]]]:
    native, source = request.native, request.like.path.resolve()
    # The output may lie inside the source.
    without = {source / name for name in native.arrays + native.levels} | {path.parent.resolve()}
    _copy_tree(source, path, without)
    if native.levels:
        request.dropped.append("lower resolution levels")
    for name in native.pyramids:
        group = zarr.open_group(path / name, mode="r+", use_consolidated=False)
        group.attrs.put(ngff.top_level_only(copy.deepcopy(group.attrs.asdict())))
    targets = []
    for name, dtype in zip(native.arrays, request.dtypes, strict=True):
        old: Any = zarr.open_array(source / name, mode="r")
        layout: dict[str, Any]
        if old.metadata.zarr_format == 2:
            separator = old.metadata.dimension_separator
            layout = {"chunk_key_encoding": {"name": "v2", "separator": separator}}
        else:
            layout = {
                "chunk_key_encoding": old.metadata.chunk_key_encoding,
                "dimension_names": old.metadata.dimension_names,
            }
        # A shard is encoded whole, so a huge one would break the bound on memory.
        if old.shards and math.prod(old.shards) * dtype.itemsize <= LAZY_BYTES:
            layout["shards"] = old.shards
        new = zarr.create_array(
            path / name,
            shape=old.shape,
            dtype=dtype,
            chunks=old.chunks,
            compressors=old.compressors or None,
            fill_value=old.fill_value if np.can_cast(old.dtype, dtype) else 0,
            attributes=old.attrs.asdict(),
            zarr_format=old.metadata.zarr_format,
            **layout,
        )
        targets.append((new, list(range(new.ndim))))
    return targets


def _new(path: Path, request: Request, ome: bool) -> list[tuple[zarr.Array, list[int]]]:
    images = request.like.images
    if len(images) > 1:
        zarr.create_group(path, attributes=ngff.COLLECTION if ome else {})
    kept = ngff.KEPT if ome else [key for image in images for key in image.calibration]
    request.drop_all_but("axes", *kept)
    targets = []
    for index, (image, dtype) in enumerate(zip(images, request.dtypes, strict=True)):
        place = path / str(index) if len(images) > 1 else path
        axes, order = image.axes, list(range(image.data.ndim))
        attributes = {"calibration": image.calibration} if image.calibration else {}
        if ome:
            axes, order = ngff.arrange(image)
            if image.axes not in (None, axes):
                request.warnings.append(
                    f"axes {image.axes} are stored as {axes}, as OME-Zarr requires"
                )
            zarr.create_group(place, attributes=ngff.attributes(image, axes))
            place, attributes = place / "0", {}
        shape = tuple(image.data.shape[axis] for axis in order)
        chunks = tuple(
            min(length, NEW_CHUNK_SIDE) if letter in "YXS" else 1
            for length, letter in zip(shape, axes or "", strict=True)
        ) if axes and "Y" in axes else None  # fmt: skip
        array = zarr.create_array(
            place,
            shape=shape,
            dtype=dtype,
            chunks=chunks or "auto",
            dimension_names=list(axes.lower()) if axes else None,
            attributes=attributes,  # type: ignore[arg-type]
        )
        targets.append((array, order))
    return targets
