"""Decoded strips, kept in a temporary file.

A compressed strip spans the image, so every tile in a row needs it. Decoding it for each would
make time grow faster than the image, and keeping it in memory would make memory grow.
"""

import atexit
import os
import tempfile
import threading
from collections.abc import Callable, Hashable
from typing import IO

import numpy as np

from surenet.io.boxes import Box, box_shape
from surenet.io.raw import read_box

SPILL_BYTES = 2**32
"""The file starts afresh at this size, which is far more than a row of tiles needs."""


class Spill:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stream: IO[bytes] | None = None
        self._process = 0
        self._places: dict[Hashable, tuple[int, tuple[int, ...], np.dtype]] = {}

    def read(self, key: Hashable, decode: Callable[[], np.ndarray], box: Box) -> np.ndarray:
        """Return ``decode()[box]``, calling ``decode`` only if ``key`` is new."""
        with self._lock:
            if self._stream and self._process == os.getpid() and key in self._places:
                return read_box(self._stream, *self._places[key], box)
        strip = np.ascontiguousarray(decode())
        if box_shape(box) != strip.shape:
            with self._lock:
                stream = self._end()
                place = stream.tell(), strip.shape, strip.dtype
                stream.write(strip.data)
                stream.flush()
                self._places[key] = place
        return strip[box]

    def _end(self) -> IO[bytes]:
        # A forked process must not share its parent's file position.
        if (
            self._stream is None
            or self._process != os.getpid()
            or self._stream.seek(0, os.SEEK_END) > SPILL_BYTES
        ):
            if self._stream:
                self._stream.close()
            self._stream = tempfile.TemporaryFile(prefix="surenet-")  # noqa: SIM115
            atexit.register(self._stream.close)
            self._process, self._places = os.getpid(), {}
        return self._stream


SPILL = Spill()
