"""Layers as a file, with the metadata of the file that they came from."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from surenet import __version__, io
from surenet.errors import InputError
from surenet.io.boxes import cover
from surenet.io.units import NAMES, symbol
from surenet.utils.atomic import Batch, check_apart
from surenet.viewer.source import KIND, MADE_FROM, Origin, axes_of


def write_layers(
    path: str, layers: list[tuple], progress: Callable[[int, int], None] | None = None
) -> list[str]:
    """Save one layer, or the channels of one file. napari has asked before it lets a file go.

    ``layers`` are napari's (data, attributes, type). The file's other channels and images are
    copied as they are.
    """
    arrays = [data[0] if attributes["multiscale"] else data for data, attributes, _ in layers]
    notes = [attributes["metadata"] for _, attributes, _ in layers]
    origins = [note.get(MADE_FROM, note.get("surenet")) for note in notes]
    kinds = {note.get(KIND) for note in notes}
    if "preview" in kinds:
        raise InputError("a preview is only a part of the image; press Denoise, and save that")
    from_file = all(
        isinstance(origin, Origin) and origin.data.shape == data.shape
        for origin, data in zip(origins, arrays, strict=True)
    )
    if from_file and len({origin.path for origin in origins}) == 1:
        like = io.read(origins[0].path)
        check_apart([*(like.frames or [like.path]), *like.parts], _written(path, like))
        parts = {(o.image, o.channel): (o, data) for o, data in zip(origins, arrays, strict=True)}
    else:
        like = io.ImageFile(Path(path), "", [_described(arrays[0], layers[0][1])])
        order = list(range(arrays[0].ndim))
        parts = {(0, 0): (Origin(like.path, None, order, arrays[0], None, None), arrays[0])}
    if len(parts) < len(layers) or len(kinds) > 1:
        raise InputError("these layers are not the channels of one file; save them one at a time")
    whole = {(at, c) for at in range(len(like.images)) for c in range(_channels(parts, at))}
    if kinds & {"residual", "error"} and whole - set(parts):
        raise InputError("select this layer of every channel, or use the command in the panel")

    colour = any("S" in (image.axes or "") for image in like.images)
    # A result is floats. Most programs cannot show colour in floats, so that is rounded again.
    floats = arrays[0].dtype.kind == "f" and io.can_store(path, "f4") and not colour
    settings: dict[str, Any] = {"like": like}
    if floats or kinds & {"residual", "error"}:
        settings["dtype"] = np.result_type(*(data.dtype for data in arrays), np.float32)
    if reports := [note["report"] for note in notes if KIND in note]:
        first, *others = (report["provenance"] for report in reports)
        settings["provenance"] = first | ({"further_images": others} if others else {})
        settings["history"] = f"Denoised by surenet {__version__}, method {reports[0]['method']}"
    create = io.create_frames if like.frames and io.names_folder(path) else io.create
    with Batch(overwrite=True) as batch, create(Path(path), batch=batch, **settings) as sinks:
        for at, channel in sorted(whole):
            _fill(sinks[at], like.images[at], channel, parts, at, progress)
    return [path]


def _written(path: str, like: io.ImageFile) -> list[Path]:
    if like.frames and io.names_folder(path):
        return [Path(path, io.output_name(frame)) for frame in like.frames]
    return [Path(path)]


def _channels(parts: dict[tuple[int, int], Any], image: int) -> int:
    """Into how many layers the reader split an image. One, if none of them is to be saved."""
    return max(
        (origin.channels for (at, _), (origin, _) in parts.items() if at == image), default=1
    )


def _fill(
    sink: io.Sink,
    image: io.Image,
    channel: int,
    parts: dict[tuple[int, int], Any],
    at: int,
    progress: Callable[[int, int], None] | None,
) -> None:
    """Write one channel: from its layer if it has one, or else from the file."""
    shape = image.data.shape
    sibling = next((origin for (own, _), (origin, _) in parts.items() if own == at), None)
    order = sibling.order if sibling else list(range(len(shape)))
    split = [axis for axis in range(len(shape)) if axis not in order]
    data = parts[at, channel][1] if (at, channel) in parts else None
    boxes = list(cover(tuple(shape[axis] for axis in order), getattr(data, "chunksize", None)))
    for done, box in enumerate(boxes, 1):
        cuts = dict(zip(order, box, strict=True))
        place = tuple(cuts.get(axis, slice(channel, channel + 1)) for axis in range(len(shape)))
        if data is None:
            sink[place] = image.data[place]
        else:
            block = np.asarray(data[box])[(None,) * len(split)]
            sink[place] = block.transpose(np.argsort(split + order))
        if progress:
            progress(done, len(boxes))


def _described(data: Any, attributes: dict[str, Any]) -> io.Image:
    """The image of a layer that has no file, with the layer's own axes and scale."""
    labels = attributes["axis_labels"]
    axes = attributes["metadata"].get("axes") or axes_of(labels, labels, attributes["rgb"])
    units = {a: symbol(str(unit)) for a, unit in zip(axes, attributes["units"], strict=False)}
    units = {axis: unit for axis, unit in units.items() if unit in NAMES}
    steps = dict(zip(axes, map(float, attributes["scale"]), strict=False))
    spacing = {a: step for a, step in steps.items() if a in "ZYX" and (a in units or step != 1)}
    calibration: dict[str, Any] = {"spacing": spacing, "units": units}
    if "T" in units:
        calibration["frame_interval"] = steps["T"]
    stored = np.dtype(attributes["metadata"].get("source type", data.dtype))
    shaped = np.broadcast_to(np.zeros((), stored), data.shape)
    return io.Image(shaped, axes, attributes["name"], {k: v for k, v in calibration.items() if v})
