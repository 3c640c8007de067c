"""Losses that see noisy pixels only."""

from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoiser import Denoiser
from surenet.fitting.patches import Patches
from surenet.noise.base import STEP

# Where a variance map is zero, a patch equals its target. Any other is far above this.
_LEAST_DISTANCE = 1e-3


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

    With ``balance``, each recorrupted patch is also divided by that power of its own weighted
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
            both = frame.moved(lambda x: torch.cat([x, x]))
            if isinstance(profile := frame.deviation.spectrum, Tensor):
                twice = replace(both.deviation, spectrum=torch.cat([profile, profile]))
                both = replace(both, deviation=twice)
            both = both.plus(torch.cat([0 * probe, STEP * probe]))
            removed, moved = self.model.noise_in(both).chunk(2)
            # SURE of y - r(y), with the probe standing in for the noise variance too.
            risk = removed.square() + probe.square() - 2 * probe * (moved - removed) / STEP
        mean = _weighted_mean(risk, patches)
        if not self.balance:
            return mean
        distance = _weighted_mean(risk.detach() + probe.square(), patches)
        return mean / distance.clamp(min=_LEAST_DISTANCE) ** self.balance


def _weighted_mean(values: Tensor, patches: Patches) -> Tensor:
    frame = patches.frame
    mean = (values if frame.valid is None else values * frame.weights).flatten(1).mean(1)
    return mean if patches.weight is None else mean * patches.weight
