"""Which DICOM files form one volume, and in which order."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import pydicom

from surenet.errors import InputError
from surenet.io.dicom.geometry import Place, Volume, arrange, frame_count
from surenet.io.dicom.instance import why_no_image
from surenet.io.failures import quiet, reading

_ALIKE = ("SeriesInstanceUID", "Rows", "Columns", "PhotometricInterpretation", "PixelSpacing")
# What tells apart the images of one position, most telling first.
_COUNTERS = ("TemporalPositionIdentifier", "EchoNumbers", "AcquisitionNumber", "InstanceNumber")


def volumes_among(paths: list[Path]) -> tuple[list[list[Path]], dict[Path, str]]:
    """The parallel slices of each series in each folder as a group, and any other image alone.

    Files such as plans and reports come apart, each with the reason.
    """
    imageless = {}
    volumes: list[list[Path]] = []
    alike = defaultdict[str, list[tuple[Place, list[Path]]]](list)
    for path in paths:
        own, key, why = [path], None, None
        # A fault in the file is reported when its turn comes.
        with suppress(InputError), reading(path, "DICOM"), quiet():
            header = _header(path)
            why, place = why_no_image(header), Place.of(header)
            if place.known and frame_count(header) == 1 and header.get("SeriesInstanceUID"):
                # A series may hold magnitudes and phases, whose noise differs.
                key = repr([path.parent, *map(header.get, (*_ALIKE, "ImageType"))])
        if why:
            imageless[path] = why
        elif key and (found := [each for at, each in alike[key] if at.is_parallel(place)]):
            found[0].append(path)
        else:
            volumes.append(own)
            if key:
                alike[key].append((place, own))
    return volumes, imageless


def in_order(paths: list[Path]) -> tuple[list[Path], Volume]:
    """The files of one volume in the order of its leading axes, whatever their names."""
    found = []
    for path in paths:
        with reading(path, "DICOM"), quiet():
            header = _header(path)
            counters = [int(header[n].value) if _is_one(header, n) else 0 for n in _COUNTERS]
            found.append((counters, path, Place.of(header)))
    found.sort(key=lambda each: each[:2])
    volume = arrange([place for *_, place in found])
    return [found[index][1] for index in volume.order.flat], volume


def _header(path: Path) -> Any:
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def _is_one(header: Any, name: str) -> bool:
    return name in header and header[name].VM == 1
