"""What a reader returns and what a writer is asked for, whatever the format."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from surenet.io.lazy import LazyArray

_IN_WORDS = {"wcs": "WCS", "dpi": "print resolution", "affine": "position and orientation"}


@dataclass
class Image:
    """One array to denoise, in the file's own values and type.

    ``axes`` has one of tifffile's letters for each dimension, or is None if the file does not say.
    ``mask`` has the data's shape and is True where a pixel must stay unchanged.
    ``nodata`` is the value by which the file marks those pixels, if it has one.
    ``mosaic`` gives the colour filters of a sensor's first cell, row by row, such as "RGGB".
    ``levels`` has, for each lower level of a pyramid, the lengths of its axes by letter.

    Keys of ``calibration`` that mean the same in every format: ``spacing``, ``units`` and
    ``origin`` (each by axis letter), ``frame_interval`` (in ``units["T"]``), ``channel_names``,
    ``dpi`` (x, y), and ``affine``, the 4 x 4 matrix from an index (x, y, z, 1) to a place in the
    patient (right, anterior, superior) in millimetres.
    """

    data: np.ndarray | LazyArray
    axes: str | None = None
    name: str = ""
    calibration: dict[str, Any] = field(default_factory=dict)
    mask: np.ndarray | LazyArray | None = None
    nodata: float | None = None
    mosaic: str | None = None
    levels: list[dict[str, int]] = field(default_factory=list)

    @property
    def planes(self) -> int:
        """How many planes of Y and X it has. Each colour counts as one."""
        shape, axes = self.data.shape, self.axes or ""
        others = [n for n, axis in zip(shape, axes, strict=False) if axis not in "YX"]
        return math.prod(others if axes else shape[:-2])


@dataclass
class ImageFile:
    """The images of a file, and what a writer needs to carry its metadata over.

    ``exif``, ``icc``, ``xmp`` and ``cicp`` (a colour space, as PNG codes it) can move between
    formats. ``native`` is understood only by the writer of the same format, and
    ``native_names`` says in words what any other writer loses.

    ``skipped`` has a sentence for each part that might be an image but was not taken for one.
    ``parts`` are the other files that the pixels or their description come from. A movie that was
    read from a folder has ``frames``, and as ``native`` the ImageFile of the first.
    ``record`` is the text in which surenet said how it made the file, if it did.
    """

    path: Path
    format: str
    images: list[Image]
    warnings: list[str] = field(default_factory=list)
    exif: bytes | None = field(default=None, repr=False)
    icc: bytes | None = field(default=None, repr=False)
    xmp: bytes | None = field(default=None, repr=False)
    cicp: bytes | None = field(default=None, repr=False)
    native: Any = field(default=None, repr=False)
    native_names: list[str] = field(default_factory=list, repr=False)
    skipped: list[str] = field(default_factory=list)
    parts: list[Path] = field(default_factory=list, repr=False)
    frames: list[Path] = field(default_factory=list, repr=False)
    record: str = field(default="", repr=False)

    @property
    def provenance(self) -> dict[str, Any]:
        """How surenet made the file. Empty if it did not, or if the format has no room for that."""
        try:
            made = json.loads(self.record.rpartition("\n")[2])
        except ValueError:
            return {}
        return made if isinstance(made, dict) and made.get("software") == "surenet" else {}


@dataclass
class Request:
    """One file to write: an image of each of ``dtypes`` for each image of ``like``.

    ``native`` is the source's own if the formats agree, and otherwise None. The writer adds to
    ``dropped`` the name of whatever it leaves out, and to ``warnings`` any other change.
    """

    like: ImageFile
    dtypes: list[np.dtype]
    history: str
    native: Any
    dropped: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    provenance: str = ""
    """How the result was made, as one line of JSON in ASCII."""
    first_frame: ImageFile | None = None
    """For a movie from a folder, its first frame, if that has the output's format."""
    error: float = 0.0
    """The result's mean squared error, to which a lossy encoder may add a small share."""

    @property
    def record(self) -> str:
        """The history and the provenance, a line each, for a format with one place for both."""
        return "\n".join(filter(None, (self.history, self.provenance)))

    def carried(self, *names: str) -> None:
        """Take back that some of the source's ``native_names`` are dropped."""
        self.dropped = [name for name in self.dropped if name not in names]

    def drop_all_but(self, *kept: str) -> None:
        """Name as dropped the calibration keys, and the other fields, that are not in ``kept``."""
        portable = {"exif": "EXIF", "icc": "ICC profile", "xmp": "XMP", "cicp": "colour space"}
        for key, name in portable.items():
            if getattr(self.like, key) and key not in kept:
                self.dropped.append(name)
        for image in self.like.images:
            self.dropped += [
                _IN_WORDS.get(key, key.replace("_", " "))
                for key in image.calibration
                if key not in kept
            ]
            for key, name in (("mosaic", "Bayer pattern"), ("nodata", "no-data value")):
                if getattr(image, key) is not None and key not in kept:
                    self.dropped.append(name)
            if image.levels and "levels" not in kept:
                self.dropped.append("lower resolution levels")
            if "axes" not in kept and image.axes not in (None, "X", "YX"):
                self.dropped.append(f"axis names ({image.axes})")


class Store(Protocol):
    """Where a writer takes the blocks of one image, already in the output's type."""

    def __setitem__(self, key: tuple[slice, ...], block: np.ndarray, /) -> None: ...
