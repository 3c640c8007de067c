"""``mlp``: one small network for each subband."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from surenet.errors import InputError
from surenet.shrinkers.base import Shrinker, Subbands
from surenet.shrinkers.context import context_reach, local_energy, parent_energy
from surenet.transforms import Transform
from surenet.transforms.borders import local_mean, mirror
from surenet.transforms.filters import correlate

_LIMIT = 6.0  # No more than this many deviations are ever taken from a coefficient.


class Mlp(Shrinker):
    """``c (1 - sigmoid(a . u + b + v . tanh(W u + d)))``, with its own weights for each subband.

    ``u`` holds ``log((1 + e) / 2)`` of energies ``e``, each near 1 in pure noise: the coefficient's
    own, that of 3 and of 5 neighbours a side, its parent's, the level's (in luminance, for colour),
    and that of its signed sum with its neighbours along each axis.
    """

    method = "mlp"
    _fit = "descent"

    def __init__(self, transform: Transform, channels: int = 1, hidden: int = 8) -> None:
        super().__init__(transform, channels)
        if hidden < 1:
            raise InputError(f"hidden must be at least 1, not {hidden}")
        self.hidden = hidden
        shape = self.subband_shape
        generator = torch.Generator().manual_seed(0)
        first = torch.randn(*shape, hidden + 1, 5 + transform.ndim, generator=generator) / 2
        offsets = torch.randn(*shape, hidden + 1, 1, generator=generator) / 2
        # Row 0 is the direct path. It starts as a rough Wiener gain, so a short fit only refines.
        first[..., 0, :5] = torch.tensor([-1.0, -2.6, -2.0, -0.4, 0.0])
        first[0, ..., 0, :5] = torch.tensor([0.3, -0.8, -0.6, -0.4, 0.0])
        first[..., 0, 5:] = 0.0
        offsets[..., 0, :] = 4.0
        self.first = nn.Parameter(first)
        self.offsets = nn.Parameter(offsets)
        self.second = nn.Parameter(torch.zeros(*shape, 1, hidden))

    @property
    def options(self) -> dict[str, Any]:
        return {"hidden": self.hidden}

    @property
    def degrees_of_freedom(self) -> int:
        # A short fit moves in few directions; this count matches the optimism that it shows.
        return 10 * math.prod(self.subband_shape)

    @property
    def reach(self) -> int:
        return context_reach(self.transform, 2)

    def forward(self, bands: Subbands) -> Subbands:
        transform = self.transform
        energies = [local_energy(c, transform, level) for level, c in enumerate(bands.details)]
        details = []
        for level, (c, near) in enumerate(zip(bands.details, energies, strict=True)):
            spacing = transform.spacing(level)
            wide = local_mean(near, transform.ndim, 1, spacing)
            parent = parent_energy(energies, transform, level)
            shared = near[:, :1].mean(2, keepdim=True).expand_as(c)
            along = [_energy_along(c, -1 - axis, spacing) for axis in range(transform.ndim)]
            # Much of a small crop's margin is never read again, and is not worth the network.
            rim = transform._unread(level)
            read = (..., *[slice(rim, -rim or None)] * transform.ndim)
            u = torch.stack([e[read] for e in (c.square(), near, wide, parent, shared, *along)], 3)
            share = self._share(level, u.flatten(4).add_(1).log_()).view(c[read].shape)
            removed = share * c[read].clamp(-_LIMIT, _LIMIT)
            details.append(c - pad(removed, [rim] * 2 * transform.ndim))
        return replace(bands, details=details)

    def _share(self, level: int, logs: Tensor) -> Tensor:
        """The share to remove, from ``log(1 + e)``: (batch, channel, orientation, feature, pixel).

        Constants are folded into the weights, since passes over the pixels are the whole cost.
        """
        first, second = self.first[level], self.second[level]
        offsets = self.offsets[level] - math.log(2) * first.sum(-1, keepdim=True)
        # tanh x = 2 sigmoid(2x) - 1, and on a CPU the sigmoid is several times quicker.
        hidden = (2 * first[..., 1:, :] @ logs).add_(2 * offsets[..., 1:, :]).sigmoid_()
        total = (2 * second @ hidden).add_(first[..., :1, :] @ logs)
        total.add_(offsets[..., :1, :] - second.sum(-1, keepdim=True))
        return total.sigmoid_()


def _energy_along(details: Tensor, axis: int, spacing: int) -> Tensor:
    """Along an edge, coefficients share their sign, so their sum stands out from the noise."""
    wide = mirror(details, axis, 2 * spacing, 2 * spacing)
    return correlate(wide, [5**-0.5] * 5, axis, spacing).square()
