"""OME-XML. A source's document is kept whole, and only what locates the pixels is changed."""

import math
import re
from typing import Any
from xml.dom import minidom

import numpy as np
import tifffile

from surenet.errors import InputError
from surenet.io import units
from surenet.io.formats import OME_PLANES
from surenet.io.image import Image
from surenet.io.tiff.series import Series

NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _find(node: Any, name: str) -> list[Any]:
    return [child for child in node.childNodes if child.localName == name]


def images(xml: str) -> list[Any]:
    """The Image elements. tifffile lists every declared plane, so an absurd count is refused."""
    found = _find(minidom.parseString(xml).documentElement, "Image")
    planes = sum(
        math.prod(int(_pixels(image).getAttribute(f"Size{letter}")) for letter in "ZCT")
        for image in found
    )
    if planes > OME_PLANES:
        raise InputError(
            f"the header declares {planes:,} planes, over the limit of {OME_PLANES:,}; "
            "if the file is sound, split it"
        )
    return found


def _pixels(image: Any) -> Any:
    return _find(image, "Pixels")[0]


def describes(image: Any, series: Any) -> bool:
    sizes = [int(_pixels(image).getAttribute(f"Size{letter}")) for letter in "YX"]
    page = series.keyframe
    # tifffile gives a name of its own to a pyramid that has none.
    names = (series.name, "") if series.name == "Baseline" else (series.name,)
    return image.getAttribute("Name") in names and sizes == [page.imagelength, page.imagewidth]


def calibration(image: Any) -> dict[str, Any]:
    value = _pixels(image).getAttribute
    spacing = {axis: float(size) for axis in "ZYX" if (size := value(f"PhysicalSize{axis}"))}
    named = {axis: value(f"PhysicalSize{axis}Unit") or "µm" for axis in spacing}
    found: dict[str, Any] = {"spacing": spacing, "units": named}
    if interval := float(value("TimeIncrement") or 0):
        found["frame_interval"] = interval
        named["T"] = value("TimeIncrementUnit") or "s"
    names = [channel.getAttribute("Name") for channel in _find(_pixels(image), "Channel")]
    if any(names):
        found["channel_names"] = names
    return {key: entry for key, entry in found.items() if entry}


def rewrite(xml: str, all_series: list[Series], dtypes: list[np.dtype]) -> bytes:
    """Point the document at series written one after another, with these types."""
    root: Any = minidom.parseString(xml).documentElement
    if root.hasAttribute("UUID"):  # It names the source file.
        root.removeAttribute("UUID")
    unused = dict(enumerate(_find(root, "Image")))
    first = 0
    for series, dtype in zip(all_series, dtypes, strict=True):
        count = math.prod(series.shape) // math.prod(series.page_shape)
        for position, number in enumerate(series.ome_images):
            places = [{"IFD": first, "PlaneCount": count}]
            if series.options["metadata"] is not None:
                places = _planes(series, position, first)
            _set_pixels(_pixels(unused.pop(number)), dtype, places)
        first += count
    for image in unused.values():
        root.removeChild(image)
    return root.ownerDocument.toxml("UTF-8")


def _planes(series: Series, position: int, first: int) -> list[dict[str, int]]:
    """One position's pages, listed singly because they need not follow the DimensionOrder."""
    leading = series.shape[: -len(series.page_shape)]
    places = []
    for page, index in enumerate(np.ndindex(leading), first):
        at = dict(zip(series.axes, index, strict=False))
        if at.pop("R", 0) == position:
            places.append({"IFD": page, "PlaneCount": 1} | {f"First{k}": v for k, v in at.items()})
    return places


def _set_pixels(pixels: Any, dtype: np.dtype, places: list[dict[str, int]]) -> None:
    name = {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
    if pixels.getAttribute("Type") != name and pixels.hasAttribute("SignificantBits"):
        pixels.removeAttribute("SignificantBits")
    pixels.setAttribute("Type", name)
    for old in _find(pixels, "TiffData"):
        pixels.removeChild(old)
    tag = f"{pixels.prefix}:TiffData" if pixels.prefix else "TiffData"
    # The schema puts TiffData after the channels and before the planes.
    following = next(iter(_find(pixels, "Plane")), None)
    for place in places:
        element = pixels.ownerDocument.createElement(tag)
        for key, value in place.items():
            element.setAttribute(key, str(value))
        pixels.insertBefore(element, following)


def new(
    like: list[Image], all_series: list[Series], dtypes: list[np.dtype]
) -> tuple[bytes, set[str]]:
    """A document for images from another format, and the calibration keys that it lacks.

    Raises ValueError if OME cannot express the axes or the type.
    """
    if sum(image.planes for image in like) > OME_PLANES:
        raise ValueError(f"over {OME_PLANES:,} planes")
    document, lacks = tifffile.OmeXml(), set()
    for image, series, dtype in zip(like, all_series, dtypes, strict=True):
        known = image.calibration
        named = known.get("units", {})
        metadata: dict[str, Any] = {}
        for axis, size in known.get("spacing", {}).items():
            if named.get(axis) in units.ANGSTROMS:
                metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": named[axis]}
            else:
                lacks.add("spacing")
        if "frame_interval" in known and named.get("T") in units.NAMES:
            metadata |= {"TimeIncrement": known["frame_interval"], "TimeIncrementUnit": named["T"]}
        elif "frame_interval" in known:
            lacks.add("frame_interval")
        page = series.page_shape
        planar = series.options["planarconfig"]
        page = (*page, 1) if planar == "separate" else (1, *page) if planar else (1, *page, 1)
        stored: Any = (math.prod(series.shape) // math.prod(page), page[0], 1, *page[1:])
        axes = series.axes.replace("YXC", "YXS")
        names = known.get("channel_names", ())
        if len(names) == dict(zip(axes, series.shape, strict=False)).get("C", 1):
            metadata["Channel"] = {"Name": names}
        elif names:
            lacks.add("channel_names")
        if "Z" not in axes:
            axes = axes.replace("I", "Q").replace("Q", "Z", 1)
        try:
            document.addimage(dtype, series.shape, stored, axes=axes, Name=image.name, **metadata)
        except (tifffile.OmeXmlError, IndexError) as error:
            raise ValueError(str(error)) from error
    # XML has no way to hold these characters, so a name gets their escapes as text.
    text = NOT_XML.sub(lambda found: ascii(found[0])[1:-1], document.tostring(declaration=True))
    return text.encode(), lacks
