"""Random patches of frames: the one sampler of ``mlp``, ``adapt`` and ``train``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.errors import InputError
from surenet.fitting.exposure import Exposure
from surenet.noise.deviation import Deviation

_TRIES = 200
_BINNINGS = (2, 2, 3, 4, 6)

Image = TypeVar("Image", bound=Frame | Exposure)


@dataclass(frozen=True)
class Patches:
    """A batch of noisy patches, with what a loss needs to know of them.

    Attributes:
        frame: The patches. Only their valid pixels count in a loss.
        probe: A fresh draw of each patch's own noise.
        target: Unless the loss is SURE, a copy whose noise is independent of that in the frame.
            ``probe`` is then a draw of the target's noise, or zero if that is unknown.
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
class Sampler(Generic[Image]):
    """Draws crops of ``frames``. What it draws depends on the generator alone.

    Attributes:
        side: A crop's side, or less in a smaller frame. A crop of a line is its square long.
        augment: Whether crops are flipped and turned at random.
        candidates: Each crop is the busiest of this many, since a flat one teaches little.
        binned: The share of crops that are binned, which raises their contrast over white noise.
        most_missing: A crop with a larger share of invalid pixels is drawn again.
    """

    frames: Sequence[Image]
    side: int
    augment: bool = False
    candidates: int = 1
    binned: float = 0.0
    most_missing: float = 1.0

    def __post_init__(self) -> None:
        shapes = [frame.pixels.shape for frame in self.frames]
        vars(self)["_areas"] = torch.tensor([math.prod(shape) / shape[1] for shape in shapes])

    def crop(self, generator: torch.Generator) -> Image:
        """One crop of one plane."""
        binning = 1
        if self.binned and torch.rand((), generator=generator) < self.binned:
            binning = _BINNINGS[int(torch.randint(len(_BINNINGS), (), generator=generator))]
        drawn = [self._candidate(generator, binning) for _ in range(self.candidates)]
        crop = max(drawn, key=_busyness) if len(drawn) > 1 else drawn[0]
        if not self.augment:
            return crop
        across, down, turn = (torch.rand(3, generator=generator) < 0.5).tolist()
        flips = [-1] * across + [-2] * down
        # Correlated noise may have a direction, which turning would falsify.
        turn &= (
            not crop.correlated if isinstance(crop, Exposure) else crop.deviation.spectrum is None
        )
        return crop.moved(lambda x: x.flip(flips).mT if turn else x.flip(flips))

    def _candidate(self, generator: torch.Generator, binning: int) -> Any:
        for _ in range(_TRIES):
            frame: Frame | Exposure = self.frames[
                int(torch.multinomial(vars(self)["_areas"], 1, generator=generator))
            ]
            planes, channels, *space = frame.pixels.shape
            room = max(1, min(space) // self.side)
            factor = min(binning, room) if isinstance(frame, Frame) and is_white(frame) else 1
            side = factor * self.side if len(space) > 1 else self.side**2
            lengths = [1, channels, *(min(side, size) for size in space)]
            spare = torch.tensor([planes, channels, *space]) - torch.tensor(lengths) + 1
            starts = (torch.rand(len(spare), generator=generator).double() * spare).long().tolist()
            crop = frame.crop(tuple(slice(s, s + n) for s, n in zip(starts, lengths, strict=True)))
            if factor > 1 and isinstance(crop, Frame):
                valid = None if crop.valid is None else avg_pool2d(crop.valid.float(), factor) == 1
                crop = replace(crop, pixels=avg_pool2d(crop.pixels, factor) * factor, valid=valid)
            if crop.valid is None or 1 - crop.weights.mean() <= self.most_missing:
                return crop
            binning = 1  # Between gaps, there may be no room for a larger crop.
        raise InputError(
            "nearly every patch is over a quarter NaN or masked pixels; lower config key 'patch'"
        )


def _busyness(crop: Frame | Exposure) -> float:
    """The mean step between neighbours, in units of the noise."""
    steps = crop.pixels.diff().abs()
    if isinstance(crop, Frame):
        return steps.sum().item() / steps.numel()
    return steps.nanmean().item() / math.sqrt(crop.mean_variance() or math.inf)


def is_white(frame: Frame) -> bool:
    """Whether the frame's noise is white, and of deviation 1 everywhere."""
    return frame.deviation.variance is None and frame.deviation.spectrum is None


def collate(crops: Sequence[Frame], model: Denoiser, generator: torch.Generator) -> Patches:
    """Crops of one size as a batch for ``model``, each with its own noise and a probe of it."""
    return joined([Patches(tabulated(crop, model), crop.probe(generator)) for crop in crops])


def tabulated(crop: Frame, model: Denoiser) -> Frame:
    """A crop with its noise as tensors alone, which can be joined to those of other crops."""
    own, channels = crop.deviation, crop.pixels.shape[1]
    profile = own.profile(model.transform, channels, model.color or crop.rgb)
    deviation = Deviation(own.pixel_variance(), None if profile is None else profile.float())
    return replace(crop, deviation=deviation)


def joined(parts: Sequence[Patches]) -> Patches:
    """Several single patches as one batch. What only some of them have is 1 for the others."""

    def join(values: list[Any]) -> Any:
        some = next((value for value in values if value is not None), None)
        if some is None:
            return None
        return torch.cat([torch.ones_like(some) if value is None else value for value in values])

    frames = [part.frame for part in parts]
    if any(frame.valid is not None for frame in frames):  # Some masks are for all channels.
        frames = [replace(frame, valid=frame.weights > 0) for frame in frames]
    variance = join([frame.deviation.variance for frame in frames])
    deviation = Deviation(variance, join([frame.deviation.spectrum for frame in frames]))
    pixels, valid = join([f.pixels for f in frames]), join([f.valid for f in frames])
    rest = (join([getattr(p, name) for p in parts]) for name in ("probe", "target", "weight"))
    return Patches(Frame(pixels, deviation, valid, frames[0].rgb), *rest)


def log_triangular(low: float, high: float, count: int, generator: torch.Generator) -> Tensor:
    """Draws between two bounds: most near their geometric mean, and a few at the ends."""
    shares = torch.rand(count, 2, generator=generator).mean(1)
    return (math.log(low) + math.log(high / low) * shares).exp()
