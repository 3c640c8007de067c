"""Training data beyond what memory should hold, in a scratch file that crops are read from."""

import tempfile
import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any, cast

import numpy as np
import torch
from torch import Tensor

IN_MEMORY = 2**30
"""The bytes of prepared images that a process keeps in memory."""


class Spill:
    """Called with each tensor that is to be kept. The file goes when the last of them has gone."""

    def __init__(self) -> None:
        self.room = IN_MEMORY

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def __call__(self, tensor: Tensor) -> Tensor:
        """The tensor itself, or a stand-in that has only ``shape`` and indexing."""
        self.room -= tensor.nbytes
        if self.room >= 0:
            return tensor
        array, offset = tensor.contiguous().numpy(), self.file.seek(0, 2)
        self.file.write(array.data)
        self.file.flush()
        return cast(Tensor, _Spilled(self, offset, array.shape, array.dtype))


@dataclass(frozen=True)
class _Spilled:
    spill: Spill
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any) -> Tensor:
        # A map that stayed open would keep every page that it had read in this process.
        mapped = np.memmap(self.spill.file, self.dtype, "r", self.offset, self.shape)
        return torch.from_numpy(np.array(mapped[index]))
