"""FITS, through astropy. Science images are replaced, and other extensions copied byte for byte."""

import gzip
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from surenet.errors import InputError
from surenet.io import fits_roles, mosaic
from surenet.io.boxes import Box, as_box, box_shape, cover, pieces, slab_shape
from surenet.io.failures import DAMAGED, MAX_BYTES, MAX_WHOLE_BYTES, check_declared, quiet, reading
from surenet.io.image import Image, ImageFile, Request, Store
from surenet.io.lazy import LazyArray, file_stamp
from surenet.io.raw import RawStore, read_box, stage
from surenet.io.spill import SPILL

BLOCK = 2880
MOST_AXES = 999
COUNTS = re.compile(r"Z?NAXIS\d*|ZTILE\d+|TFIELDS|[PG]COUNT")
STORED = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
# FITS stores these types as their twins of the other signedness, shifted by BZERO.
SHIFTED = {"int8": -(2**7), "uint16": 2**15, "uint32": 2**31, "uint64": 2**63}
LETTERS = {"STOKES": "C", "RGB": "C", "CHANNEL": "C", "TIME": "T", "UTC": "T", "MJD": "T", "": "Q"}
TRUNCATED = f"truncated: a header declares more than the file holds; {DAMAGED}"
THIRD_AXIS = ("CRVAL3", "CDELT3", "CD3_3", "CUNIT3")


def _survey(path: Path) -> tuple[int, bool]:
    """How many headers there are, and whether other records follow, as the standard allows.

    astropy loops over whatever count a header gives, and goes backwards by a negative size.
    """
    count = 0
    with path.open("rb") as start:
        gzipped = start.read(2) == b"\x1f\x8b"
    with (gzip.open if gzipped else open)(path, "rb") as stream:
        while (word := stream.read(8)) in (b"SIMPLE  ", b"XTENSION"):
            count += 1
            stream.seek(-8, io.SEEK_CUR)
            header = fits.Header.fromfile(stream)
            for card in header.cards:
                most = MOST_AXES if card.keyword in ("NAXIS", "ZNAXIS", "TFIELDS") else math.inf
                if COUNTS.fullmatch(card.keyword) and not (
                    isinstance(card.value, int) and 0 <= card.value <= most
                ):
                    raise InputError(f"a header declares {card.keyword} = {card.value}; {DAMAGED}")
            stream.seek(header.data_size_padded, io.SEEK_CUR)
    if count and word and b"XTENSION".startswith(word):
        raise InputError(TRUNCATED)
    return count, bool(word.strip(b"\0"))


@contextmanager
def _opened(path: Path, count: int) -> Iterator[list[Any]]:
    """The first ``count`` parts. astropy would take whatever follows them for a broken header."""
    with (
        path.open("rb") as stream,
        fits.open(stream, do_not_scale_image_data=True, lazy_load_hdus=True) as hdus,
    ):
        found = list(itertools.islice(hdus, count))
        if len(found) < count:
            raise InputError(TRUNCATED)
        yield found


def _flip_sign_bit(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Shift integers by half their range into the twin type, exactly."""
    bits = values.view(f"u{dtype.itemsize}")
    return (bits ^ bits.dtype.type(1 << 8 * dtype.itemsize - 1)).view(dtype)


class FitsArray(LazyArray):
    """One image extension in physical values: BZERO and BSCALE applied, and BLANK as NaN."""

    def __init__(self, path: Path, index: int, hdu: Any) -> None:
        header = hdu.header
        self.index, self.stamp = index, file_stamp(path)
        self.offset = hdu.fileinfo()["datLoc"]
        self.tile = tuple(map(int, hdu.tile_shape)) if isinstance(hdu, fits.CompImageHDU) else None
        self.gzipped = hdu.fileinfo()["file"].compression is not None
        self.stored = dtype = np.dtype(STORED[header["BITPIX"]])
        self.zero, self.scale = header.get("BZERO", 0), header.get("BSCALE", 1)
        self.blank = header.get("BLANK") if dtype.kind != "f" else None
        if (self.zero, self.scale, self.blank) != (0, 1, None):
            twin = np.dtype(f"{'i' if dtype.kind == 'u' else 'u'}{dtype.itemsize}")
            shifted = (self.zero, self.scale, self.blank) == (SHIFTED.get(twin.name), 1, None)
            dtype = twin if shifted and dtype.kind != "f" else np.result_type(dtype, np.float32)
        super().__init__(path, "FITS", hdu.shape, dtype)

    def read(self, box: Box) -> np.ndarray:
        stored = self._read_stored(box)
        if self.dtype.kind != "f":
            return stored if self.dtype == stored.dtype else _flip_sign_bit(stored, self.dtype)
        if (self.zero, self.scale) == (0, 1):
            values = stored.astype(self.dtype, copy=False)
        else:
            values = stored.astype(np.float64) * self.scale + self.zero
        if self.blank is not None:
            values[stored == self.blank] = np.nan
        return values

    def _read_stored(self, box: Box) -> np.ndarray:
        if self.tile is None:
            with (gzip.open if self.gzipped else open)(self.path, "rb") as stream:
                return read_box(stream, self.offset, self.shape, self.stored, box)  # type: ignore[arg-type]
        if box_shape(box) == self.shape:
            return self._decode(self.shape, (0,) * self.ndim)
        # Tiles are usually single rows, so many are decoded together and kept.
        slab = slab_shape(self.shape)
        band = [-(-most // side) * side for most, side in zip(slab, self.tile, strict=True)]
        block = np.empty(box_shape(box), self.stored.newbyteorder("="))
        for at, inner, outer in pieces(box, band):
            key = self.path, self.stamp, self.index, at
            block[outer] = SPILL.read(key, partial(self._decode, band, at), inner)
        return block

    def _decode(self, band: Any, at: tuple[int, ...]) -> np.ndarray:
        key = tuple(slice(i * side, (i + 1) * side) for i, side in zip(at, band, strict=True))
        with quiet(), _opened(self.path, self.index + 1) as hdus:
            values = hdus[-1].section[as_box(key, self.shape)]
            return np.array(values, self.stored.newbyteorder("="))


class Derived(LazyArray):
    """A function of each value of an extension."""

    def __init__(self, source: FitsArray, function: Callable[..., Any], dtype: type) -> None:
        super().__init__(source.path, "FITS", source.shape, np.dtype(dtype))
        self.source, self.function = _entered(source), function

    def read(self, box: Box) -> np.ndarray:
        return self.function(self.source[box])


@dataclass
class Native:
    """The places in the file of the images and of previews, and the number of all its parts."""

    science: list[int]
    previews: list[int]
    count: int
    dropped: list[str]


def _entered(array: FitsArray) -> np.ndarray | FitsArray:
    """A gzip stream cannot be entered in the middle, so it is decoded once, whole."""
    return array[...] if array.gzipped else array


def _planes(path: Path, hdus: list[Any]) -> tuple[dict[int, Any], dict[int, FitsArray]]:
    """The parts that hold arrays, and those arrays, by their places in the file."""
    planes = {at: hdu for at, hdu in enumerate(hdus) if hdu.is_image and all(hdu.shape or [0])}
    arrays = {index: FitsArray(path, index, hdu) for index, hdu in planes.items()}
    for array in arrays.values():
        check_declared(
            array.shape, array.dtype, limit=MAX_WHOLE_BYTES if array.gzipped else MAX_BYTES
        )
        if array.tile:
            check_declared(array.tile, array.dtype, limit=MAX_WHOLE_BYTES)
            _check_tile_count(path, array)
    _check_complete(hdus[-1])
    return planes, arrays


def read(path: Path) -> ImageFile:
    count, more = _survey(path)
    with _opened(path, count) as hdus:
        planes, arrays = _planes(path, hdus)
        if not (science := fits_roles.science(planes)):
            raise InputError("it has no science image, only tables or masks; give an image file")
        previews = [at for at, hdu in planes.items() if fits_roles.is_preview(hdu)]
        dropped = [f"the preview {_name(hdus, index)}" for index in previews]
        dropped += ["special records after the last extension"] if more else []
        file = ImageFile(path, "FITS", [], native=Native(science, previews, count, dropped))
        file.native_names = ["FITS header cards", *dropped]
        file.record = str(hdus[science[0]].header.get("SURENET", ""))
        explained = {*science, *previews}
        for index in science:
            header, axes = planes[index].header, _axes(planes[index].header)
            image = Image(_entered(arrays[index]), axes, _name(hdus, index), _calibration(header))
            # Stacking programs leave the label on the colour image that they make from a mosaic.
            image.mosaic = mosaic.from_fits(header) if axes not in ("X", "SYX") else None
            if (own := fits_roles.flags_of(index, planes, science)) is not None:
                flagged = fits_roles.flagged(planes[own].header, hdus[0].header)
                _mask(file, image, Derived(arrays[own], flagged, bool), _name(hdus, own))
                explained.add(own)
            file.images.append(image)
        for index, hdu in enumerate(hdus):
            if index in (*science, *previews) or not (index in planes or hdu.size):
                continue
            name = _name(hdus, index)
            file.native_names.append(f"extension {name}")
            if index in planes and fits_roles.is_error(hdu):
                file.warnings.append(
                    f"the error plane {name} is copied unchanged, and no longer describes the "
                    "denoised data"
                )
            elif index in planes and index not in explained:
                file.skipped.append(f"{name} is passed over: by its name it is no science image")
    return file


def _mask(file: ImageFile, image: Image, flags: LazyArray, name: str) -> None:
    """Keep flagged pixels out of their neighbours' results."""
    count = sum(np.count_nonzero(flags[box]) for box in cover(flags.shape))
    if count > math.prod(flags.shape) / 2:  # Some masks mark the good pixels.
        file.warnings.append(f"{name} flags most pixels, so it is not taken as marking bad ones")
    elif count:
        image.mask = flags
        file.warnings.append(f"the pixels that {name} flags stay unchanged")


def read_variances(path: Path) -> list[LazyArray]:
    """For each science image, the variance by its error plane. Empty if the file is just maps."""
    with _opened(path, _survey(path)[0]) as hdus:
        planes, arrays = _planes(path, hdus)
        science = fits_roles.science(planes)
        if len(planes) in (1, len(science)) and not any(map(fits_roles.power, planes.values())):
            return []
        variances: list[LazyArray] = []
        for index in science or planes:
            own = fits_roles.errors_of(index, planes, science) if science else index
            if own is None or not (power := fits_roles.power(planes[own])):
                raise InputError(
                    f"{_name(hdus, index)} has no VAR, ERR, IVAR or UNCERT extension of its own; "
                    "save the variance alone"
                )
            variances.append(Derived(arrays[own], partial(_raised, power=power), float))
    return variances


def _raised(values: np.ndarray, power: int) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return values.astype(float) ** power


def _check_complete(last: Any) -> None:
    """astropy stops without an error where a file is cut short."""
    place = last.fileinfo()
    # Some writers leave out the padding of the last block.
    size = place["datSpan"] - BLOCK + 1 if isinstance(last, fits.CompImageHDU) else last.size
    place["file"].seek(place["datLoc"] + size - 1)
    if not place["file"].read(1):
        raise InputError(TRUNCATED)


def _check_tile_count(path: Path, array: FitsArray) -> None:
    tiles = math.prod(-(-n // side) for n, side in zip(array.shape, array.tile or (), strict=True))
    if tiles > fits.getval(path, "NAXIS2", array.index, disable_image_compression=True):
        raise InputError(f"a header declares more tiles than the file holds; {DAMAGED}")


def _name(hdus: list[Any], index: int) -> str:
    hdu = hdus[index]
    return f"{hdu.name},{hdu.ver}" if "EXTVER" in hdu.header else hdu.name or str(index)


def _axes(header: fits.Header) -> str:
    if _is_colour(header):
        return "SYX"
    axes = "YX"[-header["NAXIS"] :]
    for number in range(3, header["NAXIS"] + 1):
        # Spectral planes are ordered and alike, as those of a volume are.
        letter = LETTERS.get(str(header.get(f"CTYPE{number}", "")).strip().upper(), "Z")
        axes = ("Q" if letter in axes else letter) + axes
    return axes


def _is_colour(header: fits.Header) -> bool:
    """Whether there are three planes, and no coordinate runs along them."""
    if header["NAXIS"] != 3 or header["NAXIS3"] != 3:
        return False
    kind = str(header.get("CTYPE3", "")).strip().upper()
    # Some programs write the standard's defaults for every axis.
    scaled = any(header.get(key, 1) not in (0, 1, "") for key in THIRD_AXIS)
    return kind == "RGB" or not (kind or scaled)


def _calibration(header: fits.Header) -> dict[str, Any]:
    keyword = re.compile(r"(CTYPE|CUNIT|CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC)\d_\d|RADESYS|EQUINOX")
    wcs = {
        key: header[key]
        for key in header
        if keyword.fullmatch(key) and isinstance(header[key], str | int | float)
    }
    found = {"wcs": wcs, "value_unit": str(header.get("BUNIT") or "")}
    return {key: value for key, value in found.items() if value}


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    tiled, gzipped = (path.suffix.lower() == suffix for suffix in (".fz", ".gz"))
    source = request.first_frame or (request.like if request.native else None)
    if source:
        request.carried("FITS header cards")
        request.dropped += source.native.dropped
    else:
        request.drop_all_but("mosaic")
    stores = [
        stage(path, request, image.data.shape, dtype)
        for image, dtype in zip(request.like.images, request.dtypes, strict=True)
    ]
    yield list(stores)

    with quiet(), gzip.open(path, "wb", 6) if gzipped else path.open("wb") as stream:
        if source is None:
            for index, (image, store) in enumerate(zip(request.like.images, stores, strict=True)):
                header = (fits.ImageHDU() if index else fits.PrimaryHDU()).header
                if len(stores) > 1:
                    header["EXTNAME"], header["EXTVER"] = "SCI", index + 1
                    header["OBJECT"] = _ascii(image.name)
                if image.mosaic:
                    header["BAYERPAT"] = image.mosaic
                if image.axes and store.shape[:-2] == (3,) and image.axes != "SYX":
                    # Unlabelled, three planes would be taken for colour.
                    header["CTYPE3"] = {"T": "TIME", "C": "CHANNEL"}.get(image.axes[0], "PLANE")
                _write_image(stream, _stamped(header, request), store, tiled)
            return
        replaced = dict(zip(source.native.science, stores, strict=True))
        with ExitStack() as stack:
            with reading(source.path, "FITS"):
                hdus = stack.enter_context(_opened(source.path, source.native.count))
            for index, hdu in enumerate(hdus):
                if index in replaced:
                    header = _stamped(hdu.header, request)
                    if request.first_frame:
                        header[f"CTYPE{replaced[index].ndim}"] = "TIME"
                    _write_image(stream, header, replaced[index], tiled)
                elif request.first_frame or index in source.native.previews:
                    # A frame's other extensions do not fit the movie. But a file needs a start.
                    if index == 0:
                        header = fits.PrimaryHDU(header=hdu.header).header
                        header.set("EXTEND", True, after="NAXIS")
                        stream.write(_stamped(header, request).tostring().encode())
                elif index == 0 and not hdu.size:
                    stream.write(_stamped(hdu.header, request).tostring().encode())
                else:
                    _copy(hdu, stream)


def _ascii(text: str) -> str:
    """Headers hold only printable ASCII; the rest is kept as escapes."""
    return text.encode("unicode_escape").decode()


def _stamped(header: fits.Header, request: Request) -> fits.Header:
    header = header.copy()
    for key in ("CHECKSUM", "DATASUM"):
        if key in header:
            del header[key]
            request.dropped.append("checksums of the changed extensions")
    if request.history:
        header.add_history(_ascii(request.history))
    if request.provenance:
        header["LONGSTRN"] = "OGIP 1.0", "Long strings go on in CONTINUE cards"
        header["SURENET"] = request.provenance
    return header


def _copy(hdu: Any, stream: Any) -> None:
    place = hdu.fileinfo()
    place["file"].seek(place["hdrLoc"])
    size = place["datLoc"] + place["datSpan"] - place["hdrLoc"]
    for start in range(0, size, 2**24):
        count = min(2**24, size - start)
        stream.write(bytes(place["file"].read(count) or b"").ljust(count, b"\0"))


def _write_image(
    stream: Any, header: fits.Header, store: np.ndarray | RawStore, tiled: bool
) -> None:
    for key in ("BZERO", "BSCALE", "BLANK"):
        header.remove(key, ignore_missing=True, remove_all=True)
    for key, extreme in (("DATAMIN", np.fmin), ("DATAMAX", np.fmax)):
        if key in header:
            value = extreme.reduce([extreme.reduce(store[box], None) for box in cover(store.shape)])
            if np.isfinite(value):
                header[key] = value.item()
    if tiled:
        _write_tiled(stream, header, np.asarray(store))
        return

    if stream.tell() and "SIMPLE" in header:
        # An image that was compressed from a primary array remembers having been one.
        header = fits.ImageHDU(np.broadcast_to(np.uint8(0), store.shape), header).header
    dtype = store.dtype
    bitpix = 8 * dtype.itemsize * (-1 if dtype.kind == "f" else 1)
    header["BITPIX"], header["NAXIS"] = bitpix, store.ndim
    for number, length in enumerate(reversed(store.shape), 1):
        header.set(f"NAXIS{number}", length, after=f"NAXIS{number - 1 or ''}")
    if dtype.name in SHIFTED:
        header["BSCALE"], header["BZERO"] = 1, SHIFTED[dtype.name]
    stream.write(header.tostring().encode())
    stored = np.dtype(STORED[bitpix])
    for box in cover(store.shape):
        values = store[box]
        if dtype.name in SHIFTED:
            values = _flip_sign_bit(values, stored.newbyteorder("="))
        stream.write(values.astype(stored).tobytes())
    stream.write(bytes(-stream.tell() % BLOCK))


def _write_tiled(stream: Any, header: fits.Header, data: np.ndarray) -> None:
    # astropy's default would quantise floats, and so add noise of its own.
    rice = data.dtype.kind != "f" and data.dtype.itemsize <= 4
    hdu = fits.CompImageHDU(
        data, header, compression_type="RICE_1" if rice else "GZIP_2", quantize_level=0
    )
    buffer = io.BytesIO()
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(buffer, output_verify="ignore")
    # A compressed image is always an extension, so a file that starts with one needs the primary.
    stream.write(buffer.getbuffer()[BLOCK if stream.tell() else 0 :])
