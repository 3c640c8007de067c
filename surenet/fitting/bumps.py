"""The closed-form fit of ``bump``.

What the bumps remove is linear in their weights, ``r = sum_k a_k p_k``, so SURE is the quadratic
``|r|^2 - 2 div r``, and its minimum solves ``<p_j, p_k> a = div p_j``. Both sides add over images.

References:
    Raphan and Simoncelli, "Optimal denoising in redundant representations", IEEE Trans. Image
    Processing 17, 2008.
    Blu and Luisier, "The SURE-LET approach to image denoising", IEEE Trans. Image Processing 16,
    2007.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser, components, subbands_of
from surenet.denoisers.frame import Frame
from surenet.fitting.subbands import coefficients
from surenet.noise.divergence import STEP
from surenet.scalar.bump_basis import bump_windows, summed_windows
from surenet.shrinkers.bump import LARGEST_VALUE, Bump
from surenet.transforms import Stationary
from surenet.utils import tiling

# A pull towards the starting weights, worth this many coefficients of size 1. It keeps small
# subbands from overfitting, and is lost in the data of large ones.
# The image domain needs more, since its bumps overlap and its divergence comes from a probe.
_SUBBAND_RIDGE, _IMAGE_RIDGE = 20.0, 120.0
_BINS = 360
_PART_SIDE = 264


def fit_bumps(model: Denoiser, frames: Sequence[Frame], generator: torch.Generator) -> None:
    """Set the weights of ``model``'s ``Bump`` to those that minimise SURE on ``frames``."""
    bump = model.shrinker
    assert isinstance(bump, Bump)
    if isinstance(model.transform, Stationary):
        parts = [part for frame in frames for part in _parts(frame)]
        # One array serves all parts: fetching its pages anew would take a fifth of the time.
        pixels = max(part.pixels.numel() for part in parts) // bump.channels
        room = torch.empty(bump.weights[:, 0].numel() * pixels)
        equations = [_in_the_image(model, bump, part, room, generator) for part in parts]
        gram, divergence = (torch.stack(side).sum(0) for side in zip(*equations, strict=True))
        weights = bump.weights.data.transpose(0, 1)
        weights.copy_(
            _solve(gram, divergence, weights.flatten(1), _IMAGE_RIDGE).view(weights.shape)
        )
    else:
        gram, divergence = _in_each_subband(model, bump, frames)
        weights = bump.weights.data[:, :, :, 0]
        weights.copy_(_solve(gram, divergence, weights, _SUBBAND_RIDGE).clamp(0, 1))


def _parts(frame: Frame) -> list[Frame]:
    """Pieces of a frame whose bumps, as images, stay in the cache."""
    _, channels, *space = frame.pixels.shape
    sides = [min(size, _PART_SIDE if len(space) > 1 else _PART_SIDE**2) for size in space]
    most = [max(1, _PART_SIDE**2 // math.prod(sides)), channels, *sides]
    edges = map(tiling.even_edges, frame.pixels.shape, most)
    return [frame.crop(tile.inner) for tile in tiling.tiles(list(map(tiling.cuts, edges)))]


def _gram(rows: Tensor) -> Tensor:
    """``rows @ rows.T``. It is symmetric, so a third of the products are spared."""
    gram, third = torch.zeros(len(rows), len(rows), dtype=torch.float64), -(-len(rows) // 3)
    for columns in rows.split(8192, 1):  # Longer sums would lose too much in float32.
        for first in range(0, len(rows), third):
            gram[first : first + third, first:] += (
                columns[first : first + third] @ columns[first:].T
            )
    return gram.triu() + gram.triu(1).T


def _solve(gram: Tensor, divergence: Tensor, start: Tensor, ridge: float) -> Tensor:
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype)
    return torch.linalg.solve(gram + ridge * identity, divergence + ridge * start)


def _in_each_subband(model: Denoiser, bump: Bump, frames: Sequence[Frame]) -> tuple[Tensor, Tensor]:
    """In an orthonormal transform, a histogram of each subband holds all that the fit needs."""
    counts = torch.zeros(*bump.subband_shape, _BINS, dtype=torch.float64)
    for level, channel, values in coefficients(model, frames):
        bins = values.abs().mul_(_BINS / LARGEST_VALUE).nan_to_num_().clamp_(max=_BINS).int()
        for orientation, subband in enumerate(bins):
            counts[level, channel, orientation] = subband.bincount(minlength=_BINS)[:_BINS]
    points = torch.linspace(0, LARGEST_VALUE, 2 * _BINS + 1, dtype=torch.float64)
    basis = points[:, None] * bump_windows(bump.value_position(points), bump.count)[:, :-1]
    centres, slopes = basis[1::2], basis[::2].diff(dim=0) * (_BINS / LARGEST_VALUE)
    return (counts[..., None] * centres).mT @ centres, counts @ slopes


def _in_the_image(
    model: Denoiser, bump: Bump, frame: Frame, room: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Each channel's equations, with every bump of every subband synthesised to an image.

    Subbands of a redundant transform overlap, so their separate optima are not the joint one. The
    divergence comes from a probe, which also follows the context and the mirrored borders.
    ``room`` is memory for one channel's images.
    """
    transform, pixels = model.transform, frame.pixels
    assert isinstance(transform, Stationary)
    probe = frame.probe(generator)
    bands, moved = subbands_of(model, frame), subbands_of(model, frame + STEP * probe)
    valid = frame.weights.repeat_interleave(len(bands.lows[0]) // len(pixels), 0)
    probe = valid * components(model, frame, probe)
    # <b, S d> = <S^T b, d>: taking the probe to the subbands once spares a second synthesis.
    with torch.enable_grad():
        zeros = [torch.zeros_like(level, requires_grad=True) for level in bands.details]
        blank = transform.synthesise(0 * bands.lows[-1], zeros, pixels.shape[2:])
        adjoint = torch.autograd.grad(blank, zeros, probe)

    levels, channels, orientations, arguments, count = bump.weights.shape
    shape = (channels, levels, orientations, arguments, count)
    grams, divergence = [], torch.zeros(shape, dtype=torch.float64)
    here, there = bump.positions(bands.details), bump.positions(moved.details)
    for channel in range(channels):
        basis = room[: math.prod(shape[1:]) * valid.numel()].view(*shape[1:], *valid[:, 0].shape)
        for level, orientation in ((a, b) for a in range(levels) for b in range(orientations)):
            pick = (slice(None), channel, orientation)
            unit = 1 if bands.units is None else bands.units[level].expand_as(adjoint[level])[pick]
            value, other = (bump.bounded(b.details[level][pick]) for b in (bands, moved))
            value, other = (value, other) if bands.units is None else (value * unit, other * unit)
            weights = [(x * adjoint[level][pick]).flatten() for x in (value, other)]
            for argument in range(arguments):
                steps = (
                    summed_windows(at[level][argument][pick], count + 1) for at in (here, there)
                )
                for k, (first, second) in enumerate(zip(*steps, strict=True)):
                    change = second.flatten() @ weights[1] - first.flatten() @ weights[0]
                    divergence[channel, level, orientation, argument, k] = change / STEP
                    basis[level, orientation, argument, k] = transform.synthesise_subband(
                        first.mul_(value), level, orientation
                    )
        rows = (basis if frame.valid is None else basis.mul_(valid[:, 0])).flatten(0, 3).flatten(1)
        grams.append(_gram(rows))
    # Each window is the difference of two of their running sums.
    difference = torch.eye(count).diff(dim=0, prepend=torch.zeros(1, count)).double()
    difference = torch.block_diag(*[difference] * (levels * orientations * arguments))
    return difference @ torch.stack(grams) @ difference.T, divergence.flatten(1) @ difference.T
