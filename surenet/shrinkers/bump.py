"""``bump``: Raphan and Simoncelli's bump expansion, linear in its weights."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from surenet.errors import InputError
from surenet.scalar.bump_basis import bump_windows, eased, summed_windows
from surenet.shrinkers.base import Shrinker, Subbands
from surenet.shrinkers.context import context_reach, local_energy, parent_energy
from surenet.transforms import Transform

# The first and last bump centres, in noise deviations for the value and in noise variances for
# the energies. Fixed centres let one set of weights serve other images.
LARGEST_VALUE = 14.0
_ENERGIES = (0.8, 30.0)
_ENTRIES = 3584  # 256 to a deviation, so the table is right to 1e-5.


class Bump(Shrinker):
    """``c sum_k a_k w_k(t(c))``, where the ``w_k`` are cos^2 windows that sum to one.

    ``t`` is ``log(1 + |c|)``, scaled. With ``context``, two more such sums are added, whose ``t``
    is the log of the local energy in the subband and in its parent.

    ``weights`` is (level, channel, orientation, argument, count - 1) and holds the share that each
    bump removes. The last bump of each argument removes nothing, so a coefficient far above the
    noise, such as a star's, keeps its value.
    """

    method = "bump"
    _fit = "linear"

    def __init__(
        self,
        transform: Transform,
        channels: int = 1,
        count: int | None = None,
        context: bool | None = None,
    ) -> None:
        super().__init__(transform, channels)
        self.context = transform.period == 1 if context is None else context
        count = (4 if self.context else 6) if count is None else count
        if count < 2:
            raise InputError(f"count must be at least 2, not {count}")
        self.count = count
        self.pointwise = not self.context
        arguments = 3 if self.context else 1
        # Before any fit: remove all of a coefficient that looks like noise, and ever less above.
        start = torch.linspace(1, 0, count)[:-1] ** 1.5 / arguments
        self.weights = nn.Parameter(start.repeat(*self.subband_shape, arguments, 1))

    @property
    def options(self) -> dict[str, Any]:
        return {"count": self.count, "context": self.context}

    @property
    def reach(self) -> int:
        return context_reach(self.transform, 1) if self.context else 0

    def value_position(self, c: Tensor) -> Tensor:
        """Where a coefficient lies among the bumps, from 0 to ``count - 1``."""
        # On a CPU, torch's log1p takes several times as long as log.
        return c.abs().add_(1).log().mul_((self.count - 1) / math.log1p(LARGEST_VALUE))

    def positions(self, details: list[Tensor]) -> list[list[Tensor]]:
        """For each level, each argument's ``eased`` position, shaped like the details."""
        positions = [[eased(self.value_position(c), self.count)] for c in details]
        if not self.context:
            return positions
        least, most = _ENERGIES

        def place(energy: Tensor) -> Tensor:
            logs = (energy / least).clamp_(min=1).log()
            return eased(logs.mul_((self.count - 1) / math.log(most / least)), self.count)

        energies = [local_energy(c, self.transform, level) for level, c in enumerate(details)]
        own = list(map(place, energies))
        for level, arguments in enumerate(positions):
            if level + 1 < len(own):  # A parent's position is the one that it has itself.
                parent = parent_energy(own, self.transform, level)
            else:
                siblings = parent_energy(energies, self.transform, level)[:, :, :1]
                parent = place(siblings).expand_as(own[level])
            arguments += [own[level], parent]
        return positions

    @staticmethod
    def bounded(c: Tensor) -> Tensor:
        """What the bumps multiply: ``c``, limited so that quiet context cannot erode a spike."""
        return c.clamp(-LARGEST_VALUE, LARGEST_VALUE)

    def forward(self, bands: Subbands) -> Subbands:
        details = []
        weights = nn.functional.pad(self.weights, (0, 1))
        if self.pointwise and not torch.is_grad_enabled():
            points = torch.arange(_ENTRIES + 1).to(weights) * (LARGEST_VALUE / _ENTRIES)
            tables = weights[..., 0, :] @ bump_windows(self.value_position(points), self.count).T
            return replace(bands, details=list(map(self._looked_up, bands.details, tables)))
        for c, arguments, level in zip(
            bands.details, self.positions(bands.details), weights, strict=True
        ):
            share = torch.zeros_like(c)
            rises = -level.diff()[(..., *[None] * self.transform.ndim)]
            for position, heights in zip(arguments, rises.unbind(2), strict=True):
                for k, step in enumerate(summed_windows(position, self.count)):
                    share.addcmul_(step, heights[:, :, k])
            details.append(c.addcmul(self.bounded(c), share, value=-1))
        return replace(bands, details=details)

    def _looked_up(self, c: Tensor, table: Tensor) -> Tensor:
        """One level without context, from a table of the removed share: twice as quick."""
        slopes = table.diff(append=table[..., -1:])
        bounded = self.bounded(c).flatten(3)
        position = bounded.abs().mul_(_ENTRIES / LARGEST_VALUE).nan_to_num_()
        index = position.long()
        share, slope = (t.expand(len(c), -1, -1, -1).gather(-1, index) for t in (table, slopes))
        share.addcmul_(slope, position.frac_())
        return c.addcmul(bounded.view(c.shape), share.view(c.shape), value=-1)
