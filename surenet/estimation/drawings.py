"""Drawings, charts and label masks, whose edges would otherwise pass for noise."""

import torch
from torch import Tensor


def is_drawing(planes: Tensor) -> bool:
    """Whether (plane, row, column) is patches of one value each, with hardly a lone pixel.

    Even faint noise, or a few photons, leaves pixels that differ from all eight neighbours.
    """
    if min(planes.shape[1:]) < 3:
        return False
    steps = planes.diff()
    level = (steps == 0).sum() / steps.isfinite().sum()
    # Noise that was enlarged by repeating pixels is patches too, but small ones of many values.
    if not level > 0.7 or (level < 0.9 and len(planes[planes.isfinite()].unique()) > 8):
        return False
    windows = planes.unfold(1, 3, 1).unfold(2, 3, 1)
    others = ((windows - windows[..., 1:2, 1:2]).abs() > 0).sum((3, 4), dtype=torch.uint8)
    return bool((others == 8).sum() < 0.003 * (others > 0).sum())
