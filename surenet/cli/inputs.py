"""Which files a command reads, and which it passes over."""

import glob
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from surenet import io
from surenet.errors import InputError
from surenet.io.formats import visible_files, why_unread
from surenet.io.reader import one_of_each_set
from surenet.report.rows import Row

MARK = "_denoised"


@dataclass(frozen=True, slots=True)
class Input:
    """A file, the first of a DICOM ``series``, or a movie's folder.

    ``within`` is the subfolder of the output that mirrors its own.
    """

    path: Path
    within: Path = Path()
    series: tuple[Path, ...] = ()


def own_mark(path: Path) -> str:
    """What tells the result of a converted file from that of its neighbour of the same stem."""
    return "" if io.output_name(path) == path.name else f"_{path.suffix[1:]}"


class Search:
    """The ``inputs`` that some names stand for, and a row for whatever is ``left_out``.

    ``aside`` are the output and the other files that the options name. No search takes them.
    """

    def __init__(self, names: list[str], aside: list[str], recursive: bool, beside: bool) -> None:
        self.left_out: list[Row] = []
        self._recursive, self._beside = recursive, beside
        self._aside = set(map(os.path.realpath, aside))
        found: dict[str, Input] = {}
        for name in names:
            own = list(self._expand(name, several=len(names) > 1))
            if not own and not self.left_out:
                raise InputError(f"{name}: no images found; docs/formats.md lists the formats")
            found |= {os.path.abspath(each.path): each for each in own}
        within = {each.path: each.within for each in found.values()}
        volumes, imageless = io.volumes_among(one_of_each_set(list(within)))
        self.left_out += [Row(path, "skipped", notes=(why,)) for path, why in imageless.items()]
        self.inputs = [
            Input(first, within[first], (first, *others) if others else ())
            for first, *others in volumes
        ]

    def _expand(self, name: str, several: bool) -> Iterator[Input]:
        path = Path(name)
        if _is_folder(path):
            # The subfolders of two plates have the same names, so each plate keeps its own.
            top = Path(os.path.abspath(path)).name if several and self._recursive else ""
            yield from self._among(visible_files(path), path, Path(top), {os.path.realpath(path)})
        elif not path.exists() and glob.has_magic(name):  # Windows' shells leave patterns to us.
            root = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), path.parts))
            matches = sorted(map(Path, glob.glob(name, recursive=True)))
            if "**" in name:  # It matches the files of each folder too.
                matches = [each for each in matches if not _is_folder(each)]
            yield from self._among(matches, root, Path(), set())
        else:
            yield Input(path)

    def _among(self, paths: list[Path], root: Path, top: Path, above: set[str]) -> Iterator[Input]:
        results = set()
        if self._beside or self._recursive:  # A second run must not denoise the first's results.
            results = {
                path.with_name(name)
                for path in paths
                for name in (
                    path.name + MARK,
                    *(io.output_name(path, own + MARK) for own in ("", own_mark(path))),
                )
            }
        for path in paths:
            real = os.path.realpath(path)
            if path in results or real in above or self._is_aside(path, root):
                continue
            if io.is_image(path):
                within = top / path.parent.relative_to(root) if self._recursive else Path()
                yield Input(path, within)
            elif not path.is_dir():
                if why := why_unread(path):
                    self.left_out.append(Row(path, "skipped", notes=(why,)))
            elif self._recursive:
                try:
                    yield from self._among(visible_files(path), root, top, above | {real})
                except InputError:
                    self.left_out.append(Row(path, "failed", notes=("make this folder readable",)))
            elif _holds_images(path):
                why = "it is a subfolder; add --recursive to denoise its images too"
                self.left_out.append(Row(path, "skipped", notes=(why,)))

    def _is_aside(self, path: Path, root: Path) -> bool:
        below = path.relative_to(root)
        steps = [root / each for each in (below, *below.parents[:-1])]
        return not self._aside.isdisjoint(map(os.path.realpath, steps))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not io.is_image(path)


def _holds_images(folder: Path) -> bool:
    return any(
        io.is_image(Path(parent, name)) and not name.startswith(".")
        for parent, folders, files in os.walk(folder)
        for name in (*files, *folders)
    )
