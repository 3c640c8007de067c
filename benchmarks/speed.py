"""Time surenet beside its peers, and measure the command on large files.

    python benchmarks/speed.py [--megapixels 50 500] [--beside CHECKOUT]

It needs Linux, the benchmark extra and a quiet machine.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import tifffile
from contenders import OURS, PEERS, ours
from measuring import machine, seconds, side_by_side, table
from skimage import data

SAMPLE = Path(__file__).parents[1] / "data/samples/cell.png"
# The command, followed by its own peak memory.
MEASURED = """import sys
from measuring import peak_mebibytes
from surenet.cli import main
assert main(sys.argv[1:]) == 0
print(peak_mebibytes())"""


@cache
def noisy(side: int, colour: bool = False) -> np.ndarray:
    picture = data.astronaut() if colour else data.camera()
    clean = np.tile(picture, (side // 512, side // 512, 1)[: picture.ndim])
    return np.random.default_rng(0).normal(clean, 25).astype(np.float32)


def python(*words: object) -> str:
    command = [sys.executable, *map(str, words)]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True)


def against_peers() -> None:
    rows = {}
    for own, peer, side, rounds in (
        ("auto", "BM3D", 512, 3),
        ("best", "BM3D", 512, 3),
        ("auto", "scikit-image NLM", 512, 9),
        ("fast", "OpenCV NLM", 512, 15),
        ("bump", "scikit-image NLM", 512, 3),
        ("bump, dwt", "scikit-image wavelet", 1024, 25),
    ):
        image = noisy(side)
        jobs: dict[str, Callable[[], object]] = {
            name: partial((OURS | PEERS)[name], image, 25.0) for name in (own, peer)
        }
        first, second = side_by_side(jobs, rounds).values()
        cells = f"{side}x{side}", f"{first:.3f}", f"{second:.3f}", f"{second / first:.2f}"
        rows[f"{own} against {peer}"] = cells
    table("Median seconds", ["Image", "surenet", "Peer", "Peer / surenet"], dict(rows))


def mixture() -> None:
    rows = {}
    for name, side, rounds in ("gray", 512, 21), ("color", 512, 15), ("gray", 2048, 5):
        image = noisy(side, name == "color")
        jobs: dict[str, Callable[[], object]] = {
            "mixed": partial(ours(model=name), image, 25.0),
            "alone": partial(ours(model=[name]), image, 25.0),
        }
        mixed, alone = side_by_side(jobs, rounds).values()
        rows[f"{name}, {side}x{side}"] = f"{alone:.3f}", f"{mixed / alone - 1:+.0%}"
    table("The mixture", ["Median seconds of the network alone", "Added"], dict(rows))


def blind(colour: bool) -> None:
    OURS["auto"](noisy(1024, colour), None)


def import_from(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))


def beside(checkout: Path) -> None:
    """This checkout and another, each in a process of its own."""
    pools = {
        name: ProcessPoolExecutor(1, get_context("spawn"), import_from, (folder.resolve(),))
        for name, folder in (("this", Path(__file__).parents[1]), ("other", checkout))
    }

    def run(name: str, colour: bool) -> None:
        pools[name].submit(blind, colour).result()

    rows = {}
    for label, colour in ("Grey", False), ("Colour", True):
        this, other = side_by_side({name: partial(run, name, colour) for name in pools}, 9).values()
        rows[label] = f"{this:.3f}", f"{other:.3f}", f"{other / this:.2f}"
    table("Blind, at 1024x1024", ["Median seconds", "The other's", "Speed"], dict(rows))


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
    add("--beside", type=Path, help="time another checkout of surenet too")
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
            if arguments.beside:
                beside(arguments.beside)
            mixture()
            against_peers()
            overheads(Path(scratch))


if __name__ == "__main__":
    main()
