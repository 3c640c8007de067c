"""Run surenet's methods and its peers on the same noisy images.

    python benchmarks/compare.py --clean SET12 --real FMD CC15 [--plot benchmark.png]

It needs Linux and the benchmark extra. The images have 8 bits.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from contenders import OURS, PEERS
from measuring import machine, peak_mebibytes, table

if TYPE_CHECKING:
    from surenet.api.evaluation import Pair

SIGMA = 25.0
ON_REAL_NOISE = ("auto", "best", "fast", "bump, dwt", *PEERS)


class Score(NamedTuple):
    psnr: float
    ssim: float
    seconds: float
    mebibytes: float


def run(name: str, images: list[np.ndarray], sigmas: list[float | None]) -> tuple:
    """One contender's results, mean seconds and peak memory. This runs in a process of its own."""
    warnings.simplefilter("ignore")
    denoise = (OURS | PEERS)[name]
    denoise(images[0][:128, :128], sigmas[0])  # Imports and loading are not timed.
    start = time.perf_counter()
    results = list(map(denoise, images, sigmas))
    return results, (time.perf_counter() - start) / len(images), peak_mebibytes()


def compare(
    title: str, pairs: "list[Pair]", sigmas: dict[str, list[float | None]]
) -> dict[str, Score]:
    """Print and return the score of each contender that ``sigmas`` names."""
    images = [pair.noisy.astype(np.float32) for pair in pairs]

    def quality(results: list[np.ndarray]) -> np.ndarray:
        return np.mean([p.scores(r) for p, r in zip(pairs, results, strict=True)], 0)

    scores = {}
    for name, told in sigmas.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            results, *costs = pool.submit(run, name, images, told).result()
        scores[name] = Score(*quality(results), *costs)
    rows = {"Noisy input": "{:.2f} {:.3f} - -".format(*quality(images)).split()}
    rows |= {name: "{:.2f} {:.3f} {:.3f} {:.0f}".format(*s).split() for name, s in scores.items()}
    table(title, ["PSNR dB", "SSIM", "Seconds an image", "Peak MiB"], dict(rows))
    return scores


def plot(panels: dict[str, dict[str, Score]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.4 * len(panels), 3.8), layout="constrained")
    for axes, (title, scores) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for name, score in scores.items():
            if name in ("mlp", "bump", *ON_REAL_NOISE):  # The baselines would hide each other.
                color, marker = ("tab:blue", "o") if name in OURS else ("tab:gray", "s")
                place = score.seconds, score.psnr
                axes.scatter(*place, color=color, marker=marker)
                axes.annotate(name, place, (6, -3), textcoords="offset points", color=color, size=8)
        axes.set(title=title, xscale="log", xlabel="Seconds an image", ylabel="PSNR, dB")
        axes.set_xlim(right=5 * axes.get_xlim()[1])
        axes.grid(alpha=0.25)
    figure.savefig(path, dpi=100)


def main() -> None:
    from surenet.api.evaluation import real_pairs, simulated_pairs
    from surenet.noise import Gaussian

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--clean", type=Path, nargs="+", default=[], help="folders of clean images")
    add("--real", type=Path, nargs="+", default=[], help="folders with noisy/ and reference/")
    add("--plot", type=Path, default=Path("benchmark.png"))
    arguments = parser.parse_args()
    if not arguments.clean + arguments.real:
        parser.error("give --clean or --real")
    print(machine())
    panels = {}
    for folder in arguments.clean:
        pairs = list(simulated_pairs(folder, Gaussian(SIGMA), 1000))  # As surenet evaluate's.
        title = f"{folder.name}, white noise of sigma {SIGMA:g}"
        panels[title] = compare(title, pairs, {name: [SIGMA] * len(pairs) for name in OURS | PEERS})
    for folder in arguments.real:
        pairs = list(real_pairs(folder / "noisy", folder / "reference"))
        # Peers cannot find such noise, so they are told its true deviation. surenet is not.
        true: list[float | None] = [float(np.std(p.noisy - p.clean.astype(float))) for p in pairs]
        sigmas = {name: true if name in PEERS else [None] * len(pairs) for name in ON_REAL_NOISE}
        title = f"{folder.name}, real noise"
        panels[title] = compare(title, pairs, sigmas)
    plot(panels, arguments.plot)


if __name__ == "__main__":
    main()
