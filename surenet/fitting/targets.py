"""The pairs of ``surenet.losses``, for a surenet model: as frames, with the noise that it is told.

Whatever the model is told of the noise comes from its input alone. A variance map that was read off
the whole exposure would give part of the target away.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, prepare
from surenet.fitting.exposure import Exposure
from surenet.fitting.patches import Patches, collate, is_white, tabulated
from surenet.losses import BlindSpots, recorrupted_pair

# In noise sizes. A target that is further from its input holds a cosmic ray, or an overflow.
_FURTHEST = 16.0


def drawn_from(exposure: Exposure, frame: Frame, split: bool = False) -> Frame | Exposure:
    """What to crop for the loss that suits this noise, given the exposure's ``frame``.

    Even white noise is recorrupted in its frame, unless it is to be ``split`` as any other is.
    """
    if exposure.second is None and is_white(frame) and not split:
        return frame
    return exposure


def with_target(
    crop: Frame | Exposure, model: Denoiser, added: Tensor, generator: torch.Generator
) -> Patches:
    """One crop of ``drawn_from`` as an input and a target. ``added`` is ``a``, a single number.

    A frame is recorrupted (Pang et al., CVPR 2021). An exposure has its second one as the target
    (Noise2Noise: Lehtinen et al., ICML 2018), or else is split (Monroy et al., CVPR 2025).
    """
    if isinstance(crop, Frame):
        return recorrupt(collate([crop], model, generator), added)
    if crop.second is None:
        given, target, _ = recorrupted_pair(crop.pixels, half_difference(crop, generator))
        frame, unit = prepare_half(given, crop)[0], math.sqrt(2)
    else:
        given, target, unit = crop.pixels.double(), crop.second.double(), 1.0
        frame = prepare(given, crop.noise, crop.rgb)[0]
    # Both go through the same curve, so the model learns the mean that ``restore`` expects.
    both = crop.noise.standardise(torch.cat([given, target]).nan_to_num()).pixels
    limit = _FURTHEST * frame.noise_size()
    change = (both.diff(dim=0) / unit).nan_to_num().clamp(-limit, limit).float()
    frame = replace(frame, valid=crop.valid & (frame.weights > 0)).to(change.device)
    # The halves differ by the noise of both, and so by a root of two times the target's.
    probe = change / math.sqrt(2) if crop.second is None else torch.zeros_like(change)
    total, target = 1.0, frame.pixels + change
    if crop.second is None and added > 1:
        # A half is like ``a = 1``. The rest of a larger ``a`` goes into the input alone.
        total = math.sqrt((1 + added.item() ** 2) / 2)
        frame = frame + math.sqrt(total**2 - 1) * frame.deviation.probe(target, generator)
    frame = tabulated(replace(frame, pixels=frame.pixels / total), model)
    variance = frame.deviation.variance
    weight = torch.tensor([total / (1 if variance is None else variance.mean().item())])
    return Patches(frame, probe / total, target / total, weight)


def with_blind_spots(crop: Exposure, model: Denoiser, generator: torch.Generator) -> Patches:
    """The crop with holes as the input, and the crop itself as the target at their centres.

    This is Noise2Void (Krull et al., 2019), on the grid of Noise2Self (Batson and Royer, 2019).
    """
    spots = BlindSpots.of(crop.noise, crop.pixels, generator)
    given, centres = spots.mask(crop.pixels, generator)
    pair = replace(crop, pixels=given, second=crop.pixels, counted=centres)
    patch = with_target(pair, model, torch.ones(()), generator)
    assert patch.weight is not None
    return replace(patch, weight=patch.weight / centres.float().mean())


def recorrupt(patches: Patches, added: Tensor) -> Patches:
    """``recorrupted_pair`` with each patch's probe. ``added`` is each patch's ``a``, (batch,)."""
    frame = patches.frame
    a = added.view(-1, *[1] * (frame.pixels.ndim - 1))
    # Dividing by this leaves the input's noise as the frame describes it.
    total = (1 + a**2).sqrt()
    given, target, probe = (x / total for x in recorrupted_pair(frame.pixels, patches.probe, a))
    return Patches(
        replace(frame, pixels=given),
        probe,
        target,
        # In units of the noise, the error falls roughly like 1 / total. This evens out the levels.
        weight=total.flatten(),
    )


def half_difference(exposure: Exposure, generator: torch.Generator) -> Tensor:
    """A ``b``, in float64, that makes ``y + b`` and ``y - b`` two exposures of half the light."""
    pixels = exposure.pixels.double()
    level = pixels.nanmedian().nan_to_num()
    return exposure.noise.split(pixels.where(pixels.isfinite(), level), generator)


def prepare_half(half: Tensor, exposure: Exposure) -> tuple[Frame, Callable[[Tensor], Tensor]]:
    """``frame.prepare`` for one half, which has twice the variance of the exposure."""
    frame, restore = prepare(half, exposure.noise, exposure.rgb)
    # A photon counts double in a half, and the division takes a root of two off that again.
    deviation = replace(frame.deviation, photon=frame.deviation.photon * math.sqrt(2))
    frame = replace(frame, pixels=frame.pixels / math.sqrt(2), deviation=deviation)
    return frame, lambda removed: restore(removed * math.sqrt(2))
