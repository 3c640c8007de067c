"""Writing a file of any format, atomically."""

import dataclasses
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from surenet.errors import InputError, SurenetWarning
from surenet.io import copying
from surenet.io.boxes import cover
from surenet.io.failures import naming
from surenet.io.fitness import check_fits, default_type
from surenet.io.formats import Format, PathLike, format_of, split_suffix
from surenet.io.image import Image, ImageFile, Request
from surenet.io.lazy import LazyArray
from surenet.io.sink import MOST_DRIFT, Sink
from surenet.utils.atomic import Batch, check_free, writing

ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")


@contextmanager
def create(
    path: PathLike,
    *,
    like: ImageFile,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    history: str = "",
    provenance: dict[str, Any] | None = None,
    batch: Batch | None = None,
    error: float = 0.0,
) -> Iterator[list[Sink]]:
    """Yield a sink for each image of ``like``, and write the file when all have been filled.

    The suffix chooses the format, and ``dtype=None`` keeps each image's type, or widens it if
    the format lacks it. What the format cannot hold is refused on entry. After any exception the
    path is as it was before. With a ``batch``, the file appears when that ends, and the batch
    decides on overwriting. ``error`` is that of ``Request``.
    """
    path = Path(path)
    format = format_of(path)
    dtypes = check_output(path, like, dtype, batch.overwrite if batch else overwrite)
    module = format.module(path)
    same = like.format == format.name
    exif, xmp = like.exif and copying.exif(like.exif), like.xmp and copying.xmp(like.xmp)
    request = Request(
        dataclasses.replace(like, exif=exif, xmp=xmp),
        dtypes,
        # A file name that is not valid Unicode must not stop its image from being written.
        history.encode(errors="backslashreplace").decode(),
        like.native if same else None,
        [] if same else list(like.native_names),
        provenance=json.dumps(provenance) if provenance else "",
        first_frame=like.native if like.frames and like.native.format == format.name else None,
        error=error,
    )
    if like.xmp and not xmp:
        request.dropped.append("XMP (damaged)")
    request.warnings += [
        f"{image.data.dtype} values are stored as {own}, as the format requires"
        for image, own in zip(like.images, dtypes, strict=True)
        if dtype is None and own.name != image.data.dtype.name
    ]
    with ExitStack() as stack:
        batch = batch or stack.enter_context(Batch(overwrite))
        check_free(path, batch.overwrite)
        with ExitStack() as unfinished:
            with naming(path), writing(path):
                stores = unfinished.enter_context(module.create(batch.scratch(path), request))
            sinks = [
                Sink(path, *parts)
                for parts in zip(stores, like.images, request.dtypes, strict=True)
            ]
            yield sinks
            for sink in sinks:
                sink.check_full()
            with naming(path), writing(path):
                unfinished.close()
        # Another program may have put a folder of its own there during the work.
        with naming(path):
            _check_target(path, format, batch.overwrite)
    warn_of(path, request, sinks)


def write(
    path: PathLike,
    array: np.ndarray | LazyArray,
    *,
    axes: str | None = None,
    like: ImageFile | None = None,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
) -> None:
    """Write one array. With ``like``, it takes the place, and by default the type, of its image."""
    if 0 in array.shape or not array.shape:
        raise InputError(f"{path}: the array is empty (shape {array.shape}); give an image")
    if axes is not None and len(axes) != array.ndim:
        raise InputError(f"{path}: axes {axes} do not fit shape {array.shape}; give one for each")
    if like is None:
        like = ImageFile(Path(path), "", [Image(array, axes)])
    elif (shapes := [image.data.shape for image in like.images]) != [array.shape]:
        raise InputError(
            f"{path}: shape {array.shape} is not that of {like.path}, {shapes}; leave out like"
        )
    elif axes is not None:
        like = dataclasses.replace(like, images=[dataclasses.replace(like.images[0], axes=axes)])
    with create(path, like=like, dtype=dtype, overwrite=overwrite) as (sink,):
        for box in cover(array.shape):
            sink[box] = array[box]


def check_output(
    path: Path, like: ImageFile, dtype: DTypeLike | None, overwrite: bool
) -> list[np.dtype]:
    """Refuse a path that is taken, or whose format cannot hold ``like``. Give each image's type."""
    format = format_of(path)
    dtypes = [
        default_type(format, like, image.data.dtype)
        if dtype is None
        else np.dtype(np.dtype(dtype).name)
        for image in like.images
    ]
    with naming(path):
        check_fits(format, split_suffix(path)[1], like, dtypes)
        _check_target(path, format, overwrite)
    return dtypes


def warn_of(path: Path, request: Request, sinks: list[Sink]) -> None:
    """Warn of all that was changed or left out."""
    for message in _remarks(request, sinks):
        warnings.warn(f"{path}: {message}", SurenetWarning, stacklevel=4)


def _check_target(path: Path, format: Format, overwrite: bool) -> None:
    if not os.path.lexists(path):
        return
    if format.name != "Zarr":
        if path.is_dir():
            raise InputError("this is a folder, which is never replaced; choose another name")
    elif not path.is_dir() or (
        any(path.iterdir()) and not any((path / name).exists() for name in ZARR_MARKERS)
    ):
        raise InputError("this exists and is not Zarr, so it is not replaced; choose another name")
    if not overwrite:
        raise InputError("the output exists; choose another name, or pass --overwrite")


def _remarks(request: Request, sinks: list[Sink]) -> Iterator[str]:
    yield from dict.fromkeys(request.warnings)
    if request.dropped:
        yield f"not carried over: {', '.join(dict.fromkeys(request.dropped))}"
    for sink in sinks:
        if sink.limited:
            yield (
                f"{sink.limited:,} values lay outside the range of {sink.dtype} and were limited "
                "to it; choose a wider --dtype to keep them"
            )
        if abs(sink.drift) > MOST_DRIFT * sink.total:
            yield (
                f"rounding to {sink.dtype} changes the total by {sink.drift / sink.total:+.0%}; "
                "write a .tif with --dtype float32 to keep it"
            )
