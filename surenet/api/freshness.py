"""Whether a result that exists is the one that a command asks for."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from surenet import io
from surenet.errors import InputError
from surenet.io.boxes import cover

_HASHED_BYTES = 2**26


def digest(parts: Iterable[bytes]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()[:16]


def pixels_digest(file: io.ImageFile) -> str:
    """A hash of the images' shapes, and of their first, middle and last few megabytes."""

    def parts(data: Any) -> Iterator[bytes]:
        boxes = list(cover(data.shape))
        yield str(data.shape).encode()
        yield from (
            data[boxes[at]].tobytes() for at in sorted({0, len(boxes) // 2, len(boxes) - 1})
        )

    return digest(part for image in file.images for part in parts(image.data))


def files_digest(paths: Iterable[Path]) -> str:
    """A hash that tells models and maps apart wherever they lie, and gives away no path."""

    def start(path: Path) -> bytes:
        with path.open("rb") as stream:
            return stream.read(_HASHED_BYTES)

    return digest(map(start, filter(Path.is_file, paths)))


def why_stale(
    result: Path, like: io.ImageFile, sources: list[Path], asked: dict[str, Any]
) -> str | None:
    """Why ``result`` is not what ``like`` gives with the settings ``asked``. None if it is."""
    if not result.exists():
        return "it is missing"
    if _modified(result) < max(map(_modified, sources)):
        return "it is older than its source"
    try:
        found = io.read(result)
    except InputError:
        return "it cannot be read"
    # Another format may order or merge the axes in its own way.
    measure: Any = tuple if found.format == like.format else math.prod
    old, new = ([measure(image.data.shape) for image in file.images] for file in (found, like))
    if old != new:
        return "its shape is not its source's"
    if not (made := found.provenance):
        return None if found.format in ("NPY", "MRC") else "surenet did not make it"
    # Results of version 0.1 have only their options.
    recorded = made.get("request") or made.get("options", {})
    differing = [key for key, value in asked.items() if recorded.get(key, value) != value]
    if "pixels" in differing:
        return "it was made from other data"
    return f"it was made with other options ({', '.join(differing)})" if differing else None


def _modified(path: Path) -> int:
    """When a file, or anything in a Zarr folder, last changed."""
    inner = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return max(each.stat().st_mtime_ns for each in (path, *inner))
