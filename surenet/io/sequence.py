"""Numbered frames, or the slices of a DICOM series, read and written as one stack."""

import importlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from surenet.errors import InputError, SurenetWarning
from surenet.io.boxes import Box, box_shape, cover
from surenet.io.formats import DICOM, PathLike, find_images, lookup, output_name
from surenet.io.image import Image, ImageFile, Request
from surenet.io.lazy import LazyArray, are_large, file_stamp
from surenet.io.ordering import in_order
from surenet.io.picture import picture_axes
from surenet.io.raw import stage
from surenet.io.reader import read
from surenet.io.sink import Sink
from surenet.io.spill import SPILL
from surenet.io.writer import check_output, create, warn_of
from surenet.utils.atomic import Batch, writing


class Frames(LazyArray):
    """The ``data`` or the ``mask`` of each file's image, along new first axes, the ``lead``."""

    def __init__(
        self, paths: list[Path], lead: tuple[int, ...], first: Image, part: str, dtype: np.dtype
    ) -> None:
        super().__init__(paths[0].parent, "frame", (*lead, *first.data.shape), dtype)
        self.paths, self.part = np.reshape(np.array([p.absolute() for p in paths]), lead), part
        self.streamed = isinstance(first.data, LazyArray)

    def read(self, box: Box) -> np.ndarray:
        block = np.empty(box_shape(box), self.dtype)
        files, within = box[: self.paths.ndim], box[self.paths.ndim :]
        for at, path in np.ndenumerate(self.paths[files]):
            if self.streamed:
                block[at] = self._frame(path)[within]
            else:
                key = path, file_stamp(path), self.part
                block[at] = SPILL.read(key, partial(self._frame, path), within)
        return block

    def _frame(self, path: Path) -> Any:
        values = getattr(read(path).images[0], self.part)
        return np.broadcast_to(False, self.shape[self.paths.ndim :]) if values is None else values


def _layout(file: ImageFile) -> str:
    image = file.images[0]
    # Each slice of a PET scan has its own scale, so that some may be whole numbers and others not.
    dtype = file.format != DICOM.name and image.data.dtype.name
    words = dtype, image.data.shape, picture_axes(image), image.mosaic
    return " ".join(str(word) for word in words if word)


def read_sequence(folder: PathLike) -> ImageFile:
    """The images in a folder, in the order of their numbers, as one image with a first axis T."""
    folder = Path(folder)
    paths, doubt = in_order(find_images(folder))
    if not paths:
        raise InputError(f"{folder}: no frames found; docs/formats.md lists the formats")
    if len(volumes := volumes_among(paths)[0]) == 1 and len(volumes[0]) > 1:
        return read_series(volumes[0])
    return _joined(folder, paths, (len(paths),), "T", [doubt] if doubt else [])


def volumes_among(paths: list[Path]) -> tuple[list[list[Path]], dict[Path, str]]:
    """The paths in groups: one for the slices of each DICOM volume, and one for any other file.

    DICOM files that hold no image come apart, each with the reason.
    """
    slices = [path for path in paths if lookup(path) is DICOM]
    try:
        series = importlib.import_module(f"{DICOM.module(slices[0]).__name__}.series")
    except (IndexError, InputError):  # A missing extra is reported when a file's turn comes.
        return [[path] for path in paths], {}
    volumes, imageless = series.volumes_among(slices)
    by_first, grouped = {own[0]: own for own in volumes}, set(slices)
    return [by_first.get(p, [p]) for p in paths if p in by_first or p not in grouped], imageless


def read_series(paths: list[Path]) -> ImageFile:
    """One of ``volumes_among`` as one image, with its slices in the order of their positions."""
    from surenet.io.dicom import series

    paths, volume = series.in_order(paths)
    file = _joined(paths[0].parent, paths, volume.order.shape, volume.axes, volume.warnings)
    file.images[0].calibration = volume.calibration
    file.native_names = file.native.native_names[:1]
    return file


def _joined(
    folder: Path, paths: list[Path], lead: tuple[int, ...], letters: str, doubts: list[str]
) -> ImageFile:
    movie = read(paths[0])
    first, masked, dtype = movie.images[0], False, movie.images[0].data.dtype
    movie.warnings += doubts
    for path in paths:
        frame = read(path)
        image, *others = frame.images
        if others or "T" in (image.axes or ""):
            raise InputError(f"{path}: this holds more than one frame; denoise it on its own")
        if _layout(frame) != _layout(movie):
            raise InputError(
                f"{path}: this frame is {_layout(frame)}, but {paths[0].name} is "
                f"{_layout(movie)}; move it out of the folder"
            )
        dtype = np.result_type(dtype, image.data.dtype)
        masked |= image.mask is not None
        movie.warnings += [text for text in frame.warnings if text not in movie.warnings]
        movie.native_names += [n for n in frame.native_names if n not in movie.native_names]
        movie.parts += frame.parts
        movie.skipped += [text for text in frame.skipped if text not in movie.skipped]
        if (frame.exif, frame.xmp, image.calibration) != (movie.exif, movie.xmp, first.calibration):
            movie.native_names.append("metadata of the frames after the first")
    data = Frames(paths, lead, first, "data", dtype)
    mask = Frames(paths, lead, first, "mask", np.dtype(bool)) if masked else None
    axes = picture_axes(first)
    image = replace(first, data=data, mask=mask, axes=axes and letters + axes, name=folder.name)
    if not are_large([data]):
        image.data, image.mask = data[...], None if mask is None else mask[...]
    return replace(
        movie, path=folder, format="sequence", images=[image], native=movie, frames=paths
    )


@contextmanager
def create_frames(
    folder: Path, *, like: ImageFile, batch: Batch, dtype: DTypeLike | None = None, **notes: Any
) -> Iterator[list[Sink]]:
    """As ``create``, for a movie from ``read_sequence``: each frame keeps its name and metadata.

    Other files in the folder stay as they are.
    """
    (movie,) = like.images
    stored = np.dtype(movie.data.dtype if dtype is None else dtype)
    names = {source: output_name(source) for source in like.frames}
    if len(set(names.values())) < len(names):
        raise InputError(f"{folder}: two frames would get the same name; write one stack file")
    for source, name in names.items():
        # All frames have one layout, so the first stands for them unless they are to be converted.
        own = like.native if stored == movie.data.dtype else read(source)
        check_output(folder / name, own, dtype, batch.overwrite)
    batch.make_folder(folder)
    request = Request(like, [stored], "", None)
    with writing(folder):
        store = stage(batch.scratch(folder / name), request, movie.data.shape, stored)
    sink = Sink(folder, store, replace(movie, nodata=None), stored)
    yield [sink]

    sink.check_full()
    lead = movie.data.shape[: -like.native.images[0].data.ndim]
    with warnings.catch_warnings(record=True, action="always", category=SurenetWarning) as caught:
        for index, (source, name) in zip(np.ndindex(lead), names.items(), strict=True):
            frame, place = read(source), [slice(at, at + 1) for at in index]
            with create(folder / name, like=frame, dtype=dtype, batch=batch, **notes) as (own,):
                for box in cover(own.shape):
                    own[box] = store[(*place, *box)].reshape(box_shape(box))
    # What holds for hundreds of frames is said once.
    request.warnings += [
        str(each.message).removeprefix(f"{folder}").partition(": ")[2] or str(each.message)
        for each in caught
    ]
    warn_of(folder, request, [sink])
