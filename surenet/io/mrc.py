"""MRC and CCP4 maps. mrcfile reads and makes the header, which is otherwise carried unchanged."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from mrcfile import utils

from surenet.errors import InputError
from surenet.io.boxes import cover
from surenet.io.failures import DAMAGED, check_declared
from surenet.io.image import Image, ImageFile, Request, Store
from surenet.io.raw import RawArray, RawStore
from surenet.io.units import ANGSTROMS

HEADER_BYTES = 1024
EXTENDED_SIZE = slice(92, 96)
IMOD_STAMP, IMOD_FLAGS = 1146047817, 152
FOUR_BITS = 101
LABELS, LABEL_LENGTH = 10, 80


@dataclass
class Native:
    header: Any
    extended: bytes


def read(path: Path) -> ImageFile:
    size = path.stat().st_size
    with path.open("rb") as stream:
        start = stream.read(HEADER_BYTES)
        # mrcfile takes memory for the extended header before it looks at the file's size.
        declared = start[EXTENDED_SIZE]
        if min(int.from_bytes(declared, "little"), int.from_bytes(declared, "big")) > size:
            raise InputError(f"truncated, or not MRC: its header is longer than it is; {DAMAGED}")
        # Much software still writes headers from before the 2014 standard.
        with mrcfile.open(path, header_only=True, permissive=True) as source:
            header = source.header.copy()
        if header.mode == FOUR_BITS:
            raise InputError(
                "4-bit values (mode 101) are not read; unpack them with IMOD: "
                "newstack -mode 1 INPUT OUTPUT.mrc"
            )
        offset = HEADER_BYTES + int(header.nsymbt)
        shape, dtype = utils.data_shape_from_header(header), utils.data_dtype_from_header(header)
        check_declared(shape, dtype, room=size - offset)
        extended = stream.read(offset - HEADER_BYTES)

    axes = "IYX" if len(shape) == 3 and header.ispg == 0 else "QZYX"[-len(shape) :]
    stamp, flags = np.frombuffer(start, header.mode.dtype, 2, IMOD_FLAGS)
    unsigned = dtype == np.int8 and stamp == IMOD_STAMP and not flags & 1
    data = RawArray(path, "MRC", shape, np.dtype(np.uint8) if unsigned else dtype, offset)
    image = Image(data, axes, path.stem, _calibration(header, axes))
    file = ImageFile(path, "MRC", [image], native=Native(header, extended))
    file.native_names = ["MRC header"]
    if unsigned:
        # The standard has no unsigned bytes, so the image's own type is the next that holds them.
        data.dtype = np.dtype(np.uint16)
        file.warnings.append("IMOD's unsigned bytes are read as uint16, with the same values")
    return file


def _calibration(header: Any, axes: str) -> dict[str, Any]:
    """By the array's axes: X is its columns, whichever axis of the cell they run along."""
    order = [int(header.mapc), int(header.mapr), int(header.maps)]
    cell_axes = ["xyz"[at - 1] for at in order] if sorted(order) == [1, 2, 3] else list("xyz")
    spacing, origin = {}, {}
    for letter, name in zip("XYZ", cell_axes, strict=True):
        if letter in axes and header.cella[name] > 0 and header[f"m{name}"] > 0:
            spacing[letter] = float(header.cella[name]) / int(header[f"m{name}"])
            origin[letter] = float(header.origin[name])
    if not spacing:
        return {}
    calibration = {"spacing": spacing, "units": dict.fromkeys(spacing, "Å")}
    return calibration | ({"origin": origin} if any(origin.values()) else {})


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    (image,), (dtype,) = request.like.images, request.dtypes
    native = request.native or Native(_new_header(path, request), b"")
    header = native.header.copy()
    header.mode = utils.mode_from_dtype(dtype)
    # The escapes keep labels printable ASCII, as the standard asks.
    label = request.history.encode("unicode_escape")[:LABEL_LENGTH]
    if label and 0 <= header.nlabl < LABELS:
        header.label[header.nlabl] = label.ljust(LABEL_LENGTH)
        header.nlabl += 1
    stored = utils.data_dtype_from_header(header)
    store = RawStore(path, image.data.shape, stored, HEADER_BYTES + len(native.extended))
    yield [store]

    header.dmin, header.dmax, header.dmean, header.rms = _statistics(store)
    start = bytearray(header.tobytes())
    stamp_and_flags = np.frombuffer(start, header.mode.dtype, 2, IMOD_FLAGS)
    if dtype == np.int8 and stamp_and_flags[0] == IMOD_STAMP:
        stamp_and_flags[1] |= 1
    with path.open("r+b") as stream:
        stream.write(start + native.extended)


def _new_header(path: Path, request: Request) -> Any:
    (image,) = request.like.images
    shape, axes = image.data.shape, image.axes or "QZYX"[-image.data.ndim :]
    if not 2 <= len(shape) <= 4 or not axes.endswith("YX"):
        raise InputError(f"MRC cannot hold shape {shape} with axes {axes}; write a .tif")
    with mrcfile.new_mmap(path, shape, utils.mode_from_dtype(request.dtypes[0])) as new:
        if len(shape) == 3 and axes[0] != "Z":
            new.set_image_stack()
        units = image.calibration.get("units", {})
        lengths = {
            key: {
                letter: value * ANGSTROMS[units[letter]]
                for letter, value in image.calibration.get(key, {}).items()
                if letter in "XYZ" and units.get(letter) in ANGSTROMS
            }
            for key in ("spacing", "origin")
        }
        new.voxel_size = tuple(lengths["spacing"].get(letter, 0) for letter in "XYZ")
        new.header.origin = tuple(lengths["origin"].get(letter, 0) for letter in "XYZ")
        kept = [key for key in lengths if len(lengths[key]) == len(image.calibration.get(key, ()))]
        named = ["axes"] if axes in ("ZYX", "IYX", "QYX", "QZYX") else []
        request.drop_all_but("units", *kept, *named)
        if request.first_frame:
            old = request.first_frame.native.header
            new.header.label, new.header.nlabl = old.label, old.nlabl
        return new.header.copy()


def _statistics(store: RawStore) -> tuple[float, float, float, float]:
    """The minimum, maximum, mean and standard deviation of the finite values."""
    rows = []
    for box in cover(store.shape):
        values = store[box].astype(np.float64)
        values = values[np.isfinite(values)]
        if values.size:
            rows.append((values.size, values.min(), values.max(), values.mean(), values.var()))
    if not rows:
        return 0, -1, -2, -1  # The standard's way to say that they are not known.
    counts, lows, highs, means, variances = np.transpose(rows)
    mean = np.average(means, weights=counts)
    variance = np.average(variances + (means - mean) ** 2, weights=counts)
    return lows.min(), highs.max(), mean, math.sqrt(variance)
