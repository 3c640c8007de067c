"""What the formats of microscopes share: many scenes in a file, and one way to calibrate them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from surenet.io.image import Image
from surenet.io.roles import NARROWEST
from surenet.io.views import Position


def calibration(
    micrometres: dict[str, float], seconds: float | None, channels: Sequence[str]
) -> dict[str, Any]:
    """An image's ``calibration``. A size or an interval of zero means that it is not known."""
    spacing = {axis: abs(float(size)) for axis, size in micrometres.items() if size}
    found = {
        "spacing": spacing,
        "units": dict.fromkeys(spacing, "µm") | ({"T": "s"} if seconds else {}),
        "frame_interval": seconds and abs(float(seconds)),
        "channel_names": list(channels) if any(channels) else None,
    }
    return {key: value for key, value in found.items() if value}


def scenes(image: Image, labels: Sequence[str]) -> list[Image]:
    """Split an array, whose axes have these labels, into images with axes among TZCYXS.

    Any other axis, such as the stage's position or the angle of view, gives an image for each
    index: its planes are no neighbours, and OME-Zarr has no place for it. Axes of length 1 go.
    """
    lengths = dict(zip(labels, image.data.shape, strict=True))
    rows = next((axis for axis in "ZT" if lengths.get(axis, 1) >= NARROWEST), None)
    if rows and lengths.get("Y", 1) == 1:
        image = replace(image, name=f"{image.name} X{rows}", calibration=_as_rows(image, rows))
        labels = [{rows: "Y", "Y": ""}.get(label, label) for label in labels]
    for axis, (label, length) in enumerate(zip(labels, image.data.shape, strict=True)):
        if label in ("Y", "X") or (label in ("T", "Z", "C", "S") and length > 1):
            continue
        parts = []
        for index in range(length):
            data, mask = (
                None if whole is None else Position(whole.path, whole, axis, index)  # type: ignore[union-attr]
                for whole in (image.data, image.mask)
            )
            assert data is not None
            name = f"{image.name} {label}{index + 1}" if length > 1 else image.name
            part = replace(image, data=data, mask=mask, name=name)
            parts += scenes(part, [*labels[:axis], *labels[axis + 1 :]])
        return parts
    return [replace(image, axes="".join(labels))]


def _as_rows(image: Image, axis: str) -> dict[str, Any]:
    """The calibration of a line that was scanned through depth or time, once ``axis`` is Y."""
    known = dict(image.calibration)
    if axis == "T" and "frame_interval" in known:
        known["spacing"] = known.get("spacing", {}) | {"T": known.pop("frame_interval")}
    for key in {"spacing", "units"} & set(known):
        known[key] = {("Y" if k == axis else k): v for k, v in known[key].items() if k != "Y"}
    return known


class SharedReader:
    """A library's reader of one file, for all its arrays. Each process opens it once.

    Opening reads the index of all planes, so doing it for each block would take quadratic time.
    """

    def __init__(self, opener: Callable[[str], Any], path: Path) -> None:
        self._opener, self._path = opener, path.absolute()
        self._lock, self._reader = threading.Lock(), None

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        with self._lock:
            if self._reader is None:
                self._reader = self._opener(str(self._path))
            yield self._reader

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedReader, (self._opener, self._path)
