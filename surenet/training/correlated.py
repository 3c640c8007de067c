"""Recorruption with the kinds of noise that cameras and microscopes make.

The input is ``h * (y + w) + m e`` and the target ``h * (y - w)``. The copy ``y`` holds unit white
noise, ``w`` is a fresh draw of it, ``h`` a blur, ``e`` correlated noise and ``m`` a mild dependence
on brightness. The target's noise is independent of the input's, as in plain recorruption. The
network is told a slightly wrong spectrum and is not told ``m``, because estimates are imperfect.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser
from surenet.fitting.patches import Patches
from surenet.noise.deviation import Deviation
from surenet.noise.spectrum import blur_spectrum, frequency_grid, subband_variances
from surenet.transforms import from_opponent, to_opponent
from surenet.transforms.borders import local_mean
from surenet.transforms.cosine import cosine_basis


def recorrupt_correlated(patches: Patches, model: Denoiser, generator: torch.Generator) -> Patches:
    """Square patches with unit white noise, as inputs and targets under random correlated noise."""
    count, channels, side, _ = patches.frame.pixels.shape
    drawn = [_draw_filters(channels, side, generator) for _ in range(count)]
    blur, amplitude = (torch.stack(parts).float() for parts in zip(*drawn, strict=True))
    noisy = to_opponent(patches.frame.pixels) if model.color else patches.frame.pixels
    extra = _filtered(torch.randn(noisy.shape, generator=generator), amplitude)
    level = local_mean(patches.frame.pixels.mean(1, keepdim=True), 2, 2)
    level = ((level - level.mean((2, 3), keepdim=True)) / 20).clamp(-1, 1)
    doubt = 1.8 if model.color else 1.0  # A photograph's noise is less even, and harder to find.
    extra *= (0.25 * doubt**0.5 * torch.randn(count, 1, 1, 1, generator=generator) * level).exp()
    copy, probe = (
        _filtered(noisy, blur),
        _filtered(to_opponent(patches.probe) if model.color else patches.probe, blur),
    )
    images = copy + probe + extra, copy - probe, 2**0.5 * probe
    source, target, probe = (from_opponent(image) if model.color else image for image in images)

    spectrum = 2 * blur**2 + amplitude**2
    profile = subband_variances(spectrum, model.transform).sqrt()
    coarseness = torch.linspace(0, 1, profile.shape[2])[:, None]
    error = 0.08 * doubt * torch.randn(count, 1, 1, 1, generator=generator)
    error = (
        error
        + 0.15 * doubt**0.5 * torch.randn(count, channels, 1, 1, generator=generator) * coarseness
    )
    error = error + 0.03 * doubt * torch.randn(profile.shape, generator=generator)
    weight = spectrum.mean((1, 2, 3)).rsqrt()
    frame = replace(patches.frame, pixels=source, deviation=Deviation(None, profile * error.exp()))
    return Patches(frame, probe, target, weight)


def _draw_filters(channels: int, side: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The frequency responses of the blur and of the added noise, each (channel, side, side)."""

    def uniform(low: float = 0, high: float = 1) -> float:
        return low + (high - low) * torch.rand((), generator=generator).item()

    def log_uniform(low: float, high: float) -> float:
        return math.exp(uniform(math.log(low), math.log(high)))

    grid = frequency_grid(side)
    deviation, width, tail = log_uniform(3, 22), log_uniform(0.25, 2.5), uniform()
    aspect = log_uniform(0.1, 10) if uniform() < 0.1 else log_uniform(0.85, 1.18)
    softness, floor = max(0, uniform(-0.3, 1.2)), uniform(0.1, 0.5)
    # Cameras smooth colour far more than brightness, and leave coarser noise in it.
    camera = uniform() < 0.8
    chroma = uniform(0.5, 1.5), uniform(1, 3), uniform(0.4, 1.8), log_uniform(0.06, 0.4)
    blurs, amplitudes = [], []
    for channel in range(channels):
        if camera and channel == 1:
            deviation, width = deviation * chroma[0], max(width, 0.7) * chroma[1]
            softness, floor = softness + chroma[2], chroma[3]
        blurs.append(floor + (1 - floor) * blur_spectrum(grid, grid, softness, 0).sqrt())
        shape = blur_spectrum(grid, grid, width, tail, aspect).sqrt()
        amplitudes.append(deviation * uniform(0.85, 1.15) * shape)
    amplitude = torch.stack(amplitudes)
    if uniform() < 0.06:  # Stripes, along rows or columns.
        amplitude.select(1 + (uniform() < 0.5), 0).add_(log_uniform(0.5, 6) * side**0.5)
    return torch.stack(blurs), amplitude


def _filtered(x: Tensor, response: Tensor) -> Tensor:
    basis = cosine_basis(x.shape[-1])
    return basis.T @ (response * (basis @ x @ basis.T)) @ basis
