"""How one series of pages is stored, as the reader tells it to the writer."""

from dataclasses import dataclass, field
from typing import Any

Tag = tuple[int, int, int, Any, bool]
"""Code, type, count, value, and whether only the first page has it, as tifffile takes them."""


@dataclass
class Series:
    """Pages that form one array. It is one image, or one for each stage position on axis R."""

    shape: tuple[int, ...]
    axes: str
    options: dict[str, Any]
    """Keywords for ``TiffWriter.write``."""
    page_shape: tuple[int, ...] = ()
    compression: int | None = None
    tags: list[Tag] = field(default_factory=list)
    type_tags: list[Tag] = field(default_factory=list)
    """Tags that hold only for the source's type, such as the largest value."""
    ome_images: list[int] = field(default_factory=list)
    """For each image, which Image element of the OME-XML describes it."""
    levels: list[dict[str, int]] = field(default_factory=list)
    """As in ``Image``."""
    levels_follow: bool = False
    """Whether the lower levels are the next pages, as in a GeoTIFF, and not in SubIFDs."""
    order: list[int] | None = None
    """Which axis of the image each axis is, if they are stored in another order."""

    @property
    def position_axis(self) -> int | None:
        return self.axes.index("R") if "R" in self.axes else None

    @property
    def count(self) -> int:
        return 1 if self.position_axis is None else self.shape[self.position_axis]


@dataclass
class Native:
    series: list[Series]
    byteorder: Any = "<"
    ome: str | None = None
    imagej: bool = False
    dropped: list[str] = field(default_factory=list)
    """What even a TIFF output loses."""
