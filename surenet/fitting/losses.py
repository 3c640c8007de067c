"""Losses that see noisy pixels only."""

from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from surenet.denoiser import Denoiser
from surenet.noise.base import STEP

# Where a variance map is zero, a patch equals its target. Any other is far above this.
_LEAST_DISTANCE = 1e-3


@dataclass(frozen=True)
class Patches:
    """Stabilised noisy patches (batch, channel, *space), with what a loss needs of their noise.

    Attributes:
        probe: A fresh draw of each patch's own noise.
        profile, local: As in ``Denoiser.removed``.
        target: For the recorrupted loss, a copy whose noise is independent of that in ``noisy``.
            ``probe`` is then a draw of the target's noise.
        valid: 1 for the pixels that count in the loss and 0 for the rest, (batch, 1, *space).
        weight: Each patch's weight in the loss, (batch,).
    """

    noisy: Tensor
    probe: Tensor
    profile: Tensor | None = None
    local: Tensor | None = None
    target: Tensor | None = None
    weight: Tensor | None = None
    valid: Tensor | None = None

    def to(self, device: torch.device) -> "Patches":
        present = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) is not None}
        return Patches(**{name: value.to(device) for name, value in present.items()})


def recorrupt(patches: Patches, added: Tensor) -> Patches:
    """The input ``y + a b`` and the target ``y - b / a``, for the probe ``b``.

    Their noises have covariance ``S - S = 0``, so the squared distance between the denoised input
    and the target is, up to a constant, the true error at ``sqrt(1 + a^2)`` times the noise.
    ``added`` is each patch's ``a``, (batch,).
    """
    a = added.view(-1, *[1] * (patches.noisy.ndim - 1))
    total = (1 + added**2).sqrt()
    assert patches.profile is not None
    return replace(
        patches,
        noisy=patches.noisy + a * patches.probe,
        target=patches.noisy - patches.probe / a,
        probe=patches.probe * (1 + a**-2).sqrt(),
        profile=patches.profile * total[:, None, None, None],
        # The error grows roughly like the deviation; this gives every level a like say.
        weight=1 / total,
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
        noisy, probe = patches.noisy, patches.probe
        if patches.target is not None:
            removed = self.model.removed(noisy, patches.profile, patches.local)
            risk = (noisy - removed - patches.target).square() - probe.square()
        else:
            layout = [
                part if part is None or len(part) != len(noisy) else torch.cat([part, part])
                for part in (patches.profile, patches.local)
            ]
            both = torch.cat([noisy, noisy + STEP * probe])
            removed, moved = self.model.removed(both, *layout).chunk(2)
            # SURE of y - r(y), with the probe standing in for the noise variance too.
            risk = removed.square() + probe.square() - 2 * probe * (moved - removed) / STEP
        mean = _weighted_mean(risk, patches)
        if not self.balance:
            return mean
        distance = _weighted_mean(risk.detach() + probe.square(), patches)
        return mean / distance.clamp(min=_LEAST_DISTANCE) ** self.balance


def _weighted_mean(values: Tensor, patches: Patches) -> Tensor:
    mean = (values if patches.valid is None else values * patches.valid).flatten(1).mean(1)
    return mean if patches.weight is None else mean * patches.weight
