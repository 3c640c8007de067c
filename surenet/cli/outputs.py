"""Where each result goes."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from surenet import io
from surenet.cli.inputs import MARK, Input, own_mark
from surenet.errors import InputError
from surenet.io.formats import visible_files


@dataclass(frozen=True, slots=True)
class Task:
    """An input and its output. That of a movie or a series may be a folder for its files."""

    source: Path
    series: tuple[Path, ...]
    target: Path
    to_folder: bool

    def pairs(self) -> list[tuple[Path, Path]]:
        """Each path that is read, with the one that is written for it."""
        if self.series and self.to_folder:
            return [(path, self.target / io.output_name(path)) for path in self.series]
        return [(path, self.target) for path in self.series or [self.source]]

    def has_result(self) -> bool:
        """Whether anything has the result's name: the file, or any frame in a folder."""
        if self.to_folder and self.target.is_dir():
            frames = self.series or filter(io.is_image, visible_files(self.source))
            return any((self.target / io.output_name(frame)).exists() for frame in frames)
        return self.target.exists()


def plan(inputs: list[Input], output: str | None, resuming: bool, sequence: bool) -> list[Task]:
    """Each input with its output. Clashes are refused here, before any work.

    With ``sequence`` an input is a folder of frames.
    """
    to_folder = output is None or io.names_folder(output)
    if not to_folder and len(inputs) > 1:
        raise InputError(f"{output}: {len(inputs)} inputs need a folder as their output")
    names = Counter((each.path.parent, io.output_name(each.path).casefold()) for each in inputs)

    def target(each: Input) -> Path:
        path = each.path.parent if each.series else each.path
        if output is not None and (not to_folder or (sequence and len(inputs) == 1)):
            return Path(output)
        if sequence or each.series:
            path = Path(os.path.abspath(path)) if path.name in ("", "..") else path
            if output is None:
                return path.with_name(path.name + MARK)
            return Path(output, each.within if each.series else path.name)
        # Where a.heic lies beside a.png, its result is a_heic.png, so that the two do not clash.
        mark = own_mark(path) if names[path.parent, io.output_name(path).casefold()] > 1 else ""
        if output is None:
            return path.with_name(io.output_name(path, mark + MARK))
        return Path(output, each.within, io.output_name(path, mark))

    tasks = [
        Task(each.path, each.series, target(each), to_folder and (sequence or bool(each.series)))
        for each in inputs
    ]
    real = os.path.realpath
    if resuming:  # A pattern now also matches the results of the first run.
        results = {real(t) for task in tasks for s, t in task.pairs() if real(s) != real(t)}
        tasks = [task for task in tasks if real(task.source) not in results]
    owners = {real(source): task.source for task in tasks for source, _ in task.pairs()}
    for task in tasks:
        for source, result in task.pairs():
            if resuming and real(source) == real(result):
                raise InputError(
                    f"{result}: the output is the input, so it would always be skipped; "
                    "choose another folder"
                )
            if (other := owners.setdefault(real(result), task.source)) != task.source:
                raise InputError(
                    f"{result}: the result of {source} would replace {other} or its result; "
                    "denoise them separately, to different folders"
                )
    return tasks


@contextmanager
def folder_made(folder: Path) -> Iterator[None]:
    """Make a folder and those above it. Any of them that stay empty go again."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for each in missing:
            with suppress(OSError):
                each.rmdir()
