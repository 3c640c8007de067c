"""The learnt estimator: from the statistics of an image to the description of its noise.

The variance of a coefficient is ``curve(level) * profile(subband)^2 * factor(place)^2``. The curve
is read from the knots. The profile is read from all cells as that curve evens them, with attention
to those that show the noise best. Both are found once, on a sample. The factor needs only a
neighbourhood of cells, so it is found on each tile.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear, pad

from surenet.estimation.cells import CELL, FILTERS, LEVELS, Cells
from surenet.estimation.evidence import Evidence
from surenet.estimation.knots import SHAPES, SIZES, Knots

_SUBBANDS = 3 * LEVELS * 3
_FEATURES = 3 * LEVELS * (FILTERS + 3)
_WIDTH, _LOCAL_WIDTH, _CURVE_WIDTH, _HEADS = 80, 32, 48, 4
_DILATIONS = (1, 2, 3)
REACH = (sum(_DILATIONS) + 3) * CELL
"""How many pixels away ``factors`` looks: the convolutions, a cell's filters and the enlarging."""


class Reading(NamedTuple):
    """What the estimator says of each image of a batch. Sizes are logarithms of deviations.

    Attributes:
        curve: The noise at each knot, over that of the typical cell, (image, knot).
        of_level: What that makes of each cell, (image, 1, row, column).
        profile: Each subband's noise in the typical cell, (image, channel, level, orientation).
        uneven: How much the noise varies from place to place, from 0 to 1, (image,).
        fits: The log odds that the physical fit serves as well as all this, (image,).
        shift: What to add to the physical fit, which fine texture can raise, (image,).
        doubt: The log of how far the noise is expected to be off, (image,).
    """

    curve: Tensor
    of_level: Tensor
    profile: Tensor
    uneven: Tensor
    fits: Tensor
    shift: Tensor
    doubt: Tensor


class _Pointwise(nn.Conv2d):
    """A 1x1 convolution as a matrix product, which is far quicker on so few cells."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x.movedim(1, 3).contiguous(), self.weight.flatten(1), self.bias).movedim(3, 1)


def _layers(*widths: int) -> nn.Sequential:
    """A small network that is applied to each cell alone."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.GELU(), _Pointwise(inputs, outputs)]
    return nn.Sequential(*layers[1:])


class _Curve(nn.Module):
    """Each knot's noise, as a share of its measured rise and a correction."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = _layers(2 * SIZES + SHAPES + 1, _CURVE_WIDTH, _CURVE_WIDTH)
        self.share = nn.ModuleList(_layers(*[_CURVE_WIDTH] * 3) for _ in range(3))
        self.along = nn.ModuleList(
            nn.Conv2d(_CURVE_WIDTH, _CURVE_WIDTH, (1, 3), padding=(0, 1)) for _ in range(3)
        )
        self.head = _Pointwise(_CURVE_WIDTH, 2)
        self.head.weight.data *= 0.1

    def forward(self, knots: Knots, color: Tensor) -> Tensor:
        sizes, shapes = knots.sizes[:, :, None], knots.shapes[:, :, None]
        weights = shapes[:, 2:3].softmax(3)  # The root of the number of pixels.
        rises = (sizes - (sizes * weights).sum(3, keepdim=True)).clamp(-6, 6)
        tilts = (sizes - sizes[:, :1]).clamp(-4, 6)
        x = self.embed(torch.cat([2 * rises, tilts, shapes, color.expand_as(weights)], 1))
        for share, along in zip(self.share, self.along, strict=True):
            x = x + along(gelu(x + share((x * weights).sum(3, keepdim=True))))
        believed, correction = self.head(x).flatten(2).unbind(1)
        return (believed.sigmoid() * rises[:, 0, 0] + correction / 2).clamp(-7, 7)


class Estimator(nn.Module):
    """Cells are (image, ..., row, column). A grey image is a colour one without colour detail."""

    def __init__(self) -> None:
        super().__init__()
        self.curve = _Curve()
        self.embed = _layers(_FEATURES + 3, _WIDTH, _WIDTH)
        self.embed_curve = _Pointwise(2, _WIDTH, bias=False)
        nn.init.zeros_(self.embed_curve.weight)
        self.attend = nn.ModuleList(_layers(_WIDTH, _HEADS) for _ in range(2))
        self.share = nn.ModuleList(_layers((_HEADS + 1) * _WIDTH, _WIDTH, _WIDTH) for _ in range(2))
        self.refine = nn.ModuleList(_layers(_WIDTH, _WIDTH, _WIDTH) for _ in range(2))
        self.votes = _layers(_WIDTH, _SUBBANDS + _SUBBANDS // 3)
        self.verdict = _layers(_WIDTH + _SUBBANDS, _WIDTH, _SUBBANDS + 2)
        self.compare = _layers(5, 16, 16)
        self.judge = _layers(_WIDTH + _SUBBANDS + 16 + 4, _WIDTH, _WIDTH, 3)
        self.local_embed = _layers(_FEATURES + _SUBBANDS + 1, 2 * _LOCAL_WIDTH, _LOCAL_WIDTH)
        self.local = nn.ModuleList(
            nn.Conv2d(_LOCAL_WIDTH, _LOCAL_WIDTH, 3, padding=step, dilation=step)
            for step in _DILATIONS
        )
        self.local_head = _layers(_LOCAL_WIDTH, _LOCAL_WIDTH, 1)

    def forward(self, evidence: Evidence) -> Reading:
        cells, channels = evidence.cells, evidence.cells.sizes.shape[1]
        valid = cells.valid
        count = valid.sum((2, 3), keepdim=True).clamp(min=1)
        color = torch.full_like(count, channels == 3)

        def mean(x: Tensor) -> Tensor:
            return (x * valid).sum((2, 3), keepdim=True) / count

        def attended(scores: Tensor) -> Tensor:
            return (scores + (valid - 1) * 1e4).flatten(2).softmax(2)

        curve = self.curve(evidence.knots, color)
        of_level = (evidence.shares * (2 * curve).exp()[..., None, None]).sum(1, True).log() / 2
        curve, of_level = curve - mean(of_level).view(-1, 1), of_level - mean(of_level)
        # Sizes count from the image's own, and brightness by its spread: units cannot matter.
        own = mean(cells.sizes[:, 0, 1, 2:3])
        evened = of_level.detach()
        sizes = cells.sizes - (own + evened)[:, None, None]
        brightness = cells.brightness - mean(cells.brightness)
        spread = (mean(brightness.square()) + (2 * own).exp() / 64).sqrt()
        extra = [brightness / spread, (spread.log() - own) / 3, color]
        x = torch.cat([_features(sizes, cells.shapes), *(e.expand_as(valid) for e in extra)], 1)
        x = self.embed(x) + self.embed_curve(torch.cat([evened, evened.abs()], 1))
        for attend, share, refine in zip(self.attend, self.share, self.refine, strict=True):
            pooled = (attended(attend(x)) @ x.flatten(2).mT).flatten(1)[..., None, None]
            shared = share(torch.cat([pooled, mean(x)], 1))
            x = x + refine(x + shared)
        # Each cell votes for its own sizes, corrected, with a weight for each channel and level.
        corrections, scores = self.votes(x).split([_SUBBANDS, _SUBBANDS // 3], 1)
        votes = sizes[:, :, :, :3].flatten(1, 3) + corrections[:, : channels * LEVELS * 3]
        weights = attended(scores[:, : channels * LEVELS]).repeat_interleave(3, 1)
        profile = (votes.flatten(2) * weights).sum(2)[..., None, None]
        summary = shared + mean(x)
        verdict = self.verdict(torch.cat([summary, _padded(profile / 2, _SUBBANDS)], 1))
        profile = (profile + own + verdict[:, 2 : 2 + profile.shape[1]]).view(
            -1, channels, LEVELS, 3
        )
        uneven = (-verdict[:, :1] / 3).sigmoid()

        # The physical fit is set against this reading, and against each cell's finest detail.
        fine = profile.detach()[:, :, :2].mean((2, 3))[..., None, None]
        gaps = (fine + evened - evidence.physical).mean(1, keepdim=True)
        excess = (cells.sizes[:, :, :2, -1] - evidence.physical[:, :, None]).mean(1)
        gap = mean(gaps)
        local = torch.cat([gaps, gaps - gap, excess, excess[:, :1] - mean(excess[:, :1])], 1)
        tilts = _padded((profile.detach() - fine).flatten(1)[..., None, None], _SUBBANDS)
        compared = mean(self.compare((3 * local).asinh()))
        error = evidence.error.view_as(gap)
        figures = [(5 * gap).asinh(), (error + 0.01).log() + 3, uneven.detach(), verdict[:, 1:2]]
        judged = self.judge(torch.cat([summary / 4, (5 * tilts).asinh(), compared, *figures], 1))
        fits, believed, doubt = judged.flatten(1).unbind(1)
        shift = believed.sigmoid() * gap.flatten()
        return Reading(curve, of_level, profile, uneven.flatten(), fits, shift, doubt - 2)

    def factors(self, cells: Cells, of_level: Tensor, profile: Tensor, uneven: Tensor) -> Tensor:
        """The log of each cell's noise over what a reading expects, (image, 1, row, column)."""
        valid, uneven = cells.valid, uneven.view(-1, 1, 1, 1)
        expected = profile.repeat(1, 1, 1, FILTERS // 3)[..., None, None] + of_level[:, None, None]
        shape = (profile - profile[:, :1, 1:2, 2:]).flatten(1)[..., None, None]
        shape = _padded(shape / 2, _SUBBANDS).expand(-1, -1, *valid.shape[2:])
        x = _features(cells.sizes - expected, cells.shapes)
        x = self.local_embed(torch.cat([x, shape, uneven.expand_as(valid)], 1)) * valid
        for convolution in self.local:
            x = x + convolution(gelu(x))
        return self.local_head(x).clamp(-5, 5)


def _features(sizes: Tensor, shapes: Tensor) -> Tensor:
    both = torch.cat([sizes.clamp(-6, 8) / 2, shapes.clamp(-4, 4)], 3)
    return _padded(both.flatten(1, 3), _FEATURES)


def _padded(x: Tensor, count: int) -> Tensor:
    """``count`` features. Those of luminance come first; a grey image has zeros for the rest."""
    return pad(x, (0, 0, 0, 0, 0, count - x.shape[1]))
