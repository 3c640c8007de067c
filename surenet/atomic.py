"""Writes that leave either the whole new file or the old state, never a part."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it to ``path`` if the block succeeds.

    The scratch folder lies beside the target, because a rename is atomic only within a file system.
    """
    target = Path(path)
    with tempfile.TemporaryDirectory(prefix=".surenet-", dir=target.parent) as folder:
        scratch = Path(folder) / target.name
        yield scratch
        os.replace(scratch, target)
