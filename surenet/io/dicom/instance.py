"""Reading one DICOM file, in its real units, such as Hounsfield's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames

from surenet.errors import InputError
from surenet.io.dicom.geometry import Place, Volume, arrange, frame_count, frame_value
from surenet.io.failures import DAMAGED, MAX_WHOLE_BYTES, check_declared
from surenet.io.image import Image, ImageFile

PRIVATE_GROUP, CREATOR, RECORD = 0x0099, "surenet", 0x01

# pydicom leaves these to libraries of which one is GPL, and imagecodecs is at hand.
_DECODERS = {
    uid.JPEGLossless: imagecodecs.jpeg_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpeg_decode,
    uid.JPEGExtended12Bit: imagecodecs.jpeg_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
}


@dataclass(frozen=True)
class Native:
    """A file's attributes, and its values as they are stored, with an axis of frames in front.

    A real value is ``slopes * stored + intercepts``. ``order`` is that of ``geometry.Volume``.
    """

    dataset: Any
    stored: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray
    order: np.ndarray

    @property
    def padding(self) -> tuple[int, int] | None:
        """The least and the greatest stored value that mark a pixel as outside the image."""
        values = [self.dataset.get(f"PixelPadding{name}") for name in ("Value", "RangeLimit")]
        # Scanners often write a negative value as if it were unsigned.
        ends = [int(np.array(n).astype(self.stored.dtype)) for n in values if isinstance(n, int)]
        return (min(ends), max(ends)) if ends else None


def why_no_image(dataset: Any) -> str | None:
    """Why a file's header promises nothing to denoise. None if it does."""
    if dataset.get("Modality") == "SEG":
        return "it is a segmentation, which has no noise"
    kind = uid.UID(
        dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID", "")
    )
    if "Rows" not in dataset and kind.name != kind and "Image" not in kind.name:
        return f"it holds no image ({kind.name})"
    return None


def read(path: Path) -> ImageFile:
    dataset = pydicom.dcmread(path, force=True)  # Old files lack the preamble.
    if why := why_no_image(dataset):
        raise InputError(f"{why}; give the scan itself")
    stored = _stored(dataset)
    frames = range(len(stored))
    slopes, intercepts = (
        np.reshape(
            [
                frame_value(dataset, at, "PixelValueTransformationSequence", name) or 0
                for at in frames
            ],
            (-1, *[1] * (stored.ndim - 1)),
        ).astype(float)
        for name in ("RescaleSlope", "RescaleIntercept")
    )
    slopes[slopes == 0] = 1
    volume = arrange([Place.of(dataset, at) for at in frames])
    if len(stored) > 1 and "PerFrameFunctionalGroupsSequence" not in dataset:
        # Such a file states one position for all frames, which tells nothing of their order.
        timed = "FrameTime" in dataset or "FrameTimeVector" in dataset
        volume = Volume(np.array(frames), "T" if timed else "I", volume.calibration, [])
        volume.calibration.pop("affine", None)
        if interval := dataset.get("FrameTime"):
            volume.calibration["frame_interval"] = float(interval)
            volume.calibration.setdefault("units", {})["T"] = "ms"
    native = Native(dataset, stored, slopes, intercepts, volume.order)
    axes = volume.axes + "YXS"[: stored.ndim - 1]
    image = Image(_real(native)[volume.order], axes, path.stem, volume.calibration)
    if padding := native.padding:
        image.mask = ((stored >= padding[0]) & (stored <= padding[1]))[volume.order]
    file = ImageFile(path, "DICOM", [image], volume.warnings, native=native)
    file.native_names = ["DICOM attributes"]
    if CREATOR in dataset.private_creators(PRIVATE_GROUP):
        file.record = dataset.private_block(PRIVATE_GROUP, CREATOR)[RECORD].value
    return file


def _stored(dataset: Any) -> np.ndarray:
    """The stored values as (frame, row, column), and for colour as RGB along a last axis."""
    if "FloatPixelData" in dataset or "DoubleFloatPixelData" in dataset:
        raise InputError("DICOM of floats is not read; convert it to NIfTI with dcm2niix")
    if "PixelData" not in dataset or "Rows" not in dataset:
        raise InputError(f"truncated, or not DICOM: it has no pixels; {DAMAGED}")
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        raise InputError("its values are places in a palette; export it as RGB")
    samples, bits = dataset.get("SamplesPerPixel", 1), dataset.BitsAllocated
    shape = (frame_count(dataset), dataset.Rows, dataset.Columns, *[samples] * (samples > 1))
    dtype = np.dtype("?" if bits == 1 else f"{'ui'[dataset.PixelRepresentation]}{bits // 8}")
    check_declared(shape, dtype, limit=MAX_WHOLE_BYTES)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    decode = _DECODERS.get(dataset.file_meta.TransferSyntaxUID)
    if decode is None or dataset.PhotometricInterpretation.startswith("YBR"):
        try:
            return dataset.pixel_array.reshape(shape).astype(dtype)
        except RuntimeError as error:
            name = dataset.file_meta.TransferSyntaxUID.name
            raise InputError(
                f"its pixels ({name}) cannot be decoded; if the file is sound, unpack it with "
                "GDCM: gdcmconv --raw INPUT OUTPUT.dcm"
            ) from error
    frames = generate_frames(dataset.PixelData, number_of_frames=shape[0])
    values = np.array([decode(frame) for frame in frames]).reshape(shape).astype(dtype)
    spare = bits - dataset.BitsStored
    return values << spare >> spare  # The codecs know no signs, and this spreads the sign bit.


def _real(native: Native) -> np.ndarray:
    if (native.slopes == 1).all() and not native.intercepts.any():
        return native.stored
    real = native.stored * native.slopes + native.intercepts
    return real.astype(np.result_type(native.stored, np.float32))
