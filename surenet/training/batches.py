"""Batches for the config's loss, drawn on demand. A batch depends on its generator alone."""

from dataclasses import replace
from typing import cast

import torch

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.errors import InputError
from surenet.fitting.exposure import Exposure
from surenet.fitting.patches import Patches, Sampler, collate, is_white, joined, log_triangular
from surenet.fitting.targets import with_blind_spots, with_target
from surenet.training.config import Config
from surenet.training.correlated import recorrupt_correlated
from surenet.training.simulated import SimulatedPatches
from surenet.training.sources import Source

_MOST_MISSING = 0.25
_EXCESS, _SPREAD = 0.04, 0.11  # The mean and deviation of log(true noise / stated noise).


class Batches:
    """Random crops of the sources, flipped and turned, ready for the config's loss."""

    def __init__(self, sources: list[Source], model: Denoiser, config: Config) -> None:
        self.model, self.config = model, config
        self.simulated = SimulatedPatches(sources, model, config) if config.simulated else None
        # A colour run also loads grey pictures, which only the simulator can use.
        whole = [source for source in sources if source.exposure.rgb == model.color]
        if not whole:
            raise InputError("config key 'color' needs RGB images to train on, and to hold out")
        self.sampler = Sampler(
            [source.frame or source.exposure for source in whole],
            config.patch,
            augment=True,
            candidates=config.candidates,
            binned=config.binned,
            most_missing=_MOST_MISSING,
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
        if config.loss == "blind_spot":
            masked = [with_blind_spots(cast(Exposure, crop), model, generator) for crop in crops]
            return joined(parts + masked)
        added = log_triangular(config.added[0], config.added[-1], count, generator)
        chosen = (torch.rand(count, generator=generator) < config.correlated).tolist()
        for crop, a, correlated in zip(crops, added, chosen, strict=True):
            if correlated and isinstance(crop, Frame) and is_white(crop):
                patch = collate([crop], model, generator)
                parts.append(recorrupt_correlated(patch, model, generator))
            else:
                parts.append(with_target(crop, model, a, generator))
        batch = joined(parts)
        return _misstated(batch, config.misstated, generator) if config.misstated else batch


def _misstated(patches: Patches, share: float, generator: torch.Generator) -> Patches:
    """The batch, with the noise of some patches made other than their frame says.

    A model that was only ever told the truth takes any excess over it for the scene, and on a
    smooth one loses 10 dB to a level that is 10% low. Too high a level costs little in any case,
    so the factors lean to the other side.
    """
    count = len(patches.probe)
    logs = _EXCESS + _SPREAD * torch.randn(count, generator=generator)
    factor = (logs * (torch.rand(count, generator=generator) < share)).exp()
    each = factor.view(-1, *[1] * (patches.probe.ndim - 1))
    assert patches.target is not None
    frame = replace(patches.frame, pixels=patches.frame.pixels * each)
    weight = (1 if patches.weight is None else patches.weight) / factor**2
    return Patches(frame, patches.probe * each, patches.target * each, weight)
