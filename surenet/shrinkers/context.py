"""The local energy around a coefficient: the context of ``bump`` and ``mlp``."""

from torch import Tensor

from surenet.transforms import Transform, Wavelet
from surenet.transforms.borders import local_mean


def local_energy(details: Tensor, transform: Transform, level: int, radius: int = 1) -> Tensor:
    """The mean square over ``2 radius + 1`` independent neighbours along each axis."""
    return local_mean(details.square(), transform.ndim, radius, transform.spacing(level))


def parent_energy(energies: list[Tensor], transform: Transform, level: int) -> Tensor:
    """The next coarser level's energy over each coefficient. The coarsest has its siblings'."""
    child = energies[level]
    if level == transform.levels - 1:
        return child.mean(2, keepdim=True).expand_as(child)
    parent = energies[level + 1]
    if transform.period > 1:
        assert isinstance(transform, Wavelet)
        start = len(transform.bank[0]) // 2 - 1  # Half of the coefficients that a border adds.
        for axis in range(-transform.ndim, 0):
            parent = parent.repeat_interleave(2, axis).narrow(axis, start, child.shape[axis])
    return parent


def context_reach(transform: Transform, radius: int) -> int:
    """How many pixels ``radius`` neighbours span at the coarsest level."""
    return radius * max(transform.period, transform.spacing(transform.levels - 1))
