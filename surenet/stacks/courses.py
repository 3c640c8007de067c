"""Denoising time courses without moving or blunting their events.

References:
    Ghael, Sayeed and Baraniuk, "Improved wavelet denoising via empirical Wiener filtering", 1997.
"""

import torch
from torch import Tensor

from surenet.scalar import fit_sparse_em
from surenet.transforms.borders import mirror

_LEVELS = 6


def shrunk(courses: Tensor) -> Tensor:
    """Estimates of (course, frame) in unit noise, from a stationary Haar transform.

    Most details of a time course are zero, so each level of all the courses is fitted with a
    sparse prior. That posterior mean ``p`` blunts a spike by a quarter. It only serves as the
    pilot of a Wiener filter, ``d p^2 / (p^2 + 1)``, which leaves a clear spike its height. For
    that a Laplace slab will do, and the default slab would take most of a movie's time.
    """
    frames = courses.shape[1]
    low, details = _analyse(courses, min(_LEVELS, max(1, frames.bit_length() - 2)))
    means = [fit_sparse_em(level[:, :frames], 1.0, "laplace")(level) for level in details.numpy()]
    first = _synthesise(low, torch.stack([torch.as_tensor(mean).float() for mean in means]))
    energy = _analyse(first, len(details))[1].square_()
    return _synthesise(low, details * energy / (energy + 1))


def _analyse(courses: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """The low-pass and the details (level, course, 2 frame), in which unit noise stays unit noise.

    A course is followed by its mirror image, so that its two ends do not meet.
    """
    low, details = mirror(courses, 1, 0, courses.shape[1]), []
    for level in range(levels):
        later = low.roll(-(2**level), 1)
        details.append((low - later) * 2 ** ((level - 1) / 2))
        low = (low + later) / 2
    return low, torch.stack(details)


def _synthesise(low: Tensor, details: Tensor) -> Tensor:
    for level in reversed(range(len(details))):
        half = details[level] / 2 ** ((level + 1) / 2)
        low = (low + half + (low - half).roll(2**level, 1)) / 2
    return low[:, : low.shape[1] // 2]
