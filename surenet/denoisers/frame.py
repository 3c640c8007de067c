"""Noisy pixels, made ready: the one value that denoising, fitting and training all work on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.defects import invalid, spikes
from surenet.estimation.local import localised
from surenet.noise import Noise
from surenet.noise.base import Function, silent_channels
from surenet.noise.deviation import Deviation

REACH = invalid.REACH + spikes.REACH
"""How many pixels away ``prepare`` looks, beyond the noise model's own reach."""


@dataclass(frozen=True)
class Frame:
    """Pixels, which of them are valid, and their noise.

    Attributes:
        pixels: (plane, channel, *space), centred, in units where the noise is of size 1 or so.
        deviation: Their noise.
        valid: False where a pixel holds no measurement and was inpainted; None if there is none.
        rgb: Whether the channels are the colours of one picture, to be denoised together: RGB,
            or the four of a Bayer cell.
        origin: What was taken off the pixels, and what they were divided by before that, each
            (plane, channel, 1, 1). Only a model that wants the image's own units reads it.
    """

    pixels: Tensor
    deviation: Deviation = Deviation()  # noqa: RUF009
    valid: Tensor | None = None
    rgb: bool = False
    origin: tuple[Tensor, ...] | None = None

    @property
    def weights(self) -> Tensor:
        """``valid`` as ones and zeros, for all channels together: (plane, 1, *space)."""
        if self.valid is None:
            return torch.ones_like(self.pixels[:, :1])
        return self.valid.all(1, keepdim=True).to(self.pixels.dtype)

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Frame":
        """This frame cropped, padded, flipped or reshaped by ``move``."""
        valid = None if self.valid is None else move(self.valid)
        return Frame(move(self.pixels), self.deviation.moved(move), valid, self.rgb, self.origin)

    def crop(self, index: tuple[slice, ...]) -> "Frame":
        origin = self.origin and tuple(x[index[:2]] for x in self.origin)
        return replace(self.moved(lambda x: x[index]), origin=origin)

    def windows(self, pixels: int, side: int) -> list["Frame"]:
        """Squares of one size with about ``pixels`` in all, from the busiest to a quiet one.

        Their ranks in busyness are evenly spaced, so a few stand for the whole frame, and one of
        them holds its brightest star. Squares that are mostly gaps are passed over, and a frame
        that has no more than ``pixels`` gives its planes whole.
        """
        shape = self.pixels.shape[2:]
        sides = [size if self.pixels[:, 0].numel() <= pixels else min(side, size) for size in shape]
        # Where the frame's side is no multiple of theirs, they overlap by less than half.
        strides = [
            max(1, size - n) // max(1, int(size / n - 0.4)) if size >= 1.4 * n else size
            for size, n in zip(shape, sides, strict=True)
        ]
        steps = (self.pixels - self.pixels.roll((2, 2), (2, 3))).square().sum(1, keepdim=True)
        steps[..., :2, :], steps[..., :2] = 0, 0
        busyness, filled = (avg_pool2d(x, sides, strides)[:, 0] for x in (steps, self.weights))
        ranked = busyness.flatten().argsort(descending=True, stable=True)
        order = ranked[filled.flatten()[ranked] >= filled.max() / 2].tolist()
        count = min(max(1, pixels // math.prod(sides)), len(order))
        windows = []
        for rank in range(count):
            plane, *corner = map(
                int, np.unravel_index(order[rank * len(order) // count], filled.shape)
            )
            cuts = [slice(i * s, i * s + n) for i, s, n in zip(corner, strides, sides, strict=True)]
            windows.append(self.crop((slice(plane, plane + 1), slice(None), *cuts)))
        return windows

    def to(self, device: torch.device, dtype: torch.dtype = torch.float32) -> "Frame":
        return self.moved(lambda x: (x.to(dtype) if x.is_floating_point() else x).to(device))

    def __add__(self, change: Tensor) -> "Frame":
        """Other pixels, said to have the same noise."""
        return replace(self, pixels=self.pixels + change)

    def probe(self, generator: torch.Generator | None, signs: bool = False) -> Tensor:
        """A draw of the noise in ``pixels``; see ``Deviation.probe``.

        An inpainted pixel holds its neighbours' noise. That is linear, so the draw goes through it.
        """
        probe = self.deviation.probe(self.pixels, generator, signs)
        if self.valid is None:
            return probe
        return invalid.inpainted(probe.masked_fill(~self.valid, math.nan), probe.new_zeros(()))

    def typical_deviation(self) -> float:
        """The noise's root mean square, in the units that ``origin`` leads back to."""
        unit = self.pixels.new_ones(()) if self.origin is None else self.origin[1]
        variance = self.deviation.pixel_variance()
        return (unit.square() * (1 if variance is None else variance)).mean().sqrt().item()

    def noise_size(self) -> Tensor:
        """How far noise commonly moves each pixel. In the dark, that is a photon or two."""
        variance = self.deviation.pixel_variance()
        if variance is None:
            return self.pixels.new_ones(())
        return (variance + 2 * self.deviation.photon**2).sqrt()


def concatenated(frames: Sequence[Frame]) -> Frame:
    """The planes of frames that differ only in their pixels, variances and gaps, as one frame."""
    first = frames[0]
    if len(frames) == 1:
        return first
    pixels, variance, valid = (
        None if parts[0] is None else torch.cat(parts)
        for parts in zip(*((f.pixels, f.deviation.variance, f.valid) for f in frames), strict=True)
    )
    assert pixels is not None
    origin = first.origin and tuple(map(torch.cat, zip(*(f.origin for f in frames), strict=True)))  # type: ignore[arg-type]
    return Frame(pixels, replace(first.deviation, variance=variance), valid, first.rgb, origin)


Remover = Callable[[Frame], Tensor]
"""Gives the noise that it finds in a frame's pixels."""


def prepare(
    noisy: Tensor, noise: Noise, rgb: bool = False, level: Tensor | None = None, hide: bool = True
) -> tuple[Frame, Function]:
    """The frame of (plane, channel, *space), and a function from its noise to the clean image.

    NaN, infinite and filled pixels are inpainted, and come back as they were. Lone outliers
    are kept too, but hidden from the shrinker.

    Args:
        rgb: As in ``Frame``.
        level: What stands in far from any valid pixel; by default ``typical_level(noisy)``.
        hide: Whether lone outliers are hidden.
    """
    noisy, noise = localised(noisy, noise)
    whole, gaps = noisy, invalid.gaps(noisy)
    if gaps is not None:
        # A region without one photon is a measurement. Inpainted, it would draw light into it.
        missing = gaps & (noise.variance(noisy) != 0)
        level = typical_level(noisy) if level is None else level.to(noisy)
        whole = invalid.inpainted(noisy.masked_fill(missing, math.nan), level)
        if not missing.any():
            gaps = None
    standard = noise.standardise(whole)
    frame = Frame(standard.pixels, standard.deviation, None if gaps is None else ~missing, rgb)
    calm = standard.pixels
    if hide and calm.ndim == 4:
        calm = spikes.without_lone_pixels(calm, frame.noise_size())

    def restore(removed: Tensor) -> Tensor:
        # Subtracting the noise from the pixels keeps their own precision, and the outliers.
        estimate = standard.restore(standard.pixels - removed.to(noisy.device).to(noisy.dtype))
        if calm is not standard.pixels:  # The largest may have overflowed.
            estimate = estimate.where(standard.pixels.isfinite(), noisy)
        return estimate if gaps is None else noisy.where(missing, estimate)

    centre = centre_of(calm)
    origin = (
        centre,
        torch.as_tensor(standard.unit, dtype=calm.dtype).to(calm.device).expand_as(centre),
    )
    return replace(frame, pixels=calm - centre, origin=origin), restore


def without_spikes(noisy: Tensor, noise: Noise, level: Tensor | None = None) -> Tensor:
    """The pixels with hot ones and cosmic rays inpainted. ``level`` is as in ``prepare``."""
    noisy, noise = localised(noisy, noise)
    level = typical_level(noisy) if level is None else level.to(noisy)
    size = prepare(noisy, noise, level=level)[0].noise_size()
    return spikes.without(noisy, spikes.find_spikes(noise.standardise(noisy).pixels, size), level)


def typical_level(noisy: Tensor) -> Tensor:
    """Each channel's median, (1, channel, 1, ...)."""
    some = noisy.detach().transpose(0, 1).flatten(1)
    some = some[:, :: some.shape[1] // 4096 | 1].nan_to_num(math.nan, math.nan, math.nan)
    return (
        some.cpu().nanmedian(1).values.nan_to_num().to(noisy).view(1, -1, *[1] * (noisy.ndim - 2))
    )


def centred(pixels: Tensor) -> Tensor:
    """(plane, channel, *space) less each plane's ``centre_of``."""
    return pixels - centre_of(pixels)


def centre_of(pixels: Tensor) -> Tensor:
    """A typical value of each plane and channel, which no wild pixel can move.

    Shrinkers ignore an offset. Taking it off first keeps float32 precise enough.
    """
    some = pixels.detach().flatten(2)
    some = some[..., :: some.shape[2] // 64 | 1]
    return some.sort(2).values[..., some.shape[2] // 2][(..., *[None] * (pixels.ndim - 2))]


def is_rgb(noisy: Tensor, noise: Noise | None) -> bool:
    """Whether there are three channels, and they are neither copies nor empty.

    Grey saved as RGB has the same noise in each, and an overlay of two stains has an empty third.
    Either would be harmed by the rotation into opponent colour.
    """
    if noisy.shape[1] != 3:
        return False
    if noise is not None and noise.parameters().get("opponent"):
        return True  # The noise was stated for the colours together.
    if noise is not None and silent_channels(noise, 3).any():
        return False
    pixels = noisy.detach().transpose(0, 1).flatten(1)
    pixels = pixels[:, :: max(1, pixels.shape[1] // 20_000) | 1]
    pixels = pixels[:, pixels.isfinite().all(0)]
    empty, copied = (pixels == pixels[:, :1]).all(1), (pixels == pixels.roll(1, 0)).all(1)
    return not (empty | copied).any()
