"""Reading TIFF: which series are images, what their axes mean, and what to carry."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from surenet.errors import InputError
from surenet.io import mosaic, units
from surenet.io.image import Image, ImageFile
from surenet.io.lazy import LazyArray
from surenet.io.nodata import usable_nodata
from surenet.io.tiff import exif, ome, sets, tags
from surenet.io.tiff.blocks import Expanded, TiffArray, open_tiff
from surenet.io.tiff.checks import check_entries, check_pages, check_series
from surenet.io.tiff.series import Native, Series
from surenet.io.views import Position

JPEG = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY}
KEPT_COMPRESSIONS = {COMPRESSION.LZW, COMPRESSION.ZSTD}
PREVIEWS = {"thumbnail", "label", "macro", "overview"}
# Neighbouring entries of a look-up table for display differ by less than this, out of 65535.
SMOOTH_STEP = 2048


def read(path: Path) -> ImageFile:
    with open_tiff(path) as tiff:
        check_pages(tiff)
        described = ome.images(tiff.ome_metadata) if tiff.ome_metadata else []
        if not described or tiff.series[0].kind == "ome" or _holds_positions(tiff, described):
            return _read(path, tiff, described, ome_only=False)
    with open_tiff(path, ome_only=True) as tiff:
        return _read(path, tiff, described, ome_only=True)


def _holds_positions(tiff: Any, described: list[Any]) -> bool:
    """Whether one series holds all the OME images, as in a stack of Micro-Manager's."""
    series, *others = tiff.series
    return (
        series.kind in ("mmstack", "shaped")
        and not others
        and not series.is_multifile
        and set(series.axes.removesuffix(series.keyframe.axes)) <= set("TRZC")
        and dict(zip(series.axes, series.shape, strict=True)).get("R", 1) == len(described)
    )


def _read(path: Path, tiff: Any, described: list[Any], ome_only: bool) -> ImageFile:
    first = tiff.pages.first
    native = Native([], tiff.byteorder, imagej=tiff.series[0].kind == "imagej")
    file = ImageFile(path, "TIFF", [], native=native, icc=first.iccprofile)
    native.dropped += check_entries(first)
    if tiff.is_scanimage and tiff.is_bigtiff:
        native.dropped.append("ScanImage's own header")
    file.xmp, file.record = tags.text(first, tags.XMP), tags.record(first)
    try:
        file.exif = exif.extract(Path(tiff.filehandle.path), first)
    except exif.DAMAGE:
        native.dropped.append("EXIF (damaged)")
    if described and tiff.series[0].kind in ("ome", "mmstack", "shaped"):
        native.ome = tiff.ome_metadata
        file.native_names.append("OME-XML annotations")
    elif tiff.is_ome:
        native.dropped.append("OME-XML that does not describe this file")
    waiting = list(range(len(described))) if native.ome else []

    for place, source, levels in _choose(tiff, native.dropped):
        check_series(source)
        if source.is_multifile:
            file.parts += dict.fromkeys(Path(page.parent.filehandle.path) for page in source)
        data, series, axes = _describe(file, source, TiffArray(path, source, place, ome_only))
        if native.ome and source.kind == "ome":
            series.ome_images = [next(n for n in waiting if ome.describes(described[n], source))]
            waiting.remove(series.ome_images[0])
        elif native.ome:
            series.ome_images = waiting
        series.levels = [{"Y": page.imagelength, "X": page.imagewidth} for page in levels]
        series.levels_follow = len(source) == 1 and not any(page.is_subifd for page in levels)
        native.series.append(series)
        for position in range(series.count):
            image = Image(data, axes, source.name or path.stem, _calibration(source))
            if series.ome_images:
                element = described[series.ome_images[position % len(series.ome_images)]]
                image.calibration = ome.calibration(element)
            if (axis := series.position_axis) is not None:
                image.data = Position(path, data, axis, position)
                image.axes, image.name = axes[:axis] + axes[axis + 1 :], f"position {position}"
            if missing := tags.text(source.keyframe, tags.GDAL_NODATA):
                image.nodata = usable_nodata(float(missing), data.dtype)
            image.mosaic, image.levels = mosaic.from_tiff(source.keyframe), series.levels
            file.images.append(image)
    if (holder := sets.holder(path)) != path:
        file.parts.append(holder)
    if not file.images:
        raise InputError("it holds only previews; give the file with the full image")
    if waiting and tiff.series[0].kind == "ome":
        native.dropped.append("OME images that are previews, or whose files are missing")
    file.native_names += native.dropped
    file.warnings = list(dict.fromkeys(file.warnings))
    return file


def _choose(tiff: Any, dropped: list[str]) -> list[tuple[tuple[int, int], Any, list[Any]]]:
    """The series to denoise, each with its number and level, and a page of each lower level."""
    chosen: list[tuple[tuple[int, int], Any, list[Any]]] = []
    for number, series in enumerate(tiff.series):
        for level, each in enumerate(series.levels):
            page = each.keyframe
            # In a plain file, tifffile takes any page of half the size for a level.
            lower = level and (page.is_reduced or page.is_subifd or series.kind != "generic")
            if page.is_mask:
                dropped.append("transparency mask")
            elif chosen and (
                (lower and chosen[-1][0][0] == number) or _hangs_below(each, chosen[-1][1])
            ):
                chosen[-1][2].append(page)
            elif len(tiff.series) > 1 and series.name.lower() in PREVIEWS:
                dropped.append(f"the preview image {series.name}")
            elif len(tiff.series) > 1 and page.is_reduced:
                dropped.append("preview images")
            else:
                chosen.append(((number, level), each, []))
    return chosen


def _hangs_below(series: Any, top: Any) -> bool:
    """Whether a series is a reduced copy in the SubIFDs of another. tifffile misses some."""
    page = series.keyframe
    if not page.is_reduced or page.offset not in (top.keyframe.subifds or ()):
        return False
    return series.axes == top.axes and min(np.subtract(top.shape, series.shape)) >= 0


def _describe(file: ImageFile, source: Any, data: LazyArray) -> tuple[LazyArray, Series, str]:
    """The series' values, how to store them again, and their axes as the denoiser needs them."""
    page, native = source.keyframe, file.native
    kept, typed, dropped = tags.sort_tags(page)
    series = Series(source.shape, source.axes, _options(source), page.shape, None, kept, typed)
    options = series.options
    native.dropped += dropped
    if len(source) > 1:
        second = source[1]
        # The other files of a set are closed by now.
        own = second.offset and not second.parent.filehandle.closed
        if own and tags.differ(page, second.aspage()):
            native.dropped.append("descriptions and text tags of the pages after the first")
        generic = source.kind in ("generic", "uniform")
        if generic and not page.is_subifd and source[-1].index - page.index >= len(source):
            native.dropped.append("the order of the pages, which are grouped by size")
    if page.compression != COMPRESSION.NONE:
        same = page.compression in KEPT_COMPRESSIONS
        series.compression = page.compression if same else COMPRESSION.ADOBE_DEFLATE
    if source.is_multifile:
        file.warnings.append("the image spans several files, and is read and written as one")
    if page.compression in JPEG:
        file.warnings.append("JPEG compression is lossy and has reshaped the noise")
        if page.photometric == PHOTOMETRIC.YCBCR:
            options["photometric"] = PHOTOMETRIC.RGB
            series.tags = [tag for tag in kept if tag[0] not in tags.YCBCR]

    if page.photometric == PHOTOMETRIC.PALETTE:
        if _is_lookup_table(page):
            options["colormap"] = page.colormap
            file.native_names.append("look-up table")
        else:
            data = Expanded(data, _palette(page.colormap))
            series.shape, series.axes, series.page_shape = (
                data.shape,
                source.axes + "S",
                (*page.shape, 3),
            )
            options |= {"photometric": PHOTOMETRIC.RGB, "planarconfig": "contig"}
            file.warnings.append(
                "the palette is expanded to RGB, because denoising makes new colours"
            )
    elif source.dtype.kind == "u" and page.bitspersample in range(2, 8 * source.dtype.itemsize):
        top, samples = min(2**page.bitspersample, 2**16) - 1, page.samplesperpixel
        series.type_tags = [(281, exif.SHORT, samples, (top,) * samples, False)]
        file.warnings.append(
            f"{page.bitspersample}-bit values are kept unscaled in {source.dtype}, "
            "so some viewers show the result darker"
        )

    photometric = PHOTOMETRIC(options["photometric"])
    if photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE):
        file.native_names.append(f"the samples' meaning ({photometric.name.lower()})")
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        file.native_names.append("the mark that alpha is premultiplied")
    if native.imagej:
        file.native_names.append("ImageJ settings")
    elif options["description"] or any(tag[0] not in (*exif.TEXTS, 274) for tag in kept):
        file.native_names.append("TIFF tags")
    if set(options["metadata"] or ()) - {"axes"}:
        file.native_names.append("tifffile metadata")
    return data, series, _axes(series, page)


def _options(source: Any) -> dict[str, Any]:
    page = source.keyframe
    descriptions = [
        tags.raw(tag).rstrip(b"\0")
        for tag in page.tags.getall(270, ())
        if source.kind == "imagej" or not _is_structural(page, tag.value)
    ]
    options = {
        "photometric": page.photometric,
        "planarconfig": page.planarconfig if page.samplesperpixel > 1 else None,
        "extrasamples": page.extrasamples or None,
        "iccprofile": page.iccprofile,
        "software": tags.text(page, 305) or False,
        "description": next(filter(None, descriptions), None),
        "metadata": None,
    }
    resolution = [page.tags.valueof(code, (0, 0)) for code in (282, 283)]
    if all(isinstance(each, tuple) and len(each) == 2 and all(each) for each in resolution):
        options |= {"resolution": resolution, "resolutionunit": page.resolutionunit}
    if source.kind == "shaped":
        options["metadata"] = _shaped_metadata(page)
        for key in ("shape", "truncated"):
            options["metadata"].pop(key, None)
    elif source.kind not in ("generic", "uniform", "imagej", "ome") or page.imagedepth > 1:
        options["metadata"] = {"axes": source.axes}
    return options


def _shaped_metadata(page: Any) -> dict[str, Any]:
    """What tifffile's own description holds. Its oldest form is not JSON, and has only a shape."""
    description = page.shaped_description or ""
    return json.loads(description) if description.startswith("{") else {}


def _is_structural(page: Any, description: Any) -> bool:
    """Whether a description gives the layout of the old file."""
    return isinstance(description, str) and (
        description in (page.shaped_description, page.imagej_description)
        or description.rstrip().endswith("OME>")
    )


def _is_lookup_table(page: Any) -> bool:
    """Microscopy software stores the colours for display as a palette; the indices are data."""
    colours = page.colormap.astype(int)
    steps = np.diff(colours)
    grey_ramp = (colours == colours[0]).all() and steps.min() > 0
    smooth = np.quantile(abs(steps), 0.9) < SMOOTH_STEP
    return bool(page.parent.is_ome or grey_ramp or (page.parent.is_imagej and smooth))


def _palette(colormap: np.ndarray) -> np.ndarray:
    """The colours as (entries, 3): in 8 bits if they are 8-bit colours, however widened."""
    for factor in (1, 257, 256):
        if not (colormap % factor).any() and colormap.max() // factor < 256:
            return (colormap.T // factor).astype(np.uint8)
    return colormap.T


def _axes(series: Series, page: Any) -> str:
    """S stays only for RGB or grey, with at most an alpha; unusual letters become C or Q."""
    extra = list(page.extrasamples)
    alpha = extra in ([EXTRASAMPLE.ASSOCALPHA], [EXTRASAMPLE.UNASSALPHA])
    if series.options["photometric"] == PHOTOMETRIC.RGB:
        colour = alpha or (not extra and page.samplesperpixel <= 4)
    else:
        colour = alpha and page.samplesperpixel == 2
    axes = ""
    for letter, length in zip(series.axes, series.shape, strict=True):
        # An axis that the writer of the file named S itself, across grey pages.
        named = page.samplesperpixel == 1 and length in (3, 4)
        if letter == "E" or (letter == "S" and not colour and not named):
            letter = "Q" if "C" in series.axes + axes else "C"
        axes += letter if letter in "TZCYXSQI" else "Q"
    return axes


def _calibration(source: Any) -> dict[str, Any]:
    page = source.keyframe
    per_unit = dict(zip("XY", page.resolution, strict=True))
    resolved = 282 in page.tags and all(0 < count < math.inf for count in per_unit.values())
    if source.kind == "imagej":
        return _imagej_calibration(source, per_unit if resolved else {})
    inches = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}.get(page.resolutionunit)
    return {"dpi": [count * inches for count in per_unit.values()]} if resolved and inches else {}


def _imagej_calibration(source: Any, per_unit: dict[str, float]) -> dict[str, Any]:
    stated = source.keyframe.parent.imagej_metadata
    spacing = {axis: 1 / count for axis, count in per_unit.items() if "unit" in stated}
    if "spacing" in stated or ("Z" in source.axes and "unit" in stated):
        spacing["Z"] = float(stated.get("spacing", 1))
    named = {
        axis: units.symbol(str(unit))
        for axis in spacing
        if (unit := stated.get(f"{axis.lower()}unit", stated.get("unit")))
    }
    found: dict[str, Any] = {"spacing": spacing, "units": named}
    if "finterval" in stated:
        found["frame_interval"] = float(stated["finterval"])
        named["T"] = units.symbol(str(stated.get("tunit", "s")))
    # Labels belong to planes, and name the channels if each channel's planes share one.
    labels, channels = stated.get("Labels"), stated.get("channels", 1)
    if channels > 1 and isinstance(labels, list):
        names = labels[:channels]
        if all(names) and labels == names * (len(labels) // channels):
            found["channel_names"] = names
    return {key: value for key, value in found.items() if value}
