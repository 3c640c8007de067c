"""The attributes of OME-Zarr (OME-NGFF): read in versions 0.1 to 0.5, and made in 0.5."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surenet.errors import InputError
from surenet.io import units
from surenet.io.image import Image
from surenet.io.picture import picture_axes

ORDER = "TCZYX"
KEPT = ("spacing", "units", "origin", "frame_interval", "channel_names")
COLLECTION: dict[str, Any] = {"ome": {"version": "0.5", "bioformats2raw.layout": 3}}
LETTERS = {letter.lower(): letter for letter in "TCZYXSQI"} | {"time": "T", "channel": "C"}


def letters(names: Sequence[str | None] | None) -> str | None:
    """Axis letters for the names of dimensions, or None unless all are known."""
    found = [LETTERS.get(str(name).lower(), "") for name in names or ()]
    return "".join(found) if found and all(found) else None


def multiscale(attributes: dict[str, Any]) -> dict[str, Any] | None:
    """The description of the group's pyramid, if it has one."""
    return next(iter(attributes.get("ome", attributes).get("multiscales", ())), None)


def level_paths(attributes: dict[str, Any]) -> list[str]:
    """The arrays of all the group's pyramids, starting with the image at full resolution."""
    pyramids = attributes.get("ome", attributes)["multiscales"]
    return list(dict.fromkeys(level["path"] for each in pyramids for level in each["datasets"]))


def top_level_only(attributes: dict[str, Any]) -> dict[str, Any]:
    pyramids = attributes.get("ome", attributes)["multiscales"]
    del pyramids[1:], pyramids[0]["datasets"][1:]
    return attributes


def describe(attributes: dict[str, Any], ndim: int) -> tuple[str | None, dict[str, Any]]:
    """The axes and calibration of a pyramid's first level."""
    pyramid = multiscale(attributes) or {}
    listed = [
        axis if isinstance(axis, dict) else {"name": axis}
        for axis in pyramid.get("axes", ORDER[-ndim:])
    ]
    axes = letters(
        [axis["name"] if letters([axis["name"]]) else axis.get("type") for axis in listed]
    )
    if axes is None or len(axes) != ndim:
        return None, {}
    scale, shift = np.ones(ndim), np.zeros(ndim)
    steps = [
        step
        for owner in (pyramid["datasets"][0], pyramid)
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
    """The image's axes as OME-Zarr names and orders them, and the transposition that does it."""
    axes = (picture_axes(image) or "").translate(str.maketrans("SQI", "CZZ"))
    if not axes.endswith(("YX", "YXC")) or len(set(axes) & set(ORDER)) != len(axes):
        raise InputError(
            f"OME-Zarr holds only axes among {ORDER}, not {image.axes or 'unnamed ones'}; "
            "write a plain .zarr, or give --axes"
        )
    order = sorted(range(len(axes)), key=lambda at: ORDER.index(axes[at]))
    return "".join(axes[at] for at in order), order


def attributes(image: Image, axes: str) -> dict[str, Any]:
    """Describe a pyramid whose only level is the array "0"."""
    calibration = image.calibration
    listed = []
    for letter in axes:
        axis = {"name": letter.lower(), "type": {"T": "time", "C": "channel"}.get(letter, "space")}
        if unit := calibration.get("units", {}).get(letter):
            axis["unit"] = units.NAMES.get(unit, unit)
        listed.append(axis)
    sizes = calibration.get("spacing", {}) | {"T": calibration.get("frame_interval", 1.0)}
    steps = [{"type": "scale", "scale": [sizes.get(letter, 1.0) for letter in axes]}]
    if origin := calibration.get("origin"):
        shift = [origin.get(letter, 0.0) for letter in axes]
        steps.append({"type": "translation", "translation": shift})
    level = {"path": "0", "coordinateTransformations": steps}
    ome: dict[str, Any] = {
        "version": "0.5",
        "multiscales": [{"name": image.name, "axes": listed, "datasets": [level]}],
    }
    if names := calibration.get("channel_names"):
        dtype = image.data.dtype
        low, high = (0, 1) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        window = {"min": low, "max": high, "start": low, "end": high}
        ome["omero"] = {
            "channels": [{"label": name, "color": "FFFFFF", "window": window} for name in names]
        }
    return {"ome": ome}
