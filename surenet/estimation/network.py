"""The learnt estimator: from the statistics of cells to the deviation of the noise in them.

It has two parts. The first looks at all cells, attends to those that show the noise best, and
gives a deviation for each Haar subband. The second is told those, looks at a neighbourhood alone,
and gives the factor by which the noise differs there. So the first runs once, on a sample, and the
second on each tile.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from surenet.estimation.cells import CELL, FILTERS, LEVELS, Cells

_SUBBANDS = 3 * LEVELS * 3
_FEATURES = 3 * LEVELS * (FILTERS + 3)
_WIDTH, _LOCAL_WIDTH, _HEADS = 80, 32, 4
_DILATIONS = (1, 2, 3)
REACH = (sum(_DILATIONS) + 3) * CELL
"""How many pixels away ``factors`` looks: the convolutions, a cell's filters and the enlarging."""


class Reading(NamedTuple):
    """What the estimator says of each image of a batch.

    Attributes:
        profile: The log deviation of each subband, (image, channel, level, orientation).
        white: The log odds that the noise is white, (image,).
        doubt: The log of how far ``profile`` is expected to be off, (image,).
    """

    profile: Tensor
    white: Tensor
    doubt: Tensor


def _layers(*widths: int) -> nn.Sequential:
    """A small network that is applied to each cell alone."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.GELU(), nn.Conv2d(inputs, outputs, 1)]
    return nn.Sequential(*layers[1:])


class Estimator(nn.Module):
    """Cells are (image, ..., row, column). A grey image is a colour one without colour detail."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = _layers(_FEATURES + 3, _WIDTH, _WIDTH)
        self.attend = nn.ModuleList(_layers(_WIDTH, _HEADS) for _ in range(2))
        self.share = nn.ModuleList(_layers((_HEADS + 1) * _WIDTH, _WIDTH, _WIDTH) for _ in range(2))
        self.refine = nn.ModuleList(_layers(_WIDTH, _WIDTH, _WIDTH) for _ in range(2))
        self.votes = _layers(_WIDTH, _SUBBANDS + _SUBBANDS // 3)
        self.verdict = _layers(_WIDTH + _SUBBANDS, _WIDTH, _SUBBANDS + 2)
        self.local_embed = _layers(_FEATURES + _SUBBANDS + 1, 2 * _LOCAL_WIDTH, _LOCAL_WIDTH)
        self.local = nn.ModuleList(
            nn.Conv2d(_LOCAL_WIDTH, _LOCAL_WIDTH, 3, padding=step, dilation=step)
            for step in _DILATIONS
        )
        self.local_head = _layers(_LOCAL_WIDTH, _LOCAL_WIDTH, 1)

    def forward(self, cells: Cells, color: Tensor) -> Reading:
        """``color`` is 1 for each image of three channels, and 0 for a grey one that was padded."""
        valid, flag = cells.valid, color.view(-1, 1, 1, 1)
        count = valid.sum((2, 3), keepdim=True).clamp(min=1)

        def mean(x: Tensor) -> Tensor:
            return (x * valid).sum((2, 3), keepdim=True) / count

        def attended(scores: Tensor) -> Tensor:
            return (scores + (valid - 1) * 1e4).flatten(2).softmax(2)

        # Sizes count from the image's own, and brightness by its spread: units cannot matter.
        own = mean(cells.sizes[:, 0, 1, 2:3])
        sizes = cells.sizes - own[:, None, None]
        brightness = cells.brightness - mean(cells.brightness)
        spread = (mean(brightness.square()) + (2 * own).exp() / 64).sqrt()
        extra = [brightness / spread, (spread.log() - own) / 3, flag]
        x = torch.cat(
            [_features(sizes, cells.shapes, flag), *(e.expand_as(valid) for e in extra)], 1
        )
        x = self.embed(x)
        for attend, share, refine in zip(self.attend, self.share, self.refine, strict=True):
            pooled = (attended(attend(x)) @ x.flatten(2).mT).flatten(1)[..., None, None]
            shared = share(torch.cat([pooled, mean(x)], 1))
            x = x + refine(x + shared)
        # Each cell votes for its own sizes, corrected, with a weight for each channel and level.
        corrections, scores = self.votes(x).split([_SUBBANDS, _SUBBANDS // 3], 1)
        votes = (sizes[:, :, :, :3].flatten(1, 3) + corrections).flatten(2)
        profile = (votes * attended(scores).repeat_interleave(3, 1)).sum(2)[..., None, None]
        profile = profile * _present(flag, _SUBBANDS)
        verdict = self.verdict(torch.cat([shared + mean(x), profile / 2], 1)).flatten(1)
        profile = (profile + own).flatten(1) + verdict[:, 2:]
        return Reading(profile.view(-1, 3, LEVELS, 3), verdict[:, 0], verdict[:, 1])

    def factors(self, cells: Cells, color: Tensor, profile: Tensor) -> Tensor:
        """The log of the noise in each cell over that of ``profile``, (image, 1, row, column)."""
        flag, valid = color.view(-1, 1, 1, 1), cells.valid
        expected = profile.repeat(1, 1, 1, FILTERS // 3)[..., None, None]
        shape = (profile - profile[:, :1, 1:2, 2:]).flatten(1)[..., None, None]
        shape = (shape * _present(flag, _SUBBANDS) / 2).expand(-1, -1, *valid.shape[2:])
        x = _features(cells.sizes - expected, cells.shapes, flag)
        x = self.local_embed(torch.cat([x, shape, valid], 1)) * valid
        for convolution in self.local:
            x = x + convolution(gelu(x))
        return self.local_head(x)


def with_three_channels(cells: Cells) -> Cells:
    """Grey cells padded with zeros, so that they can share a batch with colour ones."""
    spare = (0, 0) * 4 + (0, 3 - cells.sizes.shape[1])
    return cells._replace(sizes=pad(cells.sizes, spare), shapes=pad(cells.shapes, spare))


def _features(sizes: Tensor, shapes: Tensor, color: Tensor) -> Tensor:
    both = torch.cat([sizes.clamp(-6, 8) / 2, shapes.clamp(-4, 4)], 3)
    return both.flatten(1, 3) * _present(color, _FEATURES)


def _present(color: Tensor, count: int) -> Tensor:
    """1 for the features of luminance, which come first, and for the rest in a colour image."""
    return torch.maximum(color, (torch.arange(count).to(color) < count // 3)[:, None, None])
