"""How well the noise is found, and how true the report is.

    python benchmarks/trust.py --white BSD68 --shot SET12 --real FMD CC15

Each option takes folders of 8-bit images, and may be left out.
"""

import argparse
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from measuring import table

import surenet
from surenet.evaluation import Pair, real_pairs, simulated_pairs
from surenet.noise import Gaussian, Noise, PoissonGaussian

SEED = 1000  # As surenet evaluate's.
COLUMNS = (
    "PSNR dB",
    "Figure given",
    "Median miss, dB",
    "Median bias, dB",
    "Within 2 standard errors",
    "Median standard error",
)


def reported(pairs: Iterable[Pair], noise: Noise | None) -> tuple[list[str], list[Noise]]:
    """A row of ``COLUMNS``, and the noise models. The truth is the error before any clipping."""
    rows, models = [], []
    for pair in pairs:
        result, report = surenet.denoise(
            pair.noisy, noise=noise, axes=pair.axes, return_report=True
        )
        true = np.mean(np.square(result - pair.clean, dtype=float))
        rows.append((pair.scores(result)[0], true, report.mse, report.mse_error))
        models.append(report.noise)
    psnr, *figures = np.array(rows).T
    true, claimed, error = (column[np.isfinite(figures[1])] for column in figures)
    miss = 10 * np.log10(claimed / true)
    return [
        f"{psnr.mean():.2f}",
        f"{len(true)} of {len(psnr)}",
        f"{np.median(abs(miss)):.2f}",
        f"{np.median(miss):+.2f}",
        f"{np.sum(abs(claimed - true) < 2 * error)} of {len(true)}",
        f"{np.median(error / claimed):.0%}",
    ], models


def simulated(folder: Path, noise: Noise, parameter: str) -> None:
    pairs = list(simulated_pairs(folder, noise, SEED))
    stated, _ = reported(pairs, noise)
    blind, models = reported(pairs, None)
    table(f"{folder.name}, {noise}", COLUMNS, {"Stated": stated, "Blind": blind})
    right = [model for model in models if model.kind == noise.kind]
    misses = [abs(getattr(model, parameter) / getattr(noise, parameter) - 1) for model in right]
    print(
        f"\nThe kind is right for {len(right)} of {len(models)}. There, {parameter} is off by a "
        f"median {np.median(misses):.1%}, and at most {max(misses):.1%}."
    )


def left_clean(folder: Path) -> None:
    pairs = simulated_pairs(folder, Gaussian(0.0), SEED)
    changes = [np.std(surenet.denoise(p.clean, axes=p.axes) - p.clean) for p in pairs]
    print(
        f"\nWithout added noise, an image changes by a median rms of {np.median(changes):.2f}, "
        f"and at most {max(changes):.2f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, meaning in (
        ("white", "clean images, to be given white noise"),
        ("shot", "clean images, to be given Poisson-Gaussian noise"),
        ("real", "folders with noisy/ and reference/"),
    ):
        parser.add_argument(f"--{name}", type=Path, nargs="+", default=[], help=meaning)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", surenet.SurenetWarning)
    for folder in arguments.white:
        simulated(folder, Gaussian(25.0), "sigma")
        left_clean(folder)
    for folder in arguments.shot:
        simulated(folder, PoissonGaussian(gain=4.0, read=5.0), "gain")
    for folder in arguments.real:
        row, _ = reported(real_pairs(folder / "noisy", folder / "reference"), None)
        table(f"{folder.name}, real noise", COLUMNS, {"Blind": row})


if __name__ == "__main__":
    main()
