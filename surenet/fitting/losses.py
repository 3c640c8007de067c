"""Losses that see noisy pixels only."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, prepare
from surenet.fitting.exposure import Exposure
from surenet.fitting.halves import half_difference, prepare_half
from surenet.fitting.patches import Patches, collate, is_white, tabulated
from surenet.noise.divergence import response

# Where a variance map is zero, a patch equals its target. Any other is far above this.
_LEAST_DISTANCE = 1e-3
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
    """One crop of ``drawn_from`` as an input and a target. ``added`` is ``a``, a single number."""
    if isinstance(crop, Frame):
        return recorrupt(collate([crop], model, generator), added)
    if crop.second is None:
        b = half_difference(crop, generator)
        given, target, unit = crop.pixels + b, crop.pixels - b, math.sqrt(2)
        frame = prepare_half(given, crop)[0]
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


def recorrupt(patches: Patches, added: Tensor) -> Patches:
    """The input ``y + a b`` and the target ``y - b / a``, for the probe ``b``.

    Their noises have covariance ``S - S = 0``, so the squared distance between the denoised input
    and the target is, up to a constant, the true error at ``sqrt(1 + a^2)`` times the noise.
    ``added`` is each patch's ``a``, (batch,).
    """
    frame, probe = patches.frame, patches.probe
    a = added.view(-1, *[1] * (probe.ndim - 1))
    total = (
        1 + a**2
    ).sqrt()  # Dividing by this leaves the input's noise as the frame describes it.
    return Patches(
        replace(frame, pixels=(frame.pixels + a * probe) / total),
        probe=probe * (1 + a**-2).sqrt() / total,
        target=(frame.pixels - probe / a) / total,
        # In units of the noise, the error falls roughly like 1 / total. This evens out the levels.
        weight=total.flatten(),
    )


class PatchRisk(torch.nn.Module):
    """Each patch's weighted estimate of its mean squared error, (batch,).

    It is a module with one pass through the denoiser, which is what DistributedDataParallel needs.

    With ``balance``, each patch with a target is also divided by that power of its own weighted
    squared distance from the target. Otherwise a few busy patches make most of the gradient, and
    most of its noise.
    """

    def __init__(self, model: Denoiser, balance: float = 0.0) -> None:
        super().__init__()
        self.model, self.balance = model, balance

    def forward(self, patches: Patches) -> Tensor:
        frame, probe = patches.frame, patches.probe
        if patches.target is not None:
            estimate = frame.pixels - self.model.noise_in(frame)
            risk = (estimate - patches.target).square() - probe.square()
        else:
            removed = self.model.noise_in(frame)
            slope = response(self.model.noise_in, frame, removed, probe)
            # SURE of y - r(y), with the probe standing in for the noise variance too.
            risk = removed.square() + probe.square() - 2 * probe * slope
        mean = _weighted_mean(risk, patches)
        if not self.balance:
            return mean
        distance = _weighted_mean(risk.detach() + probe.square(), patches)
        return mean / distance.clamp(min=_LEAST_DISTANCE) ** self.balance


def risk_of_input(patches: Patches) -> Tensor:
    """What ``PatchRisk`` gives for a model that removes nothing, (batch,)."""
    squares = patches.probe.square()
    if patches.target is not None:
        squares = (patches.frame.pixels - patches.target).square() - squares
    return _weighted_mean(squares, patches)


def _weighted_mean(values: Tensor, patches: Patches) -> Tensor:
    frame = patches.frame
    mean = (values if frame.valid is None else values * frame.weights).flatten(1).mean(1)
    return mean if patches.weight is None else mean * patches.weight
