"""WebP, through Pillow."""

from pathlib import Path

import numpy as np
from PIL.WebPImagePlugin import WebPImageFile

from surenet.io.image import ImageFile
from surenet.io.photo import check_still, photo


def read(path: Path) -> ImageFile:
    with WebPImageFile(path) as source:
        check_still(source.n_frames)
        lossy = b"VP8L" not in path.read_bytes()  # The name of a chunk of lossless pixels.
        return photo(path, "WebP", np.array(source), 8, source.info, lossy)
