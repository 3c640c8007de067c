"""Whether denoising does harm: its margin over the input, and over the best Gaussian blur.

    python benchmarks/scenes.py --scenes SCIENCE --real REAL/ct REAL/oct [--every 6]

``--scenes`` takes folders of grey scenes, and reports each subfolder apart. A scene, less its
darkest level, is given three noises: white at a quarter of its deviation, white at its deviation,
and ten photons a pixel on average with read noise 1.5. ``--real`` takes folders that hold ``noisy``
and ``reference``. Margins are in dB. The blur's width is chosen with the truth, so no user could do
as well with one, and a result is "behind" if it is over 0.5 dB short of it.
"""

import argparse
import json
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import table
from PIL import Image
from scipy.ndimage import gaussian_filter

import surenet
from surenet.api.evaluation import real_pairs
from surenet.noise import Gaussian, Noise, PoissonGaussian

WIDTHS = (0, 0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.5, 2, 2.5, 3, 4, 6)
PHOTONS, READ = 10, 1.5
BEHIND, HARMED = -0.5, -0.3
BLURS = Path(__file__).parents[1] / "runs" / "blurs.json"  # The best blurs' errors, by checksum.
COLUMNS = ("Runs", "Over the input", "Worst", "Harmed", "Over the blur", "Worst", "Behind")


class Case(NamedTuple):
    folder: str
    name: str
    noisy: np.ndarray
    clean: np.ndarray
    noise: Noise | None = None


class Score(NamedTuple):
    name: str
    over_input: float
    over_blur: float


def scenes(root: Path, every: int, told: float | None) -> Iterator[Case]:
    """Each scene under each noise, which is stated ``told`` times too strong, or not at all."""
    for path in sorted(root.rglob("*.png"))[::every]:
        clean = np.asarray(Image.open(path).convert("F"), float)
        clean = clean - clean.min()
        rng = np.random.default_rng(zlib.crc32(path.name.encode()))
        factor = told or 1.0
        for label, sigma in ("weak", clean.std() / 4), ("strong", clean.std()):
            noise = Gaussian(factor * float(sigma)) if told else None
            name = f"{path.stem}, {label}"
            yield Case(path.parent.name, name, rng.normal(clean, sigma), clean, noise)
        light = clean * PHOTONS / clean.mean()
        counter = PoissonGaussian(gain=factor**2, read=factor * READ) if told else None
        noisy = rng.normal(rng.poisson(light), READ)
        yield Case(path.parent.name, f"{path.stem}, photons", noisy, light, counter)


def recorded(folder: Path, every: int) -> Iterator[Case]:
    for pair in list(real_pairs(folder / "noisy", folder / "reference"))[::every]:
        clean = pair.clean.astype(float)
        if folder.name == "w2s":  # Each of its files has a stretch of its own.
            clean = np.polyval(np.polyfit(clean.ravel(), pair.noisy.ravel(), 1), clean)
        yield Case(folder.name, f"{folder.name}/{pair.name}", pair.noisy, clean)


def score(case: Case, model: str | None, blurs: dict[str, float]) -> Score:
    def error(image: np.ndarray) -> float:
        return 10 * float(np.log10(np.mean((image - case.clean) ** 2)))

    key = "-".join(str(zlib.crc32(x.tobytes())) for x in (case.noisy, case.clean, np.array(WIDTHS)))
    if key not in blurs:
        noisy = case.noisy.astype(float)
        blurs[key] = min(error(gaussian_filter(noisy, width, axes=(0, 1))) for width in WIDTHS)
    axes = "YXS"[: case.noisy.ndim]
    result = error(surenet.denoise(case.noisy, noise=case.noise, model=model, axes=axes))
    return Score(case.name, error(case.noisy) - result, blurs[key] - result)


def row(scores: list[Score]) -> list[str]:
    cells = [str(len(scores))]
    for margins, limit in zip(np.array([s[1:] for s in scores]).T, (HARMED, BEHIND), strict=True):
        cells += [f"{margins.mean():+.2f}", f"{margins.min():+.2f}", str(np.sum(margins < limit))]
    return cells


def report(title: str, cases: Iterator[Case], arguments: argparse.Namespace) -> None:
    blurs = json.loads(BLURS.read_text()) if BLURS.exists() else {}
    folders = defaultdict(list)
    for case in cases:
        folders[case.folder].append(score(case, arguments.model, blurs))
    BLURS.parent.mkdir(exist_ok=True)
    BLURS.write_text(json.dumps(blurs))
    everything = [one for scores in folders.values() for one in scores]
    table(title, COLUMNS, {name: row(s) for name, s in (folders | {"All": everything}).items()})
    for one in sorted(everything, key=lambda one: one.over_blur)[: arguments.worst]:
        print(f"{one.over_blur:+.2f} over the blur, {one.over_input:+.2f} the input: {one.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scenes", type=Path, nargs="+", default=[], metavar="FOLDER")
    parser.add_argument("--real", type=Path, nargs="+", default=[], metavar="FOLDER")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one image in N")
    parser.add_argument("--model", help="a shipped name or a checkpoint")
    parser.add_argument("--worst", type=int, default=3, metavar="N", help="name the N worst runs")
    parser.add_argument(
        "--told",
        type=float,
        nargs="+",
        default=[None],
        metavar="FACTOR",
        help="state the scenes' noise, as this many times its true deviation",
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", surenet.SurenetWarning)
    for root in arguments.scenes:
        for told in arguments.told:
            title = f"{root.name}, noise " + (f"stated x {told}" if told else "not stated")
            report(title, scenes(root, arguments.every, told), arguments)
    if arguments.real:
        cases = (case for folder in arguments.real for case in recorded(folder, arguments.every))
        report("Real noise", cases, arguments)


if __name__ == "__main__":
    main()
