"""Measure the scalar estimators' errors and intervals, and their use of each sample's size.

    python benchmarks/intervals.py [--repetitions 10]

Tables go to standard output in Markdown.
"""

import argparse
from collections.abc import Callable

import numpy as np
from measuring import table
from scipy import special, stats

from surenet import scalar

Array = np.ndarray
Generator = np.random.Generator

SAMPLES = 2000
COLUMNS = ["squared error / raw", "covered", "least covered"]
ODDS = scalar.DiscreteExponential(lambda n: np.log(special.comb(50, n)), largest=50)
CHANCES = np.linspace(0.1, 0.9, 9)
CHANNEL = scalar.Discrete(stats.binom.pmf(np.arange(13)[:, None], 12, CHANCES), CHANCES)
GAMMA = (lambda y: 3 * np.log(y), np.negative, (0, np.inf))
PROCESSES = {
    "Poisson, gamma(24, 1)": (scalar.Poisson(), stats.gamma(24)),
    "Poisson, gamma(3, 8)": (scalar.Poisson(), stats.gamma(3, scale=8)),
    "Poisson, gamma(500, 2)": (scalar.Poisson(), stats.gamma(500, scale=2)),
    "Poisson, gamma(0.5, 0.2)": (scalar.Poisson(), stats.gamma(0.5, scale=0.2)),
    "Poisson, lognormal(3, 1.5)": (scalar.Poisson(), stats.lognorm(1.5, scale=np.exp(3))),
    "odds in 50 trials, gamma(12, 0.06)": (ODDS, stats.gamma(12, scale=0.06)),
    "Gaussian(1), N(0, 1)": (scalar.Gaussian(1), stats.norm()),
    "Gaussian(1), 0.5 t(3)": (scalar.Gaussian(1), stats.t(3, scale=0.5)),
    "Laplacian(1), N(0, 1.5²)": (scalar.Laplacian(1), stats.norm(0, 1.5)),
    "Cauchy(1), N(0, 2²)": (scalar.Cauchy(1), stats.norm(0, 2)),
    "Uniform(2), N(0, 1)": (scalar.Uniform(2), stats.norm()),
    "AdditivePoisson(4), N(0, 2²)": (scalar.AdditivePoisson(4), stats.norm(0, 2)),
    "rate of a gamma(4), gamma(5, 0.4)": (
        scalar.ContinuousExponential(*GAMMA),
        stats.gamma(5, scale=0.4),
    ),
    "GaussianScaleMixture, gamma(3, 1)": (scalar.GaussianScaleMixture(), stats.gamma(3)),
}
# The non-zeros, as values with their probabilities, and the fraction of zeros.
LINE = np.linspace(-15, 15, 301)
SPARSE = {
    "2, w = 0.9": (np.array([2.0]), np.ones(1), 0.9),
    "4, w = 0.9": (np.array([4.0]), np.ones(1), 0.9),
    "±6, w = 0.9": (np.array([-6.0, 6.0]), np.ones(2), 0.9),
    "N(0, 3²), w = 0.9": (LINE, stats.norm.pdf(LINE, 0, 3), 0.9),
    "N(0, 3²), w = 0.5": (LINE, stats.norm.pdf(LINE, 0, 3), 0.5),
}


# Priors of a few normal means, rates and batting averages, from nearly one value to widely spread.
SMALL = {
    **{f"N(3, {s}²)": ("normal", stats.norm(3, s)) for s in (0.2, 1, 3)},
    "counts, gamma(100, 0.1)": ("counts", stats.gamma(100, scale=0.1)),
    "counts, gamma(4, 0.25)": ("counts", stats.gamma(4, scale=0.25)),
    "45 trials, beta(60, 160)": ("trials", stats.beta(60, 160)),
    "45 trials, beta(2, 6)": ("trials", stats.beta(2, 6)),
}


def scores(x: Array, raw: Array, fit: Callable, *samples: Array) -> list[float]:
    """The squared errors of the estimate and of the raw one, and the share within the interval."""
    estimate = fit(*samples)
    if x.ndim > 1:
        covered = np.abs(estimate - x) <= 1.96 * np.sqrt(fit.variance(*samples))
    else:
        low, high = fit.quantile(*samples, [0.025, 0.975])
        covered = (low <= x) & (x <= high)
    return [np.mean((estimate - x) ** 2), np.mean((raw - x) ** 2), covered.mean()]


def summary(trial: Callable[..., list[float]], repetitions: int, *arguments: object) -> list[str]:
    runs = np.array([trial(np.random.default_rng(seed), *arguments) for seed in range(repetitions)])
    error, raw, covered, *others = runs.mean(axis=0)
    cells = [f"{error / raw:.3f}", f"{covered:.1%}", f"{runs[:, 2].min():.1%}"]
    return cells + [f"{value:.3f}" for value in others]


def process_trial(rng: Generator, process: scalar.Process, prior: stats.rv_continuous) -> list:
    x = prior.rvs(SAMPLES, random_state=rng)
    y = 1.0 * process.sample(x, rng)
    fit = scalar.fit_prior_free(y, process)
    return scores(x, process.unbiased(y), fit, y)


def channel_trial(rng: Generator) -> list[float]:
    x = rng.choice(CHANCES, SAMPLES)
    y = CHANNEL.sample(x, rng)
    fit = scalar.fit_prior_free(y, CHANNEL)
    return scores(x, y / 12, fit, y)


def vector_trial(rng: Generator, dimensions: int) -> list[float]:
    process = scalar.VectorGaussian(np.eye(dimensions))
    x = rng.standard_normal((SAMPLES, dimensions))
    y = process.sample(x, rng)
    fit, x, y = scalar.fit_prior_free(y, process), x[:200], y[:200]
    return scores(x, y, fit, y)


def rates_trial(rng: Generator, against_bayes: bool) -> list[float]:
    x, exposures = rng.gamma(4, 0.5, SAMPLES), 10 ** rng.uniform(-0.5, 1.5, SAMPLES)
    counts = rng.poisson(x * exposures)
    fit = scalar.fit_rates(counts, exposures)
    other = (counts + 4) / (exposures + 2) if against_bayes else counts / exposures
    return scores(x, other, fit, counts, exposures)


def proportions_trial(rng: Generator, against_bayes: bool) -> list[float]:
    x, trials = rng.beta(3, 9, SAMPLES), np.rint(10 ** rng.uniform(0, 2.5, SAMPLES)).astype(int)
    successes = rng.binomial(trials, x)
    fit = scalar.fit_proportions(successes, trials)
    other = (successes + 3) / (trials + 12) if against_bayes else successes / trials
    return scores(x, other, fit, successes, trials)


def sparse_trial(rng: Generator, values: Array, masses: Array, zeros: float) -> list[float]:
    values, masses = np.r_[0, values], np.r_[zeros, (1 - zeros) * masses / masses.sum()]
    x, errors = rng.choice(values, SAMPLES, p=masses), 10 ** rng.uniform(-0.5, 0.5, SAMPLES)
    y = rng.normal(x, errors)
    joint = stats.norm.pdf(y[:, None], values, errors[:, None]) * masses
    bayes, fit = joint @ values / joint.sum(axis=1), scalar.fit_sparse_em(y, errors)
    return [*scores(x, bayes, fit, y, errors), fit.null_fraction]


def small_trial(rng: Generator, kind: str, prior: stats.rv_continuous, size: int) -> list[float]:
    """The scores against the positive-part estimate of James and Stein, towards the mean."""
    x = prior.rvs(size, random_state=rng)
    if kind == "normal":
        y = raw = rng.normal(x)
        fit, variance = scalar.fit_prior_free(y, scalar.Gaussian(1)), 1
    elif kind == "counts":
        y = raw = rng.poisson(x)
        fit, variance = scalar.fit_rates(y, 1), y.mean()
    else:
        y = rng.binomial(45, x)
        raw = y / 45
        fit, variance = scalar.fit_proportions(y, 45), raw.mean() * (1 - raw.mean()) / 45
    offsets = raw - raw.mean()
    kept = max(0, 1 - (size - 3) * variance / max(offsets @ offsets, 1e-12))
    return scores(x, raw.mean() + kept * offsets, fit, y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repetitions", type=int, default=10)
    repetitions = parser.parse_args().repetitions
    if repetitions < 1:
        parser.error("--repetitions must be at least 1")

    rows = {name: summary(process_trial, repetitions, *case) for name, case in PROCESSES.items()}
    rows["Discrete, 9 chances in 12 trials"] = summary(channel_trial, repetitions)
    for size in (2, 5):
        rows[f"VectorGaussian in {size} dimensions"] = summary(vector_trial, repetitions, size)
    table("fit_prior_free", COLUMNS, rows)

    rows = {
        name: [*summary(trial, repetitions, False), summary(trial, repetitions, True)[0]]
        for name, trial in {"fit_rates": rates_trial, "fit_proportions": proportions_trial}.items()
    }
    table("Exposures and trials", [*COLUMNS, "squared error / Bayes"], rows)

    rows = {name: summary(sparse_trial, repetitions, *case) for name, case in SPARSE.items()}
    table("Standard errors", ["squared error / Bayes", *COLUMNS[1:], "estimated w"], rows)

    rows, sizes = {}, (10, 25, 50)
    for name, case in SMALL.items():
        cells = (summary(small_trial, 10 * repetitions, *case, size) for size in sizes)
        rows[name] = [f"{float(ratio):.2f} ({covered})" for ratio, covered, _ in cells]
    table("Squared error / James-Stein (covered)", [str(size) for size in sizes], rows)


if __name__ == "__main__":
    main()
