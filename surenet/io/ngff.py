"""The attributes of OME-Zarr (OME-NGFF): read in versions 0.1 to 0.5, and made in 0.5."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surenet.errors import InputError
from surenet.io import pyramid, units
from surenet.io.image import Image
from surenet.io.picture import picture_axes

ORDER = "TCZYX"
KEPT = ("spacing", "units", "origin", "frame_interval", "channel_names", "levels")
COLOURS = [("red", "FF0000"), ("green", "00FF00"), ("blue", "0000FF")]
COLLECTION: dict[str, Any] = {"ome": {"version": "0.5", "bioformats2raw.layout": 3}}
LETTERS = {letter.lower(): letter for letter in "TCZYXSQI"} | {"time": "T", "channel": "C"}


def letters(names: Sequence[str | None] | None) -> str | None:
    """Axis letters for the names of dimensions, or None unless all are known."""
    found = [LETTERS.get(str(name).lower(), "") for name in names or ()]
    return "".join(found) if found and all(found) else None


def multiscales(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    """The descriptions of a group's pyramids."""
    return attributes.get("ome", attributes).get("multiscales", [])


def is_labels(attributes: dict[str, Any]) -> bool:
    """Whether a group's values are the numbers of objects."""
    return "image-label" in attributes.get("ome", attributes)


def describe(
    attributes: dict[str, Any], levels: dict[str, Any], ndim: int
) -> tuple[str | None, dict[str, Any]]:
    """The axes and calibration of the first level of one of a group's ``multiscales``."""
    listed = [
        axis if isinstance(axis, dict) else {"name": axis}
        for axis in levels.get("axes", ORDER[-ndim:])
    ]
    axes = letters(
        [axis["name"] if letters([axis["name"]]) else axis.get("type") for axis in listed]
    )
    if axes is None or len(axes) != ndim:
        return None, {}
    scale, shift = np.ones(ndim), np.zeros(ndim)
    steps = [
        step
        for owner in (levels["datasets"][0], levels)
        for step in owner.get("coordinateTransformations", ())
    ]
    for step in steps:
        scale = scale * step.get("scale", 1)
        shift = shift * step.get("scale", 1) + step.get("translation", 0)
    space = [at for at, letter in enumerate(axes) if letter in "ZYX" and steps]
    channels = attributes.get("ome", attributes).get("omero", {}).get("channels", ())
    calibration = {
        "spacing": {axes[at]: float(scale[at]) for at in space},
        "units": {
            letter: units.symbol(axis["unit"])
            for letter, axis in zip(axes, listed, strict=True)
            if axis.get("unit")
        },
        "origin": {axes[at]: float(shift[at]) for at in space if shift.any()},
        "frame_interval": float(scale[axes.index("T")]) if "T" in axes and steps else None,
        "channel_names": [channel["label"] for channel in channels if "label" in channel],
    }
    return axes, {key: value for key, value in calibration.items() if value}


def arrange(image: Image) -> tuple[str, list[int]]:
    """The image's axes as OME-Zarr names and orders them, and the transposition that does it.

    Colour is the axis C. If there are channels too, it follows them as S, to be merged with them.
    """
    given = picture_axes(image) or ""
    axes = given.translate(str.maketrans("QIS", "ZZS" if "C" in given else "ZZC"))
    if not {"Y", "X"} <= set(axes) or len(set(axes) & set("TCSZYX")) != len(axes):
        raise InputError(
            f"OME-Zarr holds only axes among {ORDER}, not {image.axes or 'unnamed ones'}; "
            "write a plain .zarr, or give --axes"
        )
    order = sorted(range(len(axes)), key=lambda at: "TCSZYX".index(axes[at]))
    return "".join(axes[at] for at in order), order


def attributes(image: Image, axes: str, shapes: list[tuple[int, ...]]) -> dict[str, Any]:
    """Describe a pyramid whose levels, of these shapes, are the arrays "0", "1" and so on."""
    calibration = image.calibration
    listed = []
    for letter in axes:
        axis = {"name": letter.lower(), "type": {"T": "time", "C": "channel"}.get(letter, "space")}
        if unit := calibration.get("units", {}).get(letter):
            axis["unit"] = units.NAMES.get(unit, unit)
        listed.append(axis)
    sizes = calibration.get("spacing", {}) | {"T": calibration.get("frame_interval", 1.0)}
    scale = np.array([sizes.get(letter, 1.0) for letter in axes], float)
    shift = np.array([calibration.get("origin", {}).get(letter, 0.0) for letter in axes], float)
    datasets = []
    for level, shape in enumerate(shapes):
        grown = scale * list(map(pyramid.step, shapes[max(0, level - 1)], shape))
        # A mean of pixels lies at their centre, and not at the first one's.
        scale, shift = grown, shift + (grown - scale) / 2
        steps = [{"type": "scale", "scale": scale.tolist()}]
        if shift.any():
            steps.append({"type": "translation", "translation": shift.tolist()})
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    ome: dict[str, Any] = {
        "version": "0.5",
        "multiscales": [{"name": image.name, "axes": listed, "datasets": datasets}],
    }
    if channels := _channels(image):
        ome["omero"] = {"channels": channels}
    return {"ome": ome}


def _channels(image: Image) -> list[dict[str, Any]]:
    """How to show each index of the axis C. Empty if the image's names do not match them."""
    lengths = dict(zip(picture_axes(image) or "", image.data.shape, strict=False))
    count, samples = lengths.get("C", 1), lengths.get("S", 1)
    names = image.calibration.get("channel_names", [])
    if len(names) != count or samples > 4:
        return []
    dtype = image.data.dtype
    low, high = (0, 1) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    window = {"min": low, "max": high, "start": low, "end": high}
    parts = [*(COLOURS if samples > 2 else [("", "FFFFFF")]), ("alpha", "FFFFFF")][:samples]
    return [
        {"label": f"{name} {part}".strip(), "color": colour, "window": window}
        for name in names
        for part, colour in parts
    ]
