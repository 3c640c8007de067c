"""Every process against likelihoods that are written down independently, with scipy.stats."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special, stats

from surenet import scalar

CHANNEL = np.array([[0.7, 0.2, 0.1], [0.2, 0.6, 0.2], [0.1, 0.2, 0.7]])
LINE = np.linspace(-24, 30, 2701)
HALF_LINE = np.geomspace(1e-5, 150, 2000)
COUNTS = np.arange(200.0)
COVARIANCE, MEAN = np.array([[1.0, 0.5], [0.5, 0.8]]), np.array([0.3, -0.2])
# Radial bumps can express the posterior mean only if the prior has the symmetry of the noise.
RING = np.stack([np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)], axis=-1)
# A known Gaussian blur of x gives a density to noise that has atoms.
BLUR = 0.5


@dataclass
class Case:
    process: scalar.Process
    likelihood: Callable
    atoms: np.ndarray
    grid: np.ndarray
    # For blurred x: the joint density of y, times the expected offset of x from its atom.
    offset: Callable | None = None

    def numerator(self, y, x):
        return x * self.likelihood(y, x) + (self.offset(y, x) if self.offset else 0)


def normal_mixture(rate, step, variance, atoms):
    """Poisson(rate) many terms N(step, variance), added to a blurred x."""
    k = np.arange(16)
    deviation, weights = np.sqrt(k * variance + BLUR**2), stats.poisson.pmf(k, rate)

    def terms(y, x, power):
        u = (np.asarray(y - x)[..., None] - k * step) / deviation
        return (np.exp(-(u**2) / 2) * (BLUR**2 * u / deviation) ** power / deviation) @ weights

    root = np.sqrt(2 * np.pi)
    return lambda y, x: terms(y, x, 0) / root, atoms, LINE, lambda y, x: terms(y, x, 1) / root


def additive(process, noise, grid=LINE):
    return Case(process, lambda y, x: noise.pdf(y - x), np.linspace(0.005, 3.005, 31), grid)


def gamma_log_g(y):
    return 3 * np.log(y)


CASES = {
    "discrete": Case(
        scalar.Discrete(CHANNEL, [-1, 0.5, 2]),
        lambda y, x: CHANNEL[y.astype(int), np.searchsorted([-1, 0.5, 2], x)],
        np.array([-1, -1, -1, 0.5, 2]),
        np.arange(3.0),
    ),
    "additive": additive(
        scalar.Additive(
            lambda omega: special.gamma(1 - 1j * np.clip(omega, -500, 500)),
            lambda rng, shape: rng.gumbel(size=shape),
            scale=1.3,
        ),
        stats.gumbel_r(),
    ),
    "gaussian": additive(scalar.Gaussian(1.2, mean=0.7), stats.norm(0.7, 1.2)),
    "additive poisson": Case(
        scalar.AdditivePoisson(2, 0.6), *normal_mixture(2, 0.6, 0, np.array([0.0, 0.8]))
    ),
    "laplacian": additive(scalar.Laplacian(0.8), stats.laplace(0, 0.8)),
    "cauchy": additive(
        scalar.Cauchy(0.6), stats.cauchy(0, 0.6), 2 * np.sinh(np.linspace(-8, 8, 1601))
    ),
    "uniform": additive(
        scalar.Uniform(1.5), stats.uniform(-1.5, 3), np.linspace(-4.995, 8.005, 2601)
    ),
    "compound poisson": Case(
        scalar.CompoundPoisson(2, stats.norm(0.4, 0.7)),
        *normal_mixture(2, 0.4, 0.49, np.array([0.0, 1.5])),
    ),
    "discrete exponential": Case(
        scalar.DiscreteExponential(lambda n: np.log(n + 1) + np.log(n + 2)),
        lambda y, x: stats.nbinom.pmf(y, 3, 1 - x),
        np.array([0.3, 0.5, 0.7]),
        COUNTS,
    ),
    "discrete inverse exponential": Case(
        scalar.DiscreteInverseExponential(lambda n: -special.gammaln(n + 1)),
        lambda y, x: stats.poisson.pmf(y, 1 / x),
        np.array([0.1, 0.15, 0.25]),
        COUNTS,
    ),
    "continuous exponential": Case(
        scalar.ContinuousExponential(gamma_log_g, np.negative, (0, np.inf)),
        lambda y, x: stats.gamma.pdf(y, 4, scale=1 / x),
        np.array([1.0, 2.0, 3.0]),
        HALF_LINE,
    ),
    "continuous inverse exponential": Case(
        scalar.ContinuousInverseExponential(gamma_log_g, np.negative, (0, np.inf)),
        lambda y, x: stats.gamma.pdf(y, 4, scale=x),
        np.array([1.0, 2.0, 3.0]),
        HALF_LINE,
    ),
    "poisson": Case(scalar.Poisson(), stats.poisson.pmf, np.array([1.0, 3.0, 7.0]), COUNTS),
    "gaussian scale mixture": Case(
        scalar.GaussianScaleMixture(),
        lambda y, x: stats.norm.pdf(y, 0, np.sqrt(x)),
        np.array([0.5, 1.0, 4.0]),
        LINE,
    ),
    "laplacian scale mixture": Case(
        scalar.LaplacianScaleMixture(),
        lambda y, x: stats.expon.pdf(y, 0, x),
        np.array([0.5, 1.0, 4.0]),
        np.r_[0, HALF_LINE],
    ),
    "vector gaussian": Case(
        scalar.VectorGaussian(COVARIANCE, MEAN),
        lambda y, x: stats.multivariate_normal(MEAN, COVARIANCE).pdf(y - x)[..., None],
        0.5 + np.r_[np.zeros((8, 2)), 2 * RING @ np.linalg.cholesky(COVARIANCE).T],
        np.stack(np.meshgrid(*[np.linspace(-7, 8, 76)] * 2), axis=-1).reshape(-1, 2),
    ),
}


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request):
    return request.param


def is_vector(case):
    return case.grid.ndim == 2


def density(case, x):
    return lambda y: case.likelihood(y, x)[..., 0] if is_vector(case) else case.likelihood(y, x)


def integrate(case, values):
    if is_vector(case):
        return values.sum() * 0.2**2
    return values.sum() if case.process.discrete else np.trapezoid(values, case.grid)


def draw(case, size, seed):
    rng = np.random.default_rng(seed)
    x = rng.choice(case.atoms, size)
    x = x + BLUR * rng.standard_normal(size) if case.offset else x
    return x, case.process.sample(x, rng)


def posterior_mean(case, y):
    evidence = sum(case.likelihood(y, x) for x in case.atoms)
    return sum(case.numerator(y, x) for x in case.atoms) / evidence


def identified(case, y):
    """The discrete inverse exponential family says nothing about a count of zero."""
    return y[y > 0] if isinstance(case.process, scalar.DiscreteInverseExponential) else y


def test_likelihoods_are_eigenfunctions(case):
    y = identified(case, draw(case, 100, seed=0)[1].astype(float))
    for x in case.atoms[[0, -1]]:
        expected = case.numerator(y, x)
        found = case.process.operator(density(case, x), y, case.grid)
        np.testing.assert_allclose(found, expected, atol=3e-3 * case.likelihood(y, x).max())


def test_the_dual_is_the_adjoint(case):
    def f(y):
        return (1 + y + y**2) * np.exp(-((y - 1) ** 2) / 6)

    process, grid, p = case.process, case.grid, density(case, case.atoms[-1])
    left = integrate(case, f(grid) * process.operator(p, grid, grid))
    right = integrate(case, process.dual(f, grid, grid) * p(grid))
    assert left == pytest.approx(right, rel=5e-3)


def test_samples_follow_the_likelihood(case):
    def f(y):
        return np.cos(y).prod(axis=-1) if is_vector(case) else np.cos(y / 2 + 0.5)

    seen = f(draw(case, 20_000, seed=1)[1])
    mixture = np.mean([density(case, x)(case.grid) for x in case.atoms], axis=0)
    expected = integrate(case, f(case.grid) * mixture)
    assert seen.mean() == pytest.approx(expected, abs=4 * seen.std() / np.sqrt(len(seen)))


@pytest.mark.parametrize("fit", [scalar.fit_prior_free, scalar.fit_bumps])
def test_estimates_converge_on_the_posterior_mean(case, fit):
    x, y = draw(case, 1000, seed=2)
    risk = np.mean((posterior_mean(case, y) - x) ** 2)
    y, samples = identified(case, y), draw(case, 50_000, seed=3)[1]
    few, many = (
        np.mean((fit(samples[:size], case.process)(y) - posterior_mean(case, y)) ** 2) / risk
        for size in (200, None)
    )
    assert many < min(few / 2, 0.05)


def test_the_variance_gives_intervals_that_cover_and_are_not_wide(case):
    x, y = draw(case, 2000, seed=6)
    estimator, x, y = scalar.fit_prior_free(y, case.process), x[:300], y[:300]
    variance = estimator.variance(y)
    assert variance.min() > 0
    assert np.mean((estimator(y) - x) ** 2 <= 1.96**2 * variance) > 0.85
    assert np.median(variance) < 3 * np.mean((posterior_mean(case, y) - x) ** 2)


@pytest.mark.parametrize("fit", [scalar.fit_prior_free, scalar.fit_bumps])
def test_updates_equal_one_fit_and_stay_finite(case, fit):
    y = draw(case, 600, seed=4)[1]
    stepwise = fit(y[:2], case.process).update(y[2:200]).update(y[:0]).update(y[200:])
    probes = case.grid[::7]
    expected = fit(y, case.process)(probes)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(stepwise(probes), expected, rtol=1e-4, atol=1e-4)


def test_repeating_the_operator_gives_the_second_moment(case):
    x, grid, process = case.atoms[-1], case.grid, case.process
    y = draw(case, 30, seed=5)[1].astype(float)
    y = y[y > 1] if isinstance(process, scalar.DiscreteInverseExponential) else y
    expected = x * case.numerator(y, x)
    if case.offset:
        # For a Gaussian blur, E[(X - x) X] follows from the derivative with respect to x.
        expected += BLUR**2 * (case.numerator(y, x + 1e-5) - case.numerator(y, x - 1e-5)) / 2e-5

    def once(t):
        values = process.operator(density(case, x), t, grid)
        return np.moveaxis(values, -1, 0) if is_vector(case) else values

    twice = process.operator(once, y, grid)
    twice = np.einsum("ini->ni", twice) if is_vector(case) else twice
    np.testing.assert_allclose(twice, expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize("size", [2, 40])
def test_few_or_equal_samples_give_finite_variances(case, size):
    y = draw(case, size, seed=7)[1]
    for samples in (y, y[[0] * size]):
        estimator = scalar.fit_prior_free(samples, case.process)
        assert np.isfinite(estimator.variance(case.grid[::97])).all()
