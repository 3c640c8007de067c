"""What a job needs from a layer, copied in the GUI's thread so that the layer may then change."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surenet.io.boxes import Box

_WORDS = {
    "T": ("time", "frame", "frames"),
    "Z": ("depth", "plane", "planes", "slice", "slices"),
    "C": ("ch", "channel", "channels"),
    "Y": ("row", "rows"),
    "X": ("col", "column", "columns"),
    "S": (),
}
_LETTERS = {word: letter for letter, words in _WORDS.items() for word in (letter.lower(), *words)}
KIND, MADE_FROM = "surenet result", "surenet source"
"""Keys of a result's metadata: what it holds, such as "residual", and its source's Origin."""
_PLACEMENT = ("scale", "translate", "rotate", "shear", "axis_labels", "units")


@dataclass(frozen=True, repr=False, eq=False)
class Origin:
    """What the reader knows of a layer's ``data``, whose axis i is the file's ``order[i]``.

    The file's image number ``image`` was split into ``channels`` layers, and this is ``channel``.
    """

    path: Path
    axes: str | None
    order: list[int]
    data: Any
    mask: Any
    mosaic: str | None
    image: int = 0
    channel: int = 0
    channels: int = 1


@dataclass(frozen=True)
class Source:
    """An image layer, and what of it is in view.

    Attributes:
        layer: The layer itself, which only the GUI's thread may touch.
        levels: The data at each resolution, finest first.
        axes: The letters that the layer's labels, or else its shape, suggest.
        origin: None unless the data are still those that surenet's reader gave.
        placement, look: Arguments that put another layer in this one's place, and colour it alike.
        planes: For each level, the box that the sliders select.
        view: The part of the finest level's box that is on the screen.
        level: The one that is on the screen.
    """

    layer: Any
    name: str
    levels: list[Any]
    axes: str
    rgb: bool
    path: Path | None
    origin: Origin | None
    placement: dict[str, Any]
    look: dict[str, Any]
    planes: list[Box]
    view: Box
    level: int

    @classmethod
    def of(cls, layer: Any, dims: Any) -> "Source":
        """``dims`` are the viewer's. A layer with fewer axes has the last of them."""
        levels = list(layer.data) if layer.multiscale else [layer.data]
        origin = layer.metadata.get("surenet")
        if not isinstance(origin, Origin) or origin.data is not layer.data:
            origin = None
        path = origin.path if origin else layer.source.path and Path(layer.source.path).absolute()
        shape, missing = np.array(levels[0].shape), dims.ndim - layer.ndim
        shown = [axis - missing for axis in dims.displayed if axis >= missing]

        point = np.rint(layer.world_to_data(dims.point)).astype(int)
        start, stop = np.zeros_like(shape), shape.copy()
        for axis in set(range(layer.ndim)) - set(shown):
            start[axis] = np.clip(point[axis], 0, shape[axis] - 1)
            stop[axis] = start[axis] + 1
        plane = tuple(map(slice, start.tolist(), stop.tolist()))
        level = layer.data_level if layer.multiscale else 0
        corners = layer.corner_pixels
        # napari tracks the corners only in 2-D, and only once it has drawn the layer.
        if dims.ndisplay == 2 and corners.any():
            start, stop = np.zeros_like(shape), np.array(levels[level].shape)
            start[shown], stop[shown] = corners[0, shown], corners[1, shown] + 1
            seen = rescaled(tuple(map(slice, start, stop)), levels[level].shape, levels[0].shape)
        else:
            seen = plane

        placement = {name: getattr(layer, name) for name in _PLACEMENT}
        look = ("colormap", "contrast_limits", "gamma", "blending", "opacity")
        return cls(
            layer=layer,
            name=layer.name,
            levels=levels,
            axes=axes_of(layer.axis_labels, dims.axis_labels[missing:], layer.rgb),
            rgb=layer.rgb,
            path=path or None,
            origin=origin,
            placement=placement | {"affine": layer.affine.affine_matrix.copy()},
            look={name: getattr(layer, name) for name in look},
            planes=[rescaled(plane, levels[0].shape, each.shape) for each in levels],
            view=tuple(seen[axis] if axis in shown else plane[axis] for axis in range(len(shape))),
            level=level,
        )


def channels_with(layer: Any, layers: list[Any]) -> list[Any]:
    """The ``layers`` of this one's shape that come from the same image, or like it from no file."""

    def image(each: Any) -> tuple[Any, ...]:
        origin = each.metadata.get("surenet")
        place = (origin.path, origin.image) if isinstance(origin, Origin) else (each.source.path,)
        return *place, each.data.shape

    return [each for each in layers if image(each) == image(layer)]


def rescaled(box: Box, shape: tuple[int, ...], new: tuple[int, ...]) -> Box:
    """The box of an array of ``shape`` that covers the same place in one of the ``new`` shape."""
    return tuple(
        slice(int(part.start) * to // size, min(-(-int(part.stop) * to // size), to))
        for part, size, to in zip(box, shape, new, strict=True)
    )


def axes_of(labels: tuple[str, ...], viewer_labels: tuple[str, ...], rgb: bool) -> str:
    """A letter for each axis. Those without a known label are X, Y and Z from the end, then Q."""
    letters: list[str | None] = []
    taken = {"S"} if rgb else set()
    for own, shared in zip(labels, viewer_labels, strict=True):
        # A label may go on to give a unit, as in "time (s)".
        words = [word for label in (own, shared) for word in label.lower().split()[:1]]
        known = [_LETTERS[word] for word in words if word in _LETTERS]
        letters.append(known[0] if known and known[0] not in taken else None)
        taken.update(known[:1])
    free = iter([letter for letter in "XYZ" if letter not in taken])
    backwards = [letter or next(free, "Q") for letter in reversed(letters)]
    return "".join(reversed(backwards)) + "S" * rgb
