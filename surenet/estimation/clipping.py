"""Clipping and photon counting, both found from the values and never from their type."""

import torch
from torch import Tensor

from surenet.estimation.blocks import OFF_AXIS, ORDER, cut_blocks, quantile
from surenet.noise import Poisson


def clipped_pixels(planes: Tensor) -> Tensor:
    """Which pixels pile up at the lowest or the highest value."""
    values = planes[planes.isfinite()]
    marks = torch.zeros_like(planes, dtype=torch.bool)
    for signed, pixels in (values, planes), (-values, -planes):
        if len(signed) == 0:
            break
        end = signed.min()
        inner = signed[signed > end]
        pile = len(signed) - len(inner)
        # An unclipped histogram thins out towards its end.
        if len(inner) and pile >= 4 and pile > 1.5 * (inner == inner.min()).sum():
            marks |= pixels == end
    return marks


def low_counts(planes: Tensor) -> Poisson | None:
    """The model of photon counts so low that many are zero, if that is what the values are.

    Such zeros look like clipping, and a dim frame has too few levels to fit a line through. But
    the values are whole steps above the lowest, and the variance is one step for each of them.
    """
    values = planes[planes.isfinite()]
    lowest = values.min()
    above = values[values > lowest] - lowest
    if not 0 < len(above) < 0.998 * len(values):
        return None
    steps = above / above.min()
    blocks = cut_blocks((planes - lowest) / above.min())
    if len(blocks) == 0 or ((steps - steps.round()).abs() > 0.05).float().mean() > 0.01:
        return None

    def holds(band: Tensor, share: float) -> bool:
        """Whether a band's variance is the level, in the dimmest blocks that hold no source."""
        ratio = blocks.power[:, band].mean(1) / blocks.level
        dim = (blocks.level <= quantile(blocks.level, share)) & (ratio < 4)
        return bool(0.85 < ratio[dim].mean() < 1.15)

    # Counts are white, so middle frequencies must agree too. There, spots show sooner.
    fits = holds(ORDER >= 8, 0.9) and holds(OFF_AXIS & (ORDER >= 4) & (ORDER < 8), 0.5)
    return Poisson(above.min().item(), lowest.item()) if fits else None
