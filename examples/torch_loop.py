"""Train a U-Net in a plain torch loop, with each of surenet's losses and no clean image.

Run: python examples/torch_loop.py
"""

import runpy
from collections.abc import Callable
from pathlib import Path

import torch
from skimage import data
from torch import nn
from torch.utils.data import DataLoader

from surenet import losses, noise

UNet = runpy.run_path(str(Path(__file__).with_name("unet.py")))["UNet"]
NOISE = noise.Gaussian(0.1)


def photograph(pixels: object) -> torch.Tensor:
    """A grey picture as (1, 1, row, column), from -0.5 to 0.5."""
    return torch.tensor(pixels)[None, None] / 255 - 0.5


def trained(loss: Callable[..., torch.Tensor], patches: torch.Tensor, epochs: int) -> nn.Module:
    network = UNet()
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    for _ in range(epochs):
        for batch in DataLoader(patches, batch_size=8, shuffle=True):
            optimizer.zero_grad()
            loss(network, batch, NOISE).mean().backward()
            optimizer.step()
    return network.eval()


def errors(epochs: int = 8, side: int = 32) -> dict[str, float]:
    """The rms error on a picture that was not trained on, by the loss that was used."""
    torch.manual_seed(0)
    scene = NOISE.sample(photograph(data.astronaut()[..., 1]))
    patches = scene.unfold(2, side, 32).unfold(3, side, 32).reshape(-1, 1, side, side)
    unseen = photograph(data.camera()[100:228, 100:228])
    results = {"noisy": (noisy := NOISE.sample(unseen))}
    for loss in losses.sure, losses.recorrupted, losses.split, losses.blind_spot:
        results[loss.__name__] = trained(loss, patches, epochs)(noisy).detach()
    return {name: (x - unseen).square().mean().sqrt().item() for name, x in results.items()}


if __name__ == "__main__":
    for name, error in errors().items():
        print(f"{name:12} rms error {error:.3f}")
