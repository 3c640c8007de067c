"""Scenes that are far stronger than their noise.

Where the finest detail is many times the noise, hardly any noise can be told from it. A network
still takes something away there, since its own small errors grow with its input, and the result
can be worse than the input. So for such a scene only a share of what it finds is removed: the
share with the least SURE, which is never expected to lose to all of it or to none. Quiet places
get a share of their own, so that a sky beside foliage still comes out smooth.
"""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from surenet.denoisers.faint import Remover
from surenet.denoisers.frame import Frame, concatenated
from surenet.noise.divergence import STEP
from surenet.transforms import from_opponent, to_opponent
from surenet.transforms.borders import local_mean
from surenet.utils.seeds import seeded

_WINDOWS, _SIDE = 16, 64
_BUSY = 4.0  # A place is busy from about this energy on.
# Shares are sought from this mean energy on. Below it the networks gain well without them, and an
# estimated noise level that is too low, which the networks forgive, would make them too small.
_CRISP = 10.0
_MOST = 25.0  # The energy counts up to this, so that a few stars do not make a sky busy.


@torch.no_grad()
def shares_for(remove: Remover, frame: Frame, device: torch.device) -> Tensor | None:
    """The share of ``remove(frame)`` to take in quiet and in busy places, as (2, channel).

    None means all of it. For the estimate ``y - share * r``, SURE is least at
    ``cov(noise, r) / <r, r>``. Colours are counted as opponent ones. Correlated noise is left out:
    it is nearly always an estimate, and too rough a one for this ratio.
    """
    pixels = frame.pixels
    if pixels.ndim != 4 or min(pixels.shape[2:]) < 16 or frame.deviation.spectrum is not None:
        return None
    some_rows = frame.crop((slice(None), slice(None), slice(None, None, 4)))
    wanted = _energy(some_rows).mean((0, 2, 3)) > _CRISP
    if not wanted.any():
        return None
    count = min(_WINDOWS, 1 + pixels[:, 0].numel() // _SIDE**2)
    windows = concatenated(frame.windows(count, _SIDE)).to(device)
    probe = windows.probe(seeded(0))
    removed = remove(windows)
    response = (remove(windows + STEP * probe) - removed) / STEP
    if frame.rgb:
        probe, removed, response = map(to_opponent, (probe, removed, response))
    busy = _busyness(windows)
    weights = torch.stack([1 - busy, busy]) * windows.weights
    covariance, size = probe * response * weights, removed.square() * weights
    total = partial(torch.sum, dim=(1, 3, 4), keepdim=True)
    share = total(covariance) / total(size)
    # Even a little noise shows on a smooth ground, so the doubt counts in the network's favour.
    error = total((covariance - share * size).square()).sqrt() / total(size)
    shares = (share + 2 * error).nan_to_num(1).clamp(0, 1).flatten(1)
    return shares.cpu().where(wanted.cpu(), 1)


def held_back(removed: Tensor, frame: Frame, shares: Tensor) -> Tensor:
    """``removed``, the noise found in ``frame``, times the share that holds at each place."""
    quiet, busy = shares.to(removed)[..., None, None]
    share = quiet + (busy - quiet) * _busyness(frame)
    return from_opponent(share * to_opponent(removed)) if frame.rgb else share * removed


def _energy(frame: Frame) -> Tensor:
    """The squared step in brightness to the next pixel of a row. For noise its mean is 1."""
    steps = pad(frame.pixels.diff(), (0, 1)) / frame.noise_size()
    steps = to_opponent(steps)[:, :1] if frame.rgb else steps
    return (steps.square() / 2).clamp(max=_MOST).nan_to_num(0)


def _busyness(frame: Frame) -> Tensor:
    """From 0 to 1, over 7x7 pixels. It is a half at an energy of ``_BUSY``."""
    return (local_mean(_energy(frame), 2, 3) / _BUSY - 0.5).clamp(0, 1)
