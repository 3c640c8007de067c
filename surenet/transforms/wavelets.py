"""Decimated and stationary wavelet transforms of any size, over the last one to three axes."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

from surenet.errors import InputError
from surenet.transforms import filters
from surenet.transforms.base import Transform
from surenet.transforms.borders import local_mean, mirror


@dataclass(frozen=True)
class Wavelet(Transform):
    """A separable wavelet transform with mirrored borders.

    The filters have unit norm, so white noise has the same variance in every subband as in the
    pixels. Levels run from fine to coarse. The ``2**ndim - 1`` detail subbands of a level are in
    binary order, with a 1 for each high-pass axis: in 2-D, PyWavelets' "ad", "da", "dd".
    """

    # Without ``field``, the inherited properties would count as defaults.
    wavelet: str = field()
    levels: int = field()
    ndim: int = 2

    def __post_init__(self) -> None:
        filters.orthogonal_taps(self.wavelet)
        if not isinstance(self.levels, int) or not 1 <= self.levels <= 8:
            raise InputError(f"levels must be a whole number from 1 to 8, not {self.levels!r}")
        if self.ndim not in (1, 2, 3):
            raise InputError(f"a transform spans 1 to 3 axes, not {self.ndim!r}")

    @property
    def bank(self) -> tuple[filters.Taps, filters.Taps]:
        return filters.orthogonal_taps(self.wavelet)

    @property
    def orientations(self) -> int:
        return 2**self.ndim - 1

    @property
    def reach(self) -> int:
        return (len(self.bank[0]) - 1) * (2**self.levels - 1)

    @property
    def margin(self) -> int:
        """How many mirrored pixels surround the image in every subband."""
        return 0

    def analyse(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        lows, details = [], []
        for axis in range(-self.ndim, 0):
            x = mirror(x, axis, self.margin, self.margin)
        for level in range(self.levels):
            bands = [x]
            for axis in range(-self.ndim, 0):
                bands = [half for band in bands for half in self._split(band, axis, level)]
            x = bands[0]
            lows.append(x)
            details.append(torch.stack(bands[1:], -self.ndim - 1))
        return lows, details

    def synthesise(self, low: Tensor, details: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
        for level in reversed(range(self.levels)):
            finer = details[level - 1].shape if level else [n + 2 * self.margin for n in shape]
            bands = [low, *details[level].unbind(-self.ndim - 1)]
            for axis in range(-1, -self.ndim - 1, -1):
                pairs = zip(bands[::2], bands[1::2], strict=True)
                bands = [self._merge(*pair, axis, level, finer[axis]) for pair in pairs]
            (low,) = bands
        return self.interior(low)

    def _support_means(self, x: Tensor) -> list[Tensor]:
        means = []
        for axis in range(-self.ndim, 0):
            x = mirror(x, axis, self.margin, self.margin)
        for level in range(self.levels):
            for axis in range(-self.ndim, 0):
                x = self._split(x, axis, level)[0]
            x = x / 2 ** (self.ndim / 2)
            # Haar's low-pass is that mean. Longer filters ring, and could make it negative.
            rings = len(self.bank[0]) > 2
            means.append(x.maximum(local_mean(x.abs(), self.ndim) / 2) if rings else x)
        return means

    def interior(self, band: Tensor) -> Tensor:
        """A subband without the margin that was mirrored around the image."""
        return band[(..., *[slice(self.margin, -self.margin or None)] * self.ndim)]

    def power_responses(self, frequencies: Tensor) -> Tensor:
        """``|H(f)|^2`` of each level's low-pass and high-pass along one axis, (levels, 2, f).

        Frequencies are in radians a pixel. Each response has mean 1 over a whole period.
        """
        taps = torch.tensor(self.bank, dtype=torch.float64)
        phases = torch.arange(taps.shape[1])[:, None] * frequencies.double()
        responses, carried = [], torch.ones(len(frequencies), dtype=torch.float64)
        for level in range(self.levels):
            angle = phases * 2**level
            responses.append(carried * ((taps @ angle.cos()) ** 2 + (taps @ angle.sin()) ** 2))
            carried = responses[-1][0]
        return torch.stack(responses)

    def self_weights(self, shape: Sequence[int]) -> list[Tensor]:
        """The diagonal of analysis after synthesis: for each level, (orientation, *space).

        A pointwise shrinker ``t`` has divergence ``sum(weight * t'(coefficient))`` in the image.
        The weights are 1 in an orthonormal transform, less in a redundant one, and bent at borders.
        """
        weights = []
        for level in range(self.levels):
            line = replace(self, levels=level + 1, ndim=1)
            factors = [line._coarsest_self_weights(size) for size in shape]
            margin = (self.margin - line.margin,) * 2
            weights.append(separable_bands([pad(factor, margin) for factor in factors])[1:])
        return weights

    def _coarsest_self_weights(self, size: int) -> Tensor:
        impulses = torch.eye(size, dtype=torch.float64)[:, None]
        lows, details = self.analyse(impulses)
        with torch.enable_grad():
            bands = lows[-1].requires_grad_(), details[-1].requires_grad_()
            image = self.synthesise(lows[-1], details, (size,))
            rows = torch.autograd.grad(image, bands, impulses)
        products = [(band.detach() * row).sum(0) for band, row in zip(bands, rows, strict=True)]
        return torch.stack([product.flatten() for product in products])

    @abstractmethod
    def _split(self, x: Tensor, axis: int, level: int) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def _merge(self, low: Tensor, high: Tensor, axis: int, level: int, size: int) -> Tensor: ...


class Decimated(Wavelet):
    """The decimated transform: the coefficients of PyWavelets' ``wavedecn(mode="symmetric")``."""

    kind = "dwt"

    @property
    def period(self) -> int:
        return 2**self.levels

    def _split(self, x: Tensor, axis: int, level: int) -> tuple[Tensor, Tensor]:
        return filters.split(x, self.bank, axis)

    def _merge(self, low: Tensor, high: Tensor, axis: int, level: int, size: int) -> Tensor:
        return filters.merge(low, high, self.bank, axis, size)


class Stationary(Wavelet):
    """The undecimated transform of the image with a mirrored margin of ``reach`` pixels.

    All subbands have one shape and are centred on the pixels, so a parent lies over its child.
    """

    kind = "swt"

    @property
    def margin(self) -> int:
        return self.reach

    def _unread(self, level: int) -> int:
        return self.margin - sum(self._halves(finer)[1] for finer in range(level + 1))

    def synthesise_subband(self, band: Tensor, level: int, orientation: int) -> Tensor:
        """``synthesise`` with every other subband zero, at a fraction of the cost."""
        before, after = map(sum, zip(*map(self._halves, range(level + 1)), strict=True))
        for axis in range(-self.ndim, 0):
            # The margin holds all that the filters read, so nothing needs to be mirrored.
            size = band.shape[axis] - 2 * self.margin
            band = band.narrow(axis, self.margin - after, after + size + before)
        scale = 1.0
        for axis in range(-self.ndim, 0):
            high = (orientation + 1) >> (-axis - 1) & 1
            for finer in range(level, -1, -1):
                taps = self.bank[high if finer == level else 0][::-1]
                # A first tap of 1 spares a pass over the band. Only Haar's is safe to divide by.
                first = taps[0] if len(taps) == 2 else 1
                band = filters.correlate(band, [tap / first for tap in taps], axis, 2**finer)
                scale *= first / 2
        return band.mul_(scale)

    def _halves(self, level: int) -> tuple[int, int]:
        span = (len(self.bank[0]) - 1) * 2**level
        return span // 2, span - span // 2

    def _split(self, x: Tensor, axis: int, level: int) -> tuple[Tensor, Tensor]:
        wide = mirror(x, axis, *self._halves(level))
        low, high = (filters.correlate(wide, taps, axis, 2**level) for taps in self.bank)
        return low, high

    def _spread(self, band: Tensor, taps: filters.Taps, axis: int, level: int) -> Tensor:
        after, before = self._halves(level)
        halved = [tap / 2 for tap in reversed(taps)]
        return filters.correlate(mirror(band, axis, before, after), halved, axis, 2**level)

    def _merge(self, low: Tensor, high: Tensor, axis: int, level: int, size: int) -> Tensor:
        smooth = self._spread(low, self.bank[0], axis, level)
        return smooth.add_(self._spread(high, self.bank[1], axis, level))


def separable_bands(factors: Sequence[Tensor]) -> Tensor:
    """All products of one (low, high) row from each axis: (2, n) each to (2**ndim, *n)."""

    def extend(bands: Tensor, factor: Tensor) -> Tensor:
        return torch.einsum("b...,kn->bk...n", bands, factor).flatten(0, 1)

    return reduce(extend, factors)


def make_transform(
    kind: str, wavelet: str | None = None, levels: int | None = None, ndim: int = 2
) -> Wavelet:
    """``"swt"`` (Haar by default) or ``"dwt"`` (sym8 by default), of four levels by default."""
    levels = 4 if levels is None else levels
    if kind == "swt":
        return Stationary("haar" if wavelet is None else wavelet, levels, ndim)
    if kind == "dwt":
        return Decimated("sym8" if wavelet is None else wavelet, levels, ndim)
    raise InputError(f"unknown transform {kind!r}; use 'swt' or 'dwt'")
