"""Recognising a Bayer mosaic from its pixels."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from surenet.utils.devices import constant

_BLOCK = 8
# How many times stronger the two-pixel pattern must be than the frequencies beside it.
_PEAK = 6.0


def is_mosaic(pixels: Tensor) -> bool:
    """Whether (plane, 1, row, column) has the colours of a Bayer filter.

    Colour changes slowly, so in a mosaic it shows as a pattern with a period of exactly two pixels,
    which keeps its sign over long distances. Red differs from blue along both axes at once, and
    green from their mean on the diagonal. Noise and texture have no such sharp peak in their
    spectrum, and odd and even rows that differ have it on one axis alone.
    """
    if pixels.shape[1] != 1 or min(pixels.shape[2:]) < 4 * _BLOCK:
        return False
    x = pixels - pixels[..., ::_BLOCK, ::_BLOCK].nanmedian()
    filters = _block_filters()
    down = filters.to(x) @ x[:, 0].unfold(1, _BLOCK + 2, _BLOCK).mT
    sums = down.double().unfold(3, _BLOCK + 2, _BLOCK).contiguous() @ filters.T
    patterns = sums[:, :, 1, :, 0], sums[:, :, 0, :, 1], sums[:, :, 1, :, 1]
    by_row, by_column, diagonal = map(_coherence, patterns)
    return diagonal > _PEAK or min(by_row, by_column) > _PEAK


@constant
def _block_filters() -> Tensor:
    """Two sums along one axis of a block, with a pixel more at each end, (2, pixel).

    The first is plain. The second is of second differences, which take off the scene, with the
    alternating signs of the pattern.
    """
    differences = torch.eye(_BLOCK + 2).diff(n=2, dim=0)
    signs = 1 - 2 * (torch.arange(_BLOCK) % 2.0)
    return torch.stack([pad(torch.ones(_BLOCK), (1, 1)), signs @ differences]).double()


def _coherence(means: Tensor) -> float:
    """How many standard errors the product of neighbouring blocks' means lies above zero."""
    # Two apart, so that they share no pixel; both ways, so that a straight edge does not count.
    scores = []
    for products in means[..., 2:] * means[..., :-2], means[..., 2:, :] * means[..., :-2, :]:
        signs = products.nan_to_num_(0, 0, 0).sign_()
        total, count = signs.sum().item(), signs.count_nonzero().item()
        scores.append(total / count**0.5 if total > 0.4 * count else 0)
    return min(scores)
