"""Small blocks in the cosine domain, where noise and texture are told apart.

A block's coefficients are nearly independent under any stationary noise. Flat blocks can thus be
chosen by some coefficients and measured on others, and the choice does not bias the measurement.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from surenet.transforms.cosine import cosine_basis

SIDE = 8
OVERLAP = 2.0  # Half-overlapping blocks are four times as many, but tell only twice as much.
ROW_FREQUENCY, COLUMN_FREQUENCY = torch.cartesian_prod(torch.arange(SIDE), torch.arange(SIDE)).T
ORDER = ROW_FREQUENCY + COLUMN_FREQUENCY
OFF_AXIS = (ROW_FREQUENCY > 0) & (COLUMN_FREQUENCY > 0)

# Beyond this share of clipped pixels, too little of a block's noise is left to correct.
_MOST_CLIPPED = 0.6


@dataclass(frozen=True)
class Blocks:
    """One channel's usable blocks: mean ``level`` (block,) and squared coefficients (block, 64)."""

    level: Tensor
    power: Tensor

    def __len__(self) -> int:
        return len(self.level)


def cut_blocks(planes: Tensor, clipped: Tensor | None = None) -> Blocks:
    """The half-overlapping blocks of (plane, row, column) that hold no NaN and are not constant.

    ``clipped`` is the share of each pixel that is clipped. Clipping a Gaussian lowers its variance
    by a factor that depends on that share alone, so the power is raised to undo it.
    """
    if min(planes.shape[1:]) < SIDE:
        return Blocks(planes.new_empty(0), planes.new_empty(0, SIDE**2))
    pixels = _windows(planes)
    level = pixels.mean(1)
    basis = cosine_basis(SIDE).to(planes.dtype)
    power = ((pixels - pixels[:, :1]) @ torch.kron(basis, basis).T).square_()
    usable = power.sum(1) > 0
    if clipped is not None:
        share = _windows(clipped.to(planes.dtype)).mean(1)
        usable &= share < _MOST_CLIPPED
        power /= variance_left(share)[:, None]
    return Blocks(level[usable], power[usable])


def _windows(planes: Tensor) -> Tensor:
    return planes.unfold(1, SIDE, SIDE // 2).unfold(2, SIDE, SIDE // 2).reshape(-1, SIDE**2)


def variance_left(share: Tensor) -> Tensor:
    """The variance of ``max(w, z)`` for a unit Gaussian ``w``, where ``P(w < z)`` is ``share``."""
    share = share.clamp(1e-6, 0.99)
    z = torch.special.ndtri(share)
    density = torch.exp(-(z**2) / 2) / (2 * torch.pi) ** 0.5
    return z**2 * share + 1 - share + z * density - (z * share + density) ** 2


def quantile(values: Tensor, share: float) -> Tensor:
    """The value below which ``share`` of a 1-D tensor lies."""
    return values.kthvalue(min(len(values), int(share * len(values)) + 1)).values
