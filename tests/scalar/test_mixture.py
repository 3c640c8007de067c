"""Posteriors under the fitted prior, against those of conjugate and of two-point priors."""

import pickle

import numpy as np
import pytest
import torch
from scipy import special, stats

from surenet import scalar
from surenet.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

SIZED = {
    "rates": scalar.fit_rates,
    "proportions": scalar.fit_proportions,
    "sparse": scalar.fit_sparse_em,
}


def assert_near_bayes(x, estimate, variance, posterior, excess=0.03):
    assert np.mean((estimate - x) ** 2) < (1 + excess) * np.mean((posterior.mean() - x) ** 2)
    assert np.median(np.abs(variance / posterior.var() - 1)) < 0.15
    assert 0.92 < np.mean(np.abs(estimate - x) <= 1.96 * np.sqrt(variance)) < 0.98


@pytest.mark.parametrize(("shape", "scale"), [(24, 1), (3, 8), (500, 2), (1, 1)])
def test_counts_with_gamma_rates(rng, shape, scale):
    x = rng.gamma(shape, scale, 2000)
    y = rng.poisson(x)
    fit = scalar.fit_prior_free(y, scalar.Poisson())
    posterior = stats.gamma(shape + y, scale=scale / (1 + scale))
    assert_near_bayes(x, fit(y), fit.variance(y), posterior)
    np.testing.assert_allclose(fit.moment(y, 2) - fit(y) ** 2, fit.variance(y), rtol=1e-6)


def test_a_family_given_by_its_carrier_agrees_with_the_closed_form(rng):
    y, probes = rng.poisson(rng.gamma(24, 1, 2000)), np.arange(12, 40)
    family = scalar.DiscreteExponential(lambda n: -special.gammaln(n + 1))
    general, special_case = (scalar.fit_prior_free(y, p) for p in (family, scalar.Poisson()))
    np.testing.assert_allclose(general(probes), special_case(probes), rtol=0.02)


def test_many_distinct_samples_get_the_same_variances_from_a_table(rng):
    y = np.r_[rng.normal(0, 2, 5000), 40, 1e9]
    fit = scalar.fit_prior_free(y, scalar.Gaussian(1), "mixture")
    np.testing.assert_allclose(fit.variance(y)[-200:], fit.variance(y[-200:]), rtol=1e-3)
    np.testing.assert_allclose(fit(y[-2:]), y[-2:], atol=0.01)
    np.testing.assert_allclose(fit.variance(y[-2:]), 1, atol=0.01)


def test_an_update_changes_a_variance_that_was_already_asked_for(rng):
    y = rng.poisson(rng.gamma(24, 1, 500))
    fit = scalar.fit_prior_free(y[:20], scalar.Poisson(), "histogram")
    fit.variance(y)
    whole = scalar.fit_prior_free(y, scalar.Poisson(), "histogram")
    np.testing.assert_allclose(fit.update(y[20:]).variance(y), whole.variance(y))


def test_a_process_known_only_by_its_operator_still_has_a_variance(rng):
    class Own(scalar.Process):
        scale = 1.0

        def _draw(self, x, rng):
            return rng.normal(x)

        def _operator(self, density, y, grid):
            return scalar.Gaussian(1).operator(density, y)

        def _dual(self, f, y, grid):
            return scalar.Gaussian(1).dual(f, y)

    y = rng.normal(0, 2**0.5, 100_000)
    fit = scalar.fit_prior_free(y, Own())
    assert fit.variance(y).mean() == pytest.approx(0.5, abs=0.05)
    assert fit.moment(y, 2).mean() == pytest.approx(1, abs=0.1)
    with pytest.raises(InputError, match="no density 'mixture'"):
        scalar.fit_prior_free(y, Own(), "mixture")


@pytest.mark.parametrize("unit", [1, 1e5])
def test_exposures(rng, unit):
    x, exposures = rng.gamma(4, 0.5 / unit, 2000), unit * 10 ** rng.uniform(-1, 3, 2000)
    y = rng.poisson(x * exposures)
    fit, posterior = (
        scalar.fit_rates(y, exposures),
        stats.gamma(4 + y, 0, 1 / (2 * unit + exposures)),
    )
    assert_near_bayes(x, fit(y, exposures), fit.variance(y, exposures), posterior)


@pytest.mark.parametrize(("a", "b"), [(3, 9), (0.5, 0.5), (40, 1)])
def test_trials(rng, a, b):
    x, trials = rng.beta(a, b, 2000), rng.integers(1, 120, 2000)
    y = rng.binomial(trials, x)
    fit, posterior = scalar.fit_proportions(y, trials), stats.beta(a + y, b + trials - y)
    assert_near_bayes(x, fit(y, trials), fit.variance(y, trials), posterior)


@pytest.mark.parametrize("decades", [1, 4])
def test_standard_errors_come_within_8_percent_of_the_bayes_risk(rng, decades):
    x, errors = 4.0 * (rng.random(2000) < 0.1), 3 * 10 ** rng.uniform(-decades, 0, 2000)
    y = rng.normal(x, errors)
    null = special.expit(np.log(9) + (16 - 8 * y) / (2 * errors**2))
    fit = scalar.fit_sparse_em(y, errors)
    assert np.mean((fit(y, errors) - x) ** 2) < 1.08 * np.mean((4 * (1 - null) - x) ** 2)
    assert np.abs(fit.null_probability(y, errors) - null).mean() < 0.03
    assert fit.converged and fit.null_fraction == pytest.approx(0.9, abs=0.03)


def test_pure_noise_with_standard_errors_is_all_zeros(rng):
    errors = rng.uniform(1, 10, 1000)
    y = rng.normal(0, errors)
    fit = scalar.fit_sparse_em(y, errors)
    assert fit.null_fraction > 0.95 and np.mean(fit(y, errors) ** 2) < 0.1
    np.testing.assert_allclose(fit([200, -1e12], 2), [200, -1e12], atol=0.1)


def test_one_sigma_may_be_repeated_in_the_call(rng):
    y = rng.normal(0, 2, 50)
    fit = scalar.fit_sparse_em(y, 2)
    np.testing.assert_array_equal(fit(y, np.full(50, 2)), fit(y))


@pytest.mark.parametrize("fit", SIZED.values(), ids=SIZED)
def test_sizes_broadcast_and_containers_are_kept(fit, rng):
    y, sizes = rng.integers(0, 6, (20, 3)).astype("f4"), np.array([5, 9, 30])
    estimator = pickle.loads(pickle.dumps(fit(y, sizes)))
    expected = estimator(y.ravel(), np.tile(sizes, 20)).reshape(y.shape)
    torch.testing.assert_close(estimator(torch.tensor(y), sizes), torch.tensor(expected))
    assert estimator.variance(y[:0], sizes).shape == (0, 3)


@pytest.mark.parametrize("fit", SIZED.values(), ids=SIZED)
@pytest.mark.parametrize("y", [[0, 0], [7, 7], [0] * 99 + [7]])
def test_degenerate_samples_give_positive_variances(fit, y):
    sizes = np.full(len(y), 7)
    variance = fit(y, sizes).variance(np.arange(8), 7)
    assert np.isfinite(variance).all() and variance.min() > 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: scalar.fit_rates([1, 2], [1, 0]), "found 0 in the exposures"),
        (lambda: scalar.fit_rates([1, 2], [1, 2, 3]), "one for each sample"),
        (lambda: scalar.fit_rates([1, 2.5], 1), "raw counts"),
        (lambda: scalar.fit_rates([1], 1), "too few"),
        (lambda: scalar.fit_rates([1, 2], [1, 2])([1]), "had exposures"),
        (lambda: scalar.fit_proportions([1, 5], [4, 4]), "more successes than trials"),
        (lambda: scalar.fit_proportions([1, 2], 4.5), "trials are not all whole"),
        (lambda: scalar.fit_sparse_em([1, 2], [1, np.nan]), "NaN"),
        (lambda: scalar.fit_sparse_em([1, 2], [1, -1]), "-1 in the standard errors"),
        (lambda: scalar.fit_sparse_em([1, 2], [1, 2], "laplace"), "one sigma"),
        (lambda: scalar.fit_sparse_em([1, 2], 1, "normal")([1, 2], [1, 2]), "only for sigma = 1"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
