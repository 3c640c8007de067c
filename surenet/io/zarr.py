"""Zarr 2 and 3: bare arrays, groups of arrays, and OME-Zarr.

The output is a copy of the source's folder in which the images are new arrays.
"""

import base64
import json
import math
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from surenet.errors import InputError
from surenet.io import ngff, pyramid, roles
from surenet.io.boxes import Box, cover
from surenet.io.failures import MAX_WHOLE_BYTES, check_declared, quiet
from surenet.io.formats import split_suffix
from surenet.io.image import Image, ImageFile, Request, Store
from surenet.io.lazy import LAZY_BYTES, LazyArray
from surenet.io.nodata import stated_nodata, usable_nodata
from surenet.io.raw import stage
from surenet.io.views import Merged, Reordered

# Every block that touches a chunk rewrites all of it, so larger chunks are collected first.
DIRECT_CHUNK_BYTES = 2**23
NEW_CHUNK_SIDE = 512
FILL = "_FillValue"


@dataclass
class Native:
    """For each image, the paths within the folder of its array and of its lower levels."""

    levels: list[list[str]] = field(default_factory=list)
    is_ome: bool = False


class ZarrArray(LazyArray):
    def __init__(self, path: Path, array: zarr.Array) -> None:
        super().__init__(path, "Zarr", array.shape, array.dtype)
        self.array = zarr.open_array(self.path / array.path, mode="r")

    def read(self, box: Box) -> np.ndarray:
        return np.asarray(self.array[box])


def _walk(node: Any) -> Iterator[Any]:
    """Yield the arrays and the groups with pyramids, but nothing inside those."""
    if isinstance(node, zarr.Array) or ngff.multiscales(node.attrs.asdict()):
        yield node
    else:
        for _, child in sorted(node.members(), key=lambda item: (len(item[0]), item[0])):
            yield from _walk(child)


def _choose(nodes: list[Any]) -> list[Any]:
    """The pyramids, or else the arrays, that hold neither labels nor coordinates."""
    groups: list[Any] = [node for node in nodes if isinstance(node, zarr.Group)]
    # xarray names the coordinates that have more than one dimension.
    stated = " ".join(
        str(node.attrs.get(k, "")) for node in nodes for k in ("coordinates", "bounds")
    )
    return [
        node
        for node in groups or nodes
        if not ngff.is_labels(node.attrs.asdict())
        and not roles.names_labels(node.path)
        and (
            groups
            or not node.path
            or (roles.is_image(node) and node.basename not in stated.split())
        )
    ]


def read(path: Path) -> ImageFile:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Group):
        root = zarr.open_group(path, mode="r", use_consolidated=False)
    nodes = list(_walk(root))
    if not (chosen := _choose(nodes)):
        raise InputError("it holds no image, only labels or coordinates; give an array of pixels")
    native = Native(is_ome=isinstance(chosen[0], zarr.Group))
    file = ImageFile(path, "Zarr", [], native=native)
    for node in chosen:
        name = node.path or split_suffix(path)[0]
        if native.is_ome:
            _read_pyramids(file, node, name)
        else:
            _read_array(file, node, name)
    taken = {node.path for node in chosen}
    file.native_names += [f"array {node.path}" for node in nodes if node.path not in taken]
    file.skipped = [
        roles.taken_for_labels(node.path)
        for node in nodes
        if roles.names_labels(node.path) and (isinstance(node, zarr.Group) or roles.is_image(node))
    ]
    if isinstance(made := root.attrs.get("surenet"), dict):
        file.record = json.dumps(made.get("provenance"))
    return file


def _add_image(file: ImageFile, array: Any, name: str) -> Image:
    check_declared(array.shape, array.dtype)
    check_declared(array.chunks, array.dtype, limit=MAX_WHOLE_BYTES)
    image = Image(ZarrArray(file.path, array), name=name)
    attributes, fill = array.attrs.asdict(), array.fill_value
    # xarray keeps its mark as the fill value in Zarr 2, and in Zarr 3 encodes that of floats.
    if "_ARRAY_DIMENSIONS" in attributes and fill is not None and not file.native.is_ome:
        attributes.setdefault(FILL, fill)
    elif isinstance(attributes.get(FILL), str) and attributes[FILL].endswith("="):
        (attributes[FILL],) = struct.unpack("<d", base64.b64decode(attributes[FILL]))
    image.nodata = stated_nodata(attributes, fill, array.dtype)
    file.images.append(image)
    file.native.levels.append([array.path])
    return image


def _read_array(file: ImageFile, array: Any, name: str) -> None:
    image, attributes = _add_image(file, array, name), array.attrs.asdict()
    if isinstance(attributes.get("calibration"), dict):
        image.calibration = attributes.pop("calibration")
    names = getattr(array.metadata, "dimension_names", None)
    image.axes = ngff.letters(names or attributes.pop("_ARRAY_DIMENSIONS", None))
    if attributes:
        file.native_names.append("Zarr attributes")


def _read_pyramids(file: ImageFile, group: Any, name: str) -> None:
    attributes = group.attrs.asdict()
    known: dict[str, list[str]] = {}  # Pyramids that share an array are levels of one image.
    for described in ngff.multiscales(attributes):
        top, *lower = (group[level["path"]] for level in described["datasets"])
        if top.path not in known:
            image = _add_image(file, top, name)
            image.axes, image.calibration = ngff.describe(attributes, described, top.ndim)
            if image.axes:
                image.levels = [dict(zip(image.axes, each.shape, strict=True)) for each in lower]
            known[top.path] = file.native.levels[-1]
        for level in lower:
            if level.ndim != top.ndim or min(np.subtract(top.shape, level.shape)) < 0:
                raise InputError(f"level {level.path} is larger than the first; export it again")
            if level.path not in known:
                known[level.path] = known[top.path]
                known[top.path].append(level.path)
    file.native_names += [*(["labels"] if "labels" in group else []), "Zarr attributes"]


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    wants_ome = split_suffix(path)[1].lower() == ".ome.zarr"
    copies = request.native and (request.native.is_ome or not wants_ome)
    with quiet():
        if copies:
            pyramids = _like_source(path, request)
        else:
            request.dropped += request.like.native_names
            pyramids = _new(path, request, wants_ome)
    stores: list[Any] = [
        stage(path, request, top.shape, top.dtype)
        if math.prod(_unit(top)) * top.dtype.itemsize > DIRECT_CHUNK_BYTES
        else top
        for top, *_ in pyramids
    ]
    images = request.like.images
    yield list(map(_arranged, images, stores)) if wants_ome and not copies else stores

    for image, store, (top, *lower) in zip(images, stores, pyramids, strict=True):
        if store is not top:
            for box in cover(top.shape, _unit(top)):
                top[box] = store[box]
        built = [top]
        for level in lower:
            above = next(x for x in built[::-1] if min(np.subtract(x.shape, level.shape)) >= 0)
            for box in cover(level.shape, _unit(level)):
                level[box] = pyramid.reduced(above, level.shape, box, image.nodata)
            built.append(level)
    with quiet():
        root = _reconsolidated(path, request) if copies else zarr.open(path, mode="r+")
        if request.record:
            details = {"provenance": json.loads(request.provenance)} if request.provenance else {}
            root.attrs["surenet"] = {"history": request.history} | details


def _unit(array: zarr.Array) -> tuple[int, ...]:
    """The shape that is encoded at once."""
    return array.shards or array.chunks


def _arranged(image: Image, store: Any) -> Store:
    """A store for blocks with the image's axes, given one with OME-Zarr's."""
    axes, order = ngff.arrange(image)
    if "S" in axes:
        store = Merged(store, axes.index("C"), image.data.shape[order[axes.index("S")]])
    return Reordered(store, order)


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


def _like_source(path: Path, request: Request) -> list[list[zarr.Array]]:
    """A copy of the source, with an empty array for each level of each image."""
    levels, source = request.native.levels, request.like.path.resolve()
    # The output may lie inside the source.
    without = {source / name for names in levels for name in names} | {path.parent.resolve()}
    _copy_tree(source, path, without)
    return [
        [_like_array(source / name, path / name, dtype, image.nodata) for name in names]
        for names, image, dtype in zip(levels, request.like.images, request.dtypes, strict=True)
    ]


def _like_array(source: Path, path: Path, dtype: np.dtype, nodata: float | None) -> zarr.Array:
    old: Any = zarr.open_array(source, mode="r")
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
    attributes, fill = old.attrs.asdict(), old.fill_value
    if FILL in attributes and old.metadata.zarr_format == 3 and old.dtype.kind != dtype.kind:
        del attributes[FILL]
        attributes |= _fill_attribute(nodata, dtype)
    return zarr.create_array(
        path,
        shape=old.shape,
        dtype=dtype,
        chunks=old.chunks,
        compressors=old.compressors or None,
        fill_value=fill if np.can_cast(old.dtype, dtype) else usable_nodata(fill, dtype),
        attributes=attributes,
        zarr_format=old.metadata.zarr_format,
        **layout,
    )


def _fill_attribute(nodata: float | None, dtype: np.dtype) -> dict[str, Any]:
    """The no-data value as xarray reads it from Zarr 3."""
    if nodata is None:
        return {}
    encoded = base64.b64encode(struct.pack("<d", nodata)).decode()
    return {FILL: encoded if dtype.kind == "f" else int(nodata)}


def _new(path: Path, request: Request, ome: bool) -> list[list[zarr.Array]]:
    images = request.like.images
    if len(images) > 1:
        zarr.create_group(path, attributes=ngff.COLLECTION if ome else {})
    kept = ngff.KEPT if ome else [key for image in images for key in image.calibration]
    request.drop_all_but("axes", "nodata", *kept)
    pyramids = []
    for index, (image, dtype) in enumerate(zip(images, request.dtypes, strict=True)):
        place = path / str(index) if len(images) > 1 else path
        axes, shapes, places = image.axes, [image.data.shape], [place]
        attributes = _fill_attribute(image.nodata, dtype)
        if request.first_frame and not ome and not request.first_frame.native.is_ome:
            ((name,),) = request.first_frame.native.levels
            own = zarr.open_array(request.first_frame.path / name, mode="r").attrs.asdict()
            attributes |= {k: v for k, v in own.items() if k not in (FILL, "_ARRAY_DIMENSIONS")}
            request.carried("Zarr attributes")
        if ome:
            axes, shapes = _ome_shapes(image)
            if image.axes not in (None, axes):
                request.warnings.append(
                    f"axes {image.axes} are stored as {axes}, as OME-Zarr requires"
                )
            described = ngff.attributes(image, axes, shapes)
            if "channel_names" in image.calibration and "omero" not in described["ome"]:
                request.dropped.append("channel names")
            zarr.create_group(place, attributes=described)
            places = [place / str(level) for level in range(len(shapes))]
        elif image.calibration:
            attributes["calibration"] = image.calibration
        levels = zip(places, shapes, strict=True)
        pyramids.append([_new_array(*level, dtype, axes, attributes) for level in levels])
    return pyramids


def _ome_shapes(image: Image) -> tuple[str, list[tuple[int, ...]]]:
    """The axes of an image in OME-Zarr, and the shape of each of its levels."""
    axes, order = ngff.arrange(image)
    lengths = {axis: image.data.shape[at] for axis, at in zip(axes, order, strict=True)}
    if "S" in lengths:
        lengths["C"] *= lengths.pop("S")
    return "".join(lengths), [
        tuple(level.get(axis, length) for axis, length in lengths.items())
        for level in ({}, *image.levels)
    ]


def _new_array(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, axes: str | None, attributes: dict
) -> zarr.Array:
    chunks: Any = "auto"
    if axes and "Y" in axes:
        pairs = zip(shape, axes, strict=True)
        chunks = tuple(min(n, NEW_CHUNK_SIDE) if axis in "YXS" else 1 for n, axis in pairs)
    names = list(axes.lower()) if axes else None
    return zarr.create_array(
        path, shape=shape, dtype=dtype, chunks=chunks, dimension_names=names, attributes=attributes
    )
