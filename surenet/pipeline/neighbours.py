"""Using the neighbouring planes of a stack.

A cosine transform across a group of planes leaves the noise as it is, and packs whatever the planes
share into the first few. The 2-D denoiser then runs on those transformed planes. That is blended
with the plane-wise result, by a weight that minimises SURE and a local veto.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from surenet.denoiser import centred
from surenet.noise.base import STEP
from surenet.transforms.borders import local_mean
from surenet.transforms.cosine import cosine_basis

GROUP = 8
REACH = 6

Remover = Callable[[Tensor], Tensor]
"""Gives the estimated noise of stabilised planes (plane, channel, row, column)."""


def across_planes(remove: Remover, stable: Tensor) -> Tensor:
    """The noise that ``remove`` finds with the help of all the planes."""
    basis = cosine_basis(len(stable)).to(stable)
    return torch.tensordot(basis.T, remove(torch.tensordot(basis, centred(stable), 1)), 1)


def blend(alone: Tensor, together: Tensor, weight: float, fine: Tensor, coarse: Tensor) -> Tensor:
    """``alone + weight (together - alone)``, except where ``together`` removes more than noise.

    That happens where one plane differs from its neighbours, as in a flash. ``fine`` is the noise's
    deviation in a pixel, and ``coarse`` what white noise would need to match it in a 7x7 mean.
    """
    drift = local_mean(together, 2, 3).abs() * 7 / coarse
    excess = local_mean(together.square() - alone.square(), 2, 3) / fine**2
    doubt = torch.maximum((drift - 2.5) / 1.5, (excess - 0.4) / 0.5).clamp(0, 1)
    veto = (3 * local_mean(doubt, 2, 3)).clamp(max=1)
    return alone + weight * (1 - veto) * (together - alone)


def weight_terms(
    remove: Remover, remove_mixed: Remover, stable: Tensor, probe: Tensor, valid: Tensor
) -> Tensor:
    """SURE of the blend is ``a w^2 - 2 b w`` plus a constant; this gives ``(a, b)``.

    ``remove`` is for the planes as they are, and ``remove_mixed`` for the transformed ones.
    """
    moved = stable + STEP * probe
    alone = remove(stable)
    difference = across_planes(remove_mixed, stable) - alone
    change = across_planes(remove_mixed, moved) - remove(moved) - difference
    terms = difference.square(), probe * change / STEP - alone * difference
    return torch.stack([(term * valid).sum() for term in terms])


def change_terms(stable: Tensor, probe: Tensor, valid: Tensor) -> Tensor:
    """How much fine detail changes between planes, and how much independent noise would make it.

    The first is the smaller only if planes share noise, as repeated or interpolated ones do.
    """
    counted = valid[1:, ..., 1:] * valid[:-1, ..., 1:]
    return torch.stack([(x.diff(dim=0).diff().square() * counted).sum() for x in (stable, probe)])
