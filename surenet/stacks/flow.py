"""Moving scenes: average each frame with its neighbours along the optical flow.

References:
    Buades, Lisani and Miladinovic, "Patch-based video denoising with optical flow estimation",
    IEEE Trans. Image Processing 25, 2016, also aligns frames by their flow before denoising.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from surenet.denoisers.frame import Remover
from surenet.stacks.motion import flow_between, inside, noise_left, refined, warped
from surenet.stacks.stack import Stack
from surenet.transforms.borders import local_mean

_NEIGHBOURS = 7  # On each side.
# Two results for one scene differ by about this much, in noise variances, through their own errors.
_TOLERATED = 0.5
# A scene also changes in ways too slight to show in one mismatch, and more so with each frame.
_DECAY = 0.9
_TORN = 0.5  # The squared gradient of a flow that stretches or shears by about 70%.


def along_flow(stack: Stack, remove: Remover, alone: Tensor) -> Tensor:
    """The estimate of ``stack.pixels``, given the estimate of each frame ``alone``.

    A warped neighbour has the weight ``0.9^distance / (1 + (d / 0.5)^3)``, where ``d`` is the local
    squared difference of the two estimates. The weighted mean is denoised with the variance that
    it has left. A place that matches no neighbour gets the frame's own result.
    """
    variance = stack.variance(alone)
    total, spread = stack.pixels.clone(), variance.clone()
    weights = torch.ones_like(alone[:, :1])
    grey = alone.sum(1, keepdim=True) / variance.sum(1).mean().sqrt()
    sources = torch.cat([stack.pixels, alone], 1)
    for distance, own, other, flow in _flows(grey):
        pixels, estimate = warped(sources[other], flow, "bicubic").chunk(2, 1)
        mismatch = ((estimate - alone[own]).square() / variance[own]).mean(1, keepdim=True)
        mismatch = local_mean(local_mean(mismatch, 2, 2), 2, 3)
        weight = inside(flow) * _DECAY**distance / (1 + (mismatch / _TOLERATED) ** 3)
        weight *= _same_scene(mismatch, flow)
        total[own] += weight * pixels
        weights[own] += weight
        spread[own] += weight.square() * variance[own] * noise_left(flow)
    mean = total / weights
    estimate = mean - remove(stack.frame(mean, spread / weights.square()))
    return estimate.lerp(alone, (2 - weights).clamp(min=0) ** 4)


def _same_scene(mismatch: Tensor, flow: Tensor) -> Tensor:
    """Near 1 for each pair of frames, and near 0 for a pair across a cut.

    There the flow finds look-alikes for some places. But most places differ, or else the flow has
    torn the frame apart to match them.
    """
    slopes = torch.gradient(flow[..., ::2, ::2], spacing=2, dim=(2, 3))
    strain = (slopes[0].square() + slopes[1].square()).sum(1)
    differs, torn = (x[..., ::2, ::2].flatten(1).median(1).values for x in (mismatch, strain))
    return 1 / (1 + (differs / (2 * _TOLERATED) + torn / _TORN).view(-1, 1, 1, 1) ** 6)


def _flows(grey: Tensor) -> Iterator[tuple[int, slice, slice, Tensor]]:
    """In both directions: a distance, some frames, those that far from them, and the flow."""
    count = len(grey)
    for ahead in True, False:
        for distance in range(1, min(_NEIGHBOURS + 1, count)):
            early, late = slice(count - distance), slice(distance, None)
            own, other = (early, late) if ahead else (late, early)
            if distance == 1:
                flow = step = flow_between(grey[own], grey[other])
            else:
                # One more step is added to the last flow, and the sum is corrected for its drift.
                flow = flow[:-1] if ahead else flow[1:]
                flow = flow + warped(step[distance - 1 :] if ahead else step[: 1 - distance], flow)
                flow = refined(grey[own], grey[other], flow)
            yield distance, own, other, flow
