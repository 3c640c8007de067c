"""Noisy pixels as they were recorded, for losses that must prepare each patch anew."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from surenet.defects import invalid
from surenet.estimation.local import localised
from surenet.noise import Noise

Move = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Exposure:
    """Pixels in their own units, and their noise. It is cropped and flipped like a ``Frame``.

    Attributes:
        pixels: (plane, channel, row, column), with NaN where there is no measurement.
        noise: Its maps have the planes, rows and columns of the pixels.
        rgb: As in ``Frame``.
        second: Another exposure of the same scene, with noise of its own.
        counted: False where a pixel may be read, but must count in no loss.
    """

    pixels: Tensor
    noise: Noise
    rgb: bool = False
    second: Tensor | None = None
    counted: Tensor | None = None

    @classmethod
    def of(
        cls, pixels: Tensor, noise: Noise, rgb: bool, second: Tensor | None = None
    ) -> "Exposure":
        """Whole planes, with all worked out that a crop would be too small to show."""
        if second is not None:
            second = _measured(*localised(second, noise))
        pixels, noise = localised(pixels, noise)

        def spread(values: Tensor) -> Tensor:
            return values.expand(len(pixels), *values.shape[-3:-2] or [1], *pixels.shape[2:])

        return cls(_measured(pixels, noise), _moved_maps(noise, spread), rgb, second)

    @property
    def valid(self) -> Tensor:
        """Which pixels count in a loss, for all channels together: (plane, 1, row, column)."""
        both = self.pixels if self.second is None else self.pixels - self.second
        valid = both.isfinite().all(1, keepdim=True)
        return valid if self.counted is None else valid & self.counted

    @property
    def weights(self) -> Tensor:
        return self.valid.float()

    @property
    def correlated(self) -> bool:
        return self.noise.correlated

    def mean_variance(self) -> float:
        variance = self.noise.variance(self.pixels.double()).clamp(min=0)
        return variance.masked_fill(self.pixels.isnan(), math.nan).nanmean().nan_to_num().item()

    def moved(self, move: Move) -> "Exposure":
        second, counted = (x if x is None else move(x) for x in (self.second, self.counted))
        noise = _moved_maps(self.noise, move)
        return replace(self, pixels=move(self.pixels), noise=noise, second=second, counted=counted)

    def crop(self, index: tuple[slice, ...]) -> "Exposure":
        return self.moved(lambda x: x[index])


def _measured(pixels: Tensor, noise: Noise) -> Tensor:
    """``pixels`` with NaN in their gaps. A region without one photon is a measurement."""
    gaps = invalid.gaps(pixels)
    if gaps is None:
        return pixels
    return pixels.masked_fill(gaps & (noise.variance(pixels) != 0), math.nan)


def _moved_maps(noise: Noise, move: Move) -> Noise:
    return noise.with_maps(lambda values: move(values) if len(values.shape) > 1 else values)
