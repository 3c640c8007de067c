"""Dense optical flow, by Lucas and Kanade's method on a pyramid, for many frames at once.

scikit-image has the same method for one pair of frames, at several times the cost of the denoiser.
A flow is (frame, 2, row, column): how far right and down each pixel lies in the other frame.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

from surenet.transforms.borders import local_mean

_SMALLEST = 24  # A level of the pyramid is halved while its sides are at least this.
_WINDOW = (1, 2)  # The steps of a mean over about 14x14 pixels, on half the grid.
# The squared gradient, in noise variances, at which the scene's texture starts to count.
_TEXTURE = 0.01


def warped(frames: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """``frames`` read at each pixel's place plus its flow."""
    rows, columns = flow.shape[2:]
    down, right = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    places = (flow + torch.stack([right, down]) + 0.5).permute(0, 2, 3, 1)
    grid = places * torch.tensor([2 / columns, 2 / rows]) - 1
    return grid_sample(frames, grid, mode, "border", align_corners=False)


def inside(flow: Tensor) -> Tensor:
    """Which pixels a warp reads within the frame. The others repeat its border, and that noise."""
    rows, columns = flow.shape[2:]
    down, right = flow[:, 1:] + torch.arange(rows)[:, None], flow[:, :1] + torch.arange(columns)
    return (down > -0.5) & (down < rows - 0.5) & (right > -0.5) & (right < columns - 0.5)


def noise_left(flow: Tensor) -> Tensor:
    """The share of white noise that a bicubic warp leaves: 0.72 an axis, at half a pixel."""
    part = flow - flow.floor()
    return (1 - 0.28 * 4 * part * (1 - part)).prod(1, keepdim=True)


def flow_between(frames: Tensor, others: Tensor) -> Tensor:
    """The flow that warps ``others`` onto ``frames``, both grey and in units of their noise."""
    if min(frames.shape[2:]) < _SMALLEST:
        flow = frames.new_zeros(len(frames), 2, *frames.shape[2:])
    else:
        coarse = flow_between(*(avg_pool2d(x, 2, ceil_mode=True) for x in (frames, others)))
        flow = 2 * interpolate(coarse, frames.shape[2:], mode="bilinear")
    for _ in range(2):
        flow = refined(frames, others, flow)
    return flow


def refined(frames: Tensor, others: Tensor, flow: Tensor) -> Tensor:
    """A better flow, by one Gauss-Newton step.

    Each pixel takes the flow ``u`` that best solves ``g . (u - flow) = frames - moved`` around
    it, where ``moved`` is ``others`` warped by ``flow``, and ``g`` the gradient. Where the scene
    has no texture, it keeps the mean flow around.
    """
    moved = warped(others, flow)
    down, right = torch.gradient((frames + moved) / 2, dim=(2, 3))
    target = frames - moved + right * flow[:, :1] + down * flow[:, 1:]
    terms = [right * right, right * down, down * down, right * target, down * target, flow]
    # Sums over a window change slowly, so they are solved on half the grid.
    sums = torch.cat([avg_pool2d(term, 2, ceil_mode=True) for term in terms], 1)
    for step in _WINDOW:
        sums = local_mean(sums, 2, 1, step)
    xx, xy, yy, xt, yt, x, y = sums.unbind(1)
    damping = _TEXTURE + 1e-3 * (xx + yy)
    xx, yy, xt, yt = xx + damping, yy + damping, xt + damping * x, yt + damping * y
    # Scaled to 1, the products below cannot overflow.
    xx, xy, yy, xt, yt = (term / (xx + yy) for term in (xx, xy, yy, xt, yt))
    solved = torch.stack([yy * xt - xy * yt, xx * yt - xy * xt], 1) / (xx * yy - xy**2)[:, None]
    return interpolate(solved, flow.shape[2:], mode="bilinear")
