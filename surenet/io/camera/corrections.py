"""What a developer does because it knows the maker, and would not do for the DNG."""

from typing import Any

import numpy as np
import rawpy

from surenet.io.image import ImageFile

PANASONIC = b"IIU\0"  # Leica's compact cameras write the same.
PHASE_ONE = (b"IIII", b"MMMM")


def apply(
    file: ImageFile, raw: Any, data: np.ndarray, black: np.ndarray, white: int
) -> tuple[np.ndarray, int]:
    """Correct the visible pixels of a maker's own file in place, and give their black and white.

    It develops ``raw``, whose figures are of no use afterwards, except for its filters.
    """
    with file.path.open("rb") as stream:
        start = stream.read(32)
    stated = min(raw.camera_white_level_per_channel or [0])
    # LibRaw's own white is often just the top of the converter's range. A maker's figure far
    # below it is one for another depth of bits.
    if (white + black.max()) / 2 < stated < white:
        white = stated
    if data.ndim == 2 and any(mark in start for mark in PHASE_ONE):
        data[...] = _developed_sites(raw)
        black, white = 0 * black, white - black.max()
    elif data.ndim == 2 and start.startswith(PANASONIC) and (count := _fill_zeros(data)):
        file.warnings.append(f"{count:,} pixels that the camera marks as dead are filled in")
    return black, _clipping_level(data, white)


def _developed_sites(raw: Any) -> np.ndarray:
    """Each pixel in its own colour, as LibRaw develops it before any scaling.

    Only then does it take off Phase One's blacks, which vary by row and column, and apply the
    file's flat fields and list of defects. Linear interpolation leaves the measured values alone.
    """
    colours = raw.raw_colors_visible[..., None]
    picture = raw.postprocess(
        demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
        output_color=rawpy.ColorSpace.raw,
        output_bps=16,
        gamma=(1, 1),
        no_auto_scale=True,
        no_auto_bright=True,
        user_flip=0,
    )
    channels = np.where(colours == 3, 1, colours)  # The second green joins the first.
    return np.take_along_axis(picture, np.minimum(channels, picture.shape[2] - 1), 2)[..., 0]


def _fill_zeros(data: np.ndarray) -> int:
    """Replace each zero by the mean of the nearest living pixels of its colour. Give the count."""
    rows, columns = np.nonzero(data == 0)
    padded = np.pad(data, 2)
    around = np.array([padded[rows + y, columns + x] for y in (0, 2, 4) for x in (0, 2, 4)])
    data[rows, columns] = np.rint(around.sum(0) / np.maximum(1, np.count_nonzero(around, 0)))
    return len(rows)


def _clipping_level(data: np.ndarray, white: int) -> int:
    """The largest value, if pixels pile up there a little below ``white``, and else ``white``.

    Noise spreads any real level over its neighbours, so only clipping makes such a pile.
    """
    top = int(data.max())
    if not 0.75 * white < top < white:
        return white
    pile = np.count_nonzero(data == top)
    return top if pile >= 16 and 2 * pile > np.count_nonzero(data > top - 16) else white
