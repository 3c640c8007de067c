"""Power spectra of stationary noise, and the subband variances that follow from them."""

import math

import torch
from torch import Tensor

from surenet.devices import constant
from surenet.transforms import Transform


def blur_spectrum(
    rows: Tensor, columns: Tensor, width: float, tail: float, aspect: float = 1.0
) -> Tensor:
    """``(1 + tail q)^(-1 / tail)`` with ``q = width^2 (fx^2 aspect + fy^2 / aspect)``.

    With ``tail`` 0 this is ``exp(-q)``, white noise blurred by a Gaussian of deviation ``width``.
    A larger tail falls off more slowly, as demosaiced and sharpened noise does.
    ``rows`` and ``columns`` are frequencies in radians a pixel; the result is (rows, columns).
    """
    q = width**2 * (rows[:, None] ** 2 / aspect + columns**2 * aspect)
    return torch.exp(-q if tail == 0 else -torch.log1p(tail * q) / tail)


@constant
def frequency_grid(size: int = 128) -> Tensor:
    """Midpoints of equal steps from 0 to pi: a mean over them integrates an even spectrum."""
    return (torch.arange(size, dtype=torch.float64) + 0.5) * (math.pi / size)


@constant
def _grid_responses(transform: Transform, size: int) -> Tensor:
    return transform.power_responses(frequency_grid(size)) / size


def subband_variances(spectrum: Tensor, transform: Transform) -> Tensor:
    """``mean_f S(f) |H(f)|^2`` of a spectrum (..., n, n): (..., level, orientation)."""
    responses = _grid_responses(transform, spectrum.shape[-1]).to(spectrum.dtype)
    if transform.ndim == 1:
        return (spectrum.mean(-2) @ responses[:, 1].T)[..., None]
    planar = responses @ spectrum.unsqueeze(-3) @ responses.mT
    # Planes are independent, so filtering across them changes no variance.
    return planar.flatten(-2).tile(2 ** (transform.ndim - 2))[..., 1:]
