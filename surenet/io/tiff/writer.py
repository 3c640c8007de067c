"""Writing TIFF. Plain pixels go straight into the file; compressed ones are collected first."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from surenet.errors import InputError
from surenet.io import lazy, mosaic
from surenet.io.boxes import cover
from surenet.io.failures import quiet
from surenet.io.formats import OME_TYPES
from surenet.io.image import Image, Request, Store
from surenet.io.picture import picture_axes
from surenet.io.raw import RawStore, stage
from surenet.io.tiff import exif, ome, tags
from surenet.io.tiff.blocks import Position
from surenet.io.tiff.series import Native, Series

CLASSIC_BYTES = 2**32 - 2**27
BYTES_PER_DIRECTORY = 512
TILE = (512, 512)
BYTE = 1
KEPT = ("axes", "exif", "icc", "xmp", "dpi", "mosaic", "nodata")
OME_KEYS = ("spacing", "units", "frame_interval", "channel_names")


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    with quiet():
        native, dtypes = _plan(path, request)
        page_tags, directories = _exif(request)
    big = path.suffix.lower() in (".btf", ".tf8") or _size(native.series, dtypes) > CLASSIC_BYTES
    first = native.series[0]
    present = {tag[0] for tag in first.tags} | tags.REWRITTEN
    first.tags += [tag for tag in page_tags if tag[0] not in present]
    first.tags += exif.placeholders(directories, big)
    if request.like.xmp:
        first.tags.append((tags.XMP, BYTE, len(request.like.xmp), request.like.xmp, True))
    if request.record:
        first.tags.append((tags.HISTORY, tags.ASCII, 0, request.record.encode(), True))
    plan = list(zip(native.series, dtypes, strict=True))
    settings = {"bigtiff": big, "byteorder": native.byteorder, "ome": False}

    stores: list[Any]
    if any(series.compression for series in native.series):
        stores = [stage(path, request, series.shape, dtype) for series, dtype in plan]
        yield _by_image(path, native.series, stores)
        with tifffile.TiffWriter(path, **settings) as writer:
            for series, store in zip(native.series, stores, strict=True):
                _write_compressed(writer, series, store)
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
        for series, dtype in zip(all_series, dtypes, strict=True)
    )


def _exif(request: Request) -> tuple[list[Any], exif.Directories]:
    try:
        return exif.unpack(request.like.exif) if request.like.exif else ([], {})
    except exif.DAMAGE:
        request.dropped.append("EXIF (damaged)")
        return [], {}


def _plan(path: Path, request: Request) -> tuple[Native, list[np.dtype]]:
    """The series to write, with their descriptions, and the type of each."""
    wants_ome = path.stem.lower().endswith(".ome")
    if request.native is None or (wants_ome and not request.native.ome):
        request.dropped += request.like.native_names
        return _new(request, wants_ome), request.dtypes

    native: Native = copy.deepcopy(request.native)
    request.dropped += native.dropped
    dtypes, at = [], 0
    for series in native.series:
        dtypes.append(request.dtypes[at])
        if request.dtypes[at] == request.like.images[at].data.dtype:
            series.tags += series.type_tags
        elif series.options.pop("colormap", None) is not None:
            series.options["photometric"] = PHOTOMETRIC.MINISBLACK
            request.dropped.append("look-up table")
        if series.shape[-len(series.page_shape) :] != series.page_shape or _is_deep(series):
            series.compression = None
        at += series.count
    if not all(series.compression for series in native.series):
        for series in native.series:
            series.compression = None
    if native.ome:
        if unfit := {dtype.name for dtype in dtypes} - set(OME_TYPES):
            raise InputError(f"OME-TIFF cannot hold {unfit.pop()} values; use --dtype float32")
        native.series[0].options["description"] = ome.rewrite(native.ome, native.series, dtypes)
    elif len({series.page_shape for series in native.series}) < len(native.series):
        # Without a description, pages that are alike would be read back as one series.
        for series in native.series:
            series.options["metadata"] = series.options["metadata"] or {"axes": series.axes}
    return native, dtypes


def _is_deep(series: Series) -> bool:
    """Whether the source's pages are volumes. They are written as planes."""
    return len(series.page_shape) > (3 if series.options["planarconfig"] else 2)


def _new(request: Request, wants_ome: bool) -> Native:
    """Describe images from another format: as OME if asked or calibrated, else as tifffile does."""
    images = request.like.images
    all_series = [_new_series(image, request.like.icc) for image in images]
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


def _new_series(image: Image, icc: bytes | None) -> Series:
    shape, axes = image.data.shape, picture_axes(image) or ""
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
    if image.mosaic:
        series.tags += mosaic.tiff_tags(image.mosaic)
    if image.nodata is not None:
        series.tags.append((tags.GDAL_NODATA, tags.ASCII, 0, repr(image.nodata), False))
    return series


def _by_image(path: Path, all_series: list[Series], stores: list[Any]) -> list[Store]:
    return [
        store if series.position_axis is None else Position(path, store, series.position_axis, at)
        for series, store in zip(all_series, stores, strict=True)
        for at in range(series.count)
    ]


def _write(writer: tifffile.TiffWriter, series: Series, dtype: np.dtype, **more: Any) -> Any:
    options = series.options | more
    if options["photometric"] == PHOTOMETRIC.YCBCR:
        options["subsampling"] = (1, 1)
    if len(series.shape) == 1:  # tifffile makes a row of it only if left to choose.
        options["photometric"] = None
    return writer.write(shape=series.shape, dtype=dtype, extratags=series.tags, **options)


def _write_compressed(writer: tifffile.TiffWriter, series: Series, store: Any) -> None:
    """Page by page, or tile by tile where a page is too large for memory."""
    pages = store.reshape(
        (math.prod(store.shape) // math.prod(series.page_shape), *series.page_shape)
    )
    part, tile = [1, *series.page_shape], None
    if math.prod(part) * store.dtype.itemsize > lazy.LAZY_BYTES // 2:
        tile = TILE
        separate = series.options["planarconfig"] == tifffile.PLANARCONFIG.SEPARATE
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
    )
