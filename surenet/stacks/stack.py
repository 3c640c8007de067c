"""Consecutive planes on one linear scale: the value that every stack method works on."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from surenet.defects import invalid, spikes
from surenet.denoisers.frame import Frame, centred
from surenet.estimation.local import localised
from surenet.noise import Noise
from surenet.noise.base import maps_of
from surenet.noise.deviation import Deviation, pilot
from surenet.utils.seeds import seeded

_ALL = slice(None)
_PLANES_OF_A_MAP = 8
_FIELD = 256
# Squares of this many deviations still sum safely in float32.
_LARGEST = 1e12


@dataclass(frozen=True)
class Stack:
    """``(image - level) / unit``, without gaps, and its noise.

    A ``Frame`` will not do across planes. Each of its planes is centred on its own, and counts are
    on a curved scale, where the mean of many planes is biased.

    Attributes:
        pixels: (plane, channel, row, column), float32.
        noise: In the image's units.
        level: Each channel's typical value, (1, channel, 1, 1).
        unit: The noise's typical deviation.
        deviation: The noise's spectrum, and the size of a photon in ``pixels``.
        valid: False where a pixel holds no measurement and was inpainted; None if there is none.
        rgb: As in ``Frame``.
        excess: What the noise's variance is multiplied by.
        runs: How many runs of planes there are, one after another, as in a movie of volumes.
    """

    pixels: Tensor
    noise: Noise
    level: Tensor
    unit: float
    deviation: Deviation
    valid: Tensor | None = None
    rgb: bool = False
    excess: float = 1.0
    runs: int = 1

    @classmethod
    def of(cls, image: Tensor, noise: Noise, level: Tensor, rgb: bool = False) -> "Stack":
        """The stack of (plane, channel, row, column), which has NaN where it has no value."""
        level, valid, noise = level.to(image), None, localised(image, noise)[1]
        if (gaps := invalid.gaps(image)) is not None:
            # A region without one photon is a measurement.
            valid = ~(gaps & (noise.variance(image) != 0))
            image = _inpainted(image.masked_fill(~valid, math.nan), level)
        first = noise.crop((slice(0, 1), _ALL, _ALL, _ALL))
        flat = level.expand_as(image[:1])
        # A dark ground has no variance, so one photon's is added.
        variance = first.variance(flat).clamp(min=0).mean().item()
        deviation = replace(first.standardise(flat).deviation, variance=None)
        gain = first.photon(flat).max().item()
        unit = math.sqrt(variance + gain**2) or 1.0
        pixels = (image - level).div_(unit).clamp_(-_LARGEST, _LARGEST).float()
        stack = cls(pixels, noise, level, unit, replace(deviation, photon=gain / unit), valid, rgb)
        # Lone outliers are hidden from the methods, as ``prepare`` hides them from a shrinker.
        usual = stack.steady_variance(pixels[:: -(-len(pixels) // 9)].median(0, True).values)
        size = (usual + 2 * stack.deviation.photon**2).sqrt()
        return replace(stack, pixels=spikes.without_lone_pixels(pixels, size))

    def restored(self, estimate: Tensor, image: Tensor) -> Tensor:
        """``estimate`` in the units of ``image``, whose gaps and own precision it keeps."""
        removed = self.pixels - estimate
        # Every plane keeps its mean, so that flicker and bleaching are measured as before.
        if self.valid is None:
            removed -= removed.mean((2, 3), keepdim=True)
        else:
            mean = removed.masked_fill(~self.valid, math.nan).nanmean((2, 3), keepdim=True)
            removed = (removed - mean).masked_fill_(~self.valid, 0)
        return torch.add(image, removed, alpha=-self.unit)

    def planes(self, index: slice | Tensor) -> "Stack":
        valid = None if self.valid is None else self.valid[index]
        noise = self.noise.crop((index, _ALL, _ALL, _ALL))  # type: ignore[arg-type]
        return replace(self, pixels=self.pixels[index], noise=noise, valid=valid)

    def variance(self, clean: Tensor) -> Tensor:
        """Each pixel's variance if the scene is ``clean``. It is nowhere zero."""
        variance = self.noise.variance(self.level + self.unit * clean.to(self.level))
        variance = (variance * (self.excess / self.unit**2)).float().clamp_(min=0)
        least = replace(self.deviation, variance=variance).pixel_variance()
        assert least is not None
        return least

    def steady_variance(self, clean: Tensor) -> Tensor:
        """The planes' mean variance if each shows ``clean``, (1, channel, row, column)."""
        count = len(self.pixels)
        step = -(-count // _PLANES_OF_A_MAP) if maps_of(self.noise) else count
        some = self.planes(slice(0, None, step))
        return some.variance(clean.expand_as(some.pixels)).mean(0, keepdim=True)

    def own_frame(self) -> Frame:
        """The planes, for a 2-D denoiser."""
        frame = self.frame(self.pixels, self.variance(pilot(self.pixels)))
        return replace(frame, deviation=replace(frame.deviation, photon=self.deviation.photon))

    def frame(self, pixels: Tensor, variance: Tensor) -> Frame:
        """Combinations of the planes, whose noise has the same spectrum and this ``variance``."""
        deviation = Deviation(variance.expand_as(pixels), self.deviation.spectrum)
        return Frame(centred(pixels), deviation, None, self.rgb)

    def probe(self, generator: torch.Generator) -> Tensor:
        """A Gaussian draw of the noise in ``pixels``."""
        level = self.level + self.unit * pilot(self.pixels).to(self.level)
        size = self.noise.variance(level).clamp(min=0).sqrt() / self.unit
        return size.float() * self.deviation.probe(self.pixels, generator)

    def field(self) -> Tensor:
        """One plane of noise of this spectrum and unit variance. It is the same at every call."""
        like = torch.zeros(1, self.pixels.shape[1], _FIELD, _FIELD)
        return self.deviation.probe(like, seeded(0))


def _inpainted(image: Tensor, level: Tensor) -> Tensor:
    """Each NaN replaced by its pixel's mean over the planes, or else from the pixels around."""
    return invalid.inpainted(image.where(~image.isnan(), image.nanmean(0, keepdim=True)), level)
