"""Fine-tuning a trained model on the image at hand."""

import copy
import math
from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import prepare
from surenet.fitting.descent import descend, own_randomness
from surenet.fitting.exposure import Exposure
from surenet.fitting.optimizer import Optimizer
from surenet.fitting.patch_risk import PatchRisk
from surenet.fitting.patches import Patches, Sampler, joined
from surenet.fitting.targets import drawn_from, with_target
from surenet.fitting.validation import CELL, Validator
from surenet.noise import Noise

_RATE, _ADDED, _SIDE, _BATCH = 0.0005, 0.7, 64, 8


def held_out_cells(like: Tensor) -> Tensor:
    """One square in four of (..., row, column), spread evenly."""
    rows, columns = (torch.arange(size) // CELL % 2 == 1 for size in like.shape[-2:])
    return rows[:, None] & columns


def adapt(
    model: Denoiser, pixels: Tensor, noise: Noise, rgb: bool, steps: int, generator: torch.Generator
) -> Denoiser | None:
    """A copy of ``model`` fine-tuned on ``pixels``; None unless it wins on the held-out cells."""
    exposure = Exposure.of(pixels, noise, rgb)
    held_out = held_out_cells(pixels) & exposure.valid
    if not held_out.any() or not any(weight.requires_grad for weight in model.parameters()):
        return None
    frame = prepare(exposure.pixels, exposure.noise, exposure.rgb)[0].to(pixels.device)
    # Held-out pixels stay in the input, but count in no loss.
    counted = exposure.valid & ~held_out
    image = drawn_from(replace(exposure, counted=counted), frame)
    sampler = Sampler([replace(frame, valid=counted) if image is frame else image], _SIDE)
    tuned = copy.deepcopy(model).train()

    def patch() -> Patches:
        crop, added = sampler.crop(generator), torch.tensor(_ADDED)
        if isinstance(crop, Exposure):
            return with_target(crop, model, added, generator)
        # A frame would inpaint its probe over the held-out pixels, as it does over gaps.
        made = with_target(replace(crop, valid=None), model, added, generator)
        return replace(made, frame=replace(made.frame, valid=crop.valid))

    def draw(_: int) -> Patches:
        return joined([patch() for _ in range(_BATCH)])

    with own_randomness(next(model.parameters()).device) as seed:
        seed(generator.initial_seed())
        for _ in descend(PatchRisk(tuned), Optimizer(tuned), draw, steps=steps, rate=_RATE):
            pass
    # More masks show a smaller gain. Two passes for each then cost a third of what the steps did.
    masks = math.ceil(steps * _BATCH * _SIDE**2 / (2 * pixels[:, 0].numel()))
    validator = Validator(model, [replace(exposure, counted=held_out)], masks, generator)
    return tuned if validator(tuned.eval()).better else None
