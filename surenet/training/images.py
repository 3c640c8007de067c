"""The images that a run is given, from files or from Python, each with any second exposure."""

import os
import warnings
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surenet import io
from surenet.errors import InputError, SurenetWarning
from surenet.training.config import Config

_SMALLEST_SIDE = 16  # Of a patch. A smaller array beside an image, such as its boxes, is a label.


class Given(NamedTuple):
    """An array as it came, which may be lazy, and the name that messages call it by."""

    name: str
    data: Any
    axes: str | None
    mask: Any = None


Pairs = Iterator[tuple[Given, Given | None]]


def given_images(config: Config, images: Any, pairs: Any) -> Pairs:
    """From ``images`` and ``pairs``, or else from the config's ``data`` and ``pairs``."""
    if images is None:
        if pairs is not None:
            raise InputError("pairs= goes with images=; for files, give the path of the pairs")
        return _from_files(config)
    if config.pairs:
        raise InputError("config key 'pairs' goes with 'data'; with images=, give arrays as pairs=")
    return _from_python(images, pairs, config.axes)


def _from_python(images: Any, pairs: Any, axes: str | None) -> Pairs:
    labelled, absent = False, object()
    others = () if pairs is None else _items(pairs)
    for index, (item, other) in enumerate(zip_longest(_items(images), others, fillvalue=absent)):
        if item is absent or (pairs is not None and other is absent):
            longer, shorter = ("pairs", "images") if item is absent else ("images", "pairs")
            raise InputError(f"{longer}= has an item {index}, but {shorter}= ends before it")
        (image, rest), seconds = _parts(item), []
        if other is not absent:
            second, more = _parts(other)
            seconds, rest = [second], rest + more
        seconds += filter(_is_image, rest)
        if len(seconds) > 1:
            raise InputError(f"image {index} comes with {len(seconds)} targets; give only one")
        if not labelled and not all(map(_is_image, rest)):
            labelled = True
            message = f"image {index} comes with a label, which is not used"
            warnings.warn(message, SurenetWarning, stacklevel=2)
        target = Given(f"its second exposure, pair {index}", seconds[0], axes) if seconds else None
        yield Given(f"image {index}", image, axes), target


def _items(images: Any) -> Iterator[Any]:
    items = [images] if hasattr(images, "shape") else images
    if hasattr(items, "__len__") and hasattr(items, "__getitem__"):
        # A Dataset need not raise IndexError, so iterating over it might never end.
        return map(items.__getitem__, range(len(items)))
    return iter(items)


def _parts(item: Any) -> tuple[Any, list[Any]]:
    """A Dataset's item as its image, and the targets and labels that come with it."""
    if isinstance(item, dict):
        raise InputError("an item is a dict; give each as an image, or as (image, second exposure)")
    several = isinstance(item, tuple) or (isinstance(item, list) and item and _is_image(item[0]))
    return (item[0], list(item[1:])) if several else (item, [])


def _is_image(value: Any) -> bool:
    is_array = hasattr(value, "shape") or hasattr(value, "__array_interface__")
    return is_array and sum(side >= _SMALLEST_SIDE for side in np.shape(value)) >= 2


def _from_files(config: Config) -> Pairs:
    if config.pairs and len(config.pairs) != len(config.data):
        raise InputError("config key 'pairs' needs one folder or file for each in 'data'")
    for entry, other in zip_longest(config.data, config.pairs):
        paths = _listed("data", entry)
        if other is None:
            yield from ((image, None) for path in paths for image in _read(path, config))
            continue
        partners = _partners(paths, Path(entry), _listed("pairs", other), Path(other))
        for path, partner in zip(paths, partners, strict=True):
            firsts, seconds = _read(path, config), _read(partner, config)
            if len(firsts) != len(seconds):
                raise InputError(f"{path} holds {len(firsts)} images, but {partner} {len(seconds)}")
            yield from zip(firsts, seconds, strict=True)


def _partners(paths: list[Path], root: Path, others: list[Path], other_root: Path) -> list[Path]:
    """For each path, the other with the same place in its folder, whatever its suffix."""
    if paths == [root] and others == [other_root]:
        return others

    def place(path: Path, folder: Path) -> Path:
        return path.relative_to(folder).parent / io.split_suffix(path)[0]

    by_place = {place(other, other_root): other for other in others}
    partners = []
    for path in paths:
        namesake = other_root / path.relative_to(root)
        partner = namesake if namesake.exists() else by_place.get(place(path, root))
        if partner is None:
            raise InputError(f"{path}: {other_root} has no second exposure of that name")
        partners.append(partner)
    for other in sorted(set(others) - set(partners)):
        raise InputError(f"{other}: {root} has no first exposure of that name")
    return partners


def _read(path: Path, config: Config) -> Sequence[Given]:
    file = io.read(path)
    for text in file.skipped:
        warnings.warn(f"{path}: {text}", SurenetWarning, stacklevel=2)
    images = file.images
    return [Given(str(path), image.data, image.axes or config.axes, image.mask) for image in images]


def _listed(key: str, entry: str) -> list[Path]:
    if not os.path.exists(entry):
        raise InputError(f"config key {key!r}: there is no folder or file {entry!r}")
    return _files(Path(entry))


def _files(path: Path) -> list[Path]:
    if io.is_image(path) or not path.is_dir():
        return [path]
    folders = (p for p in sorted(path.iterdir()) if p.is_dir() and not io.is_image(p))
    inner = [file for folder in folders if folder.name[0] != "." for file in _files(folder)]
    return io.find_images(path) + inner
