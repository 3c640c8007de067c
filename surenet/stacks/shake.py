"""Long movies of a scene that shakes: register the frames, denoise them, and move them back."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoisers.frame import Remover
from surenet.stacks.low_rank import denoised_mean, low_rank
from surenet.stacks.stack import Stack
from surenet.transforms.borders import local_mean, mirror

_USUAL_SHIFT = 4.0  # The deviation of the prior on a shift, in pixels. It holds an empty field.


def registered(stack: Stack, remove: Remover) -> Tensor:
    """The estimate of ``stack.pixels``, each frame lying where it lay.

    Only a frame's difference from the shifted template is moved. Moving it by its Fourier phases
    keeps its noise as it is, which interpolation would not, and what wraps around is mere noise.
    """
    frames, shifts = stack.pixels, torch.zeros(len(stack.pixels), 2)
    steady = frames
    # Each round sharpens the template for the next.
    for step in _search, _search, _refine, _refine:
        template = denoised_mean(stack, steady.mean(0, keepdim=True), remove)
        shifts = step(steady, template, 1 / stack.steady_variance(template), shifts)
        shifts -= shifts.median(0).values
        placed = _shifted(template, shifts, mirrored=True)
        steady = template + _shifted(frames - placed, -shifts)
    return placed + _shifted(low_rank(replace(stack, pixels=steady), remove) - template, shifts)


def _shifted(frames: Tensor, shifts: Tensor, mirrored: bool = False) -> Tensor:
    """Frames moved by (frame, 2) pixels down and right. Borders wrap around, unless mirrored."""
    for axis in 2, 3:
        size = frames.shape[axis]
        length = 2 * size if mirrored else size
        phases = shifts[:, axis - 2, None] * torch.fft.rfftfreq(length) * (-2j * math.pi)
        phases = phases.exp()[:, None].unsqueeze(5 - axis)
        spectrum = torch.fft.rfft(mirror(frames, axis, 0, length - size), dim=axis)
        frames = torch.fft.irfft(spectrum * phases, length, dim=axis).narrow(axis, 0, size)
    return frames


def _search(frames: Tensor, template: Tensor, precision: Tensor, shifts: Tensor) -> Tensor:
    """The posterior mean of the shifts over all whole-pixel steps from ``shifts``.

    The log likelihood of a step is the correlation of the frame with the template. In a scene that
    repeats, such as a grid of wells, it has peaks that differ by their noise alone. So one peak is
    picked first, by its height in standard errors, and the mean is taken around it.
    """
    size = frames.shape[2:]
    # Without its slopes, and faded at the borders, the template has no favourite place of its own.
    detail = template - local_mean(local_mean(template, 2, 3), 2, 3)
    rows, columns = (torch.hann_window(n + 2, periodic=False)[1:-1].sqrt() for n in size)
    detail = (
        detail * local_mean(precision.reciprocal(), 2, 7).reciprocal() * rows[:, None] * columns
    )
    product = torch.fft.rfft2(frames) * torch.fft.rfft2(detail - detail.mean()).conj()
    down, right = (torch.fft.fftfreq(n, 1 / n) for n in size)
    near = [steps.abs() <= 5 * _USUAL_SHIFT for steps in (down, right)]
    likelihood = torch.fft.irfft2(product.sum(1), size)[:, near[0]][:, :, near[1]].flatten(1)
    options = shifts[:, None] + torch.cartesian_prod(down[near[0]], right[near[1]])
    prior = -options.square().sum(2) / (2 * _USUAL_SHIFT**2)
    error = (detail.square() / precision).sum().sqrt().clamp(min=1)
    peak = options[torch.arange(len(frames)), (likelihood / error + prior).argmax(1)]
    far = (options - peak[:, None]).norm(dim=2) > _USUAL_SHIFT
    posterior = (likelihood + prior).masked_fill(far, -math.inf).softmax(1)
    return (posterior[..., None] * options).sum(1)


def _refine(frames: Tensor, template: Tensor, precision: Tensor, shifts: Tensor) -> Tensor:
    """A Gauss-Newton step on ``frame - template = -step . gradient(template)``."""
    nudges = 0.1 * torch.eye(2)
    slopes = (_shifted(template, nudges, True) - _shifted(template, -nudges, True)) / 0.2
    weighted = (slopes * precision).flatten(1)
    curvature = weighted @ slopes.flatten(1).T + torch.eye(2) / _USUAL_SHIFT**2
    pull = (frames - template).flatten(1) @ weighted.T - shifts / _USUAL_SHIFT**2
    return shifts + (pull.double() @ torch.linalg.pinv(curvature.double())).float().clamp(-1, 1)
