"""The table of formats, and recognising them by name."""

import importlib
import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from surenet.errors import InputError

PathLike = str | os.PathLike[str]

INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
NUMBERS = (*INTEGERS, "float16", "float32", "float64")
OME_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")


@dataclass(frozen=True)
class Format:
    """A row of the table. Its module has two functions:

    - ``read(path) -> ImageFile``;
    - ``create(path, request)``, a context manager that refuses on entry what it cannot hold,
      yields a ``Store`` for each image, and completes the file on a clean exit.
    """

    name: str
    suffixes: tuple[str, ...]
    dtypes: tuple[str, ...]
    several_images: bool = False
    library: str | None = None
    """What the extra of the same name as the module installs."""

    def module(self, path: Path) -> ModuleType:
        """Import the format's code, and with it the format's library."""
        name = self.name.lower()
        if self.library and importlib.util.find_spec(self.library) is None:
            raise InputError(
                f"{path}: {self.name} files need {self.library}; "
                f'run pip install ".[{name}]" in a clone of surenet'
            )
        return importlib.import_module(f"surenet.io.{name}")


FORMATS = (
    Format("PNG", (".png",), ("uint8", "uint16")),
    Format("JPEG", (".jpg", ".jpeg"), ("uint8",)),
    Format("TIFF", (".tif", ".tiff", ".btf", ".tf8"), NUMBERS, several_images=True),
    Format("TIFF", (".ome.tif", ".ome.tiff", ".ome.btf"), OME_TYPES, several_images=True),
    Format("NPY", (".npy",), NUMBERS),
    Format(
        "FITS",
        tuple(stem + end for stem in (".fits", ".fit", ".fts") for end in ("", ".fz", ".gz")),
        (*INTEGERS, "float32", "float64"),
        several_images=True,
        library="astropy",
    ),
    Format(
        "MRC",
        (".mrc", ".mrcs", ".map", ".rec", ".st", ".ali"),
        ("int8", "int16", "uint16", "float16", "float32"),
        library="mrcfile",
    ),
    Format("Zarr", (".zarr", ".ome.zarr"), NUMBERS, several_images=True, library="zarr"),
)

_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}

_CAMERA_RAW = ".3fr .arw .cr2 .cr3 .crw .dng .iiq .nef .nrw .orf .pef .raf .rw2 .sr2 .srw .x3f"
_CONVERSIONS = {
    **dict.fromkeys(
        _CAMERA_RAW.split(),
        "camera raw files are not read; develop it to a 16-bit TIFF without noise reduction, "
        "in darktable or with dcraw_emu -4 -T",
    ),
    **{
        suffix: f"{suffix[1:].upper()} files are not read; convert it to OME-TIFF with "
        "Bio-Formats: bfconvert INPUT OUTPUT.ome.tif"
        for suffix in (".czi", ".nd2", ".lif", ".oib", ".oir", ".vsi", ".lsm")
    },
}


def split_suffix(path: PathLike) -> tuple[str, str]:
    """Split a file's name, without its folder, keeping case: ``("a.1", ".OME.tif")``."""
    path = Path(path)
    known = [suffix for suffix in _BY_SUFFIX if path.name.lower().endswith(suffix)]
    cut = len(path.name) - len(max(known, key=len, default=path.suffix))
    return path.name[:cut], path.name[cut:]


def _lookup(path: PathLike) -> Format | None:
    return _BY_SUFFIX.get(split_suffix(path)[1].lower())


def format_of(path: PathLike) -> Format:
    """The format that a path's suffix names, or an InputError."""
    if format := _lookup(path):
        return format
    usual = ", ".join(format.suffixes[0] for format in FORMATS)
    unknown = f"the suffix names no known format; use one of {usual}"
    raise InputError(f"{path}: {_CONVERSIONS.get(Path(path).suffix.lower(), unknown)}")


def can_store(path: PathLike, dtype: DTypeLike) -> bool:
    """Whether the format that the suffix names holds values of this type."""
    format = _lookup(path)
    return format is not None and np.dtype(dtype).name in format.dtypes


def output_name(path: PathLike, mark: str = "") -> str:
    """The name for a file's result, with ``mark`` before the suffix."""
    return mark.join(split_suffix(path))


def names_folder(output: PathLike) -> bool:
    """Whether an output path means a folder to put files in."""
    path = Path(output)
    if path.suffix.lower() == ".zarr":
        return False
    # "out.gif" is a file of a kind that cannot be written, but "sigma0.5" is a folder.
    return path.is_dir() or str(output).endswith(("/", os.sep)) or not path.suffix[1:2].isalpha()


def is_image(path: PathLike) -> bool:
    """Whether this is an existing file, or Zarr folder, with the suffix of a known format."""
    format = _lookup(path)
    if format is None:
        return False
    return Path(path).is_dir() if format.name == "Zarr" else Path(path).is_file()


def find_images(folder: PathLike) -> list[Path]:
    """The images directly in a folder, sorted, without hidden files."""
    try:
        paths = sorted(Path(folder).iterdir())
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; give a folder of images") from error
    return [path for path in paths if not path.name.startswith(".") and is_image(path)]
