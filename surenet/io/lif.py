"""Leica LIF. liffile says what the images are and where they lie, uncompressed, in the file."""

from pathlib import Path
from typing import Any

import liffile
import numpy as np

from surenet.errors import InputError
from surenet.io.boxes import Box
from surenet.io.failures import check_declared
from surenet.io.image import Image, ImageFile
from surenet.io.raw import RawArray, read_box
from surenet.io.scenes import calibration, scenes

DESCRIPTION = "Data/Image/ImageDescription"
BLUE = "3"
WAVELENGTHS = ("λ", "Λ")  # Of emission and of excitation.


class LifArray(RawArray):
    """One image. The rows of a colour one may be padded, and may hold blue first."""

    def __init__(self, path: Path, source: Any) -> None:
        super().__init__(path, "LIF", source.shape, source.dtype, source.memory_block.offset)
        self.padded, self.blue_first = self.shape, False
        if source.dims[-3:] == ("Y", "X", "S"):
            find = source.xml_element.find
            row = int(find(f"{DESCRIPTION}/Dimensions/*[@DimID='2']").get("BytesInc"))
            samples = self.shape[-1]
            self.padded = (*self.shape[:-2], row // (samples * self.dtype.itemsize), samples)
            first = find(f"{DESCRIPTION}/Channels/*[@BytesInc='0']")
            self.blue_first = first.get("ChannelTag") == BLUE

    def read(self, box: Box) -> np.ndarray:
        with self.path.open("rb") as stream:
            if not self.blue_first:
                return read_box(stream, self.offset, self.padded, self.stored, box)
            whole = (*box[:-1], slice(0, self.shape[-1]))
            block = read_box(stream, self.offset, self.padded, self.stored, whole)
        return block[..., ::-1][..., box[-1]]


def read(path: Path) -> ImageFile:
    file = ImageFile(path, "LIF", [], native_names=["other LIF metadata"])
    with liffile.LifFile(path) as lif:
        for source in lif.images:
            if source.is_flim or not source.memory_block.size or "X" not in source.dims:
                file.native_names.append(f"{source.path} (no image, or raw lifetime data)")
                continue
            data, block = LifArray(path, source), source.memory_block
            room = min(block.size, path.stat().st_size - block.offset)
            check_declared(data.padded, data.dtype, room=room)
            labels, known = _describe(source)
            file.images += scenes(Image(data, None, source.path, known), labels)
    if not file.images:
        raise InputError("it holds no image that can be read; export OME-TIFF from LAS X")
    return file


def _describe(source: Any) -> tuple[list[str], dict[str, Any]]:
    """The labels of the axes, and the calibration. Coordinates are in metres and seconds."""
    labels, places = list(source.dims), source.coords
    steps = {axis: (own[-1] - own[0]) / (len(own) - 1) for axis, own in places.items()}
    channels = source.xml_element.findall(f"{DESCRIPTION}/Channels/*")
    channels.sort(key=lambda channel: int(channel.get("BytesInc")))
    # The name of its look-up table is all that a channel has.
    names = [channel.get("LUTName", "") for channel in channels]
    if len(names) != source.sizes.get("C"):
        names = []
    if "C" not in labels and (swept := next((x for x in labels if x in WAVELENGTHS), None)):
        labels[labels.index(swept)] = "C"
        names = [f"{1e9 * wavelength:g} nm" for wavelength in places.get(swept, ())]
    sizes = {axis: 1e6 * steps[axis] for axis in "ZYX" if axis in steps}
    return labels, calibration(sizes, steps.get("T"), names)
