"""Gradient fits to the image at hand: ``mlp``, and the adaptation of a trained model."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoiser import Denoiser, centred
from surenet.fitting.losses import Patches, PatchRisk, recorrupt
from surenet.fitting.optimizer import Optimizer, rate_factor
from surenet.fitting.stable import Stable
from surenet.invalid import bridged, without_filled
from surenet.noise import Noise
from surenet.risk import pixel_risks

_MLP_STEPS, _MLP_RATE = 120, 0.04
_ADAPT_RATE, _ADAPT_ADDED = 0.0005, 0.7
_CELL = 32


def fit_mlp(model: Denoiser, images: Sequence[Stable], generator: torch.Generator) -> None:
    """Descend on SURE. A small image gets fewer and shorter steps, or it would be overfitted."""
    evidence = min(1.0, sum(image.pixels[:, 0].numel() for image in images) / 256**2)
    steps = max(10, round(_MLP_STEPS * evidence**0.5))
    _descend(model, images, generator, steps, _MLP_RATE * evidence**0.25, side=128, count=1)


def held_out_cells(like: Tensor) -> Tensor:
    """One square in four of (..., row, column), spread evenly."""
    rows, columns = (torch.arange(size) // _CELL % 2 == 1 for size in like.shape[-2:])
    return rows[:, None] & columns


def adapt(
    model: Denoiser, pixels: Tensor, noise: Noise, steps: int, generator: torch.Generator
) -> Denoiser | None:
    """A copy of ``model`` fine-tuned on ``pixels``; None unless the held-out risk clearly falls."""
    image = Stable.of(pixels, noise)
    held_out = held_out_cells(pixels) & (image.weights > 0)
    if not held_out.any():
        return None
    tuned = copy.deepcopy(model).train()
    learning = replace(image, valid=(image.weights > 0) & ~held_out)
    _descend(tuned, [learning], generator, steps, _ADAPT_RATE, 64, 8, _ADAPT_ADDED)
    seed = int(torch.randint(2**31, (), generator=generator))
    # The verdict uses the noise's own risk: stabilised noise is only roughly Gaussian.
    whole = bridged(without_filled(pixels), pixels.nanmean((0, 2, 3), keepdim=True)).double()

    @torch.no_grad()
    def risks(candidate: Denoiser) -> Tensor:
        device = next(candidate.parameters()).device

        def function(x: Tensor) -> Tensor:
            stable = noise.stabilise(x)
            planes = centred(stable).float().to(device)
            layout = candidate.noise_layout(noise, planes, noise.shortfall(x))
            return noise.restore(stable - candidate.removed(planes, *layout).cpu())

        same_probe = torch.Generator().manual_seed(seed)
        return pixel_risks(function, whole, function(whole), noise, same_probe)

    gains = ((risks(model) - risks(tuned.eval())) * held_out).sum(1)
    cells = torch.nn.functional.avg_pool2d(gains, _CELL, ceil_mode=True, divisor_override=1)
    cells = cells[cells != 0]
    clear = len(cells) > 1 and cells.mean() > cells.std() / len(cells) ** 0.5
    return tuned if clear else None


def _descend(
    model: Denoiser,
    images: Sequence[Stable],
    generator: torch.Generator,
    steps: int,
    rate: float,
    side: int,
    count: int,
    added: float | None = None,
) -> None:
    """Steps on ``count`` random patches each, with SURE or else its recorrupted form."""
    device = next(model.parameters()).device
    optimizer, risk = Optimizer(model), PatchRisk(model)
    layouts = [
        (*model.noise_layout(image.noise, image.pixels, image.shortfall), image.weights)
        for image in images
    ]
    areas = torch.tensor([float(weights.sum()) + 1 for *_, weights in layouts])
    for step in range(steps):
        chosen = int(torch.multinomial(areas, 1, generator=generator))
        image, (profile, local, weights) = images[chosen], layouts[chosen]
        places = [_place(image.pixels, side, generator) for _ in range(count)]
        noisy, weights = (torch.cat([x[at] for at in places]) for x in (image.pixels, weights))
        local = None if local is None else torch.cat([local[at] for at in places])
        probe = torch.cat([image.probe(generator, place) for place in places])
        patches = Patches(noisy, probe, profile, local, valid=weights)
        if added is not None:
            transform = model.transform
            white = torch.ones(1, noisy.shape[1], transform.levels, transform.orientations)
            patches = replace(patches, profile=white if profile is None else profile)
            patches = recorrupt(patches, torch.full((count,), added))
        with torch.enable_grad():
            risk(patches.to(device)).mean().backward()
        optimizer.step(rate * rate_factor(step, steps))


def _place(pixels: Tensor, side: int, generator: torch.Generator) -> tuple[slice, ...]:
    lengths = (1, pixels.shape[1], *[side if pixels.ndim > 3 else side**2] * (pixels.ndim - 2))
    starts = [
        int(torch.randint(max(1, size - length + 1), (), generator=generator))
        for size, length in zip(pixels.shape, lengths, strict=True)
    ]
    return tuple(slice(start, start + n) for start, n in zip(starts, lengths, strict=True))
