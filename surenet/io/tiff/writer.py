"""Writing TIFF. Plain pixels go straight into the file; compressed ones are collected first."""

import copy
import dataclasses
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from surenet.errors import InputError
from surenet.io import lazy, mosaic, pyramid
from surenet.io.boxes import cover
from surenet.io.failures import quiet
from surenet.io.formats import OME_TYPES
from surenet.io.image import Image, Request, Store
from surenet.io.picture import picture_axes
from surenet.io.raw import RawStore, stage
from surenet.io.tiff import exif, ome, tags
from surenet.io.tiff.series import Native, Series
from surenet.io.views import Position, Reordered

CLASSIC_BYTES = 2**32 - 2**27
BYTES_PER_DIRECTORY = 512
TILE = (512, 512)
KEPT = ("axes", "exif", "icc", "xmp", "dpi", "mosaic", "nodata", "levels")
OME_KEYS = ("spacing", "units", "frame_interval", "channel_names")


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    with quiet():
        native, dtypes = _plan(path, request)
        _choose_storage(native, request)
        page_tags, directories = exif.unpack_or_drop(request.like.exif, request.dropped)
    big = path.suffix.lower() in (".btf", ".tf8") or _size(native.series, dtypes) > CLASSIC_BYTES
    first = native.series[0]
    present = {tag[0] for tag in first.tags} | tags.REWRITTEN
    first.tags += [tag for tag in page_tags if tag[0] not in present]
    first.tags += exif.placeholders(directories, big) + tags.notes(request)
    plan = list(zip(native.series, dtypes, strict=True))
    settings = {"bigtiff": big, "byteorder": native.byteorder, "ome": False}

    stores: list[Any]
    if any(series.compression for series in native.series):
        stores = [stage(path, request, series.shape, dtype) for series, dtype in plan]
        yield _by_image(path, native.series, stores)
        with tifffile.TiffWriter(path, **settings) as writer:
            at = 0
            for series, store in zip(native.series, stores, strict=True):
                nodata, at = request.like.images[at].nodata, at + series.count
                below = 0 if series.levels_follow else len(series.levels)
                _write_compressed(writer, series, store, subifds=below or None)
                for level in _lower_levels(series):
                    above, store = store, stage(path, request, level.shape, store.dtype)
                    for box in cover(level.shape):
                        store[box] = pyramid.reduced(above, level.shape, box, nodata)
                    _write_compressed(writer, level, store, subfiletype=1)
    else:
        with tifffile.TiffWriter(path, **settings) as writer:
            offsets = [
                _write(writer, series, dtype, returnoffset=True)[0] for series, dtype in plan
            ]
        stores = [
            RawStore(path, series.shape, dtype.newbyteorder(native.byteorder), offset)
            for (series, dtype), offset in zip(plan, offsets, strict=True)
        ]
        yield _by_image(path, native.series, stores)
    if directories:
        exif.append(path, directories)


def _size(all_series: list[Series], dtypes: list[np.dtype]) -> float:
    """An upper bound on the file's size. LZW makes noise larger, by up to a half."""
    return sum(
        math.prod(series.shape) * dtype.itemsize * (1.5 if series.compression else 1)
        + math.prod(series.shape) // math.prod(series.page_shape) * BYTES_PER_DIRECTORY
        for top, dtype in zip(all_series, dtypes, strict=True)
        for series in (top, *_lower_levels(top))
    )


def _lower_levels(top: Series) -> Iterator[Series]:
    """The levels of a series' pyramid. In TIFF, only their rows and columns can be fewer."""
    options = top.options | {"description": None, "resolution": None, "iccprofile": None}
    kept = [tag for tag in top.tags if tag[0] in (tags.GDAL_NODATA, *tags.YCBCR)]
    for level in top.levels:
        pairs = zip(top.axes, top.shape, strict=True)
        shape = tuple(level[axis] if axis in "YX" else length for axis, length in pairs)
        page = shape[-len(top.page_shape) :]
        yield dataclasses.replace(top, shape=shape, options=options, page_shape=page, tags=kept)


def _choose_storage(native: Native, request: Request) -> None:
    """Either all series are compressed, page by page, or none is. A pyramid always is."""
    plain = any(
        series.shape[-len(series.page_shape) :] != series.page_shape or _is_deep(series)
        for series in native.series
    )
    pyramids = any(series.levels for series in native.series)
    if plain and pyramids:
        request.dropped.append("lower resolution levels")
    plain |= not pyramids and not all(series.compression for series in native.series)
    for series in native.series:
        series.compression = None if plain else series.compression or COMPRESSION.ADOBE_DEFLATE
        series.levels = [] if plain else series.levels
        series.levels_follow &= not native.ome


def _plan(path: Path, request: Request) -> tuple[Native, list[np.dtype]]:
    """The series to write, with their descriptions, and the type of each."""
    wants_ome = path.stem.lower().endswith(".ome")
    if request.native is None or (wants_ome and not request.native.ome):
        request.dropped += request.like.native_names
        native = _new(request, wants_ome)
        if request.first_frame:
            _take_tags(native, request.first_frame.native, request)
        return native, request.dtypes

    native = copy.deepcopy(request.native)
    request.dropped += native.dropped
    dtypes, at = [], 0
    for series in native.series:
        dtypes.append(request.dtypes[at])
        if request.dtypes[at] == request.like.images[at].data.dtype:
            series.tags += series.type_tags
        elif series.options.pop("colormap", None) is not None:
            series.options["photometric"] = PHOTOMETRIC.MINISBLACK
            request.dropped.append("look-up table")
        if native.imagej and series.options["planarconfig"] and dtypes[-1].itemsize > 2:
            request.warnings.append(f"ImageJ opens {dtypes[-1]} colour only through Bio-Formats")
        at += series.count
    if native.ome:
        if unfit := {dtype.name for dtype in dtypes} - set(OME_TYPES):
            raise InputError(f"OME-TIFF cannot hold {unfit.pop()} values; use --dtype float32")
        native.series[0].options["description"] = ome.rewrite(native.ome, native.series, dtypes)
    elif len({series.page_shape for series in native.series}) < len(native.series):
        # Without a description, pages that are alike would be read back as one series.
        for series in native.series:
            series.options["metadata"] = series.options["metadata"] or {"axes": series.axes}
    return native, dtypes


def _take_tags(stack: Native, frame: Native, request: Request) -> None:
    """Give a stack the tags of its first frame, without those that count the frame's planes."""
    (series,), (old,) = stack.series, frame.series
    stack.byteorder = frame.byteorder  # The tags are still in it.
    left_out = {tag[0] for tag in series.tags} | tags.IMAGEJ
    series.tags += [tag for tag in old.tags if tag[0] not in left_out]
    if series.options["metadata"] is not None and not frame.imagej:
        series.options["description"] = old.options["description"]
        series.options["metadata"] = (old.options["metadata"] or {}) | series.options["metadata"]
        request.carried("TIFF tags", "tifffile metadata")
    elif not old.options["description"]:
        request.carried("TIFF tags")


def _is_deep(series: Series) -> bool:
    """Whether the source's pages are volumes. They are written as planes."""
    return len(series.page_shape) > (3 if series.options["planarconfig"] else 2)


def _new(request: Request, wants_ome: bool) -> Native:
    """Describe images from another format: as OME if asked or calibrated, else as tifffile does."""
    images = request.like.images
    all_series = [_new_series(image, request.like.icc, wants_ome) for image in images]
    request.warnings += [
        f"axes {image.axes} are stored as {series.axes}, as OME-TIFF requires"
        for image, series in zip(images, all_series, strict=True)
        if series.order
    ]
    if wants_ome or any(key in image.calibration for image in images for key in OME_KEYS):
        try:
            description, lacks = ome.new(images, all_series, request.dtypes)
        except ValueError as error:
            if wants_ome:
                raise InputError(f"OME-TIFF cannot hold it ({error}); write a .tif") from error
        else:
            for series in all_series:
                series.options["metadata"] = None
            all_series[0].options["description"] = description
            request.drop_all_but(*KEPT, *set(OME_KEYS) - lacks)
            return Native(all_series)
    request.drop_all_but(*KEPT)
    return Native(all_series)


def _new_series(image: Image, icc: bytes | None, as_ome: bool) -> Series:
    shape, axes, order = image.data.shape, picture_axes(image) or "", None
    # OME keeps a name for each channel only if the channels are planes.
    fits = ("YX", "YXS") if "channel_names" in image.calibration else ("YX", "YXS", "YXC")
    if as_ome and {"Y", "X"} <= set(axes) and not axes.endswith(fits):
        order = sorted(range(len(axes)), key=lambda at: "YXS".find(axes[at]))
        shape, axes = tuple(shape[at] for at in order), "".join(axes[at] for at in order)
    options: dict[str, Any] = {
        # Unless told, tifffile takes any stack of 3 or 4 planes for colour.
        "photometric": "minisblack",
        "planarconfig": None,
        "iccprofile": icc,
        "software": "surenet",
        "metadata": {"axes": axes} if axes else {},
    }
    page = shape[-2:]
    if axes.endswith(("YXS", "YXC")) and shape[-1] > 1:
        page, samples, options["planarconfig"] = shape[-3:], shape[-1], "contig"
    elif axes.endswith("SYX") and shape[-3] > 1:
        page, samples, options["planarconfig"] = shape[-3:], shape[-3], "separate"
    if options["planarconfig"] and "S" in axes and samples <= 4:
        options["photometric"] = "rgb" if samples > 2 else "minisblack"
        options["extrasamples"] = ["unassalpha"] if samples != 3 else None
    if dpi := image.calibration.get("dpi"):
        options |= {"resolution": tuple(dpi), "resolutionunit": "inch"}
    series = Series(shape, axes.replace("R", "Q") or "QQQQYX"[-len(shape) :], options, page)
    series.order, series.levels = order, image.levels
    if image.mosaic:
        series.tags += mosaic.tiff_tags(image.mosaic)
    if image.nodata is not None:
        series.tags.append((tags.GDAL_NODATA, tags.ASCII, 0, repr(image.nodata), False))
    return series


def _by_image(path: Path, all_series: list[Series], stores: list[Any]) -> list[Store]:
    found: list[Store] = []
    for series, store in zip(all_series, stores, strict=True):
        if (axis := series.position_axis) is not None:
            found += [Position(path, store, axis, at) for at in range(series.count)]
        else:
            found.append(Reordered(store, series.order) if series.order else store)
    return found


def _write(writer: tifffile.TiffWriter, series: Series, dtype: np.dtype, **more: Any) -> Any:
    options = series.options | more
    if options["photometric"] == PHOTOMETRIC.YCBCR:
        options["subsampling"] = (1, 1)
    if len(series.shape) == 1:  # tifffile makes a row of it only if left to choose.
        options["photometric"] = None
    return writer.write(shape=series.shape, dtype=dtype, extratags=series.tags, **options)


def _write_compressed(writer: tifffile.TiffWriter, series: Series, store: Any, **more: Any) -> None:
    """Page by page, or tile by tile for a pyramid or a page that is too large for memory."""
    pages = store.reshape(
        (math.prod(store.shape) // math.prod(series.page_shape), *series.page_shape)
    )
    part, tile = [1, *series.page_shape], None
    if series.levels or math.prod(part) * store.dtype.itemsize > lazy.LAZY_BYTES // 2:
        tile = TILE
        separate = series.options["planarconfig"] in (tifffile.PLANARCONFIG.SEPARATE, "separate")
        part = [1, 1, *TILE] if separate else [1, *TILE, *series.page_shape[2:]]
    leading = 2 if tile and separate else 1
    parts = (pages[box][(0,) * leading] for box in cover(pages.shape, part))
    _write(
        writer,
        series,
        store.dtype,
        data=parts,
        tile=tile,
        compression=series.compression,
        predictor=store.dtype.kind != "f" and store.dtype.itemsize <= 4,
        buffersize=2**25,
        **more,
    )
