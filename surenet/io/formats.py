"""The table of formats, and recognising them by name."""

import importlib
import importlib.util
import mimetypes
import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from surenet.errors import InputError, SurenetWarning

PathLike = str | os.PathLike[str]

INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
NUMBERS = (*INTEGERS, "float16", "float32", "float64")
OME_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
OME_PLANES = 2**22
"""tifffile lists each plane that a file declares, so many more would fill the memory."""


@dataclass(frozen=True)
class Format:
    """A row of the table. Its module has two functions:

    - ``read(path) -> ImageFile``;
    - ``create(path, request)``, a context manager that refuses on entry what it cannot hold,
      yields a ``Store`` for each image, and completes the file on a clean exit.

    A format that is only read has no ``create`` and no ``dtypes``.
    """

    name: str
    suffixes: tuple[str, ...]
    dtypes: tuple[str, ...] = ()
    several_images: bool = False
    library: str | None = None
    """What the extra that is named like the format, in lower case, installs."""
    becomes: str | None = None
    """The suffix that the result of a format that is only read gets by default."""
    code: str | None = None
    """The module, if it is not named like the format."""
    keeps_coding: bool = False
    """Whether a result is stored as its source of this format was, whatever type it was read as."""

    def module(self, path: Path) -> ModuleType:
        """Import the format's code, and with it the format's library."""
        name = self.name.lower()
        if self.library and importlib.util.find_spec(self.library) is None:
            raise InputError(
                f"{path}: {self.name} files need {self.library}; "
                f'run pip install ".[{name}]" in a clone of surenet'
            )
        return importlib.import_module(f"surenet.io.{self.code or name}")


_CAMERA_RAW = (
    ".cr2 .cr3 .crw .nef .nrw .arw .sr2 .srf .raf .orf .rw2 .rwl .pef .srw .3fr .fff .iiq .erf "
    ".kdc .dcr .mef .mos .mrw"
)
DICOM = Format(
    "DICOM", (".dcm", ".dicom", ".ima"), INTEGERS[:6], library="pydicom", keeps_coding=True
)
VIDEO = Format(
    "video",
    (".mp4", ".m4v", ".mov", ".mkv", ".avi"),
    ("uint8", "uint16"),
    library="av",
    keeps_coding=True,
)
FORMATS = (
    Format("PNG", (".png",), ("uint8", "uint16")),
    Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif"), ("uint8",)),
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
    Format("NIfTI", (".nii", ".nii.gz"), (*INTEGERS, "float32", "float64"), library="nibabel"),
    DICOM,
    VIDEO,
    Format("raw", (".dng",), ("uint16",), library="rawpy", code="camera"),
    Format("raw", tuple(_CAMERA_RAW.split()), library="rawpy", becomes=".dng", code="camera"),
    Format("TIFF", (".companion.ome",), becomes=".ome.tif"),
    Format("CZI", (".czi",), library="pylibCZIrw", becomes=".ome.tif"),
    Format("ND2", (".nd2",), library="nd2", becomes=".ome.tif"),
    Format("LIF", (".lif",), library="liffile", becomes=".ome.tif"),
    Format("LSM", (".lsm",), becomes=".ome.tif"),
    Format("HDF5", (".h5", ".hdf5", ".hdf", ".ims"), library="h5py", becomes=".ome.tif"),
    Format("HEIC", (".heic", ".heif", ".hif"), library="pi_heif", becomes=".png"),
    Format("AVIF", (".avif",), becomes=".png"),
    Format("WebP", (".webp",), becomes=".png"),
    Format("JPEG XL", (".jxl",), becomes=".png", code="jxl"),
)

_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}

_REMEDIES = {
    "convert it with Bio-Formats: bfconvert INPUT OUTPUT.ome.tif": (
        ".oib .oif .oir .vsi .zvi .lof .xlef .ics .dv .stk .dm3 .dm4 .svs .ndpi .scn .mrxs "
        ".nrrd .sif .spe"
    ),
    "save it as FITS, in Siril or PixInsight": ".xisf .ser",
    "develop it to a 16-bit TIFF without noise reduction": ".x3f .gpr .raw",
    "put it in another container: ffmpeg -i INPUT -c copy OUTPUT.mkv": (
        ".webm .mts .m2ts .mpg .mpeg .wmv .flv .mxf .3gp"
    ),
    "convert it with ImageMagick: magick INPUT OUTPUT.tif": (
        ".bmp .gif .psd .xcf .exr .hdr .jp2 .j2k .jxr .tga .pgm .ppm .pnm .pfm .dpx .qoi"
    ),
}


def why_unread(path: PathLike) -> str | None:
    """For a picture in a format that is not read: that, and how to convert it."""
    name = Path(path).name.lower()
    if lookup(path):
        return None
    for remedy, suffixes in _REMEDIES.items():
        if name.endswith(tuple(suffixes.split())):
            return f"its format is not read; {remedy}"
    if (mimetypes.guess_type(name)[0] or "").startswith("image/"):
        return "its format is not read; save it as a TIFF or a PNG"
    return None


def split_suffix(path: PathLike) -> tuple[str, str]:
    """Split a file's name, without its folder, keeping case: ``("a.1", ".OME.tif")``."""
    path = Path(path)
    known = [suffix for suffix in _BY_SUFFIX if path.name.lower().endswith(suffix)]
    cut = len(path.name) - len(max(known, key=len, default=path.suffix))
    return path.name[:cut], path.name[cut:]


def lookup(path: PathLike) -> Format | None:
    return _BY_SUFFIX.get(split_suffix(path)[1].lower()) or (DICOM if _is_dicom(path) else None)


def _is_dicom(path: PathLike) -> bool:
    """Scanners name their files by a counter or a UID, without a suffix."""
    if not os.path.isfile(path) or Path(path).name.upper() == "DICOMDIR":
        return False
    with suppress(OSError), open(path, "rb") as stream:
        return stream.read(132)[128:] == b"DICM"
    return False


def format_of(path: PathLike) -> Format:
    """The format that a path's suffix names, or an InputError."""
    if format := lookup(path):
        return format
    usual = ", ".join(format.suffixes[0] for format in FORMATS if format.dtypes)
    unknown = f"the suffix names no known format; use one of {usual}"
    raise InputError(f"{path}: {(os.path.exists(path) and why_unread(path)) or unknown}")


def can_store(path: PathLike, dtype: DTypeLike) -> bool:
    """Whether the format that the suffix names holds values of this type."""
    format = lookup(path)
    return format is not None and np.dtype(dtype).name in format.dtypes


def output_name(path: PathLike, mark: str = "") -> str:
    """The name for a file's result, with ``mark`` before a suffix that can be written."""
    (stem, suffix), format = split_suffix(path), lookup(path)
    if format and suffix.lower() not in format.suffixes:
        return stem + suffix + mark + format.suffixes[0]
    return stem + mark + ((format and format.becomes) or suffix)


def names_folder(output: PathLike) -> bool:
    """Whether an output path means a folder to put files in."""
    path = Path(output)
    if path.suffix.lower() == ".zarr":
        return False
    # "out.gif" is a file of a kind that cannot be written, but "sigma0.5" is a folder.
    return path.is_dir() or str(output).endswith(("/", os.sep)) or not path.suffix[1:2].isalpha()


def is_image(path: PathLike) -> bool:
    """Whether this is an existing file, or Zarr folder, with the suffix of a known format."""
    format = lookup(path)
    if format is None:
        return False
    return Path(path).is_dir() if format.name == "Zarr" else Path(path).is_file()


def visible_files(folder: PathLike) -> list[Path]:
    """What lies directly in a folder, sorted, without hidden files."""
    try:
        return sorted(path for path in Path(folder).iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; give a folder of images") from error


def images_among(paths: Iterable[Path]) -> list[Path]:
    """The images among some files. A picture in a format that is not read draws a warning."""
    paths = list(paths)
    for path in paths:
        if path.is_file() and (why := why_unread(path)):
            warnings.warn(f"{path}: skipped, because {why}", SurenetWarning, stacklevel=3)
    return list(filter(is_image, paths))


def find_images(folder: PathLike) -> list[Path]:
    """The images directly in a folder, sorted, without hidden files or videos."""
    found = images_among(visible_files(folder))
    for path in found:
        if lookup(path) is VIDEO:
            warnings.warn(f"{path}: skipped, because it is a video", SurenetWarning, stacklevel=2)
    return [path for path in found if lookup(path) is not VIDEO]
