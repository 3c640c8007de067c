"""Fine-tuning a trained model on the image at hand."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoiser import Denoiser
from surenet.fitting.descent import descend
from surenet.fitting.losses import PatchRisk, recorrupt
from surenet.fitting.optimizer import Optimizer
from surenet.fitting.patches import Patches, Sampler, collate
from surenet.frame import prepare
from surenet.noise import Noise
from surenet.risk import pixel_risks

_RATE, _ADDED, _SIDE, _BATCH = 0.0005, 0.7, 64, 8
_CELL = 32


def held_out_cells(like: Tensor) -> Tensor:
    """One square in four of (..., row, column), spread evenly."""
    rows, columns = (torch.arange(size) // _CELL % 2 == 1 for size in like.shape[-2:])
    return rows[:, None] & columns


def adapt(
    model: Denoiser, pixels: Tensor, noise: Noise, steps: int, generator: torch.Generator
) -> Denoiser | None:
    """A copy of ``model`` fine-tuned on ``pixels``; None unless the held-out risk clearly falls."""
    rgb, device = pixels.shape[1] == 3, next(model.parameters()).device
    frame = prepare(pixels, noise, rgb)[0].to(pixels.device)
    held_out = held_out_cells(pixels) & (frame.weights > 0)
    if not held_out.any():
        return None
    tuned = copy.deepcopy(model).train()
    marked = replace(frame, valid=((frame.weights > 0) & ~held_out).expand_as(pixels))
    sampler = Sampler([marked], _SIDE)

    def draw(_: int) -> Patches:
        crops = [sampler.crop(generator) for _ in range(_BATCH)]
        # Held-out pixels are left out of the loss but are not bridged, so nor is their probe.
        patches = collate([replace(crop, valid=None) for crop in crops], model, generator)
        counted = replace(patches.frame, valid=torch.cat([crop.weights > 0 for crop in crops]))
        return recorrupt(replace(patches, frame=counted), torch.full((_BATCH,), _ADDED))

    for _ in descend(PatchRisk(tuned), Optimizer(tuned), draw, steps=steps, rate=_RATE):
        pass
    seed = int(torch.randint(2**31, (), generator=generator))

    @torch.no_grad()
    def risks(candidate: Denoiser) -> Tensor:
        """By the noise's own risk estimate, since counts are only roughly Gaussian."""

        def function(x: Tensor) -> Tensor:
            frame, restore = prepare(x, noise, rgb)
            return restore(candidate.noise_in(frame.to(device)))

        same_probe, noisy = torch.Generator().manual_seed(seed), pixels.double()
        return pixel_risks(function, noisy, function(noisy), noise, same_probe)

    gains = ((risks(model) - risks(tuned.eval())).nan_to_num() * held_out).sum(1)
    cells = torch.nn.functional.avg_pool2d(gains, _CELL, ceil_mode=True, divisor_override=1)
    cells = cells[cells != 0]
    clear = len(cells) > 1 and cells.mean() > cells.std() / len(cells) ** 0.5
    return tuned if clear else None
