"""surenet's file formats as napari layers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from surenet import io
from surenet.errors import InputError
from surenet.io.formats import DICOM, lookup
from surenet.io.units import NAMES
from surenet.viewer.lazy import from_file
from surenet.viewer.source import Origin

_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")


def get_reader(path: str | list[str]) -> Callable[[str], list[tuple]] | None:
    """``read_layers`` if it can open the path. Several files as one stack are left to napari."""
    if isinstance(path, list):
        return None
    series = Path(path).is_dir() and any(lookup(each) is DICOM for each in Path(path).iterdir())
    return read_layers if series or io.is_image(path) else None


def read_layers(path: str) -> list[tuple]:
    """A layer for each channel of each image in the file. A fault in it becomes a notification."""
    from napari.utils.notifications import show_error, show_warning

    # Qt takes a text for HTML if its first line has a tag, so file names go on the second.
    try:
        file = io.read(path)
        layers = [layer for at in range(len(file.images)) for layer in _layers(file, at)]
    except (InputError, OSError, MemoryError) as error:
        show_error(f"surenet cannot open this file.\n{str(error) or 'Out of memory.'}")
        return [(None,)]  # napari's sign for "handled, and there is nothing to add".
    for warning in file.warnings:
        show_warning(f"surenet opened this file with a warning.\n{warning}")
    return layers


def _layers(file: io.ImageFile, number: int) -> list[tuple]:
    image = file.images[number]
    shape = image.data.shape
    if len(shape) < 2:
        raise InputError(f"{file.path}: napari cannot show a 1-D signal; use surenet denoise")
    name = io.split_suffix(file.path)[0] + (f" [{image.name}]" if len(file.images) > 1 else "")
    letters = image.axes or "?" * len(shape)
    rgb = "S" in letters and shape[letters.index("S")] in (3, 4)
    # napari shows the last two axes, and wants colour after them.
    last = "YXS" if rgb else "YX"
    order = sorted(range(len(shape)), key=lambda axis: last.find(letters[axis]))
    channel = letters.find("C") if len(shape) - rgb > 2 else -1
    if channel >= 0 and shape[channel] <= len(_COLOURS):
        order.remove(channel)
        split = [channel]
    else:
        split = []

    def parts(array: Any) -> list[Any]:
        if isinstance(array, io.LazyArray):
            array = from_file(array, whole=order[-2 - rgb :])
        array = np.transpose(array, split + order)
        return list(array) if split else [array]

    arrays = parts(image.data)
    masks = [None] * len(arrays) if image.mask is None else parts(image.mask)
    names = list(image.calibration.get("channel_names", []))
    layers = []
    for at, (data, mask) in enumerate(zip(arrays, masks, strict=True)):
        path, place = Path(file.path).absolute(), (number, at, len(arrays))
        origin = Origin(path, image.axes, order, data, mask, image.mosaic, *place)
        settings: dict[str, Any] = {"name": name, "metadata": {"surenet": origin}}
        if image.axes:
            shown = [letters[axis] for axis in order[: len(order) - rgb]]
            settings |= {"rgb": rgb, **_placement(image.calibration, shown)}
        if file.format == "video" and rgb and data.dtype.kind == "f":
            settings["contrast_limits"] = 0, 2**file.native.coding.bits - 1
        if len(arrays) > 1:
            settings["name"] += f" {names[at] if at < len(names) else f'channel {at}'}"
            settings |= {"blending": "additive"} | ({} if rgb else {"colormap": _COLOURS[at]})
        layers.append((data, settings, "image"))
    return layers


def _placement(calibration: dict[str, Any], letters: list[str]) -> dict[str, Any]:
    spacing = calibration.get("spacing", {}) | {"T": calibration.get("frame_interval")}
    units, origin = calibration.get("units", {}), calibration.get("origin", {})
    return {
        "axis_labels": letters,
        "scale": [spacing.get(letter) or 1.0 for letter in letters],
        "translate": [origin.get(letter, 0.0) for letter in letters],
        "units": [NAMES.get(units.get(letter), "pixel") for letter in letters],
    }
