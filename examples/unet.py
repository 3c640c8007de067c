"""Train a U-Net of your own on noisy images alone, save it, and denoise with it.

Run: python examples/unet.py
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from skimage import data
from torch import nn

import surenet


def layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.LeakyReLU(0.1))


class UNet(nn.Module):
    """An ordinary module: it knows nothing of surenet."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.fine = layer(1, width)
        self.coarse = nn.Sequential(
            nn.MaxPool2d(2), layer(width, width), layer(width, width), nn.Upsample(scale_factor=2)
        )
        self.head = nn.Conv2d(2 * width, 1, 3, padding=1)

    def forward(self, noisy: torch.Tensor) -> torch.Tensor:
        fine = self.fine(noisy)
        return noisy + self.head(torch.cat([fine, self.coarse(fine)], 1))


def errors(steps: int = 500, patch: int = 48) -> dict[str, float]:
    """The rms error on a picture that was not trained on, before and after denoising."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    # Some of the scenes are held out for validation, so there must be several, and varied.
    pictures = data.coins(), data.astronaut()[..., 1], data.cat()[..., 1]
    scenes = [x[top : top + 128, 100:228] for x in pictures for top in (0, 128)]
    unseen = data.camera()[100:228, 100:228]
    images = [rng.normal(scene, 20) for scene in scenes]
    with tempfile.TemporaryDirectory() as run:
        surenet.train(images=images, network=UNet(), output=run, steps=steps, patch=patch)
        # The file holds the weights and no code, so loading takes a new instance.
        model = surenet.load(Path(run, "model.safetensors"), network=UNet())
    noisy = rng.normal(unseen, 20)
    results = {"noisy": noisy, "denoised": surenet.denoise(noisy, model=model)}
    return {name: float(np.sqrt(np.mean((x - unseen) ** 2))) for name, x in results.items()}


if __name__ == "__main__":
    for name, error in errors().items():
        print(f"{name:9} rms error {error:.1f}")
