"""Batches for the config's loss, drawn on demand. A batch depends on its generator alone."""

from dataclasses import replace
from typing import cast

import torch

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.fitting.losses import with_target
from surenet.fitting.patches import Patches, Sampler, collate, is_white, joined, log_triangular
from surenet.training.config import Config
from surenet.training.correlated import recorrupt_correlated
from surenet.training.simulated import SimulatedPatches
from surenet.training.sources import Source

_MOST_MISSING = 0.25


class Batches:
    """Random crops of the sources, flipped and turned, ready for the config's loss."""

    def __init__(self, sources: list[Source], model: Denoiser, config: Config) -> None:
        self.model, self.config = model, config
        self.simulated = SimulatedPatches(sources, model, config) if config.simulated else None
        self.sampler = Sampler(
            [source.frame or source.exposure for source in sources],
            config.patch,
            augment=True,
            candidates=config.candidates,
            binned=config.binned,
            most_missing=_MOST_MISSING,
            coarser=model._octaves != 0,
        )
        self.always_binned = replace(self.sampler, binned=1.0)

    def draw(self, generator: torch.Generator, count: int) -> Patches:
        config, model = self.config, self.model
        parts = (
            self.simulated.draw(generator, round(config.simulated * count))
            if self.simulated
            else []
        )
        # The weakest noise needs both binning and the least ``added``, which chance seldom brings
        # together. A network that never meets it does harm to a nearly clean image.
        for _ in range(min(round(config.weak * count), count - len(parts))):
            crop = self.always_binned.crop(generator)
            parts.append(with_target(crop, model, torch.tensor(min(config.added)), generator))
        count -= len(parts)
        crops = [self.sampler.crop(generator) for _ in range(count)]
        if config.loss == "sure":
            return collate(cast(list[Frame], crops), model, generator)
        added = log_triangular(config.added[0], config.added[-1], count, generator)
        chosen = (torch.rand(count, generator=generator) < config.correlated).tolist()
        for crop, a, correlated in zip(crops, added, chosen, strict=True):
            if correlated and isinstance(crop, Frame) and is_white(crop):
                patch = collate([crop], model, generator)
                parts.append(recorrupt_correlated(patch, model, generator))
            else:
                parts.append(with_target(crop, model, a, generator))
        return joined(parts)
