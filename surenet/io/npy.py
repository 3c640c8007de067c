"""NumPy's .npy, which has no axes and no metadata. Nothing is ever unpickled."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from surenet.io.boxes import Box
from surenet.io.failures import check_declared
from surenet.io.image import Image, ImageFile, Request, Store
from surenet.io.raw import RawArray, RawStore, read_box


class FortranArray(RawArray):
    """An array whose first axis varies fastest in the file."""

    def read(self, box: Box) -> np.ndarray:
        with self.path.open("rb") as stream:
            return read_box(stream, self.offset, self.shape[::-1], self.stored, box[::-1]).T


def read(path: Path) -> ImageFile:
    with path.open("rb") as stream:
        first = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        offset = stream.tell()
    check_declared(shape, dtype, room=path.stat().st_size - offset)
    data = (FortranArray if fortran else RawArray)(path, "NPY", shape, dtype, offset)
    return ImageFile(path, "NPY", [Image(data, None, path.stem)])


@contextmanager
def create(path: Path, request: Request) -> Iterator[list[Store]]:
    shape, (dtype,) = request.like.images[0].data.shape, request.dtypes
    if request.like.format != "NPY":
        request.drop_all_but()
    with path.open("wb") as stream:
        header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(stream, header)
    yield [RawStore(path, shape, dtype, path.stat().st_size)]
