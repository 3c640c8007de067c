"""Power spectra of stationary noise, and the subband variances that follow from them."""

import math

import torch
from torch import Tensor

from surenet.transforms import Decimated, Transform
from surenet.utils.devices import constant

TABLE = 12
"""The numbers in a table of deviations: three Haar subbands at each of four levels."""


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


def pixel_variance(variances: Tensor) -> Tensor:
    """That of noise with these Haar variances (..., 4, 3), and a low-pass like its last level."""
    shares = 0.25 ** torch.arange(1, 5, dtype=torch.float64)
    shares[-1] *= 4 / 3
    return (variances * shares[:, None]).sum((-2, -1))


def table_variances(table: tuple[float, ...], levels: int) -> Tensor:
    """The Haar variances (level, 3) of noise of variance 1. Deeper levels are like the fourth."""
    variances = torch.tensor(table, dtype=torch.float64).view(4, 3).square()
    return (variances / pixel_variance(variances))[torch.arange(levels).clamp(max=3)]


def table_spectrum(table: tuple[float, ...], rows: Tensor, columns: Tensor) -> Tensor:
    """A spectrum that is constant over each subband's own frequencies, and gives the table.

    Haar's filters leak into their neighbours' frequencies. Richardson and Lucy's iteration undoes
    that, and keeps the spectrum positive.
    """
    wanted, leaks = table_variances(table, 4).flatten(), _leaks()
    heights = wanted.clone()
    for _ in range(40):
        heights *= leaks.T @ (wanted / (leaks @ heights)) / leaks.sum(0)
    return heights[_subband_at(rows, columns)]


def _subband_at(rows: Tensor, columns: Tensor) -> Tensor:
    """The place in a table of the subband that holds each frequency, (rows, columns)."""
    down, across = (
        (math.pi / f.abs()).log2().floor().clamp(max=4).long() for f in (rows[:, None], columns)
    )
    level = torch.minimum(down, across)
    orientation = (across == level) + 2 * (down == level) - 1
    return 3 * level.clamp(max=3) + orientation


@constant
def _leaks() -> Tensor:
    """The variance in each Haar subband from a unit spectrum over each one's frequencies."""
    regions = _subband_at(frequency_grid(), frequency_grid()) == torch.arange(TABLE)[:, None, None]
    return subband_variances(regions.double(), Decimated("haar", 4)).flatten(1).T
