"""``net``: a small convolutional network for each level, with context shared between levels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from surenet.errors import InputError
from surenet.shrinkers.base import Shrinker, Subbands
from surenet.transforms import Decimated, Transform
from surenet.transforms.borders import local_mean
from surenet.utils.devices import computing_in

# Inputs saturate here, in noise deviations at the finest level. A star a million times the noise
# then looks like any bright point, and what is taken from it stays the size of the noise.
_CEILING = 16.0
_STRIP = 2**19  # Features that a block works on at a time, outside training.
_SUMMARY = 16  # Features that describe the noise spectrum.
_ONE_LEVEL = Decimated("haar", 1)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second.weight.data *= 0.1  # Start near the identity.

    def forward(self, x: Tensor) -> Tensor:
        whole = torch.is_grad_enabled() or torch.compiler.is_compiling() or not x.is_cpu
        if whole or x.numel() < 3 * _STRIP:
            return self._change(x).add_(x)
        # Strips stay in the cache, and their memory is reused where a whole map's would be fetched
        # from the system anew. Each is added in place only after the next has read its rim.
        rows = max(32, _STRIP // x[:, :, 0].numel())
        waiting = None
        for top in range(0, x.shape[2], rows):
            rim = min(top, 2)
            change = self._change(x[:, :, top - rim : top + rows + 2])[:, :, rim : rim + rows]
            if waiting:
                torch.Tensor.add_(*waiting)
            waiting = x[:, :, top : top + rows], change
        assert waiting
        torch.Tensor.add_(*waiting)
        return x

    def _change(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_())


class _Level(nn.Module):
    def __init__(self, bands: int, width: int, down: int, up: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(bands, width, 3, padding=1)
        self.descend = nn.Sequential(*[_Block(width) for _ in range(down)])
        self.ascend = nn.Sequential(*[_Block(width) for _ in range(up)])
        self.head = nn.Conv2d(width, bands, 3, padding=1, bias=False)
        self.head.weight.data *= 0.1
        self.input_gain = nn.Linear(_SUMMARY, bands, bias=False)
        self.feature_shift = nn.Linear(_SUMMARY, width, bias=False)
        nn.init.zeros_(self.input_gain.weight)


class Net(Shrinker):
    """Estimates the noise in every coefficient of a decimated Haar transform.

    Each level reads its three details and its low-pass minus a local mean, so an offset cannot
    matter. Features run from fine to coarse through ``down[level]`` residual blocks, and back
    through ``up[level]``. A summary of the noise spectrum, which is zero for white noise, scales
    each level's inputs and shifts its features.
    """

    method = "net"
    default_transform = "dwt"
    whole_blocks = True
    _pretrained = True
    _wavelet = "haar"
    _growth_damping = 0.3

    def __init__(
        self,
        transform: Transform,
        channels: int = 1,
        widths: Sequence[int] = (32, 48, 64, 64),
        down: Sequence[int] | None = None,
        up: Sequence[int] | None = None,
    ) -> None:
        super().__init__(transform, channels)
        if transform != Decimated("haar", transform.levels):
            raise InputError("method 'net' works on 2-D images, with transform 'dwt' and 'haar'")
        self.widths = list(widths)
        self.down = [1] * (len(widths) - 1) + [0] if down is None else list(down)
        self.up = [1] * len(widths) if up is None else list(up)
        if not transform.levels == len(self.widths) == len(self.down) == len(self.up):
            raise InputError(
                f"widths, down and up each need one entry for each of {transform.levels} levels"
            )
        sizes = zip(self.widths, self.down, self.up, strict=True)
        self.levels = nn.ModuleList(_Level(4 * channels, *size) for size in sizes)
        steps = list(pairwise(widths))
        self.coarser = nn.ModuleList(nn.Conv2d(a, b, 2, 2, bias=False) for a, b in steps)
        self.finer = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2, bias=False) for a, b in steps)
        self.summary = nn.Linear(channels * transform.levels * 3, _SUMMARY, bias=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def options(self) -> dict[str, Any]:
        return {"widths": self.widths, "down": self.down, "up": self.up}

    @property
    def reach(self) -> int:
        blocks = zip(self.down, self.up, strict=True)
        inner = sum(2 * (down + up) * 2 ** (level + 1) for level, (down, up) in enumerate(blocks))
        # At the coarsest level: the local mean, the stem, the head, and the mean that is kept.
        return inner + 4 * self.transform.period

    def forward(self, bands: Subbands) -> Subbands:
        units = [self._units(bands, level) for level in range(len(self.levels))]
        inputs = []
        for low_pass, level, unit in zip(bands.lows, bands.details, units, strict=True):
            contrast = low_pass - local_mean(low_pass, 2)
            contrast = contrast if unit is None else contrast / unit[0]
            inputs.append(torch.cat([contrast.unsqueeze(2), level], 2).flatten(1, 2))
        # Only the networks run in reduced precision. They estimate noise, which is of size 1.
        with computing_in(self.precision, bands.lows[0].device):
            noise = [x.unflatten(1, (-1, 4)) for x in self.core(inputs, bands.profile)]
        details = []
        low: Tensor | None = None
        for old, removed, unit in zip(bands.details, noise, units, strict=True):
            new = old - removed[:, :, 1:]
            own = removed[:, :, 0] if unit is None else removed[:, :, 0] * unit[0]
            if low is not None:
                # A level knows its edges best, so it also corrects its own low-pass. That
                # correction belongs to the coarser subbands. It is worth about 0.15 dB.
                (low,), (spill,) = _ONE_LEVEL.analyse(low)
                new = new - (spill if unit is None else spill / unit[1])
                own = own + low
            details.append(new)
            low = own
        assert low is not None
        # What leaves the coarsest low-pass sums to zero, so means and fluxes are kept.
        kept = bands.lows[-1] - low + local_mean(low, 2)
        return replace(bands, details=details, lows=[*bands.lows[:-1], kept])

    @staticmethod
    def _units(bands: Subbands, level: int) -> tuple[Tensor, Tensor] | None:
        """The deviations of a level's low-pass and details."""
        if bands.units is None:
            return None
        return bands.units[level][:, :, :2].mean(2), bands.units[level]

    def core(self, inputs: list[Tensor], profile: Tensor | None) -> list[Tensor]:
        """The networks alone, from tensors to tensors.

        Args:
            inputs: For each level, (batch, 4 channel, rows, columns): each channel's low-pass
                contrast and three details, in units of their noise.
            profile: Each subband's deviation, (batch, channel, level, 3); None for white noise.

        Returns:
            The noise in each of ``inputs``, in the same shapes and units.
        """
        summary = None
        if profile is not None:
            logs = profile.log()
            summary = self.summary((logs - logs[:, :1].mean((2, 3), keepdim=True)).flatten(1))
            summary = (summary / 2).tanh()
        levels: list[_Level] = list(self.levels)  # type: ignore[arg-type]
        features: list[Tensor] = []
        for index, (level, x) in enumerate(zip(levels, inputs, strict=True)):
            if summary is not None:
                x = x * level.input_gain(summary).exp()[..., None, None]
            # Coefficients of an edge double with each level; 0.7 evens out signal and noise.
            x = x * (x / (_CEILING * 2**index)).square_().add_(1).rsqrt_().mul(0.7**index)
            x = level.stem(x.contiguous(memory_format=torch.channels_last))
            if summary is not None:
                x = x.add_(level.feature_shift(summary)[..., None, None])
            if index:
                x = x.add_(self.coarser[index - 1](features[-1]))
            features.append(level.descend(x))
        noise: list[Tensor] = []
        for index in reversed(range(len(levels))):
            x = self.finer[index](x).add_(features.pop()) if noise else features.pop()
            x = levels[index].ascend(x)
            noise.insert(0, levels[index].head(x).to(inputs[0].dtype).contiguous())
        return noise
