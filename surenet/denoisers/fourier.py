"""A candidate for lattices, fringes and weaves: shrinkage in a windowed Fourier transform.

A periodic scene is dense in wavelets, and looks like noise to a shrinker that has not learnt it.
In a window that spans a few periods, it is a handful of large coefficients.

References:
    Kemao, "Windowed Fourier transform for fringe pattern analysis", Applied Optics 43, 2004.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, fold

from surenet.denoisers.candidates import Candidate
from surenet.denoisers.frame import Frame
from surenet.noise.deviation import Deviation
from surenet.transforms import from_opponent, to_opponent
from surenet.transforms.borders import mirror
from surenet.utils.seeds import seeded

_SIDE, _HOP = 32, 16
_THRESHOLD = 6.0  # In noise variances. Noise alone passes it in one coefficient of 400.
_FIELD = 256  # The side of the draw on which the spectrum of correlated noise is measured.


class Fourier(Candidate):
    """Removes ``c / (1 + (|c|^2 / 6)^4)`` of each coefficient ``c``, in units of its noise."""

    name, reach, period = "Fourier", _SIDE, _HOP

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        coefficients = _analysed(frame.pixels, frame.rgb)
        power = torch.view_as_real(coefficients).square().sum(-1) / (_THRESHOLD * _variances(frame))
        x = torch.fft.irfft2(coefficients / (1 + power.square().square())) * _window(removed)
        (rows, columns), (down, across) = removed.shape[2:], x.shape[2:4]
        size = (down + 1) * _HOP, (across + 1) * _HOP
        x = fold(x.flatten(4).flatten(2, 3).mT.flatten(1, 2), size, _SIDE, stride=_HOP)
        x = x[..., _HOP : _HOP + rows, _HOP : _HOP + columns]
        return from_opponent(x) if frame.rgb else x


def _window(like: Tensor) -> Tensor:
    """A sine window. Its squares sum to 1 at half overlap, so the frame is tight."""
    side = torch.sin((torch.arange(_SIDE).to(like) + 0.5) * (math.pi / _SIDE))
    return torch.outer(side, side)


def _padded(x: Tensor) -> Tensor:
    for axis in -2, -1:
        x = mirror(x, axis, _HOP, _HOP + -x.shape[axis] % _HOP)
    return x


def _analysed(x: Tensor, rgb: bool) -> Tensor:
    """(plane, channel, block row, block column, frequency, frequency)."""
    blocks = _padded(to_opponent(x) if rgb else x).unfold(2, _SIDE, _HOP).unfold(3, _SIDE, _HOP)
    # A block's mean would leak into the lowest frequencies, and make them depend on an offset.
    return torch.fft.rfft2((blocks - blocks.mean((-2, -1), keepdim=True)) * _window(x))


def _variances(frame: Frame) -> Tensor:
    """The noise's variance in each coefficient."""
    pixels, deviation = frame.pixels, frame.deviation
    variances = _window(pixels).square().sum()
    if deviation.spectrum is not None:
        like = pixels.new_zeros(1, pixels.shape[1], _FIELD, _FIELD)
        field = Deviation(None, deviation.spectrum).probe(like, seeded(0))
        variances = _analysed(field, frame.rgb).abs().square().mean((2, 3), keepdim=True)
    if (variance := deviation.pixel_variance()) is not None:
        variance = variance.mean(1, keepdim=True) if frame.rgb else variance
        variances = variances * avg_pool2d(_padded(variance), _SIDE, _HOP)[..., None, None]
    return variances
