"""NIfTI-1 and NIfTI-2, whose header nibabel parses.

The file's first axis varies fastest, so the array here is nibabel's transposed: TZYX, not XYZT.
"""

import gzip
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from nibabel.nifti1 import Nifti1Extension

from surenet.errors import InputError
from surenet.io import copying
from surenet.io.boxes import Box
from surenet.io.failures import DAMAGED, DEFLATE_RATIO, MAX_WHOLE_BYTES, check_declared
from surenet.io.image import Image, ImageFile, Request, Store
from surenet.io.lazy import LazyArray
from surenet.io.picture import picture_axes
from surenet.io.raw import RawArray, RawStore
from surenet.io.units import ANGSTROMS, SECONDS, symbol
from surenet.io.views import Reordered

_AXES = "XYZTCQQ"
_COMMENT = 6
_LABELS, _CIFTI = (1002, 1003), range(3000, 3100)
_LONGEST_IN_VERSION_1 = 2**15 - 1


class Scaled(LazyArray):
    """``slope * stored + intercept``, in a float that holds every stored value."""

    def __init__(self, path: Path, stored: Any, slope: float, intercept: float) -> None:
        super().__init__(path, "NIfTI", stored.shape, np.result_type(stored.dtype, np.float32))
        self.stored, self.slope, self.intercept = stored, slope, intercept

    def read(self, box: Box) -> np.ndarray:
        return self.stored[box].astype(np.float64) * self.slope + self.intercept


def read(path: Path) -> ImageFile:
    with path.open("rb") as plain:
        zipped = plain.read(2) == b"\x1f\x8b"
    stream: Any
    with (gzip.open if zipped else open)(path, "rb") as stream:
        header = _header(stream)
        shape, dtype = header.get_data_shape()[::-1], header.get_data_dtype()
        axes = _AXES[: len(shape)][::-1]
        if dtype.names:  # RGB or RGBA, to which no scaling applies.
            shape, axes, dtype = (*shape, len(dtype.names)), axes + "S", np.dtype(np.uint8)
        offset, size = max(header.get_data_offset(), header.single_vox_offset), path.stat().st_size
        data: Any
        if zipped:
            check_declared(shape, dtype, room=size * DEFLATE_RATIO, limit=MAX_WHOLE_BYTES)
            data = np.empty(shape, dtype)
            stream.seek(offset)
            if stream.readinto(data.reshape(-1).view(np.uint8)) < data.nbytes:
                raise InputError(f"truncated: the file ends before the image does; {DAMAGED}")
            stream.read(1)  # The checksum is compared only at the end.
            data = data.astype(dtype.newbyteorder("="), copy=False)
        else:
            check_declared(shape, dtype, room=size - offset)
            data = RawArray(path, "NIfTI", shape, dtype, offset)
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0) and "S" not in axes:
        data = Scaled(path, data, slope, intercept)
    image = Image(data, axes, path.name.rpartition(".nii")[0], _calibration(header, axes))
    file = ImageFile(path, "NIfTI", [image], native=header, native_names=["NIfTI header"])
    file.record = next(filter(None, map(_record, header.extensions)), "")
    if int(header["intent_code"]) in _LABELS:
        image.mask = np.broadcast_to(True, shape)
        file.warnings.append("it is marked as a label image, and stays unchanged")
    return file


def _header(stream: IO[bytes]) -> Any:
    start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    stream.seek(0)
    kind: Any
    for kind in nibabel.Nifti1Header, nibabel.Nifti2Header:
        if kind.may_contain_header(start):
            # Its repairs would be logged on the terminal, and would alter the geometry.
            header = kind.from_fileobj(stream, check=False)
            break
    else:
        raise InputError(f"it does not begin with a NIfTI header; {DAMAGED}")
    if not header["magic"].item().startswith(b"n+"):
        raise InputError("its pixels are in another file; join the two with nib-convert")
    if int(header["intent_code"]) in _CIFTI:
        raise InputError("CIFTI holds no grid of voxels; denoise the volumes that it came from")
    return header


def _record(extension: Any) -> str:
    text = extension.content if extension.get_code() == _COMMENT else b""
    return text.decode(errors="replace") if b'"software": "surenet"' in text else ""


def _calibration(header: Any, axes: str) -> dict[str, Any]:
    steps = dict(zip("XYZT", map(float, header["pixdim"][1:]), strict=False))
    steps = {letter: step for letter, step in steps.items() if letter in axes and step > 0}
    code = int(header["xyzt_units"])
    length = {1: "m", 2: "mm", 3: "µm"}.get(code & 7)
    time = {8: "s", 16: "ms", 24: "µs"}.get(code & 56)
    calibration: dict[str, Any] = {}
    interval = steps.pop("T", None)
    placed = header["sform_code"] or header["qform_code"]
    if length or placed:  # Software takes a placed volume without a unit to be in millimetres.
        calibration = {"spacing": steps, "units": dict.fromkeys(steps, length or "mm")}
    if interval and time:
        calibration["frame_interval"] = interval
        calibration.setdefault("units", {})["T"] = time
    if placed:
        affine = header.get_sform() if header["sform_code"] else header.get_qform()
        affine[:3] *= ANGSTROMS[length or "mm"] / ANGSTROMS["mm"]
        calibration["affine"] = affine.tolist()
    return calibration


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    (image,), (dtype,) = request.like.images, request.dtypes
    shape, axes = image.data.shape, picture_axes(image) or "QTZYX"[-image.data.ndim :]
    if request.native is None:
        header, order = _new_header(request, axes)
    else:
        header, order = request.native.copy(), list(range(len(shape)))
    if not header.get_data_dtype().names:
        header.set_data_dtype(dtype)
    elif dtype != np.uint8:
        raise InputError(f"NIfTI holds colour only as uint8, not {dtype}; write a .tif")
    header.set_slope_inter(1, 0)
    others = [each for each in header.extensions if not _record(each)]
    header.extensions[:] = [each for each in others if copying.is_text(each.content)]
    if len(header.extensions) < len(others):
        request.dropped.append("binary header extensions")
    if request.provenance:
        header.extensions.append(Nifti1Extension(_COMMENT, request.record.encode()))
    header.set_data_offset(0)  # nibabel then puts the pixels after the extensions.
    plain = path.with_name(f".{path.name}.plain")
    with plain.open("wb") as stream:
        header.write_to(stream)
    stored = dtype.newbyteorder(header.endianness)
    store = RawStore(plain, tuple(shape[at] for at in order), stored, header.get_data_offset())
    yield [Reordered(store, order)]

    if path.suffix.lower() != ".gz":
        plain.rename(path)
        return
    with plain.open("rb") as source, gzip.open(path, "wb", compresslevel=4) as target:
        shutil.copyfileobj(source, target)


def _new_header(request: Request, axes: str) -> tuple[Any, list[int]]:
    """A header for an image of another format, and the order of its axes in the file."""
    (image,) = request.like.images
    shape, calibration = image.data.shape, image.calibration
    # Space, time and channels have fixed places. An axis without a name takes a free one.
    free = iter([letter for letter in "ZTC" if letter not in axes])
    letters = [axis if axis in "XYZTCS" else next(free, "?") for axis in reversed(axes)][::-1]
    if len(letters) != len(shape) or {"?", "S"} & {*letters}:
        raise InputError(f"NIfTI cannot hold shape {shape} with axes {axes}; write a .tif")
    lengths = dict(zip(letters, shape, strict=True))
    used = _AXES[: max(map(_AXES.index, letters)) + 1]
    header: Any = (
        nibabel.Nifti1Header() if max(shape) <= _LONGEST_IN_VERSION_1 else nibabel.Nifti2Header()
    )
    header.set_data_shape([lengths.get(letter, 1) for letter in used])
    units = {letter: symbol(unit) for letter, unit in calibration.get("units", {}).items()}
    spacing = {
        letter: step * ANGSTROMS[units[letter]] / ANGSTROMS["mm"]
        for letter, step in calibration.get("spacing", {}).items()
        if units.get(letter) in ANGSTROMS
    }
    header["pixdim"][1:4] = [spacing.get(letter, 1) for letter in "XYZ"]
    kept = ["units", "affine", *["axes"] * ("".join(letters) == axes)]
    if len(spacing) == len(calibration.get("spacing", ())):
        kept.append("spacing")
    if timed := "frame_interval" in calibration and units.get("T") in SECONDS:
        header["pixdim"][4] = calibration["frame_interval"] * SECONDS[units["T"]]
        kept.append("frame_interval")
    header.set_xyzt_units("mm" if spacing else None, "sec" if timed else None)
    if "affine" in calibration:
        header.set_sform(affine := np.array(calibration["affine"]), "scanner")
        header.set_qform(affine, "scanner")
        if not np.allclose(
            header.get_qform(), affine, atol=1e-3
        ):  # It cannot hold a gantry's tilt.
            header["qform_code"] = 0
    request.drop_all_but(*kept)
    return header, sorted(range(len(shape)), key=lambda at: -_AXES.index(letters[at]))
