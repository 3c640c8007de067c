"""Using the neighbouring planes of a stack.

A cosine transform across a group of planes leaves the noise as it is, and packs whatever the planes
share into the first few. The 2-D denoiser then runs on those transformed planes. That is blended
with the plane-wise result, by a weight that minimises SURE and a local veto.
"""

from dataclasses import replace

import torch
from torch import Tensor

from surenet.faint import Remover
from surenet.frame import Frame, centred
from surenet.noise.base import STEP
from surenet.transforms import Decimated
from surenet.transforms.borders import local_mean
from surenet.transforms.cosine import cosine_basis

GROUP = 8
REACH = 6


def across_planes(remove: Remover, frame: Frame) -> Tensor:
    """The noise that ``remove`` finds with the help of all the planes."""
    basis = cosine_basis(len(frame.pixels)).to(frame.pixels)
    # Each transformed plane draws on all the planes, and so has their mean variance.
    deviation = frame.deviation.moved(lambda x: x.mean(0, keepdim=True).expand_as(x))
    mixed = centred(torch.tensordot(basis, frame.pixels, 1))
    return torch.tensordot(basis.T, remove(replace(frame, pixels=mixed, deviation=deviation)), 1)


def blend(alone: Tensor, together: Tensor, weight: float, frame: Frame) -> Tensor:
    """``alone + weight (together - alone)``, except where ``together`` removes more than noise.

    That happens where one plane differs from its neighbours, as in a flash.
    """
    # The noise's deviation in a pixel, and what white noise would need to match it in a 7x7 mean.
    fine = coarse = frame.noise_size()
    profile = frame.deviation.profile(Decimated("haar", 4), alone.shape[1], False)
    if profile is not None:
        coarse = fine * profile[0, :, 3].amax(1).to(alone).view(-1, 1, 1)
    drift = local_mean(together, 2, 3).abs() * 7 / coarse
    excess = local_mean(together.square() - alone.square(), 2, 3) / fine**2
    doubt = torch.maximum((drift - 2.5) / 1.5, (excess - 0.4) / 0.5).clamp(0, 1)
    veto = (3 * local_mean(doubt, 2, 3)).clamp(max=1)
    return alone + weight * (1 - veto) * (together - alone)


def weight_terms(remove: Remover, frame: Frame, probe: Tensor) -> Tensor:
    """SURE of the blend is ``a w^2 - 2 b w`` plus a constant; this gives ``(a, b)``."""
    moved, alone = frame.plus(STEP * probe), remove(frame)
    difference = across_planes(remove, frame) - alone
    change = across_planes(remove, moved) - remove(moved) - difference
    terms = difference.square(), probe * change / STEP - alone * difference
    return torch.stack([(term * frame.weights).sum() for term in terms])


def change_terms(frame: Frame, probe: Tensor) -> Tensor:
    """How much fine detail changes between planes, and how much independent noise would make it.

    The first is the smaller only if planes share noise, as repeated or interpolated ones do.
    """
    counted = frame.weights[1:, ..., 1:] * frame.weights[:-1, ..., 1:]
    return torch.stack(
        [(x.diff(dim=0).diff().square() * counted).sum() for x in (frame.pixels, probe)]
    )
