"""Turning whatever goes wrong inside a format's library into one line."""

import errno
import logging
import math
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from surenet.errors import InputError

MAX_BYTES = 2**44
"""The largest image that is read block by block: 16 TiB."""

MAX_WHOLE_BYTES = 2**33
"""The largest piece that must be decoded at once, such as a PNG or one Zarr chunk: 8 GiB."""

DEFLATE_RATIO = 1032
"""The most that deflate can compress."""

ONE_BIT = "a 1-bit image has no noise to remove; use the greyscale original"
DAMAGED = "copy or export the file again"
# How libraries say that a file uses a part of its format that they lack.
_UNSUPPORTED = re.compile(r"not (yet )?(supported|implemented|available)|cannot handle", re.I)

# Without a handler, Python prints these libraries' remarks on standard error.
for _library in ("tifffile", "imagecodecs", "PIL"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before any InputError from the block."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{path}: ", f"{path.absolute()}: ")):
            raise
        raise InputError(f"{path}: {error}") from None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report any failure in the block as an InputError that names the file."""
    try:
        with naming(path):
            yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{path}: permission denied; make the file readable") from error
    # Parsers fail on damaged bytes with every kind of exception.
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(cause):
            remedy = "save it as a plain TIFF"
            raise InputError(
                f"{path}: this kind of {kind} is not read ({cause}); {remedy}"
            ) from error
        raise InputError(f"{path}: not a readable {kind} file ({cause}); {DAMAGED}") from error


@contextmanager
def quiet() -> Iterator[None]:
    """Hide a library's warnings about headers that it has repaired."""
    # The filters are global, and two threads that restore them could leave all warnings off.
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def check_declared(
    shape: Sequence[int], dtype: np.dtype, *, room: float = math.inf, limit: int = MAX_BYTES
) -> None:
    """Refuse what a header declares, before memory is taken for it.

    ``room`` is the most bytes of pixels that the file could hold.
    """
    size = " x ".join(str(length) for length in shape)
    if dtype.kind == "b":
        raise InputError(ONE_BIT)
    if dtype.kind not in "iuf":
        raise InputError(f"values of type {dtype} cannot be denoised; save real numbers")
    if not shape or min(shape) < 1:
        raise InputError(f"the image is empty (shape {tuple(shape)}); {DAMAGED}")
    declared = math.prod(int(length) for length in shape) * dtype.itemsize
    if declared > limit:
        raise InputError(
            f"the header declares {size} values, over the limit of {limit // 2**30:,} GiB; "
            "if the file is sound, split it or save it in smaller tiles"
        )
    if declared > room:
        raise InputError(
            f"truncated: the header declares {size} values, more than the file holds; {DAMAGED}"
        )
