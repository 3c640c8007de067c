"""Writes that leave either the whole new file or the old state, never a part."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from surenet.errors import InputError


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse a path that is taken, or whose folder is missing."""
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path}: the output exists; choose another name, or pass --overwrite")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}; create it or choose another")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it to ``path`` if the block succeeds.

    The block may make a file or a folder there. The scratch folder lies beside the target, because
    a rename is atomic only within a file system.
    """
    target = Path(path)
    with tempfile.TemporaryDirectory(prefix=".surenet-", dir=target.parent) as folder:
        scratch = Path(folder) / target.name
        yield scratch
        if not scratch.is_dir():
            # A network file system may report a full disk only now.
            with scratch.open("r+b") as stream:
                os.fsync(stream.fileno())
            if target.is_file():
                shutil.copymode(target, scratch)  # A private file stays private.
            os.replace(scratch, target)
        elif target.is_dir():
            _replace_folder(scratch, target)
        else:
            os.replace(scratch, target)


def _replace_folder(new: Path, target: Path) -> None:
    """No rename replaces a folder that has files, so the old one steps aside until it is done."""
    old = new.with_name("old" if new.name != "old" else "older")
    try:
        os.replace(target, old)
        os.replace(new, target)
    finally:
        if not os.path.lexists(target):
            os.replace(old, target)
