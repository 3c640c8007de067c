"""Volumes, and repeats of them: denoise in a cosine transform across the planes.

The transform leaves the noise as it is, and packs whatever the planes share into the first few.
"""

from functools import partial

import torch
from torch import Tensor

from surenet.denoisers.frame import Remover
from surenet.stacks.stack import Stack
from surenet.transforms import Decimated
from surenet.transforms.borders import local_mean
from surenet.transforms.cosine import cosine_basis
from surenet.utils import tiling

# The planes in a group. Eight do no better on thin planes, and worse on thick ones.
_GROUP = 4
# The four groups that hold a plane each see it flipped another way. The network's own errors then
# partly cancel, as they do over several passes.
_FLIPS = (), (-2, -1), (-1,), (-2,)


def across_planes(stack: Stack, remove: Remover, alone: Tensor) -> Tensor:
    """The estimate of ``stack.pixels``, given the estimate of each plane ``alone``."""
    variance = stack.variance(alone)
    together = _in_groups(stack, remove, variance)
    veto = _veto(stack, stack.pixels - alone, together, variance)
    return (stack.pixels - together).lerp(alone, veto)


def _in_groups(stack: Stack, remove: Remover, variance: Tensor) -> Tensor:
    """The noise that is found in overlapping groups of planes, from all the runs at once."""
    noisy, variance = (x.unflatten(0, (stack.runs, -1)) for x in (stack.pixels, variance))
    depth = noisy.shape[1]
    # The repeats may lie along either axis. Where planes are more alike than runs, it is this one.
    repeats = (
        stack.runs > 1 and noisy.diff(dim=1).square().mean() < noisy.diff(dim=0).square().mean()
    )
    length = min(2 * _GROUP if repeats else _GROUP, depth)
    basis = torch.kron(cosine_basis(stack.runs), cosine_basis(length)).float()
    taper = torch.sin(torch.pi * (torch.arange(length) + 0.5) / length).view(-1, 1, 1, 1)
    removed, weights = torch.zeros_like(noisy), torch.zeros(depth, 1, 1, 1)
    starts = tiling.even_edges(depth - length, length // _GROUP or 1) if depth > length else [0]
    for index, start in enumerate(starts):
        group = slice(start, start + length)
        mixed = torch.tensordot(basis, noisy[:, group].flatten(0, 1), 1)
        # Each transformed plane draws on all the planes, and so has their mean variance.
        frame = stack.frame(mixed, variance[:, group].mean((0, 1)))
        flipped = partial(torch.flip, dims=_FLIPS[index % len(_FLIPS)])
        found = flipped(remove(frame.moved(flipped)))
        removed[:, group] += taper * torch.tensordot(basis.T, found, 1).unflatten(0, (-1, length))
        weights[group] += taper
    return (removed / weights).flatten(0, 1)


def _veto(stack: Stack, alone: Tensor, together: Tensor, variance: Tensor) -> Tensor:
    """From 0 to 1, how sure it is that more than noise was removed ``together``.

    That happens where one plane differs from its neighbours, as in a flash.
    """
    # The deviation that white noise would need to match this noise in a 7x7 mean.
    coarse = variance.sqrt()
    profile = stack.deviation.profile(Decimated("haar", 4), alone.shape[1], False)
    if profile is not None:
        coarse = coarse * profile[0, :, 3].amax(1).to(alone).view(-1, 1, 1)
    drift = local_mean(together / coarse, 2, 3).abs() * 7
    excess = local_mean((together.square() - alone.square()) / variance, 2, 3)
    doubt = torch.maximum((drift - 3) / 1.5, (excess - 0.4) / 0.5).clamp(0, 1)
    return (3 * local_mean(doubt, 2, 3)).clamp(max=1)
