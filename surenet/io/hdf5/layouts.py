"""BigDataViewer and Imaris, which keep a dataset for each time point, channel and resolution.

Taken one by one, those would be many images, most of them reduced copies of the others.
"""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np

from surenet.errors import InputError
from surenet.io import units
from surenet.io.failures import reading
from surenet.io.hdf5.blocks import Hdf5Array, Stacked
from surenet.io.image import Image, ImageFile
from surenet.io.scenes import calibration, scenes


def is_big_data_viewer(source: h5py.File) -> bool:
    return any("resolutions" in source[name] for name in _numbered(source, "s"))


def is_imaris(source: h5py.File) -> bool:
    return "DataSet/ResolutionLevel 0" in source


def read_big_data_viewer(source: h5py.File, file: ImageFile) -> None:
    """An image for each setup (a channel, tile or angle), from t00000/s00/0/cells and so on."""
    file.native_names.append("BigDataViewer's registrations and attributes")
    sidecar = file.path.with_suffix(".xml")
    described = []
    if sidecar.is_file():
        file.parts.append(sidecar)
        with reading(sidecar, "XML"):
            described = ElementTree.parse(sidecar).findall(".//ViewSetup")
    setups = {int(setup.findtext("id", "")): setup for setup in described}
    for setup in _numbered(source, "s"):
        times = [
            f"{time}/{setup}" for time in _numbered(source, "t") if setup in list(source[time])
        ]
        if not times:
            continue
        volumes = [_dataset(source, file, f"{time}/0/cells") for time in times]
        for volume in volumes:
            # Java has no unsigned types. Files that do not state a type hold uint16 as int16.
            if volume.dtype == np.int16 and _text(source[setup], "dataType") != "int16":
                volume.dtype = np.dtype(np.uint16)
        image = Image(Stacked(volumes), None, setup)
        if (own := setups.get(int(setup[1:]))) is not None:
            sizes = own.findtext("voxelSize/size", "").split()
            unit = own.findtext("voxelSize/unit", "")
            image.calibration = calibration(_micrometres(list(map(float, sizes)), unit), None, ())
        levels = _numbered(source[times[0]], "")[1:]
        image.levels = _levels([source[f"{times[0]}/{level}/cells"].shape for level in levels])
        file.images += scenes(image, "TZYX")


def read_imaris(source: h5py.File, file: ImageFile) -> None:
    """One image, from DataSet/ResolutionLevel 0/TimePoint 0/Channel 0/Data and so on."""
    file.native_names.append("Imaris's other metadata, objects and thumbnail")
    full, *lower = (f"DataSet/{name}" for name in _numbered(source["DataSet"], "ResolutionLevel "))
    times = [f"{full}/{name}" for name in _numbered(source[full], "TimePoint ")]
    channels = _numbered(source[times[0]], "Channel ")

    def size(channel: str) -> tuple[int, ...]:
        """The datasets are padded with zeros to whole chunks."""
        stated = (_text(source[channel], f"ImageSize{axis}") for axis in "ZYX")
        pairs = zip(stated, source[f"{channel}/Data"].shape, strict=True)
        return tuple(min(int(text or padded), padded) for text, padded in pairs)

    def volume(channel: str) -> Hdf5Array:
        array = _dataset(source, file, f"{channel}/Data")
        array.shape = size(channel)
        return array

    data = Stacked([Stacked([volume(f"{time}/{name}") for name in channels]) for time in times])
    info = source.get("DataSetInfo", {})
    box = info.get("Image")
    ends = np.array(
        [[float(_text(box, f"Ext{end}{at}") or 0) for at in range(3)] for end in ("Min", "Max")]
    )
    sizes = _micrometres((ends[1] - ends[0]) / data.shape[:1:-1], _text(box, "Unit") or "um")
    stamps = [_text(info.get("TimeInfo"), f"TimePoint{at}") for at in (1, len(times))]
    interval = None
    if len(times) > 1 and all(stamps):
        interval = np.diff(np.array(stamps, "M8[ms]")).item().total_seconds() / (len(times) - 1)
    names = [_text(info.get(name), "Name") for name in channels]
    image = Image(data, None, file.path.stem, calibration(sizes, interval, names))
    image.levels = _levels([size(f"{level}/TimePoint 0/{channels[0]}") for level in lower])
    file.images += scenes(image, "TCZYX")


def _dataset(source: h5py.File, file: ImageFile, name: str) -> Hdf5Array:
    if (dataset := source.get(name)) is None:
        raise InputError(f"{name} is missing; put any files that it links to beside it")
    if dataset.file != source:  # A large experiment is split into partitions.
        file.parts.append(Path(dataset.file.filename))
    return Hdf5Array(file.path, name, dataset)


def _numbered(group: Any, prefix: str) -> list[str]:
    """The members that are named with this prefix and a number, in the order of the numbers."""
    names = [name for name in group if re.fullmatch(rf"{prefix}\d+", name)]
    groups = [name for name in names if isinstance(group.get(name), h5py.Group)]
    return sorted(groups, key=lambda name: int(name.removeprefix(prefix)))


def _text(node: Any, key: str) -> str:
    """An attribute as text. Imaris stores each as an array of single characters."""
    parts = np.ravel(() if node is None else node.attrs.get(key, ()))
    joined = b"".join(x if isinstance(x, bytes) else str(x).encode() for x in parts)
    return joined.decode(errors="replace")


def _micrometres(sizes: Any, unit: str) -> dict[str, float]:
    """Sizes along X, Y and Z. They are zero if the unit is no length, such as "pixel"."""
    factor = units.ANGSTROMS.get(units.symbol(unit), 0) / units.ANGSTROMS["µm"]
    return {axis: factor * size for axis, size in zip("XYZ", sizes, strict=False)}


def _levels(shapes: list[tuple[int, ...]]) -> list[dict[str, int]]:
    return [dict(zip("ZYX", shape, strict=True)) for shape in shapes]
