"""Pixels that hold no measurement: finding filled regions, and inpainting gaps."""

import math

import torch
from torch import Tensor

from surenet.transforms.borders import local_mean

# A square this large of one value is padding or saturation. Counts of mean 0.02 would need luck
# of one in a billion to make one.
FILLED_SIDE = 32
_INPAINTING_STEPS = (1, 2, 4, 8)
REACH = FILLED_SIDE + sum(_INPAINTING_STEPS)

# The huge numbers that programs write for "no data", often without saying so in the file: powers
# of ten, and with some rounding the marks of netCDF, of Surfer, and the ends of the types.
_POWERS = torch.tensor([float(10**power) for power in range(12, 39)], dtype=torch.float64)
_MARKS = (9.96921e36, 1.70141e38, torch.finfo(torch.float32).max, torch.finfo(torch.float64).max)


def fill_values(pixels: Tensor) -> Tensor | None:
    """Which pixels hold a huge number that stands for "no data"; None if none.

    Size alone does not tell, since an image may have any scale.
    """
    least = 0.99 * _POWERS[0].item()
    if not pixels.numel() or (-least < pixels.amin() and pixels.amax() < least):
        return None  # Much quicker than looking at each.
    size = pixels.detach().abs()
    huge = size >= least
    values = size[huge].cpu().double()
    found = torch.isin(values, torch.cat([_POWERS, _POWERS.float().double()]))
    for mark in _MARKS:
        found |= (values / mark - 1).abs() < 1e-3
    return huge.masked_scatter(huge, found.to(huge.device)) if found.any() else None


def filled(pixels: Tensor, side: int = FILLED_SIDE) -> Tensor | None:
    """Which pixels of (plane, channel, row, column) are padding or fill values; None if none."""
    squares, marks = _in_flat_squares(pixels, side), fill_values(pixels)
    if squares is None or marks is None:
        return marks if squares is None else squares
    return squares | marks


def _in_flat_squares(pixels: Tensor, side: int) -> Tensor | None:
    """Which pixels of (plane, channel, row, column) lie in a square of one value; None if none."""
    rows, columns = (min(side, size) for size in pixels.shape[2:])
    # Every such square holds a whole aligned block of half the side, which is quick to look for.
    half = (max(rows // 2, 1), max(columns // 2, 1))
    blocks = pixels.unfold(2, half[0], half[0]).unfold(3, half[1], half[1])
    corners = blocks[..., 0, 0] == blocks[..., -1, -1]
    candidates = blocks[corners].flatten(1)
    if not (candidates == candidates[:, :1]).all(1).any():
        return None
    flat = _window_counts(pixels.diff(dim=3) != 0, rows, columns - 1) == 0
    flat &= _window_counts(pixels.diff(dim=2) != 0, rows - 1, columns) == 0
    flat = flat.all(1, keepdim=True)
    if not flat.any():
        return None
    padded = torch.nn.functional.pad(flat, (columns - 1, columns - 1, rows - 1, rows - 1))
    return (_window_counts(padded, rows, columns) > 0).expand_as(pixels)


def _window_counts(marks: Tensor, rows: int, columns: int) -> Tensor:
    for axis, length in (-2, rows), (-1, columns):
        before = (0, 0, 1, 0) if axis == -2 else (1, 0)
        sums = torch.nn.functional.pad(marks.cumsum(axis, dtype=torch.int32), before)
        count = sums.shape[axis] - length
        marks = sums.narrow(axis, length, count) - sums.narrow(axis, 0, count)
    return marks


def without_filled(pixels: Tensor, side: int = FILLED_SIDE) -> Tensor:
    """``pixels`` with NaN in its filled regions."""
    marks = filled(pixels, side)
    return pixels if marks is None else pixels.masked_fill(marks, math.nan)


def gaps(pixels: Tensor) -> Tensor | None:
    """Which pixels of (plane, channel, *space) are filled or not finite; None if none."""
    marks = filled(_planes(pixels.detach()))
    marks = None if marks is None else marks.reshape(pixels.shape)
    if pixels.detach().sum().isfinite():  # Much quicker than looking at each.
        return marks
    return ~pixels.isfinite() if marks is None else marks | ~pixels.isfinite()


def _planes(pixels: Tensor) -> Tensor:
    """A line as a plane of one row, and a volume's planes as channels."""
    return pixels.unsqueeze(2) if pixels.ndim == 3 else pixels.flatten(1, -3)


def inpainted(pixels: Tensor, fallback: Tensor) -> Tensor:
    """``pixels`` with each NaN replaced by a mean of the nearest values, or else ``fallback``."""
    ndim = min(2, pixels.ndim - 2)
    for step in _INPAINTING_STEPS:
        missing = pixels.isnan()
        if not missing.any():
            return pixels
        weight = local_mean((~missing).to(pixels.dtype), ndim, 1, step)
        # The floor keeps 0/0 out of the gradient.
        mean = local_mean(pixels.nan_to_num(), ndim, 1, step) / weight.clamp(min=1e-3)
        pixels = torch.where(missing & (weight > 0), mean, pixels)
    return torch.where(pixels.isnan(), fallback, pixels)
