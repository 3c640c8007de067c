"""Reading a file of any format."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import puremagic

from surenet.errors import InputError
from surenet.io.failures import quiet, reading
from surenet.io.formats import (
    DICOM,
    Format,
    PathLike,
    format_of,
    is_image,
    lookup,
    split_suffix,
    visible_files,
    why_unread,
)
from surenet.io.image import ImageFile
from surenet.io.lazy import LazyArray, Matches, are_large


def read(path: PathLike) -> ImageFile:
    """Open an image file. Large data stay on disk; any fault in the file is an InputError."""
    path = Path(path)
    with reading(path, "image"):
        if not path.exists():
            raise InputError("no such file; check the path")
        if path.is_dir() and not is_image(path):
            return _read_folder(path)
    format = format_of(path)
    try:
        return _read_as(path, format)
    except InputError:
        # The suffix is tried first, because some formats begin with a size, which can look like
        # any other's signature.
        if file := _read_misnamed(path, format):
            return file
        raise


def _read_folder(folder: Path) -> ImageFile:
    from surenet.io.sequence import read_series, volumes_among  # It reads each slice with `read`.

    volumes, _ = volumes_among([path for path in visible_files(folder) if lookup(path) is DICOM])
    if len(volumes) != 1:
        raise InputError(
            "this is a folder; give an image in it, a folder with one DICOM series, "
            "or one named *.zarr"
        )
    return read_series(volumes[0]) if len(volumes[0]) > 1 else read(volumes[0][0])


def _read_misnamed(path: Path, named: Format) -> ImageFile | None:
    """Read a file as what its first bytes say it is. None if they do not contradict its suffix."""
    try:
        with path.open("rb") as stream:
            kinds = puremagic.magic_string(stream.read(4096))
    except (OSError, ValueError, puremagic.PureError):
        return None
    found = [format for kind in kinds if (format := lookup(f"a{kind.extension}"))]
    # Most raw files and LSM are TIFF inside, and a TIFF reader would give their previews.
    if {format.name for format in found} & {named.name, named.name in ("raw", "LSM") and "TIFF"}:
        return None
    # HEIC, AVIF and Canon's raw files are MP4 inside.
    if named.name in ("raw", "HEIC", "AVIF"):
        found = [format for format in found if format.name != "video"]
    if found:
        file = _read_as(path, found[0])
        file.warnings.insert(0, f"it is read as {found[0].name}, though its suffix says otherwise")
        return file
    for kind in kinds:
        if kind.mime_type.startswith("image/") and (why := why_unread(f"a{kind.extension}")):
            raise InputError(
                f"{path}: despite its suffix, this is a {kind.extension} file, and {why}"
            )
    return None


def _read_as(path: Path, format: Format) -> ImageFile:
    module = format.module(path)
    with reading(path, format.name), quiet():
        file: ImageFile = module.read(path)
        file.warnings += file.skipped
        for image in file.images:
            if image.nodata is not None and image.mask is None:
                assert isinstance(image.data, LazyArray)
                image.mask = Matches(image.data, image.nodata)
        if not are_large(image.data for image in file.images):
            for image in file.images:
                if isinstance(image.data, LazyArray):
                    image.data = image.data[...]
                if isinstance(image.mask, Matches):
                    image.mask = image.data == image.mask.value
                elif isinstance(image.mask, LazyArray):
                    image.mask = image.mask[...]
    return file


def one_of_each_set(paths: list[Path]) -> list[Path]:
    """``paths`` without the further files of any OME-TIFF set, because one gives it all."""
    kept, covered = [], set[str]()
    for path in sorted(paths, key=lambda path: path.suffix.lower() != ".ome"):  # Companions first.
        if os.path.abspath(path) not in covered:
            kept.append(path)
            if len(paths) > 1 and ".ome" in split_suffix(path)[1].lower() and path.is_file():
                from surenet.io.tiff import sets

                # A fault in the file is reported when its turn comes.
                with suppress(InputError), reading(path, "TIFF"), quiet():
                    covered.update(map(os.path.abspath, sets.members(path)))
    return kept


def read_variances(path: PathLike) -> list[np.ndarray | LazyArray]:
    """A variance map for each image of a file: its error plane in FITS, or else the image."""
    path = Path(path)
    if path.is_file() and (format := format_of(path)).name == "FITS":
        with reading(path, format.name), quiet():
            if variances := format.module(path).read_variances(path):
                return variances
    return [image.data for image in read(path).images]


def read_variance(path: PathLike) -> np.ndarray | LazyArray:
    """The one variance map of a file."""
    first, *others = read_variances(path)
    if others:
        raise InputError(f"{path}: it holds several variance maps; save the one that fits alone")
    return first
