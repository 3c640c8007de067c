"""Check a GPU's results against the CPU's, and time denoising and training on both.

    python benchmarks/gpu.py [--device cuda] [--side 2048]

``--device cpu`` tries the script itself where there is no GPU.
"""

import argparse
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measuring import machine, side_by_side, table
from skimage import data

import surenet

ROOT = Path(__file__).parents[1]
SIGMA = 25.0


def denoising(device: str, side: int) -> None:
    rows, rng = {}, np.random.default_rng(0)
    for model, picture in (
        ("fast", data.camera()),
        ("gray", data.camera()),
        ("color", data.astronaut()),
        ("best", data.camera()),
    ):
        copies = -(-side // len(picture))
        clean = np.tile(picture, (copies, copies, 1)[: picture.ndim])[:side, :side]
        noisy = rng.normal(clean, SIGMA).astype(np.float32)
        denoise = partial(
            surenet.denoise, noisy, sigma=SIGMA, model=model, axes="YXS"[: noisy.ndim]
        )
        # A result comes back as a NumPy array, so the clock waits for the device.
        jobs = {"here": partial(denoise, device="cpu"), "there": partial(denoise, device=device)}
        here, there = (np.mean((job() - clean) ** 2) for job in jobs.values())
        times = side_by_side(dict(jobs), 2).values()
        rows[model] = [*(f"{t:.3f}" for t in times), f"{10 * np.log10(here / there):+.4f}"]
    table(f"{side}x{side}", ["CPU seconds", "Device seconds", "Device less CPU, dB"], dict(rows))


def training(device: str, steps: int) -> None:
    """The GPU config on the bundled images. The first half of the steps warms up."""
    clock: list[float] = []
    with tempfile.TemporaryDirectory() as run:
        surenet.train(
            ROOT / "configs/gpu.toml",
            data=ROOT / "data/train",
            output=run,
            device=device,
            steps=steps,
            exposures=16,
            # Most processors only emulate bfloat16, at minutes a step.
            precision="float32" if device == "cpu" else "bfloat16",
            progress=lambda *_: clock.append(time.perf_counter()),
        )
    print(f"\nconfigs/gpu.toml: {np.median(np.diff(clock[steps // 2 - 1 :])):.3f} seconds a step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--side", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=60, help="of training; 0 leaves it out")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", surenet.SurenetWarning)
    print(machine(), torch.cuda.get_device_name() if torch.cuda.is_available() else "", sep="; ")
    denoising(arguments.device, arguments.side)
    if arguments.steps:
        training(arguments.device, arguments.steps)


if __name__ == "__main__":
    main()
