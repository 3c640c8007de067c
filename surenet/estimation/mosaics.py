"""Recognising a Bayer mosaic from its pixels."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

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
    # A second difference takes off the scene and leaves the pattern.
    x = (pixels - pixels[..., ::_BLOCK, ::_BLOCK].nanmedian()).double()
    rows, columns = (1 - 2 * (torch.arange(size - 2) % 2) for size in x.shape[2:])
    down, across = x.diff(n=2, dim=2), x.diff(n=2, dim=3)
    patterns = (
        down[..., 1:-1] * rows[:, None],
        across[..., 1:-1, :] * columns,
        down.diff(n=2, dim=3) * rows[:, None] * columns,
    )
    by_row, by_column, diagonal = map(_coherence, patterns)
    return diagonal > _PEAK or min(by_row, by_column) > _PEAK


def _coherence(pattern: Tensor) -> float:
    """How many standard errors the product of neighbouring blocks' means lies above zero."""
    means = avg_pool2d(pattern, _BLOCK)
    # Two apart, so that they share no pixel; both ways, so that a straight edge does not count.
    scores = []
    for products in means[..., 2:] * means[..., :-2], means[..., 2:, :] * means[..., :-2, :]:
        signs = products[products.isfinite() & (products != 0)].sign()
        scores.append(
            signs.sum().item() / len(signs) ** 0.5 if signs.numel() and signs.mean() > 0.4 else 0
        )
    return min(scores)
