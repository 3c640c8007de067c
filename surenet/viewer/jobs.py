"""The preview and the full run. They touch no widget or layer, so they can run in any thread."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask.array
import numpy as np

import surenet
from surenet import io
from surenet.api.files import default_stack, mosaic_of
from surenet.io.boxes import Box
from surenet.noise.parsing import resolve
from surenet.pipeline.planes import as_array
from surenet.utils.axes import resolve_axes
from surenet.viewer.lazy import Remembered
from surenet.viewer.settings import Settings
from surenet.viewer.source import Source, rescaled

Progress = Callable[[int, int], None]

_PREVIEW_SIDE = 512
_PREVIEW_PLANES = 8
# What a preview reads around the part that it shows: pixels, and planes of a stack.
_MARGIN = 32
_NEIGHBOURS = 2


@dataclass(frozen=True)
class Picture:
    """The data of one new layer at each resolution, and how it differs from its source."""

    kind: str
    levels: list[Any]
    look: dict[str, Any]
    corner: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Outcome:
    pictures: list[Picture]
    report: surenet.Report


def preview(source: Source, settings: Settings, progress: Progress) -> Outcome:
    """Denoise the middle of the view, under the noise of the whole channel."""
    data, options = _array(source.levels[0]), _options(source, settings)
    roles, mask = resolve_axes(data.shape, options["axes"], None), options.pop("mask")
    shown, read = list(source.view), list(source.view)
    channel = [slice(0, size) for size in data.shape]
    side = _PREVIEW_SIDE if all(data.shape[a] == 1 for a in roles.stack) else _PREVIEW_SIDE // 2
    for axis, (part, size) in enumerate(zip(source.view, data.shape, strict=True)):
        if axis in roles.plane:
            shown[axis] = _middle(part, side)
            # An even start keeps the pattern of a Bayer mosaic.
            read[axis] = _padded(shown[axis], _MARGIN + shown[axis].start % 2, size)
        elif axis in roles.stack:
            shown[axis] = _middle(part, _PREVIEW_PLANES)
            read[axis] = _padded(shown[axis], _NEIGHBOURS * (axis == roles.stack[-1]), size)
        elif axis == roles.channels:
            channel[axis] = part
        else:
            read[axis] = channel[axis]

    def cut(box: list[slice]) -> tuple[Any, Any]:
        return data[tuple(box)], None if mask is None else mask[tuple(box)]

    # `estimate_noise` cannot be told of a mosaic, so a labelled one is estimated from the view.
    if options["mosaic"] == "auto" and not settings.stated.strip():
        whole, hidden = cut(channel)
        options["noise"] = surenet.estimate_noise(
            whole, kind=settings.noise, axes=options["axes"], mask=hidden
        )
    progress(0, 0)
    pixels, hidden = (None if each is None else np.asarray(each) for each in cut(read))
    clean, report = surenet.denoise(
        pixels, mask=hidden, progress=progress, return_report=True, **options
    )
    inner = [slice(s.start - r.start, s.stop - r.start) for s, r in zip(shown, read, strict=True)]
    corner = tuple(part.start for part in shown)
    return Outcome([Picture("preview", [clean[tuple(inner)]], {}, corner)], report)


def run(source: Source, settings: Settings, progress: Progress) -> Outcome:
    """Denoise every level of the layer. Of a lazy one, only what is on the screen is computed."""
    levels, options = [_array(level) for level in source.levels], _options(source, settings)
    cleans, reports = [], []
    # Each level has been averaged differently, and so has its own noise.
    for data in levels:
        clean, report = surenet.denoise(
            data, progress=progress, return_report=True, error_map=settings.error_map, **options
        )
        progress(0, 0)
        cleans.append(clean)
        reports.append(report)
    # napari draws the level in view, and makes its thumbnail from the coarsest.
    boxes = {source.level: rescaled(source.view, levels[0].shape, levels[source.level].shape)}
    boxes[len(levels) - 1] = source.planes[-1]
    errors = [report.error_map for report in reports if settings.error_map]
    cleans, errors = _ready([cleans, errors], boxes, progress)

    # Alpha has no noise, and a residual with an alpha of zero would be invisible.
    colours = np.s_[..., :3] if source.rgb else np.s_[...]
    with np.errstate(invalid="ignore"):
        residuals = [(data - clean)[colours] for data, clean in zip(levels, cleans, strict=True)]
    box = boxes[source.level]
    top = _bright(residuals[source.level][box])
    look = {"colormap": "gray", "gamma": 1.0, "blending": "translucent"}
    pictures = [Picture("residual", residuals, look | {"contrast_limits": (-top, top)})]
    if errors:
        errors = [level[colours] for level in errors]
        look = look | {"contrast_limits": (0, _bright(errors[source.level][box]))}
        pictures.append(Picture("error", errors, look | {"colormap": "magma"}))
    return Outcome([Picture("denoised", cleans, {}), *pictures], reports[0])


def on_each(
    name: str, sources: list[Source], settings: Settings, progress: Progress
) -> list[Outcome]:
    """The "preview" or the "run" of each source. As one image's channels, they share a report."""
    job = {"preview": preview, "run": run}[name]
    if not settings.together or len(sources) == 1:
        return [job(source, settings, progress) for source in sources]
    joined = _joined(sources, "C" + settings.axes_for(sources[0]))
    whole = job(joined, replace(settings, axes=""), progress)

    def part(picture: Picture, at: int) -> Picture:
        corner = picture.corner and picture.corner[1:]
        return replace(picture, levels=[level[at] for level in picture.levels], corner=corner)

    return [
        Outcome([part(picture, at) for picture in whole.pictures], whole.report)
        for at in range(len(sources))
    ]


def _joined(sources: list[Source], axes: str) -> Source:
    """Layers of one shape as one, with their channels along a new first axis."""
    first, every = sources[0], slice(0, len(sources))
    by_level = zip(*(source.levels for source in sources), strict=True)
    origin = first.origin and replace(first.origin, channel=0, channels=1, mask=None)
    masks = [each.origin.mask for each in sources if each.origin and each.origin.mask is not None]
    if origin and len(masks) == len(sources):
        origin = replace(origin, mask=np.stack(masks))
    return replace(
        first,
        levels=[np.stack([_array(level) for level in own]) for own in by_level],
        axes=axes,
        origin=origin,
        planes=[(every, *box) for box in first.planes],
        view=(every, *first.view),
    )


def _array(data: Any) -> Any:
    """A NumPy array if the data are in memory, and otherwise a Dask array."""
    data = as_array(data.data if hasattr(data, "dims") else data)  # xarray wraps either kind.
    in_memory = isinstance(data, np.ndarray) and not isinstance(data, np.memmap)
    if in_memory or isinstance(data, dask.array.Array):
        return data
    # Given the array itself, Dask would copy a memory map, and read any other to name it.
    return dask.array.from_array(_Sliced(data), name=False, meta=np.empty(0, data.dtype))


class _Sliced:
    """An array of which only slices can be seen."""

    def __init__(self, data: Any) -> None:
        self._data, self.shape, self.dtype = data, data.shape, np.dtype(data.dtype)
        self.ndim = len(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.asarray(self._data[key])


def _options(source: Source, settings: Settings) -> dict[str, Any]:
    origin, options = source.origin, settings.changed_options()
    if origin and origin.channels > 1 and "noise" in options:
        # As with the command, a stated noise describes the file, and may have a part a channel.
        stated = resolve(options["noise"], None)
        if not isinstance(stated, str):
            options["noise"] = stated.channel(origin.channel, origin.channels)
    return options | {
        "axes": settings.axes_for(source),
        "mask": origin.mask if origin else None,
        "mosaic": mosaic_of(io.Image(origin.data, mosaic=origin.mosaic)) if origin else "auto",
        "stack": default_stack(source.path or ""),
    }


def _middle(part: slice, most: int) -> slice:
    start = part.start + max(0, part.stop - part.start - most) // 2
    return slice(start, min(start + most, part.stop))


def _padded(part: slice, margin: int, size: int) -> slice:
    return slice(max(0, part.start - margin), min(size, part.stop + margin))


def _ready(results: list[list[Any]], boxes: dict[int, Box], progress: Progress) -> list[list[Any]]:
    """The results' levels, with the box of each lazy one computed here and not by the GUI."""
    waiting: list[tuple[Remembered, tuple[int, ...]]] = []

    def remember(level: int, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            return array
        kept = Remembered(array)
        if level in boxes:
            waiting.extend((kept, index) for index in kept.chunks_in(boxes[level]))
        return kept.array

    results = [[remember(*each) for each in enumerate(levels)] for levels in results]
    for done, (kept, index) in enumerate(waiting, 1):
        kept.chunk(index)
        progress(done, len(waiting))
    return results


def _bright(values: Any) -> float:
    """A positive magnitude that few of the finite values pass."""
    values = np.asarray(values)
    values = np.abs(values[np.isfinite(values)][:: math.ceil(values.size / 10**6)])
    return (float(np.quantile(values, 0.995)) if values.size else 0.0) or 1.0
