"""Writing a result as a derived image of a new series, in its source's study."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from surenet.io import copying
from surenet.io.dicom.instance import CREATOR, PRIVATE_GROUP, RECORD, Native
from surenet.io.failures import quiet
from surenet.io.image import Request, Store

_OF_THE_OLD_PIXELS = (
    "PixelData",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength",
    "SmallestImagePixelValue",
    "LargestImagePixelValue",
    "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries",
    "HistogramSequence",
    "DigitalSignaturesSequence",
    "MACParametersSequence",
    "DataSetTrailingPadding",
)
_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
_WORD_BYTES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}
_SERIES_NUMBER_STEP = 1000
_LONGEST_DESCRIPTION = 64


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    native: Native = request.native
    (image,) = request.like.images
    # Floats, so that values are rounded once, on the file's own scale.
    real = np.empty(image.data.shape, request.dtypes[0])
    yield [real]

    stored = _stored(real, native)
    with quiet():  # pydicom warns of each value in which the scanner broke the standard.
        dataset = _copied(native.dataset, request.dropped)
        pixels = stored.astype(stored.dtype.newbyteorder("<")).tobytes()
        dataset.add_new("PixelData", "OB" if stored.itemsize == 1 else "OW", pixels)
        if stored.ndim == 4:
            dataset.PhotometricInterpretation, dataset.PlanarConfiguration = "RGB", 0
        if native.dataset.file_meta.TransferSyntaxUID in _LOSSY:
            dataset.LossyImageCompression = "01"
        _mark_derived(dataset, request)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.save_as(path, enforce_file_format=True)


def _stored(real: np.ndarray, native: Native) -> np.ndarray:
    old, bits = native.stored, native.dataset.BitsStored
    exact = np.empty(old.shape)
    exact[native.order] = real
    exact = (exact - native.intercepts) / native.slopes
    least = -(2 ** (bits - 1)) if old.dtype.kind == "i" else 0
    new = np.rint(exact).clip(least, least + 2**bits - 1)
    if native.padding:  # Padding stays, and no other pixel may come to look like it.
        low, high = native.padding
        beside = np.where(old < low, low - 1.0, high + 1.0)
        new = np.where((new >= low) & (new <= high), beside, new)
        new = np.where((old >= low) & (old <= high), old, new)
    return new.astype(old.dtype)


def _copied(source: Any, dropped: list[str]) -> Any:
    """The attributes that may be copied, with any words of a big-endian file turned around."""
    copy = Dataset()
    for element in source:
        if element.keyword in _OF_THE_OLD_PIXELS or element.tag.element == 0:  # A group's length.
            continue
        if element.VR == "SQ":
            if not any("PixelData" in item for item in element.value):  # An icon.
                copy.add_new(element.tag, "SQ", [_copied(item, dropped) for item in element.value])
        elif not isinstance(element.value, bytes):
            copy.add(deepcopy(element))
        elif element.is_private and not copying.dicom_private(
            element.private_creator, element.value
        ):
            dropped.append("binary private attributes")
        else:
            copy.add(element := deepcopy(element))
            if source.original_encoding[1] is False and element.VR in _WORD_BYTES:
                words = np.frombuffer(element.value, f"u{_WORD_BYTES[element.VR]}")
                element.value = words.byteswap().tobytes()
    return copy


def _mark_derived(dataset: Any, request: Request) -> None:
    source = Dataset()
    source.ReferencedSOPClassUID = dataset.setdefault(
        "SOPClassUID", uid.SecondaryCaptureImageStorage
    ).value
    source.ReferencedSOPInstanceUID = dataset.get("SOPInstanceUID", "")
    dataset.SourceImageSequence = [source]

    # The files of a series are written one by one, perhaps by several runs. They find each other
    # because the new series' UID follows from the old one and from what was asked for.
    asked = json.loads(request.provenance or "{}").get("request", {})
    asked.pop("pixels", None)
    recipe = [request.history.partition(",")[0], json.dumps(asked)]
    old = dataset.get("SeriesInstanceUID") or source.ReferencedSOPInstanceUID
    dataset.SeriesInstanceUID = _uid(old, *recipe)
    pixels = hashlib.sha256(dataset.PixelData).hexdigest()
    dataset.SOPInstanceUID = _uid(source.ReferencedSOPInstanceUID, old, *recipe, pixels)
    if "SOPInstanceUIDOfConcatenationSource" in dataset:
        for name in "ConcatenationUID", "SOPInstanceUIDOfConcatenationSource":
            setattr(dataset, name, _uid(dataset.get(name), *recipe))

    kinds = np.ravel(dataset.get("ImageType") or []).tolist()
    enhanced = "PerFrameFunctionalGroupsSequence" in dataset  # These must stay PRIMARY.
    dataset.ImageType = ["DERIVED", "PRIMARY" if enhanced else "SECONDARY", *kinds[2:]]
    for element in dataset.iterall():
        if element.keyword == "FrameType" and element.VM > 1:
            element.value = ["DERIVED", *element.value[1:]]
    earlier = dataset.get("DerivationDescription")
    steps = filter(None, (earlier, request.history, "not for diagnosis"))
    dataset.DerivationDescription = "; ".join(steps)[-1024:]
    mark = " denoised"
    described = (dataset.get("SeriesDescription") or "")[: _LONGEST_DESCRIPTION - len(mark)]
    dataset.SeriesDescription = (described + mark).strip()
    dataset.SeriesNumber = (int(dataset.get("SeriesNumber") or 0) + _SERIES_NUMBER_STEP) % 2**31
    now = datetime.now()
    dataset.InstanceCreationDate, dataset.InstanceCreationTime = f"{now:%Y%m%d %H%M%S}".split()
    dataset.pop("InstanceCreatorUID", None)
    block = dataset.private_block(PRIVATE_GROUP, CREATOR, create=True)
    block.add_new(RECORD, "UT", request.record)


def _uid(*parts: str) -> str:
    """A UID under 2.25, the root that the standard gives to 128-bit numbers."""
    return f"2.25.{int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:16])}"
