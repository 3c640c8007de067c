"""The nonparametric estimator and the dual fit, against closed forms and quadrature."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from surenet import scalar
from surenet.scalar.densities import adaptive_half_widths, match_mean
from surenet.scalar.tally import Tally

DENSITIES = ["histogram", "kernel", "local-exponential"]


def test_generalised_gaussian_prior_comes_close_to_the_posterior_mean():
    rng, process = np.random.default_rng(0), scalar.Gaussian(0.7)
    prior = stats.gennorm(0.5, scale=120**-0.5)
    x = prior.rvs(100_000, random_state=rng)
    y = process.sample(x, rng)
    atoms, grid = np.linspace(-40, 40, 4001), np.linspace(-35, 35, 701)
    masses = prior.cdf(atoms + 0.01) - prior.cdf(atoms - 0.01)
    joint = np.exp(-((grid[:, None] - atoms) ** 2) / 0.98) * masses
    best = np.mean((np.interp(y, grid, joint @ atoms / joint.sum(axis=1)) - x) ** 2)

    def loss(estimator):
        return 10 * np.log10(np.mean((estimator(y) - x) ** 2) / best)

    bumps = scalar.fit_bumps(y, process, 15)
    assert loss(bumps) < 0.05 < loss(scalar.fit_bumps(y, process, 3))
    assert bumps(0.0) == 0 and len(bumps.weights) == 15
    assert loss(scalar.fit_bumps(y, process)) < 0.05
    assert loss(scalar.fit_prior_free(y, process)) < 0.15
    assert scalar.fit_bumps(y[:100], process).count < scalar.fit_bumps(y, process).count


@pytest.mark.parametrize("density", DENSITIES)
def test_moments_of_a_normal_prior(density):
    y = np.random.default_rng(0).normal(5, 2**0.5, 400_000)
    estimator, probes = scalar.fit_prior_free(y, scalar.Gaussian(1), density), y[:2000]
    mean = 5 + (probes - 5) / 2
    assert np.abs(estimator(probes) - mean).mean() < 0.03
    assert estimator.variance(probes).mean() == pytest.approx(0.5, abs=0.03)
    assert np.median(np.abs(estimator.variance(probes) - 0.5)) < 0.15
    assert np.median(np.abs(estimator.moment(probes, 3) / (mean**3 + 1.5 * mean) - 1)) < 0.03


def test_moments_of_a_gamma_prior_from_counts():
    rng, n = np.random.default_rng(0), np.arange(4)
    estimator = scalar.fit_prior_free(rng.poisson(rng.gamma(2, 1, 2 * 10**6)), scalar.Poisson())
    np.testing.assert_allclose(estimator(n), (n + 2) / 2, rtol=0.02)
    np.testing.assert_allclose(estimator.variance(n), (n + 2) / 4, rtol=0.1)


def test_the_plain_histogram_is_robbins_formula():
    y = np.repeat(np.arange(4), [5000, 1000, 3000, 500])
    estimator = scalar.fit_prior_free(y, scalar.Poisson(), monotone=False)
    np.testing.assert_allclose(estimator(np.arange(3)), [0.2, 6, 0.5], rtol=1e-3)
    assert (np.diff(scalar.fit_prior_free(y, scalar.Poisson())(np.arange(20))) >= 0).all()


@pytest.mark.parametrize("fit", [scalar.fit_prior_free, scalar.fit_bumps])
def test_counts_far_from_the_others_are_left_alone(fit):
    y = np.r_[np.random.default_rng(0).poisson(2, 1000), 5000]
    probes = np.array([300, 4999, 5000, 10**7])
    np.testing.assert_allclose(fit(y, scalar.Poisson())(probes), probes, atol=2)


@pytest.mark.parametrize("fit", [scalar.fit_prior_free, scalar.fit_bumps])
def test_a_family_with_a_largest_count(fit):
    rng, odds = np.random.default_rng(0), np.array([0.3, 1.0])
    process = scalar.DiscreteExponential(lambda n: np.log(special.comb(6, n)), largest=6)
    estimate = fit(process.sample(rng.choice(odds, 50_000), rng), process)(np.arange(7))
    joint = stats.binom.pmf(np.arange(7)[:, None], 6, odds / (1 + odds))
    np.testing.assert_allclose(estimate, joint @ odds / joint.sum(axis=1), atol=0.1)


@pytest.mark.parametrize("fit", [scalar.fit_prior_free, scalar.fit_bumps])
def test_a_density_that_is_positive_at_the_end_of_its_support(fit):
    rng = np.random.default_rng(0)
    y = rng.exponential(1 / rng.gamma(4, 1, 100_000))
    process = scalar.ContinuousExponential(np.zeros_like, np.negative, (0, np.inf))
    assert np.median(np.abs(fit(y, process)(y) * (1 + y) / 5 - 1)) < 0.1


def test_a_rising_statistic_on_the_negative_half_line():
    process = scalar.ContinuousInverseExponential(np.zeros_like, np.positive, (-np.inf, 0))
    y, grid = np.array([-3.0, -0.5]), np.linspace(-60, 0, 601)
    np.testing.assert_allclose(process.unbiased(y), -y, rtol=1e-6)
    found = process.operator(lambda t: np.exp(t / 2), y, grid)
    np.testing.assert_allclose(found, 2 * np.exp(y / 2), rtol=1e-6)


def test_vectors_with_a_normal_prior_get_the_wiener_filter():
    rng = np.random.default_rng(0)
    signal, noise = np.array([[2, -1], [-1, 1.0]]), np.array([[1, 0.5], [0.5, 1.0]])
    process = scalar.VectorGaussian(noise)
    y = process.sample(rng.multivariate_normal([0, 0], signal, 20_000), rng)
    wiener, probes = signal @ np.linalg.inv(signal + noise), y[:200]
    basis = [lambda t, m=m: t @ m.T for m in np.eye(4).reshape(4, 2, 2)]
    weights = scalar.fit_linear(y, process, basis).weights
    np.testing.assert_allclose(weights, wiener.ravel(), atol=0.02)
    kernel = scalar.fit_prior_free(y, process)
    for estimator in (kernel, scalar.fit_bumps(y, process, 3)):
        assert np.mean((estimator(probes) - probes @ wiener.T) ** 2) < 0.04
    np.testing.assert_allclose(kernel.variance(probes).mean(0), np.diag(wiener @ noise), atol=0.1)


def test_a_line_in_gaussian_noise_is_the_james_stein_estimate():
    y = np.random.default_rng(0).normal(0, 3, 500)
    estimator = scalar.fit_linear(y[:100], scalar.Gaussian(2), [lambda t: t]).update(y[100:])
    np.testing.assert_allclose(estimator(y), (1 - 4 / np.mean(y**2)) * y)


@pytest.mark.parametrize(
    "process",
    [
        scalar.Poisson(),
        scalar.Laplacian(1),
        scalar.Uniform(2),
        scalar.LaplacianScaleMixture(),
        scalar.GaussianScaleMixture(),
    ],
)
def test_the_dual_fit_agrees_with_regression_on_the_hidden_values(process):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, 20_000)
    y = process.sample(x, rng)
    basis = [np.ones_like, lambda t: np.tanh(np.abs(t) / 4)]
    features = np.stack([function(1.0 * y) for function in basis], axis=-1)
    supervised = features @ np.linalg.lstsq(features, x)[0]
    estimator = scalar.fit_linear(y[:5000], process, basis).update(y[5000:])
    assert np.mean((estimator(y) - supervised) ** 2) < 0.01


@pytest.mark.parametrize("rate", [-8.0, -0.5, 0.0, 3.0])
def test_matching_the_mean_recovers_the_exponential(rate):
    total, moment = (
        integrate.quad(lambda t, k=k: t**k * np.exp(rate * t), -1, 1)[0] for k in (0, 1)
    )
    found = match_mean(np.array([moment / total]), np.zeros((1, 1)))
    np.testing.assert_allclose(np.ravel(found), [rate, np.log(total)], atol=1e-6)


def test_adaptive_bins_keep_count_times_squared_width_constant():
    y, tally = np.random.default_rng(0).laplace(size=20_000), Tally(1 / 32)
    tally.add(y)
    half = adaptive_half_widths(tally, 1000, np.full(len(tally.values), 20.0))
    counts = (np.abs(y - tally.values[:, None]) < half[:, None]).sum(axis=1)
    np.testing.assert_allclose(counts * half**2, 1000, rtol=0.1)
