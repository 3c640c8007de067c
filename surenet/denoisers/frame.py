"""Noisy pixels, made ready: the one value that denoising, fitting and training all work on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from surenet.defects import invalid, spikes
from surenet.estimation.settling import settled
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
        valid: False where a pixel holds no measurement and was bridged; None if there is none.
        rgb: Whether the channels are the colours of one picture, to be denoised together: RGB,
            or the four of a Bayer cell.
    """

    pixels: Tensor
    deviation: Deviation = Deviation()  # noqa: RUF009
    valid: Tensor | None = None
    rgb: bool = False

    @property
    def weights(self) -> Tensor:
        """``valid`` as ones and zeros, for all channels together: (plane, 1, *space)."""
        if self.valid is None:
            return torch.ones_like(self.pixels[:, :1])
        return self.valid.all(1, keepdim=True).to(self.pixels.dtype)

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Frame":
        """This frame cropped, padded, flipped or reshaped by ``move``."""
        valid = None if self.valid is None else move(self.valid)
        return Frame(move(self.pixels), self.deviation.moved(move), valid, self.rgb)

    def crop(self, index: tuple[slice, ...]) -> "Frame":
        return self.moved(lambda x: x[index])

    def windows(self, count: int, side: int) -> list["Frame"]:
        """Squares of one size, spread evenly over the planes, the rows and the columns."""
        planes, _, *shape = self.pixels.shape
        windows = []
        for number in range(count):
            # Steps of the golden ratio never line up with the even steps down the rows.
            place = (number + 0.5) / count, (0.5 + 0.618 * number) % 1
            starts = [
                max(0, min(round(at * size) - side // 2, size - side))
                for at, size in zip(place, shape, strict=True)
            ]
            plane = int(place[0] * planes)
            cuts = [slice(start, start + side) for start in starts]
            windows.append(self.crop((slice(plane, plane + 1), slice(None), *cuts)))
        return windows

    def to(self, device: torch.device, dtype: torch.dtype = torch.float32) -> "Frame":
        return self.moved(lambda x: (x.to(dtype) if x.is_floating_point() else x).to(device))

    def __add__(self, change: Tensor) -> "Frame":
        """Other pixels, said to have the same noise."""
        return replace(self, pixels=self.pixels + change)

    def probe(self, generator: torch.Generator | None) -> Tensor:
        """A draw of the noise in ``pixels``.

        A bridged pixel holds its neighbours' noise. Bridging is linear, so the draw is bridged too.
        """
        probe = self.deviation.probe(self.pixels, generator)
        if self.valid is None:
            return probe
        return invalid.bridged(probe.masked_fill(~self.valid, math.nan), probe.new_zeros(()))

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
    return Frame(pixels, replace(first.deviation, variance=variance), valid, first.rgb)


def prepare(
    noisy: Tensor, noise: Noise, rgb: bool = False, level: Tensor | None = None
) -> tuple[Frame, Function]:
    """The frame of (plane, channel, *space), and a function from its noise to the clean image.

    NaN, infinite and filled pixels are bridged over, and come back as they were. Lone outliers
    are kept too, but hidden from the shrinker.

    Args:
        rgb: As in ``Frame``.
        level: What stands in far from any valid pixel; by default ``typical_level(noisy)``.
    """
    noisy, noise = settled(noisy, noise)
    whole, gaps = noisy, invalid.gaps(noisy)
    if gaps is not None:
        # A region without one photon is a measurement. Bridged, it would draw light into it.
        missing = gaps & (noise.variance(noisy) != 0)
        level = typical_level(noisy) if level is None else level.to(noisy)
        whole = invalid.bridged(noisy.masked_fill(missing, math.nan), level)
        if not missing.any():
            gaps = None
    standard = noise.standardise(whole)
    frame = Frame(standard.pixels, standard.deviation, None if gaps is None else ~missing, rgb)
    calm = standard.pixels
    if calm.ndim == 4:
        calm = spikes.without_lone_pixels(calm, frame.noise_size())

    def restore(removed: Tensor) -> Tensor:
        # Subtracting the noise from the pixels keeps their own precision, and the outliers.
        estimate = standard.restore(standard.pixels - removed.to(noisy.device).to(noisy.dtype))
        if calm is not standard.pixels:  # The largest may have overflowed.
            estimate = estimate.where(standard.pixels.isfinite(), noisy)
        return estimate if gaps is None else noisy.where(missing, estimate)

    return replace(frame, pixels=centred(calm)), restore


def typical_level(noisy: Tensor) -> Tensor:
    """Each channel's median, (1, channel, 1, ...)."""
    some = noisy.detach().transpose(0, 1).flatten(1)
    some = some[:, :: some.shape[1] // 4096 | 1].nan_to_num(math.nan, math.nan, math.nan)
    return (
        some.cpu().nanmedian(1).values.nan_to_num().to(noisy).view(1, -1, *[1] * (noisy.ndim - 2))
    )


def centred(pixels: Tensor) -> Tensor:
    """(plane, channel, *space) less a typical value of each plane, which no wild pixel can move.

    Shrinkers ignore an offset. Taking it off first keeps float32 precise enough.
    """
    some = pixels.detach().flatten(2)
    some = some[..., :: some.shape[2] // 64 | 1]
    return pixels - some.sort(2).values[..., some.shape[2] // 2][(..., *[None] * (pixels.ndim - 2))]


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
