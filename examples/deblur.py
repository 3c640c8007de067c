"""Plug-and-play deblurring: half-quadratic splitting, with a shipped model as the prior.

Run: python examples/deblur.py
"""

import torch
from skimage import data
from torch import Tensor
from torch.fft import fft2, fftfreq, ifft2

import surenet


@torch.no_grad()
def deblur(blurred: Tensor, response: Tensor, sigma: float, rounds: int = 8) -> Tensor:
    """Alternate between agreeing with the measurement and denoising, ever more gently.

    ``blurred`` is (batch, channel, row, column), and ``response`` its blur's Fourier transform.
    """
    model, measured, estimate = surenet.load("fast"), fft2(blurred), blurred
    for level in sigma * torch.logspace(1.2, 0.3, rounds):
        pull = 0.25 * (sigma / level) ** 2
        spectrum = (response.conj() * measured + pull * fft2(estimate)) / (
            response.abs() ** 2 + pull
        )
        estimate = model(ifft2(spectrum).real, level.item())
    return estimate


def errors(side: int = 256) -> dict[str, float]:
    """The rms error of a blurred, noisy picture, and of two restorations."""
    clean = torch.tensor(data.camera()[80 : 80 + side, 180 : 180 + side]).float()[None, None]
    frequencies = fftfreq(side)[:, None] ** 2 + fftfreq(side) ** 2
    response, sigma = torch.exp(-2 * (torch.pi * 1.5) ** 2 * frequencies), 2.0
    noise = torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    blurred = ifft2(response * fft2(clean)).real + sigma * noise
    results = {
        "blurred": blurred,
        "Tikhonov": ifft2(response * fft2(blurred) / (response**2 + 0.01)).real,
        "plug-and-play": deblur(blurred, response, sigma),
    }
    return {name: (x - clean).square().mean().sqrt().item() for name, x in results.items()}


if __name__ == "__main__":
    for name, error in errors().items():
        print(f"{name:14} rms error {error:.1f}")
