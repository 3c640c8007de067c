"""Batches of patches, drawn on demand. A batch depends on its generator alone."""

import math
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d
from torchvision.transforms.v2 import functional as vision

from surenet.denoiser import Denoiser
from surenet.errors import InputError
from surenet.fitting.losses import Patches, recorrupt
from surenet.invalid import bridged
from surenet.noise import Gaussian, Noise
from surenet.training.config import Config
from surenet.training.correlated import recorrupt_correlated
from surenet.training.sources import Source

_TRIES = 200
_MOST_MISSING = 0.25
_BINNINGS = (2, 2, 3, 4, 6)


class PatchDrawer:
    """Random crops of the sources, flipped and turned, ready for the config's loss."""

    def __init__(self, sources: list[Source], model: Denoiser, config: Config) -> None:
        self.sources, self.model, self.config = sources, model, config
        self.areas = torch.tensor([float(source.pixels[0].numel()) for source in sources])
        self.complete = all(source.pixels.isfinite().all() for source in sources)
        self.profile = cache(self._profile)

    def draw(self, generator: torch.Generator, count: int) -> Patches:
        config = self.config
        crops, noises = zip(*(self._best_crop(generator) for _ in range(count)), strict=True)
        noisy, *local = torch.stack(crops).split(self.model.shrinker.channels, 1)
        probe = torch.randn(noisy.shape, generator=generator)
        white = torch.tensor([type(noise) is Gaussian for noise in noises])
        for index in (~white).nonzero()[:, 0]:
            probe[index] = noises[index].probe(noisy[index][None].nan_to_num(), generator)[0]
        patches = Patches(noisy, probe, torch.stack([self.profile(noise) for noise in noises]))
        if local:
            patches, white = replace(patches, probe=probe * local[0], local=local[0]), white & False
        if not self.complete:
            patches = _across_gaps(patches)
        if config.loss == "sure":
            return patches
        # A triangular law on the log scale: most patches near the middle, a few at the ends.
        low, high = math.log(config.added[0]), math.log(config.added[-1])
        added = (low + (high - low) * torch.rand(count, 2, generator=generator).mean(1)).exp()
        result = recorrupt(patches, added)
        chosen = white & (torch.rand(count, generator=generator) < config.correlated)
        if chosen.any():
            some = replace(patches, noisy=patches.noisy[chosen], probe=patches.probe[chosen])
            for name, value in vars(recorrupt_correlated(some, self.model, generator)).items():
                if value is not None:
                    getattr(result, name)[chosen] = value
        return result

    def _best_crop(self, generator: torch.Generator) -> tuple[Tensor, Noise]:
        """The busiest of some candidates, since a flat patch teaches little."""
        binning = 1
        if self.config.binned and torch.rand((), generator=generator) < self.config.binned:
            binning = _BINNINGS[int(torch.randint(len(_BINNINGS), (), generator=generator))]
        candidates = [self._crop(generator, binning) for _ in range(self.config.candidates)]
        crop, noise = max(candidates, key=lambda pair: pair[0].diff().abs().nansum().item())
        across, down, turn = (torch.rand(3, generator=generator) < 0.5).tolist()
        crop = vision.horizontal_flip_image(crop) if across else crop
        crop = vision.vertical_flip_image(crop) if down else crop
        # Correlated noise may have a direction, which turning would falsify.
        return crop.mT if turn and type(noise) is Gaussian else crop, noise

    def _crop(self, generator: torch.Generator, binning: int) -> tuple[Tensor, Noise]:
        """A random crop. Binning raises its contrast and leaves its white noise at 1."""
        for _ in range(_TRIES):
            source = self.sources[int(torch.multinomial(self.areas, 1, generator=generator))]
            down, across = torch.rand(2, generator=generator).tolist()
            channels, height, width = source.pixels.shape
            white = type(source.noise) is Gaussian and channels == self.model.shrinker.channels
            factor = min(binning, min(height, width) // self.config.patch) if white else 1
            side = factor * self.config.patch
            top, left = int(down * (height - side + 1)), int(across * (width - side + 1))
            crop = vision.crop_image(source.pixels, top, left, side, side)
            crop = avg_pool2d(crop, factor) * factor if factor > 1 else crop
            if self.complete or crop.isnan().any(0).float().mean() <= _MOST_MISSING:
                return crop, source.noise
            binning = 1  # Between gaps, there may be no room for a larger crop.
        raise InputError(
            "nearly every patch is over a quarter NaN or masked pixels; lower config key 'patch'"
        )

    def _profile(self, noise: Noise) -> Tensor:
        transform, channels = self.model.transform, self.model.shrinker.channels
        profile = noise.profile(transform, channels, self.model.color)
        white = torch.ones(channels, transform.levels, transform.orientations)
        return white if profile is None else profile.float()


def _across_gaps(patches: Patches) -> Patches:
    """``patches`` with each NaN bridged, as it is in denoising, and left out of the loss.

    A bridged pixel holds its neighbours' noise. Bridging is linear, so a probe that is bridged
    alike is still a draw of the patch's noise, and both losses stay unbiased.
    """
    gaps = patches.noisy.isnan()
    parts = patches.noisy, patches.probe.masked_fill(gaps, math.nan)
    noisy, probe = (bridged(part, part.nanmean((2, 3), keepdim=True)) for part in parts)
    return replace(patches, noisy=noisy, probe=probe, valid=(~gaps).all(1, keepdim=True).float())
