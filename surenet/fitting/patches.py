"""Random patches of frames: the one sampler of ``mlp``, ``adapt`` and ``train``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.denoiser import Denoiser
from surenet.errors import InputError
from surenet.frame import Frame
from surenet.noise.deviation import Deviation

_TRIES = 200
_BINNINGS = (2, 2, 3, 4, 6)


@dataclass(frozen=True)
class Patches:
    """A batch of noisy patches, with what a loss needs to know of them.

    Attributes:
        frame: The patches. Only their valid pixels count in a loss.
        probe: A fresh draw of each patch's own noise.
        target: For the recorrupted loss, a copy whose noise is independent of that in the frame.
            ``probe`` is then a draw of the target's noise.
        weight: Each patch's weight in the loss, (batch,).
    """

    frame: Frame
    probe: Tensor
    target: Tensor | None = None
    weight: Tensor | None = None

    def to(self, device: torch.device) -> "Patches":
        parts = (self.probe, self.target, self.weight)
        return Patches(self.frame.to(device), *(p if p is None else p.to(device) for p in parts))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Sampler:
    """Draws crops of ``frames``. What it draws depends on the generator alone.

    Attributes:
        side: A crop's side, or less in a smaller frame. A crop of a line is its square long.
        augment: Whether crops are flipped and turned at random.
        candidates: Each crop is the busiest of this many, since a flat one teaches little.
        binned: The share of crops that are binned, which raises their contrast over white noise.
        most_missing: A crop with a larger share of invalid pixels is drawn again.
    """

    frames: Sequence[Frame]
    side: int
    augment: bool = False
    candidates: int = 1
    binned: float = 0.0
    most_missing: float = 1.0

    def __post_init__(self) -> None:
        vars(self)["_areas"] = torch.tensor([float(f.pixels[:, 0].numel()) for f in self.frames])

    def crop(self, generator: torch.Generator) -> Frame:
        """One crop, as a frame of one plane."""
        binning = 1
        if self.binned and torch.rand((), generator=generator) < self.binned:
            binning = _BINNINGS[int(torch.randint(len(_BINNINGS), (), generator=generator))]
        drawn = [self._candidate(generator, binning) for _ in range(self.candidates)]
        crop = max(drawn, key=lambda frame: frame.pixels.diff().abs().sum().item())
        if not self.augment:
            return crop
        across, down, turn = (torch.rand(3, generator=generator) < 0.5).tolist()
        flips = [-1] * across + [-2] * down
        # Correlated noise may have a direction, which turning would falsify.
        turn &= crop.deviation.spectrum is None
        return crop.moved(lambda x: x.flip(flips).mT if turn else x.flip(flips))

    def _candidate(self, generator: torch.Generator, binning: int) -> Frame:
        for _ in range(_TRIES):
            frame = self.frames[
                int(torch.multinomial(vars(self)["_areas"], 1, generator=generator))
            ]
            planes, channels, *space = frame.pixels.shape
            factor = max(1, min(binning, min(space) // self.side)) if is_white(frame) else 1
            side = factor * self.side if len(space) > 1 else self.side**2
            lengths = [1, channels, *(min(side, size) for size in space)]
            spare = torch.tensor([planes, channels, *space]) - torch.tensor(lengths) + 1
            starts = (torch.rand(len(spare), generator=generator).double() * spare).long().tolist()
            crop = frame.crop(tuple(slice(s, s + n) for s, n in zip(starts, lengths, strict=True)))
            if factor > 1:
                valid = None if crop.valid is None else avg_pool2d(crop.valid.float(), factor) == 1
                crop = replace(crop, pixels=avg_pool2d(crop.pixels, factor) * factor, valid=valid)
            if crop.valid is None or 1 - crop.weights.mean() <= self.most_missing:
                return crop
            binning = 1  # Between gaps, there may be no room for a larger crop.
        raise InputError(
            "nearly every patch is over a quarter NaN or masked pixels; lower config key 'patch'"
        )


def is_white(frame: Frame) -> bool:
    """Whether the frame's noise is white, and of deviation 1 everywhere."""
    return frame.deviation.variance is None and frame.deviation.spectrum is None


def collate(crops: Sequence[Frame], model: Denoiser, generator: torch.Generator) -> Patches:
    """Crops of one size as a batch for ``model``, each with its own noise and a probe of it."""

    def patch(crop: Frame) -> Patches:
        own, channels = crop.deviation, crop.pixels.shape[1]
        profile = own.profile(model.transform, channels, model.color or crop.rgb)
        deviation = Deviation(own.pixel_variance(), None if profile is None else profile.float())
        return Patches(replace(crop, deviation=deviation), crop.probe(generator))

    return joined([patch(crop) for crop in crops])


def joined(parts: Sequence[Patches]) -> Patches:
    """Several single patches as one batch. What only some of them have is 1 for the others."""

    def join(values: list[Any]) -> Any:
        some = next((value for value in values if value is not None), None)
        if some is None:
            return None
        return torch.cat([torch.ones_like(some) if value is None else value for value in values])

    frames = [part.frame for part in parts]
    variance = join([frame.deviation.variance for frame in frames])
    deviation = Deviation(variance, join([frame.deviation.spectrum for frame in frames]))
    pixels, valid = join([f.pixels for f in frames]), join([f.valid for f in frames])
    rest = (join([getattr(p, name) for p in parts]) for name in ("probe", "target", "weight"))
    return Patches(Frame(pixels, deviation, valid, frames[0].rgb), *rest)


def log_triangular(low: float, high: float, count: int, generator: torch.Generator) -> Tensor:
    """Draws between two bounds: most near their geometric mean, and a few at the ends."""
    shares = torch.rand(count, 2, generator=generator).mean(1)
    return (math.log(low) + math.log(high / low) * shares).exp()
