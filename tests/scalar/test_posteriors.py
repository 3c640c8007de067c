"""Small samples against James and Stein, and quantiles, sign rates and draws against the truth."""

import numpy as np
import pytest
import torch
from scipy import stats

from surenet import scalar
from surenet.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
LEVELS = np.array([0.025, 0.25, 0.5, 0.9])


def james_stein(y, variance):
    spread = np.sum((y - y.mean()) ** 2)
    return y.mean() + max(0, 1 - (len(y) - 3) * variance / spread) * (y - y.mean())


def normal(rng, size):
    x = rng.normal(2, 0.5, size)
    y = rng.normal(x)
    return x, scalar.fit_prior_free(y, scalar.Gaussian(1)), y, james_stein(y, 1)


def rates(rng, size):
    x = rng.gamma(50, 0.2, size)
    y = rng.poisson(x)
    return x, scalar.fit_rates(y, 1), y, james_stein(y, y.mean())


def batters(rng, size):
    x = rng.beta(60, 160, size)
    y = rng.binomial(45, x)
    mean = y.mean() / 45
    return x, scalar.fit_proportions(y, 45), y, james_stein(y / 45, mean * (1 - mean) / 45)


@pytest.mark.parametrize("size", [10, 50])
@pytest.mark.parametrize("trial", [normal, rates, batters])
def test_a_few_samples_are_shrunk_as_james_and_stein_do_and_covered(trial, size, rng):
    ours, theirs, covered = 0, 0, []
    for _ in range(20):
        x, fit, y, stein = trial(rng, size)
        ours, theirs = ours + np.sum((fit(y) - x) ** 2), theirs + np.sum((stein - x) ** 2)
        low, high = fit.quantile(y, [0.05, 0.95])
        covered.append((low < x) & (x < high))
    assert ours < 1.3 * theirs
    assert 0.84 < np.mean(covered) < 0.99


def test_quantiles_of_rates_are_those_of_the_conjugate_posterior(rng):
    x, exposures = rng.gamma(2, 0.5, 3000), rng.uniform(0.2, 5, 3000)
    y = rng.poisson(x * exposures)
    found = scalar.fit_rates(y, exposures).quantile(y, exposures, LEVELS)
    levels = stats.gamma(2 + y, scale=1 / (2 + exposures)).cdf(found)
    assert found.min() > 0
    assert np.abs(levels - LEVELS[:, None]).mean() < 0.03
    np.testing.assert_allclose(np.mean(x < found, axis=1), LEVELS, atol=0.025)


@pytest.mark.parametrize(
    ("process", "prior"),
    [
        (scalar.Laplacian(1), stats.t(4)),
        (scalar.Uniform(1), stats.norm()),
        (scalar.GaussianScaleMixture(), stats.gamma(3)),
        (scalar.DiscreteInverseExponential(np.zeros_like), stats.uniform(1.1, 1)),
    ],
)
def test_quantiles_cover(process, prior, rng):
    x = prior.rvs(2000, random_state=rng)
    y = process.sample(x, rng)
    low, high = scalar.fit_prior_free(y, process).quantile(y, [0.05, 0.95])
    assert 0.8 < np.mean((low < x) & (x < high)) < 0.97


@pytest.mark.parametrize("variant", ["guarded", "normal"])
def test_a_point_mass_and_a_normal_slab_against_the_closed_form(variant, rng):
    x = rng.normal(0, 6, 4000) * (rng.random(4000) < 0.3)
    y, probes = rng.normal(x, 2), np.array([-9, -3, 0.5, 5, 12])
    fit = scalar.fit_sparse_em(y, 2, variant)
    null = 0.7 * stats.norm.pdf(probes, 0, 2)
    null /= null + 0.3 * stats.norm.pdf(probes, 0, 40**0.5)
    slab = stats.norm(0.9 * probes, 3.6**0.5)
    wrong = null + (1 - null) * np.minimum(slab.cdf(0), slab.sf(0))
    np.testing.assert_allclose(fit.false_sign_rate(probes), wrong, atol=0.04)
    upper = slab.isf(0.5 / (1 - null))[-2:]
    np.testing.assert_allclose(fit.quantile(probes[-2:], 0.5), upper, atol=0.3)
    assert fit.quantile(0.5, 0.5) == 0

    draws = fit.sample(probes, 20_000, rng=1)
    np.testing.assert_allclose(draws.mean(axis=0), fit(probes), atol=0.06)
    np.testing.assert_allclose(draws.var(axis=0), fit.variance(probes), rtol=0.1)
    np.testing.assert_allclose(np.mean(draws == 0, axis=0), fit.null_probability(probes), atol=0.01)

    rate = fit.false_sign_rate(y)
    called = rate < 0.2
    assert np.mean(x[called] * y[called] <= 0) == pytest.approx(rate[called].mean(), abs=0.02)


def test_a_laplace_slab_draws_around_its_mean(rng):
    y = rng.normal(rng.laplace(0, 2, 500) * (rng.random(500) < 0.5))
    fit = scalar.fit_sparse_em(y, 1, "laplace")
    np.testing.assert_allclose(fit.sample(y[:9], 20_000, rng=0).mean(0), fit(y[:9]), atol=0.03)


def test_a_channel_draws_its_own_values(rng):
    channel = scalar.Discrete([[0.75, 0.25], [0.25, 0.75]], [4, -1])
    y = channel.sample(rng.choice([4, -1], 5000), rng)
    fit = scalar.fit_prior_free(y, channel)
    np.testing.assert_array_equal(fit.quantile([0, 1], [0.1, 0.5]), [[-1, -1], [4, -1]])
    np.testing.assert_allclose(fit.false_sign_rate([0, 1]), 0.25, atol=0.04)
    assert set(fit.sample([0], 100, rng=0).flat) == {4, -1}


def test_one_sigma_gives_one_fit_however_it_is_stated(rng):
    y = rng.normal(rng.normal(0, 2, 500) * (rng.random(500) < 0.5))
    for variant in "guarded", "published":
        one, each = (scalar.fit_sparse_em(y, sigma, variant) for sigma in (1, np.ones(500)))
        np.testing.assert_array_equal(
            one.null_probability(y), each.null_probability(y, np.ones(500))
        )
    nearly = scalar.fit_sparse_em(y, rng.uniform(0.999, 1.001, 500))
    assert nearly.null_fraction == pytest.approx(scalar.fit_sparse_em(y, 1).null_fraction, abs=0.03)


def test_the_bandwidth_bounds_how_sharp_the_slab_is(rng):
    y = rng.normal(6.0 * (rng.random(500) < 0.5))
    assert scalar.fit_sparse_em(y, 1).variance(6) < 0.2
    assert scalar.fit_sparse_em(y, 1, bandwidth=1).variance(6) > 0.45


def test_shapes_containers_seeds_and_far_samples(rng):
    y = torch.tensor(rng.normal(0, 2, (6, 5)), dtype=torch.float32)
    for fit in scalar.fit_sparse_em(y, 1), scalar.fit_prior_free(y, scalar.Gaussian(1)):
        assert fit.quantile(y, 0.5).shape == fit.false_sign_rate(y).shape == (6, 5)
        assert fit.quantile(y[:0], LEVELS).shape == (4, 0, 5)
        assert fit.sample(y, count=3, rng=0).shape == (3, 6, 5)
        torch.testing.assert_close(fit.sample(y, 3, rng=0), fit.sample(y, 3, rng=0))
        np.testing.assert_allclose(fit.quantile([1e3, -1e18], 0.975), [1001.96, -1e18], atol=0.02)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda y: scalar.fit_rates(y, 2).quantile(y, 95), "between 0 and 1"),
        (lambda y: scalar.fit_rates(y, y + 1).quantile(y, 0.5), "had exposures"),
        (lambda y: scalar.fit_rates(y, 2).sample(y, 0), "count"),
        (lambda y: scalar.fit_sparse_em(y, 1, "published").quantile(y, 0.5), "no prior"),
        (
            lambda y: scalar.fit_prior_free(y, scalar.VectorGaussian(np.eye(2))).sample(y, 1),
            "no prior",
        ),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call(np.arange(12).reshape(6, 2))
