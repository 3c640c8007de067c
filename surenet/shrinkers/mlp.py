"""``mlp``: one small network for each subband."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from surenet.errors import InputError
from surenet.shrinkers.base import Shrinker, Subbands
from surenet.shrinkers.context import context_reach, local_energy, parent_energy
from surenet.transforms import Transform
from surenet.transforms.borders import local_mean

_FEATURES = 5
_LIMIT = 6.0  # No more than this many deviations are ever taken from a coefficient.


class Mlp(Shrinker):
    """``c (1 - sigmoid(a . u + b + v . tanh(W u + d)))``, with its own weights for each subband.

    ``u`` holds ``log((1 + e) / 2)`` of five energies ``e``, each 1 in pure noise: the coefficient's
    own, that of 3 and of 5 neighbours a side, its parent's, and the level's (in luminance, for
    colour).
    """

    method = "mlp"

    def __init__(self, transform: Transform, channels: int = 1, hidden: int = 8) -> None:
        super().__init__(transform, channels)
        if hidden < 1:
            raise InputError(f"hidden must be at least 1, not {hidden}")
        self.hidden = hidden
        shape = self.subband_shape
        generator = torch.Generator().manual_seed(0)
        first = torch.randn(*shape, hidden + 1, _FEATURES, generator=generator) / 2
        offsets = torch.randn(*shape, hidden + 1, 1, generator=generator) / 2
        # Row 0 is the direct path. It starts as a rough Wiener gain, so a short fit only refines.
        first[..., 0, :] = torch.tensor([-1.0, -2.6, -2.0, -0.4, 0.0])
        first[0, ..., 0, :] = torch.tensor([0.3, -0.8, -0.6, -0.4, 0.0])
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
            wide = local_mean(near, transform.ndim, 1, transform.spacing(level))
            parent = parent_energy(energies, transform, level)
            shared = near[:, :1].mean(2, keepdim=True).expand_as(c)
            u = torch.stack([c.square(), near, wide, parent, shared], 3).flatten(4)
            first = self.first[level] @ ((1 + u) / 2).log() + self.offsets[level]
            direct, hidden = first.split([1, self.hidden], 3)
            # tanh x = 2 sigmoid(2x) - 1, and on a CPU the sigmoid is several times quicker.
            second = self.second[level]
            bend = 2 * second @ (2 * hidden).sigmoid() - second.sum(-1, keepdim=True)
            share = (direct + bend).sigmoid().view(c.shape)
            details.append(c - share * c.clamp(-_LIMIT, _LIMIT))
        return replace(bands, details=details)
