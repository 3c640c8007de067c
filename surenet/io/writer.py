"""Writing a file of any format, atomically."""

import dataclasses
import json
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from surenet.errors import InputError, SurenetWarning
from surenet.io.boxes import cover
from surenet.io.failures import naming
from surenet.io.formats import Format, PathLike, format_of, split_suffix
from surenet.io.image import Image, ImageFile, Request
from surenet.io.lazy import LazyArray
from surenet.io.sink import Sink
from surenet.utils.atomic import Batch, check_free, writing

ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")
MOST_LIMITED = 0.1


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
) -> Iterator[list[Sink]]:
    """Yield a sink for each image of ``like``, and write the file when all have been filled.

    The suffix chooses the format, and ``dtype=None`` keeps each image's type. What the format
    cannot hold is refused on entry. After any exception the path is as it was before.
    With a ``batch``, the file appears when that ends, and the batch decides on overwriting.
    """
    path = Path(path)
    format = format_of(path)
    if not format.dtypes:
        raise InputError(f"{path}: this format is only read; write a {format.becomes} file")
    module = format.module(path)
    same = like.format == format.name
    request = Request(
        like,
        [
            np.dtype(np.dtype(image.data.dtype if dtype is None else dtype).name)
            for image in like.images
        ],
        # A file name that is not valid Unicode must not stop its image from being written.
        history.encode(errors="backslashreplace").decode(),
        like.native if same else None,
        [] if same else list(like.native_names),
        provenance=json.dumps(provenance) if provenance else "",
    )
    with ExitStack() as stack:
        batch = batch or stack.enter_context(Batch(overwrite))
        check_output(path, request.dtypes, batch.overwrite)
        check_free(path, batch.overwrite)
        _check_widening(path, format, request)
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
            _check_brightness(path, format, like, sinks)
            with naming(path), writing(path):
                unfinished.close()
        # Another program may have put a folder of its own there during the work.
        check_output(path, request.dtypes, batch.overwrite)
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


def check_output(path: Path, dtypes: list[np.dtype], overwrite: bool) -> None:
    """Refuse a path that is taken, or whose format cannot hold an image of each type."""
    format = format_of(path)
    with naming(path):
        _check_fits(format, dtypes, split_suffix(path)[1])
        _check_target(path, format, overwrite)


def warn_of(path: Path, request: Request, sinks: list[Sink]) -> None:
    """Warn of all that was changed or left out."""
    for message in _remarks(request, sinks):
        warnings.warn(f"{path}: {message}", SurenetWarning, stacklevel=4)


def _check_widening(path: Path, format: Format, request: Request) -> None:
    """Values are never rescaled, and a viewer takes the top of a picture's type for white."""
    if format.name == "PNG" or request.like.format == "JPEG":
        for image, dtype in zip(request.like.images, request.dtypes, strict=True):
            if (image.data.dtype, dtype) == (np.uint8, np.uint16):
                raise InputError(
                    f"{path}: 8-bit values would look black in 16 bits; "
                    "leave out --dtype, or write a .tif with --dtype float32"
                )


def _check_brightness(path: Path, format: Format, like: ImageFile, sinks: list[Sink]) -> None:
    """Refuse a picture that its narrow type has turned white or black."""
    if format.name not in ("PNG", "JPEG"):
        return
    (sink,), (image,) = sinks, like.images
    black = image.data.dtype.kind == "f" and sink.peak == 1  # Floats that run from 0 to 1.
    if black or sink.limited > MOST_LIMITED * math.prod(sink.shape):
        raise InputError(
            f"{path}: the values do not fit {sink.dtype}, so the picture would be "
            f"{'black' if black else 'burnt out'}; write a .tif without --dtype"
        )


def _check_fits(format: Format, dtypes: list[np.dtype], suffix: str) -> None:
    if len(dtypes) > 1 and not format.several_images:
        raise InputError(f"{format.name} holds one image, not {len(dtypes)}; write a .tif")
    for dtype in dtypes:
        if dtype.name not in format.dtypes:
            raise InputError(
                f"a {suffix} file cannot hold {dtype} values; "
                f"write a .tif, or choose --dtype from {', '.join(format.dtypes)}"
            )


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
