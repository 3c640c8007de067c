"""surenet as the denoiser of a deepinv algorithm, here to fill in half of a picture's pixels.

A model is called as ``model(batch, sigma)``, which is what deepinv expects.
Run: pip install deepinv, then python examples/deepinv_prior.py
"""

import deepinv
import torch
from skimage import data

import surenet


@torch.no_grad()
def errors(side: int = 256) -> dict[str, float]:
    """The rms error, out of 255, with the missing pixels set to the mean and as restored."""
    torch.manual_seed(0)
    clean = torch.tensor(data.camera()[80 : 80 + side, 180 : 180 + side]).float()[None, None] / 255
    noise = deepinv.physics.GaussianNoise(0.02)
    physics = deepinv.physics.Inpainting(clean.shape[1:], mask=0.5, noise_model=noise)
    measured = physics(clean)
    filled = measured.where(physics.mask > 0, measured[physics.mask > 0].mean())
    levels = torch.logspace(-0.7, -1.5, 12).tolist()
    solver = deepinv.optim.optim_builder(
        "PGD",
        prior=deepinv.optim.PnP(surenet.load("fast")),
        data_fidelity=deepinv.optim.L2(),
        params_algo={"stepsize": 1.0, "g_param": levels},
        max_iter=len(levels),
        custom_init=lambda *_: {"est": (filled, filled)},
    )
    results = {"filled": filled, "restored": solver(measured, physics)}
    return {name: 255 * (x - clean).square().mean().sqrt().item() for name, x in results.items()}


if __name__ == "__main__":
    for name, error in errors().items():
        print(f"{name:9} rms error {error:.1f}")
