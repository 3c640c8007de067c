"""Denoising each patch from the patches that resemble it, which a local network cannot see.

This follows Herbreteau and Kervrann's NL-Ridge. A first estimate, the pilot, finds a group of
similar patches ``x_i`` of ``n`` pixels each, with noise of variance ``v_i``. The weights ``t`` that
minimise

    |x_j - sum_i t_i x_i|^2 + n sum_i t_i^2 v_i

rebuild patch ``j`` from the others with the least error, and are then applied to the noisy patches.

References:
    Herbreteau and Kervrann, "Towards a unified view of unsupervised non-local methods for image
    denoising: the NL-Ridge approach", ICIP 2022.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from surenet.transforms.borders import local_mean
from surenet.transforms.filters import correlate

BLOCK = 32
"""The groups of one square of this side share their candidates, so it is the method's period."""
_PATCH, _SEARCH = 7, 24
_LEADERS = [0, 6, 13, 19, 26]  # Where, along a block's side, the patches lie that lead a group.
_GROUP, _REBUILT = 96, 64  # The patches in a group, and how many of the nearest are estimated.
_WINDOW = _LEADERS[-1] + 2 * _SEARCH + _PATCH
_MEAN = 7  # The radius of the local mean that stays the pilot's.
REACH = _WINDOW + _MEAN
_BLOCKS_AT_ONCE = 8
_HAND = 5  # It divides the 75x75 candidates of a window.
# In noise deviations. Greater contrast is cut off, which keeps the equations within float32.
_CONTRAST = 30.0
_OUTSIDE = 1e12  # The distance of a candidate that is not wholly in the image.


def correction(noisy: Tensor, pilot: Tensor, variance: Tensor) -> Tensor:
    """The non-local estimate less the pilot. All four are one plane, (row, column)."""
    rows, columns = noisy.shape
    if min(rows, columns) < BLOCK:
        return torch.zeros_like(noisy)
    down, across = (_WINDOW - BLOCK - _SEARCH + -size % BLOCK for size in noisy.shape)
    border = (_SEARCH, across, _SEARCH, down)
    x, residual, v = pad(torch.stack([pilot, noisy - pilot, variance]), border, "replicate")
    outside = pad(torch.zeros_like(noisy), border, value=1.0)
    outside, v_of_patch = (pad(_patch_means(a), (0, _PATCH - 1) * 2) for a in (outside, v))
    places = torch.arange(x.numel(), device=x.device).view(x.shape)
    windows = places.unfold(0, _WINDOW, BLOCK).unfold(1, _WINDOW, BLOCK)
    inside = places[:_PATCH, :_PATCH].flatten()
    taper = torch.hann_window(_PATCH + 2, periodic=False).to(x)[1:-1].sqrt()
    taper = torch.outer(taper, taper).flatten()
    total, weights = x.new_zeros(x.numel()), x.new_zeros(x.numel())
    for part in (part for row in windows for part in row.split(_BLOCKS_AT_ONCE)):
        unit = _at(v, part).mean((1, 2)).sqrt()[:, None, None]
        corners = part[:, : 1 - _PATCH, : 1 - _PATCH].flatten(1)
        distances, members = _nearest(_at(x, part) / unit, _at(outside, corners) > 0)
        corners = corners[:, None].expand(-1, members.shape[1], -1).gather(2, members)
        pixels, unit = corners[..., None] + inside, unit[..., None]
        change, trust = _rebuilt(
            _at(x, pixels) / unit,
            _at(residual, pixels) / unit,
            _at(v_of_patch, corners) / unit[..., 0] ** 2,
            distances,
        )
        pixels, trust = pixels[:, :, :_REBUILT].flatten(), trust[..., None] * taper
        total.index_add_(0, pixels, (change * unit * trust).flatten())
        weights.index_add_(0, pixels, trust.flatten())
    # Where no patch is trusted, the 1 leaves the pilot as it is.
    change = (total / (weights + 1)).view(x.shape)[_SEARCH:-down, _SEARCH:-across]
    limit = 2 * variance.sqrt()
    change = change.nan_to_num(0, 0, 0).clamp(-limit, limit)
    return change - local_mean(change, 2, _MEAN)


def _at(plane: Tensor, places: Tensor) -> Tensor:
    """``plane.take(places)``, which MPS lacks."""
    return plane.flatten().index_select(0, places.flatten()).view(places.shape)


def _patch_means(planes: Tensor) -> Tensor:
    taps = [1 / _PATCH] * _PATCH
    return correlate(correlate(planes, taps, -2, 1), taps, -1, 1)


@torch.no_grad()
def _nearest(windows: Tensor, outside: Tensor) -> tuple[Tensor, Tensor]:
    """The groups in each window: their squared distances and places, (window, group, member)."""
    centre = windows[:, _SEARCH : _SEARCH + BLOCK, _SEARCH : _SEARCH + BLOCK].mean((1, 2), True)
    windows = (windows - centre).clamp(-10 * _CONTRAST, 10 * _CONTRAST)
    patches = windows.unfold(1, _PATCH, 1).unfold(2, _PATCH, 1)
    own = _SEARCH + torch.tensor(_LEADERS)
    leaders = patches[:, own[:, None], own].flatten(1, 2).flatten(2)
    energies = _patch_means(windows.square()).flatten(1) * _PATCH**2
    energies.masked_fill_(outside, _OUTSIDE)
    candidates = patches.permute(0, 3, 4, 1, 2).flatten(3).flatten(1, 2)
    distances = torch.baddbmm(energies[:, None], leaders, candidates, alpha=-2)
    distances, members = _least(distances, _GROUP)
    return distances + leaders.square().sum(2, keepdim=True), members


def _least(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The ``count`` least along the last axis, and their places: ``topk``, in half its time.

    The values are dealt into hands. The least ones all lie in the hands with the least minima.
    """
    hands = values.unflatten(-1, (_HAND, -1))
    chosen = hands.amin(-2).topk(count, largest=False, sorted=False).indices
    offsets = hands.shape[-1] * torch.arange(_HAND, device=values.device)
    places = (chosen[..., None, :] + offsets[:, None]).flatten(-2)
    least, order = values.gather(-1, places).topk(count, largest=False)
    return least, places.gather(-1, order)


def _rebuilt(
    pilot: Tensor, residual: Tensor, variance: Tensor, distances: Tensor
) -> tuple[Tensor, Tensor]:
    """What is to be added to each group's nearest patches, and how far each result is trusted.

    For the pilot's patches ``X``, their precisions ``P`` and ``G = X' P X + n I``, the weights for
    a patch ``x`` are ``a X' P`` with ``a = x G^-1``. They need not be formed: on the noisy patches
    ``X + R`` they give ``x + a (X' P R - n I)``, and they keep noise of ``a . (x - n a)``.

    Shapes: pilot and residual (..., member, pixel); variance and distances (..., member).
    """
    size = pilot.shape[-1]
    x = (pilot - pilot[..., :1, :].mean(-1, keepdim=True)).clamp(-_CONTRAST, _CONTRAST)
    weighted = x * (_membership(distances, _GROUP) / variance.clamp(min=0.05))[..., None]
    gram, change = weighted.mT @ x, weighted.mT @ residual
    gram.diagonal(0, -2, -1).add_(size)
    change.diagonal(0, -2, -1).sub_(size)
    wanted = x[..., :_REBUILT, :]
    a = wanted @ torch.cholesky_inverse(torch.linalg.cholesky_ex(gram)[0])
    kept_noise = torch.linalg.vecdot(a, wanted.sub(a, alpha=size)).clamp(min=0)
    trust = _membership(distances, _REBUILT + 1)[..., :_REBUILT] / (kept_noise + 0.02) ** 2
    return a @ change, trust


def _membership(distances: Tensor, count: int) -> Tensor:
    """1 for the nearest patches, and falling to 0 at the last of ``count``.

    A patch thus enters a group gradually. Otherwise rounding could swap two of them, and a tile
    would not give what the whole image gives.
    """
    last = distances[..., count - 1 : count].clamp(min=0)
    return ((last - distances) / (0.1 * last + 0.05)).clamp(0, 1) * (distances < _OUTSIDE / 2)
