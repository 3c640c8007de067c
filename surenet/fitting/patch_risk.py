"""What descent minimises: a loss of ``surenet.losses`` over the valid pixels of each patch."""

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser
from surenet.fitting.patches import Patches
from surenet.losses import Pair
from surenet.noise.divergence import response

# Where a variance map is zero, a patch equals its target. Any other is far above this.
_LEAST_DISTANCE = 1e-3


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
            risk = Pair(frame.pixels, patches.target, probe).risks(estimate)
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
    pixels, target = patches.frame.pixels, patches.target
    if target is None:
        return _weighted_mean(patches.probe.square(), patches)
    return _weighted_mean(Pair(pixels, target, patches.probe).risks(pixels), patches)


def _weighted_mean(values: Tensor, patches: Patches) -> Tensor:
    frame = patches.frame
    mean = (values if frame.valid is None else values * frame.weights).flatten(1).mean(1)
    return mean if patches.weight is None else mean * patches.weight
