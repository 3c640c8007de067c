"""How true the error map and the report are, and how well the noise is found.

    python benchmarks/trust.py --maps Set12 --white BSD68 --real fmd:50 w2s:400 --other sidd/noisy

Each option takes folders, and may be left out. docs/trust.md explains the figures.
"""

import argparse
import time
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import table
from scipy import ndimage, stats

import surenet
from surenet import io
from surenet.api.evaluation import Pair, real_pairs, simulated_pairs
from surenet.api.files import default_stack
from surenet.noise import Gaussian, Noise, PoissonGaussian
from surenet.pipeline.assessment import report_of
from surenet.pipeline.error_map import error_run
from surenet.pipeline.options import Options
from surenet.pipeline.planes import Planes
from surenet.pipeline.run import Run

SEED = 1000  # As surenet evaluate's.
WHITE, SHOT = Gaussian(25.0), PoissonGaussian(gain=4.0, read=5.0)
MAP_SIDE = 256
MAP_COLUMNS = ("Within 1.96", "Edges", "Flat areas", "Rank correlation", "Cost / denoising")
COLUMNS = (
    "Figure given",
    "Median miss, dB",
    "Largest miss, dB",
    "Median bias, dB",
    "Within 2 standard errors",
    "Median standard error",
)
Rows = dict[str, list[str]]


def mse(result: np.ndarray, clean: np.ndarray) -> float:
    return float(np.mean(np.square(result - clean, dtype=float)))


def row(errors: Iterable[float], reports: Iterable[surenet.Report]) -> list[str]:
    """A row of ``COLUMNS``, from the true errors before any clipping."""
    pairs = zip(errors, reports, strict=True)
    figures = np.array([(true, report.mse, report.mse_error) for true, report in pairs])
    true, claimed, error = figures[np.isfinite(figures[:, 1])].T
    miss = 10 * np.log10(claimed / true)
    return [
        f"{len(true)} of {len(figures)}",
        f"{np.median(abs(miss)):.2f}",
        f"{abs(miss).max():.2f}",
        f"{np.median(miss):+.2f}",
        f"{np.sum(abs(claimed - true) < 2 * error)} of {len(true)}",
        f"{np.median(error / claimed):.0%}",
    ]


def denoised(pairs: list[Pair], noise: Noise | None) -> tuple[tuple, tuple]:
    """The results, and their reports."""
    both = (surenet.denoise(p.noisy, noise=noise, axes=p.axes, return_report=True) for p in pairs)
    results, reports = zip(*both, strict=True)
    return results, reports


def timed(run: Run) -> tuple[np.ndarray, float]:
    out, start = np.empty(run.planes.data.shape, np.float32), time.process_time()
    run.write(out)
    return out, time.process_time() - start


def map_figures(pair: Pair, run: Run) -> tuple[list[float], float]:
    """The figures of ``MAP_COLUMNS`` for one grey image, and its true error."""
    (result, denoising), (errors, mapping) = timed(run), timed(error_run(run))
    within = abs(result - pair.clean) < 1.96 * errors
    slope = ndimage.gaussian_gradient_magnitude(pair.clean.astype(float), 1)
    edges, flat = slope >= np.quantile(slope, 0.8), slope <= np.median(slope)
    local = ndimage.gaussian_filter((result - pair.clean) ** 2, 3)
    rank = stats.spearmanr(errors.ravel(), local.ravel()).statistic
    shares = [within.mean(), within[edges].mean(), within[flat].mean()]
    return [*shares, rank, mapping / denoising], mse(result, pair.clean)


def centre(pair: Pair) -> Pair:
    starts = [max(0, (size - MAP_SIDE) // 2) for size in pair.clean.shape]
    index = tuple(slice(start, start + MAP_SIDE) for start in starts)
    return replace(pair, noisy=pair.noisy[index], clean=pair.clean[index])


def maps(folder: Path) -> Rows:
    map_rows, rows = {}, {}
    for name, noise in ("White", WHITE), ("Shot", SHOT):
        pairs = [centre(pair) for pair in simulated_pairs(folder, noise, SEED)]
        runs = [Run(Planes.of(pair.noisy), Options()) for pair in pairs]
        figures, errors = zip(*map(map_figures, pairs, runs), strict=True)
        map_rows[name] = [
            f"{each.mean():{form}} ({each.min():{form}} to {each.max():{form}})"
            for each, form in zip(np.array(figures).T, [*[".1%"] * 3, ".2f", ".1f"], strict=True)
        ]
        results, reports = denoised(pairs, noise)
        label = f"{folder.name}, {name.lower()}"
        rows[f"{label}, stated"] = row(map(mse, results, (p.clean for p in pairs)), reports)
        rows[label] = row(errors, map(report_of, runs))
    table(f"{folder.name}: the blind error map, mean (range) over images", MAP_COLUMNS, map_rows)
    return rows


def simulated(folder: Path, noise: Noise, parameter: str) -> Rows:
    pairs = list(simulated_pairs(folder, noise, SEED))
    results, reports = denoised(pairs, None)
    right = [report.noise for report in reports if report.noise.kind == noise.kind]
    print(f"\n{folder.name}, {noise}: the kind is right for {len(right)} of {len(reports)}.")
    if misses := [abs(getattr(own, parameter) / getattr(noise, parameter) - 1) for own in right]:
        print(f"There, {parameter} is off by a median {np.median(misses):.1%}, at most", end=" ")
        print(f"{max(misses):.1%}.")
    label = f"{folder.name}, {'white' if noise is WHITE else 'shot'}, whole images"
    return {label: row(map(mse, results, (pair.clean for pair in pairs)), reports)}


def left_clean(folder: Path) -> None:
    pairs = simulated_pairs(folder, Gaussian(0.0), SEED)
    changes = [np.std(surenet.denoise(p.clean, axes=p.axes) - p.clean) for p in pairs]
    print(
        f"\nWithout added noise, an image changes by a median rms of {np.median(changes):.2f}, "
        f"and at most {max(changes):.2f}."
    )


def corrected_error(result: np.ndarray, pair: Pair, frames: int) -> float:
    """The error against a reference that is the mean of ``frames`` exposures, less its own flaws.

    Bleaching and drift give it another brightness, and it keeps 1 / frames of the noise's variance.
    """
    clean = pair.clean.astype(float)
    matched = np.polyval(np.polyfit(clean.ravel(), pair.noisy.ravel(), 1), clean)
    return mse(result, matched) - mse(pair.noisy, matched) / frames


def real(name: str) -> tuple[Rows, tuple[surenet.Report, ...]]:
    path, _, frames = name.partition(":")
    pairs = list(real_pairs(Path(path, "noisy"), Path(path, "reference")))
    results, reports = denoised(pairs, None)
    rows = {Path(path).name: row(map(mse, results, (p.clean for p in pairs)), reports)}
    if frames:
        errors = map(corrected_error, results, pairs, [int(frames)] * len(pairs))
        rows[f"{Path(path).name}, corrected"] = row(errors, reports)
    return rows, reports


def report_for(path: Path) -> surenet.Report:
    image = io.read(path).images[0]
    planes = Planes.of(image.data, axes=image.axes, mask=image.mask)
    return report_of(Run(planes, Options(stack=default_stack(path))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, meaning in (
        ("maps", "clean grey images, for the error map under white and shot noise"),
        ("white", "clean images, to be given white noise"),
        ("shot", "clean images, to be given Poisson-Gaussian noise"),
        ("clean", "clean images, to be denoised as they are"),
        ("real", "folders with noisy/ and reference/; FOLDER:N if that is a mean of N frames"),
        ("other", "more real images and stacks, to count how many get a figure"),
    ):
        parser.add_argument(f"--{name}", type=Path, nargs="+", default=[], help=meaning)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", surenet.SurenetWarning)
    rows: Rows = {}
    for folder in arguments.maps:
        rows |= maps(folder)
    for folder in arguments.white:
        rows |= simulated(folder, WHITE, "sigma")
    for folder in arguments.shot:
        rows |= simulated(folder, SHOT, "gain")
    for folder in arguments.clean:
        left_clean(folder)
    reports: list[surenet.Report] = []
    for folder in arguments.real:
        more, own = real(str(folder))
        rows |= more
        reports += own
    if rows:
        table("The overall figure, blind unless stated", COLUMNS, rows)
    reports += [report_for(path) for folder in arguments.other for path in io.find_images(folder)]
    if reports:
        reasons = [report.warnings[-1] for report in reports if np.isnan(report.mse)]
        print(f"\n{len(reports) - len(reasons)} of {len(reports)} real images have a figure.")
        for reason in dict.fromkeys(reasons):
            print(f"{reasons.count(reason)}: {reason}")
    print(f"\nThis took {time.process_time():.0f} CPU seconds.")


if __name__ == "__main__":
    main()
