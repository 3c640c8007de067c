"""A folder of numbered frames, read and written as one movie."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from surenet.errors import InputError
from surenet.io.boxes import Box, box_shape, cover
from surenet.io.formats import PathLike, find_images, output_name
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
    """The ``data`` or the ``mask`` of each file's image, along a new first axis."""

    def __init__(self, paths: list[Path], first: Image, part: str) -> None:
        dtype = first.data.dtype if part == "data" else np.dtype(bool)
        super().__init__(paths[0].parent, "frame", (len(paths), *first.data.shape), dtype)
        self.paths, self.part = [path.absolute() for path in paths], part
        self.streamed = isinstance(first.data, LazyArray)

    def read(self, box: Box) -> np.ndarray:
        block = np.empty(box_shape(box), self.dtype)
        for at, path in enumerate(self.paths[box[0]]):
            if self.streamed:
                block[at] = self._frame(path)[box[1:]]
            else:
                key = path, file_stamp(path), self.part
                block[at] = SPILL.read(key, partial(self._frame, path), box[1:])
        return block

    def _frame(self, path: Path) -> Any:
        values = getattr(read(path).images[0], self.part)
        return np.broadcast_to(False, self.shape[1:]) if values is None else values


def _layout(image: Image) -> str:
    words = image.data.dtype.name, image.data.shape, picture_axes(image), image.mosaic
    return " ".join(str(word) for word in words if word)


def read_sequence(folder: PathLike) -> ImageFile:
    """The images in a folder, in the order of their numbers, as one image with a first axis T."""
    folder = Path(folder)
    paths, doubt = in_order(find_images(folder))
    if not paths:
        raise InputError(f"{folder}: no frames found; docs/formats.md lists the formats")
    movie = read(paths[0])
    first, masked = movie.images[0], False
    movie.warnings += [doubt] if doubt else []
    for path in paths:
        frame = read(path)
        image, *others = frame.images
        if others or "T" in (image.axes or ""):
            raise InputError(f"{path}: this holds more than one frame; denoise it on its own")
        if _layout(image) != _layout(first):
            raise InputError(
                f"{path}: this frame is {_layout(image)}, but {paths[0].name} is "
                f"{_layout(first)}; move it out of the folder"
            )
        masked |= image.mask is not None
        movie.warnings += [text for text in frame.warnings if text not in movie.warnings]
        movie.native_names += [n for n in frame.native_names if n not in movie.native_names]
        movie.parts += frame.parts
        movie.skipped += [text for text in frame.skipped if text not in movie.skipped]
        if (frame.exif, frame.xmp, image.calibration) != (movie.exif, movie.xmp, first.calibration):
            movie.native_names.append("metadata of the frames after the first")
    data, mask = Frames(paths, first, "data"), Frames(paths, first, "mask") if masked else None
    axes = picture_axes(first)
    image = replace(first, data=data, mask=mask, axes=axes and f"T{axes}", name=folder.name)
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
    for at, (source, name) in enumerate(names.items()):
        frame = read(source)
        with create(folder / name, like=frame, dtype=dtype, batch=batch, **notes) as (own,):
            for box in cover(own.shape):
                own[box] = store[(slice(at, at + 1), *box)][0]
    warn_of(folder, request, [sink])
