"""The spectrum of an image's flattest blocks, in six rings of frequency and three directions."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from surenet.estimation.blocks import COLUMN_FREQUENCY, OFF_AXIS, ROW_FREQUENCY, SIDE, cut_blocks
from surenet.noise.spectrum import frequency_grid
from surenet.transforms.cosine import cosine_basis

GRID = 64
_RADIUS = (ROW_FREQUENCY**2 + COLUMN_FREQUENCY**2).sqrt()
# Each ring's (binning, inner radius, outer radius). The first two are measured on the image
# binned 2x2, which reaches periods of 32 pixels with the same small blocks.
_RINGS = ((2, 1, 2.1), (2, 2.1, 3.7), (1, 2.1, 3.7), (1, 3.7, 5.7), (1, 5.7, 7.5), (1, 7.5, 11))
_FEWEST = 40
_BROAD = 4000  # The pixels that ``many`` covers at least.


@dataclass(frozen=True)
class Rings:
    """Variances (ring, direction), from low to high frequency, in the flattest blocks.

    Noise lies evenly over an image and texture does not, so ``few`` (the flattest 4% of the
    blocks) and ``many`` (30%) agree on noise and differ on texture.
    """

    few: Tensor
    many: Tensor
    blocks: int

    def deviations(self) -> tuple[list[float], list[float]]:
        """``few`` and ``many`` as one deviation for each ring."""
        return self.few.mean(1).sqrt().tolist(), self.many.mean(1).sqrt().tolist()


def measure_rings(planes: Tensor, clipped: Tensor, striped: bool) -> Rings | None:
    """The rings of (plane, row, column), or None if it has too few usable blocks."""
    if min(planes.shape[1:]) < 2 * SIDE:
        return None
    # Among few blocks, the flattest few are most of the flattest 30%, and agree on texture too.
    broad = min(0.95, max(0.3, _BROAD / planes.numel()))
    few = many = torch.zeros(())
    for binning in 2, 1:
        binned, share = (
            torch.nn.functional.avg_pool2d(x.to(planes.dtype), binning) for x in (planes, clipped)
        )
        # Binning hides how clipping bent the noise, so there such blocks are only left out.
        binned = (
            binned * binning if binning == 1 else (binned * 2).masked_fill(share == 1, torch.nan)
        )
        power = cut_blocks(binned, share).power
        if (count := len(power)) < _FEWEST // 2:
            return None
        members = _members(binning, striped).to(power.dtype)
        low, high = _flattest(power, OFF_AXIS if striped else _RADIUS > 0, broad)
        few, many = few + members @ low, many + members @ high
    floor = 1e-6 * many.max()
    return Rings(few.clamp(min=floor), many.clamp(min=floor), count)


def expected_rings(spectra: Tensor, striped: bool) -> Tensor:
    """What noise of spectra (..., GRID, GRID) gives, (..., ring, direction)."""
    total = torch.zeros(())
    for binning in 2, 1:
        taps = cosine_basis(SIDE).repeat_interleave(binning, 1) / binning**0.5
        angles = torch.arange(SIDE * binning)[:, None] * frequency_grid(GRID).float()
        response = ((taps @ angles.cos()) ** 2 + (taps @ angles.sin()) ** 2) / GRID
        variances = (response @ spectra @ response.T).flatten(-2)
        total = total + torch.einsum("rdk,...k->...rd", _members(binning, striped), variances)
    return total


@cache
def _members(binning: int, striped: bool) -> Tensor:
    """The weights (ring, direction, coefficient) that average a block's coefficients."""
    across, down = COLUMN_FREQUENCY > 2 * ROW_FREQUENCY, ROW_FREQUENCY > 2 * COLUMN_FREQUENCY
    directions = torch.stack([across, ~(across | down), down])
    members = torch.zeros(len(_RINGS), 3, SIDE**2)
    for ring, (own, inner, outer) in enumerate(_RINGS):
        if own == binning:
            inside = (inner <= _RADIUS) & (outer > _RADIUS) & (OFF_AXIS | (not striped))
            parts = inside & directions
            members[ring] = torch.where(parts.any(1, keepdim=True), parts, inside)
    return members / members.sum(2, keepdim=True).clamp(min=1)


def _flattest(power: Tensor, usable: Tensor, broad: float) -> tuple[Tensor, Tensor]:
    """Each coefficient's mean power in the blocks that its fellows, not itself, call flattest."""
    power = power.T.contiguous()
    voters = (usable & (_RADIUS < 6))[:, None]
    count = power.shape[1]
    floor = power[:, :: max(1, count // 2000)].median(1).values / 0.455  # A chi-square's median.
    means = []
    for shares in (0.15,), (0.04, broad):
        votes = power * (voters / floor.clamp(min=1e-6 * floor.max())[:, None]).nan_to_num()
        others = votes.sum(0) - votes
        ranked = others[:, :: max(1, count // 2000) | 1].sort(1).values
        for share in shares:
            rank = int(ranked.shape[1] * max(share, min(0.6, _FEWEST / count)))
            flat = others <= ranked[:, rank, None]
            means.append((power * flat).sum(1) / flat.sum(1))
        floor = means[0]
    return means[1], means[2]
