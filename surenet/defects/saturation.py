"""Highlights that were clipped, and so hold no noise."""

import math

import numpy as np
import torch
from scipy.ndimage import maximum_filter, minimum_filter
from torch import Tensor
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from surenet.defects.invalid import FILLED_SIDE


def highlights(pixels: Tensor, mosaic: bool) -> Tensor | None:
    """Which pixels of (plane, channel, row, column) lie inside a clipped highlight; None if none.

    Such a pixel and its eight neighbours have one value, which nothing nearby exceeds. Something
    nearby must be lower, or a region without a photon would count. A ``mosaic`` has the four pixels
    of each cell as its channels. Wider highlights than this looks at are filled regions.
    """
    x = (pixel_shuffle(pixels, 2) if mosaic else pixels).cpu().numpy()
    across, down = x[..., 1:] == x[..., :-1], x[..., 1:, :] == x[..., :-1, :]
    if not (across[..., 1:, :] & across[..., :-1, :] & down[..., 1:]).any():
        return None  # Not even 2x2 pixels are alike, which is much quicker to see.
    low, high = (np.nan_to_num(x, nan=absent) for absent in (math.inf, -math.inf))
    top = maximum_filter(high, FILLED_SIDE + 1, axes=(2, 3))
    inside = minimum_filter(high, 3, axes=(2, 3)) == top
    marks = torch.from_numpy(inside & (minimum_filter(low, FILLED_SIDE + 1, axes=(2, 3)) < top))
    return (pixel_unshuffle(marks, 2) if mosaic else marks).to(pixels.device)
