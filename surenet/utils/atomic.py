"""Writes that leave either the whole new files or the old state, never a part."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from surenet.errors import InputError

# Nobody else should read a result before it has its permissions. But on Windows a file inherits
# those of the folder that it is made in, and keeps them when it is moved out.
_SCRATCH_MODE = 0o777 if os.name == "nt" else 0o700


def _taken(path: Path) -> InputError:
    return InputError(f"{path}: the output exists; choose another name, or pass --overwrite")


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse a path that is taken, or whose folder is missing."""
    if os.path.lexists(path) and not overwrite:
        raise _taken(path)
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}; create it or choose another")


def check_apart(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse an output that would replace an input, a part of one, or another output.

    Paths are compared as the files that they lead to, whatever their spelling, case or links.
    """

    def lineage(path: Path) -> list[object]:
        real = Path(os.path.realpath(path))
        return [_identity(each) for each in (real, *real.parents)]

    read, written, above = set[object](), set[object](), set[object]()
    for path in inputs:
        own, *folders = lineage(path)
        read.add(own)
        above.update(folders)
    for path in outputs:
        own, *folders = lineage(path)
        inside = not written.isdisjoint(folders) or (path.exists() and not read.isdisjoint(folders))
        if inside or own in read or own in written or own in above:
            raise InputError(f"{path}: this is already the input or an output; choose another name")
        written.add(own)
        above.update(folders)


def _identity(path: Path) -> object:
    with suppress(OSError):
        if (status := path.stat()).st_ino:  # Some network drives number no files.
            return status.st_dev, status.st_ino
    return os.path.normcase(path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make a system error in the block name ``path``, in place of a scratch file or nothing."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


class Batch:
    """Outputs that appear together when the ``with`` block succeeds, or not at all.

    Without ``overwrite``, a name that another program takes during the work is left to it.
    """

    def __init__(self, overwrite: bool) -> None:
        self.overwrite = overwrite
        self._folders: dict[Path, Path] = {}
        self._scratches: dict[Path, Path] = {}
        self._made: list[Path] = []

    def make_folder(self, folder: Path) -> None:
        """Make a folder for outputs, if it is missing. It goes again if it stays empty."""
        if not folder.is_dir():
            folder.mkdir()
            self._made.append(folder)

    def scratch(self, target: Path) -> Path:
        """Where to make the file or folder that is to become ``target``. It has the same name."""
        if target.parent not in self._folders:
            # It lies beside the target, because a rename is atomic only within a file system.
            folder = target.parent / f".surenet-{secrets.token_hex(8)}"
            with writing(target):
                folder.mkdir(_SCRATCH_MODE)
            self._folders[target.parent] = folder
        return self._scratches.setdefault(target, self._folders[target.parent] / target.name)

    def __enter__(self) -> "Batch":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._publish()
        finally:
            for folder in self._folders.values():
                shutil.rmtree(folder, ignore_errors=True)
            for folder in self._made:
                with suppress(OSError):
                    folder.rmdir()

    def _publish(self) -> None:
        for target, scratch in self._scratches.items():
            if not scratch.is_dir():
                # A network file system may report a full disk only now.
                with writing(target), scratch.open("r+b") as stream:
                    os.fsync(stream.fileno())
        with ExitStack() as undo:
            # New names come first, because only they can be taken back.
            for target in sorted(self._scratches, key=os.path.lexists):
                scratch = self._scratches[target]
                with writing(target):
                    if self.overwrite and os.path.lexists(target):
                        _replace(scratch, target)
                    else:
                        _add(scratch, target, self.overwrite)
                        undo.callback(os.replace, target, scratch)
            undo.pop_all()


@contextmanager
def atomic_path(path: str | os.PathLike[str], overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it to ``path`` if the block succeeds."""
    with Batch(overwrite) as batch:
        yield batch.scratch(Path(path))


def _add(new: Path, target: Path, overwrite: bool) -> None:
    """Move to a free name. Of two programs that try at once, only one succeeds."""
    with ExitStack() as undo:
        try:
            if new.is_dir():
                os.rename(new, target)  # No system lets this replace a file or a full folder.
                return
            target.touch(exist_ok=overwrite)
        except OSError:
            if os.path.lexists(target):
                raise _taken(target) from None
            raise
        undo.callback(target.unlink)
        os.replace(new, target)
        undo.pop_all()


def _replace(new: Path, target: Path) -> None:
    if not (new.is_dir() and target.is_dir()):
        if target.is_file():
            shutil.copymode(target, new)  # A private file stays private.
        os.replace(new, target)
        return
    # No rename replaces a folder that has files, so the old one steps aside until it is done.
    old = new.with_name(secrets.token_hex(8))
    try:
        os.replace(target, old)
        os.replace(new, target)
    finally:
        if not os.path.lexists(target):
            os.replace(old, target)
