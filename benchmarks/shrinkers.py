"""Train each subband method on one folder, by its shipped config, and score it on another.

python benchmarks/shrinkers.py TRAIN TEST [--count 24] [--sigma 25]

Each image of TRAIN gets noise once, and every method sees those same noisy copies alone.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from measuring import machine, table

import surenet
from surenet import io
from surenet.api.evaluation import simulated_pairs

CONFIGS = ("soft", "prior-free", "sparse-em", "bump", "mlp")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--count", type=int, default=24, help="images of TRAIN, evenly spread")
    parser.add_argument("--sigma", type=float, default=25)
    arguments = parser.parse_args()
    noise, files = surenet.noise.Gaussian(arguments.sigma), io.find_images(arguments.train)
    files = files[:: max(1, len(files) // arguments.count)][: arguments.count]
    pairs, rows = list(simulated_pairs(arguments.test, noise, 0)), {}
    for name in CONFIGS:
        start = time.process_time()
        with tempfile.TemporaryDirectory() as output:
            model = surenet.train(name, data=files, luminance=True, simulate=noise, output=output)
        seconds = time.process_time() - start
        with torch.no_grad():
            results = [model(torch.tensor(pair.noisy)[None, None], noise) for pair in pairs]
        scores = [pair.scores(x[0, 0].numpy()) for pair, x in zip(pairs, results, strict=True)]
        psnr, ssim = np.mean(scores, axis=0)
        rows[f"`{name}`"] = [f"{psnr:.2f}", f"{ssim:.3f}", f"{seconds:.0f}"]
    table(machine(), ["PSNR", "SSIM", "CPU seconds to train"], rows)


if __name__ == "__main__":
    main()
