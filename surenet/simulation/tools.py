"""Random numbers and image operations that the simulator's parts share.

Images are (1, channel, row, column), from 0 to 1.
"""

import math
from collections.abc import Sequence
from typing import TypeVar

import imagecodecs
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

T = TypeVar("T")
LUMA = (0.299, 0.587, 0.114)


class Dice:
    """Draws that depend on ``keys`` alone."""

    def __init__(self, *keys: int) -> None:
        self.numbers = np.random.default_rng(keys)
        self.generator = torch.Generator().manual_seed(int(self.numbers.integers(2**62)))

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return float(self.numbers.uniform(low, high))

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def chance(self, probability: float) -> bool:
        return self.uniform() < probability

    def below(self, count: int) -> int:
        return int(self.numbers.integers(count))

    def choice(self, options: Sequence[T], weights: Sequence[float] | None = None) -> T:
        shares = None if weights is None else np.divide(weights, sum(weights))
        return options[self.numbers.choice(len(options), p=shares)]

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator)

    def smooth_field(self, side: int, knots: int) -> Tensor:
        """Random values of size 1 that change over ``side / knots`` pixels."""
        return interpolate(self.normal(1, 1, knots, knots), (side, side), mode="bicubic")

    def field(self, response: Tensor, channels: int = 1) -> Tensor:
        """Gaussian noise of deviation 1, with this response at ``polar_frequencies``."""
        side = len(response)
        response = response / response.max()
        field = filtered(self.normal(1, channels, side, side), response)
        return field / response.square().mean().sqrt()


def grid(side: int) -> tuple[Tensor, ...]:
    """Each pixel's row and column."""
    return torch.meshgrid(*[torch.arange(float(side))] * 2, indexing="ij")


def polar_frequencies(side: int) -> tuple[Tensor, Tensor]:
    """The size, in radians a pixel, and the direction of each frequency of ``rfft2``."""
    down, across = torch.fft.fftfreq(side)[:, None], torch.fft.rfftfreq(side)
    return 2 * math.pi * torch.hypot(down, across), torch.atan2(down, across)


def filtered(x: Tensor, response: Tensor) -> Tensor:
    """``x``, taken as periodic, through a filter that is given at ``polar_frequencies``."""
    return torch.fft.irfft2(torch.fft.rfft2(x) * response, x.shape[2:])


def luminance(x: Tensor) -> Tensor:
    return x if x.shape[1] == 1 else (x * x.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True)


def rounded(x: Tensor) -> Tensor:
    """Clipped and rounded to 8 bits."""
    return (x.clamp(0, 1) * 255).round() / 255


def as_jpeg(x: Tensor, quality: int, subsampling: str) -> Tensor:
    """Saved as a JPEG and read again. ``subsampling`` is "444", "422" or "420"."""
    pixels = (x[0].clamp(0, 1) * 255).round().byte().permute(1, 2, 0).squeeze(2).contiguous()
    chroma = subsampling if x.shape[1] == 3 else None
    data = imagecodecs.jpeg8_encode(pixels.numpy(), level=quality, subsampling=chroma)
    return (
        torch.from_numpy(np.atleast_3d(imagecodecs.jpeg8_decode(data))).permute(2, 0, 1)[None] / 255
    )
