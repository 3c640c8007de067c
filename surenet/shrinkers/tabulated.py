"""``prior-free`` and ``sparse-em``: the scalar estimators, stored as look-up tables."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from surenet import scalar
from surenet.shrinkers.base import Shrinker, Subbands
from surenet.transforms import Transform

# Entries are evenly spaced in asinh(c): 0.02 deviations apart near zero, 2% apart far out.
_ENTRIES = 601
_SPAN = 6.0


class _Tabulated(Shrinker):
    """``c - table(c)``, interpolated linearly. Beyond 200 deviations the last entry holds."""

    pointwise = True
    _fit = "scalar"
    _trainable = False
    table: Tensor

    def __init__(self, transform: Transform, channels: int = 1) -> None:
        super().__init__(transform, channels)
        self.register_buffer("table", torch.zeros(*self.subband_shape, _ENTRIES))

    @property
    def degrees_of_freedom(self) -> int:
        # The table is smooth: its freedom is that of the density behind it, about ten bins.
        return 10 * len(self.table.flatten(0, 2).unique(dim=0))

    def forward(self, bands: Subbands) -> Subbands:
        details = []
        for c, table in zip(bands.details, self.table, strict=True):
            position = (c.flatten(3).asinh() + _SPAN) * ((_ENTRIES - 1) / (2 * _SPAN))
            position = position.clamp(0, _ENTRIES - 1)
            index = position.detach().nan_to_num().long().clamp(max=_ENTRIES - 2)
            rows = table.expand(len(c), -1, -1, -1)
            removed = rows.gather(-1, index).lerp(rows.gather(-1, index + 1), position - index)
            details.append(c - removed.view(c.shape))
        return replace(bands, details=details)

    @staticmethod
    def _tabulate(estimator: Callable) -> Tensor:
        grid = torch.linspace(-_SPAN, _SPAN, _ENTRIES, dtype=torch.float64).sinh()
        return grid - estimator(grid)


class PriorFree(_Tabulated):
    """``c + p'(c) / p(c)``, with the density ``p`` of each subband estimated from the subband."""

    method = "prior-free"

    def fit_level(self, level: int, channel: int, values: Tensor) -> None:
        """Fit to the coefficients (orientation, n) of one level and channel."""
        for orientation, subband in enumerate(values):
            estimator = scalar.fit_prior_free(
                subband.numpy(), scalar.Gaussian(1.0), "local-exponential"
            )
            self.table[level, channel, orientation] = self._tabulate(estimator)


class SparseEm(_Tabulated):
    """The posterior mean under a point mass at zero and a nonparametric slab, for each level."""

    method = "sparse-em"

    def fit_level(self, level: int, channel: int, values: Tensor) -> None:
        """Fit to the coefficients (orientation, n) of one level and channel."""
        estimator = scalar.fit_sparse_em(values.flatten().numpy(), 1.0)
        self.table[level, channel] = self._tabulate(estimator)
