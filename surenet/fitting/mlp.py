"""The fit of ``mlp``: descent on SURE, on the image at hand."""

from collections.abc import Sequence

import torch

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.fitting.descent import descend
from surenet.fitting.optimizer import Optimizer
from surenet.fitting.patch_risk import PatchRisk
from surenet.fitting.patches import Patches, Sampler, collate

_STEPS, _RATE, _SIDE = 38, 0.09, 128
# Adam's usual 0.9 would remember a quarter of so short a fit, and overshoot.
_MOMENTUM = 0.6


def fit_mlp(model: Denoiser, frames: Sequence[Frame], generator: torch.Generator) -> None:
    """Descend on SURE. A small image gets fewer and shorter steps, or it would be overfitted."""
    evidence = min(1.0, sum(frame.pixels[:, 0].numel() for frame in frames) / 256**2)
    steps, sampler = max(10, round(_STEPS * evidence**0.5)), Sampler(frames, _SIDE)

    def draw(_: int) -> Patches:
        return collate([sampler.crop(generator)], model, generator)

    rate = _RATE * evidence**0.25
    optimizer = Optimizer(model, adam_momentum=_MOMENTUM)
    for _ in descend(PatchRisk(model), optimizer, draw, steps=steps, rate=rate):
        pass
