"""Time surenet beside its peers, and measure the command on large files.

    python benchmarks/speed.py [--megapixels 50 500]

It needs Linux, the benchmark extra and a quiet machine.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from contenders import OURS, PEERS
from measuring import machine, seconds, side_by_side, table
from skimage import data

SAMPLE = Path(__file__).parents[1] / "data/samples/cell.png"
# The command, followed by its own peak memory.
MEASURED = """import sys
from measuring import peak_mebibytes
from surenet.cli import main
assert main(sys.argv[1:]) == 0
print(peak_mebibytes())"""


def noisy(side: int) -> np.ndarray:
    clean = np.tile(data.camera(), (side // 512,) * 2)
    return np.random.default_rng(0).normal(clean, 25).astype(np.float32)


def python(*words: object) -> str:
    command = [sys.executable, *map(str, words)]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True)


def against_peers() -> None:
    rows = {}
    for ours, peer, side, rounds in (
        ("auto", "BM3D", 512, 3),
        ("best", "BM3D", 512, 3),
        ("auto", "scikit-image NLM", 512, 9),
        ("fast", "OpenCV NLM", 512, 15),
        ("bump", "scikit-image NLM", 512, 3),
        ("bump, dwt", "scikit-image wavelet", 1024, 25),
    ):
        image = noisy(side)
        jobs: dict[str, Callable[[], object]] = {
            name: partial((OURS | PEERS)[name], image, 25.0) for name in (ours, peer)
        }
        first, second = side_by_side(jobs, rounds).values()
        cells = f"{side}x{side}", f"{first:.3f}", f"{second:.3f}", f"{second / first:.2f}"
        rows[f"{ours} against {peer}"] = cells
    table("Median seconds", ["Image", "surenet", "Peer", "Peer / surenet"], dict(rows))


def overheads(folder: Path) -> None:
    image, result = noisy(2048), folder / "small.png"
    jobs: dict[str, Callable[[], object]] = {
        "2048x2048, sigma given": partial(OURS["auto"], image, 25.0),
        "2048x2048, blind": partial(OURS["auto"], image, None),
        "import torch": partial(python, "-c", "import torch"),
        "surenet --help": partial(python, "-m", "surenet", "--help"),
        "surenet denoise, 256x256": partial(
            python, "-m", "surenet", "denoise", SAMPLE, "-o", result, "--overwrite"
        ),
    }
    times = side_by_side(jobs, 3)
    table("Overheads", ["Median seconds"], {name: [f"{t:.2f}"] for name, t in times.items()})


def large_file(folder: Path, megapixels: int, model: str) -> list[str]:
    """The command's seconds and peak memory on a 16-bit TIFF of shot noise."""
    side, rng = round(1000 * megapixels**0.5), np.random.default_rng(0)
    pixels = tifffile.memmap(folder / "large.tif", shape=(side, side), dtype=np.uint16)
    strip = np.tile(data.camera(), (1, -(-side // 512)))[:, :side]
    for top in range(0, side, 512):
        pixels[top : top + 512] = 100 + 40 * rng.poisson(strip[: side - top] / 4)
    pixels.flush()
    words = "denoise", folder / "large.tif", "--model", model, "--overwrite"
    printed: list[str] = []
    elapsed = seconds(lambda: printed.append(python("-c", MEASURED, *words)))
    peak = float(printed[0].split()[-1])
    return [f"{elapsed:.0f}", f"{elapsed / megapixels:.2f}", f"{peak:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--megapixels", type=int, nargs="+", help="measure files of these sizes instead")
    add("--model", default="gray", help="the model for those files")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.megapixels:
            rows = {
                f"{size} megapixels": large_file(Path(scratch), size, arguments.model)
                for size in arguments.megapixels
            }
            table(arguments.model, ["Seconds", "Seconds a megapixel", "Peak MiB"], dict(rows))
        else:
            against_peers()
            overheads(Path(scratch))


if __name__ == "__main__":
    main()
