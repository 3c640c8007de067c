"""Reproduce the simulations of Raphan and Simoncelli, and of Raykar and Zhao.

    python benchmarks/papers.py [--output docs/images] [--repetitions 50]

Plots go to the output folder, and tables to standard output in Markdown.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from measuring import table
from PIL import Image
from scipy import stats

from surenet import scalar
from surenet.scalar.bump_basis import bump_windows

Array = np.ndarray
Generator = np.random.Generator

NOISE = scalar.Gaussian(0.7)
PRIOR = stats.gennorm(0.5, scale=1 / stats.gennorm(0.5).std())
HISTOGRAM = partial(scalar.fit_prior_free, density="histogram")
SIZES = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
VARIANTS = ("guarded", "published", "normal", "laplace", "no-mixing")
SPARSITIES = (0.1, 0.3, 0.5, 0.8, 0.95)
# Whether the non-zeros of size 6 have random signs, and their deviation.
NON_ZEROS = {"6": (False, 0), "±6": (True, 0), "N(6, 1)": (False, 1), "N(±6, 1)": (True, 1)}


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=90)
    plt.close(figure)
    with Image.open(path) as picture:
        small = picture.convert("RGB").quantize(128, dither=Image.Dither.NONE)
    small.save(path, optimize=True)


def gaussian_posterior_mean() -> Callable[[Array], Array]:
    """The true posterior mean under the generalised Gaussian prior, by quadrature."""
    edges, y = np.linspace(-60, 60, 12_002), np.linspace(-50, 50, 1001)
    x = (edges[:-1] + edges[1:]) / 2
    joint = np.exp(-0.5 * ((y[:, None] - x) / NOISE.sigma) ** 2) * np.diff(PRIOR.cdf(edges))
    return partial(np.interp, xp=y, fp=joint @ x / joint.sum(axis=1))


def decibels(before: float, after: float) -> float:
    return 10 * np.log10(before / after)


def convergence(
    process: scalar.Process,
    prior: Callable[[Generator, int], Array],
    truth: Callable[[Array], Array],
    fits: dict[str, Callable],
    sizes: Iterable[int],
    repetitions: int,
    gain: Callable[[float, float], float] = decibels,
) -> dict[str, Array]:
    """Each estimator's gain over y on the samples that it was fitted to: (sizes, repetitions)."""
    rng = np.random.default_rng(0)

    def trial(size: int) -> list[float]:
        x = prior(rng, size)
        y = process.sample(x, rng)
        estimates = [truth(y), *(fit(y, process)(y) for fit in fits.values())]
        return [gain(np.mean((y - x) ** 2), np.mean((e - x) ** 2)) for e in estimates]

    gains = np.array([[trial(size) for _ in range(repetitions)] for size in sizes])
    return dict(zip(["true posterior mean", *fits], np.moveaxis(gains, -1, 0), strict=True))


def plot_gains(
    axes: Axes, title: str, sizes: tuple[int, ...], gains: dict[str, Array], *names: str
) -> None:
    axes.semilogx(
        sizes, gains["true posterior mean"].mean(axis=1), "k--", label="true posterior mean"
    )
    for name in names:
        mean, deviation = gains[name].mean(axis=1), gains[name].std(axis=1)
        axes.plot(sizes, mean, label=name)
        axes.fill_between(sizes, mean - deviation, mean + deviation, alpha=0.2)
    axes.set(title=title, xlabel="samples", ylabel="gain (dB)")
    axes.legend(loc="lower right")


def report_gains(title: str, sizes: tuple[int, ...], gains: dict[str, Array], digits: int) -> None:
    rows = {
        name: [f"{row.mean():.{digits}f} ± {row.std():.{digits}f}" for row in values[::2]]
        for name, values in gains.items()
    }
    table(title, [f"{size:,}" for size in sizes[::2]], rows)


def raphan_simoncelli(output: Path, repetitions: int) -> None:
    bit_sizes = (3, 10, 30, 100, 300, 1000, 3000)
    bits = convergence(
        scalar.Discrete([[0.75, 0.25], [0.25, 0.75]]),
        lambda rng, size: rng.integers(0, 2, size),
        lambda y: 0.25 + y / 2,
        {"mixture": scalar.fit_prior_free, "histogram": HISTOGRAM},
        bit_sizes,
        4 * repetitions,
        gain=np.subtract,
    )
    counts = convergence(
        scalar.Poisson(),
        lambda rng, size: rng.exponential(1, size),
        lambda y: (y + 1) / 2,
        {
            "mixture": scalar.fit_prior_free,
            "monotone histogram": HISTOGRAM,
            "plain histogram": partial(HISTOGRAM, monotone=False),
        },
        SIZES,
        repetitions,
    )
    gaussian = convergence(
        NOISE,
        lambda rng, size: PRIOR.rvs(size, random_state=rng),
        gaussian_posterior_mean(),
        {
            "mixture": scalar.fit_prior_free,
            "local exponential": partial(scalar.fit_prior_free, density="local-exponential"),
            "3 bumps": partial(scalar.fit_bumps, count=3),
            "15 bumps": partial(scalar.fit_bumps, count=15),
            "chosen count": scalar.fit_bumps,
            "soft threshold": lambda y, process: scalar.fit_soft_threshold(y, process.sigma),
        },
        SIZES,
        repetitions,
    )
    report_gains("Flipped bits, fall in MSE", bit_sizes, bits, 3)
    report_gains("Poisson counts, gain in dB", SIZES, counts, 2)
    report_gains("Gaussian noise, gain in dB", SIZES, gaussian, 3)

    figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    plot_gains(axes[0], "(a) flipped bits", bit_sizes, bits, "mixture", "histogram")
    axes[0].set_ylabel("fall in MSE")
    plot_gains(axes[1], "(b) Gaussian noise", SIZES, gaussian, "local exponential")
    plot_gains(axes[2], "(c) Poisson counts", SIZES, counts, *list(counts)[1:])
    save(figure, output / "papers-prior-free.png")

    figure, axes = plt.subplots(1, 2, figsize=(12, 2.8), layout="constrained")
    y = np.linspace(-20, 20, 2001)
    warped = np.sign(y) * np.log2(np.abs(y) / NOISE.sigma + 1)
    for panel, count in zip(axes, (3, 15), strict=True):
        position = torch.from_numpy((warped / warped[-1] + 1) * (count - 1) / 2)
        panel.plot(y, y[:, None] * bump_windows(position, count).numpy())
        panel.set(title=f"{count} bumps", xlabel="y", ylabel="g(y)")
    save(figure, output / "papers-bumps.png")

    figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained", sharey=True)
    plot_gains(axes[0], "(a)", SIZES, gaussian, "3 bumps")
    plot_gains(axes[1], "(b)", SIZES, gaussian, "15 bumps", "chosen count")
    plot_gains(axes[2], "(c)", SIZES, gaussian, "soft threshold")
    save(figure, output / "papers-dual.png")


def compare_variants(draw: Callable[[Generator], Array], repetitions: int, seed: int = 0) -> Array:
    """The mean squared error and the fraction of zeros: (2, variants, repetitions)."""
    rng = np.random.default_rng(seed)
    results = np.zeros((2, len(VARIANTS), repetitions))
    for repetition in range(repetitions):
        x = draw(rng)
        y = x + rng.standard_normal(len(x))
        for index, variant in enumerate(VARIANTS):
            fit = scalar.fit_sparse_em(y, 1, variant)
            results[:, index, repetition] = np.mean((fit(y) - x) ** 2), fit.null_fraction
    return results


def sparse_signal(
    rng: Generator, length: int, count: int, size: float, signed: bool = False, deviation: float = 0
) -> Array:
    signs = rng.choice([-1, 1], count) if signed else np.ones(count)
    return np.r_[rng.normal(size * signs, deviation), np.zeros(length - count)]


def raykar_zhao(output: Path, repetitions: int) -> None:
    figure, axes = plt.subplots(2, 4, figsize=(12, 5.6), layout="constrained", sharey="row")
    rows = {}
    for (top, bottom), (name, (signed, deviation)) in zip(axes.T, NON_ZEROS.items(), strict=True):
        draw = partial(sparse_signal, length=500, size=6, signed=signed, deviation=deviation)
        draws = [partial(draw, count=round(500 * (1 - w))) for w in SPARSITIES]
        results = np.array([compare_variants(draw, repetitions).mean(axis=-1) for draw in draws])
        top.plot(SPARSITIES, results[:, 0], ".-", label=VARIANTS)
        top.set(title=f"non-zeros {name}")
        bottom.axhline(0, color="k", linestyle="--")
        bottom.plot(SPARSITIES, results[:, 1, :-1] - np.array(SPARSITIES)[:, None], ".-")
        bottom.set(xlabel="fraction of zeros")
        for w in (0.5, 0.8):
            errors, fractions = results[SPARSITIES.index(w)]
            cells = [f"{e:.2f} ({f:.2f})" for e, f in zip(errors, fractions, strict=True)]
            rows[f"{name}, w = {w}"] = cells
    axes[0, 0].set_ylabel("mean squared error")
    axes[1, 0].set_ylabel("estimated minus true fraction")
    axes[0, 0].legend()
    save(figure, output / "papers-sparse.png")
    table("Mean squared error (estimated fraction of zeros)", VARIANTS, rows)


def johnstone_silverman(repetitions: int) -> None:
    designs = [(count, size) for count in (5, 50, 500) for size in (3, 4, 5, 7)]
    draws = [partial(sparse_signal, length=1000, count=c, size=s) for c, s in designs]
    results = [compare_variants(draw, repetitions, seed) for seed, draw in enumerate(draws)]
    errors = 1000 * np.array(results)[:, 0]
    rows = {}
    for variant, values in zip(VARIANTS, errors.swapaxes(0, 1), strict=True):
        sums = values.sum(axis=0)
        total = f"{sums.mean():,.0f} ± {sums.std() / np.sqrt(repetitions):.0f}"
        rows[variant] = [*(f"{error:.0f}" for error in values.mean(axis=1)), total]
    table("Total squared error", [*(f"{c} of {s}" for c, s in designs), "sum"], rows)


def pure_noise(repetitions: int) -> None:
    rows = {}
    for length in (100, 500, 10_000):
        draw = partial(sparse_signal, length=length, count=0, size=0)
        fractions = compare_variants(draw, repetitions)[1, :-1]
        rows[f"{length:,}"] = [f"{row.mean():.3f} ({row.min():.3f})" for row in fractions]
    table("Fraction of zeros on pure noise: mean (lowest)", VARIANTS[:-1], rows)


def speed() -> None:
    rng = np.random.default_rng(0)
    y = rng.permutation(sparse_signal(rng, 10**6, 10**5, 4)) + rng.standard_normal(10**6)
    jobs = {
        "numpy.histogram, 256 bins": lambda: np.histogram(y, 256),
        "sparse EM, fit": lambda: scalar.fit_sparse_em(y, 1),
        "sparse EM, fit and apply": lambda: scalar.fit_sparse_em(y, 1)(y),
    }

    def milliseconds(job: Callable[[], object]) -> float:
        start = time.process_time()
        job()
        return 1000 * (time.process_time() - start)

    rows = {name: [f"{min(map(milliseconds, [job] * 5)):.0f}"] for name, job in jobs.items()}
    table("A million values, best of five", ["CPU ms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path("docs/images"))
    parser.add_argument("--repetitions", type=int, default=50)
    arguments = parser.parse_args()
    if arguments.repetitions < 1:
        parser.error("--repetitions must be at least 1")
    arguments.output.mkdir(parents=True, exist_ok=True)
    plt.switch_backend("agg")
    raphan_simoncelli(arguments.output, arguments.repetitions)
    raykar_zhao(arguments.output, arguments.repetitions)
    johnstone_silverman(arguments.repetitions)
    pure_noise(arguments.repetitions)
    speed()


if __name__ == "__main__":
    main()
