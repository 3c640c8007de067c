"""What every estimator promises, and the errors for bad input."""

import pickle

import numpy as np
import pytest
import torch
from scipy import stats

from surenet import scalar
from surenet.errors import InputError

FITS = {
    "soft": scalar.fit_soft_threshold,
    "prior-free": lambda y, sigma: scalar.fit_prior_free(y, scalar.Gaussian(sigma)),
    "histogram": lambda y, sigma: scalar.fit_prior_free(y, scalar.Gaussian(sigma), "histogram"),
    "kernel": lambda y, sigma: scalar.fit_prior_free(y, scalar.Gaussian(sigma), "kernel"),
    "bumps": lambda y, sigma: scalar.fit_bumps(y, scalar.Gaussian(sigma)),
    "sparse-em": scalar.fit_sparse_em,
    "published": lambda y, sigma: scalar.fit_sparse_em(y, sigma, "published"),
}
ONES = np.ones(10)


@pytest.fixture(params=FITS.values(), ids=FITS)
def fit(request):
    return request.param


def heavy_tailed(size, seed=0):
    rng = np.random.default_rng(seed)
    x = 0.5 * rng.standard_t(3, size)
    return x, x + rng.standard_normal(size)


def test_containers_shapes_and_types_are_kept(fit):
    y = heavy_tailed((4, 5, 6))[1]
    estimator = fit(y, 1)
    expected = estimator(y.ravel()).reshape(y.shape)
    tensor = torch.tensor(y, requires_grad=True)
    torch.testing.assert_close(fit(tensor, 1)(tensor), torch.tensor(expected))
    assert estimator(tensor.half()).dtype == torch.float16
    assert estimator(y.astype(np.float32)).dtype == np.float32
    assert estimator(np.arange(3)).dtype == np.float64
    assert estimator(y[0, 0, 0]) == expected[0, 0, 0]
    assert estimator(np.zeros((0, 3))).shape == (0, 3)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator))(y), expected)


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**20])
def test_units_do_not_matter(fit, scale):
    y = heavy_tailed(500)[1]
    np.testing.assert_allclose(fit(scale * y, scale)(scale * y) / scale, fit(y, 1)(y), atol=1e-5)


@pytest.mark.parametrize(
    "y",
    [
        np.zeros(64),
        np.random.default_rng(0).normal(size=64),
        np.r_[heavy_tailed(300)[1], 1e6, -1e6],
    ],
    ids=["zeros", "noise", "outliers"],
)
def test_estimates_stay_near_the_identity_in_empty_places(fit, y):
    far = np.geomspace(100, 1e15, 27)
    probes = np.r_[-far, np.linspace(-20, 20, 201), far, 1e6]
    shift = np.abs(fit(y, 1)(probes) - probes)
    assert shift.max() < 6
    if fit is not scalar.fit_soft_threshold:
        assert shift[np.abs(probes) >= 100].max() < 1
        assert shift[np.abs(probes) >= 1e7].max() == 0


def test_a_few_hundred_samples_are_enough_to_gain(fit):
    errors = []
    for seed in range(5):
        x, y = heavy_tailed(300, seed)
        errors.append(np.mean((fit(y, 1)(y) - x) ** 2))
    assert np.mean(errors) < 0.55


@pytest.mark.parametrize(
    ("y", "sigma", "cause"),
    [
        ([1, np.nan, 2], 1, "NaN"),
        ([1, np.inf, 2], 1, "infinity"),
        ([], 1, "too few"),
        ([1.0], 1, "too few"),
        ([1j, 2], 1, "real numbers"),
        ([[1, 2], [3]], 1, "unequal"),
        (ONES, 0, "sigma"),
        (ONES, np.nan, "sigma"),
        (ONES, None, "sigma"),
    ],
)
def test_bad_samples_are_named(fit, y, sigma, cause):
    with pytest.raises(InputError, match=cause):
        fit(y, sigma)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: scalar.fit_prior_free([1, -1], scalar.Poisson()), "outside the support"),
        (lambda: scalar.fit_bumps([1, 1.5], scalar.Poisson()), "whole numbers"),
        (lambda: scalar.fit_prior_free([1, 2], scalar.Poisson())([-3]), "outside the support"),
        (lambda: scalar.fit_bumps([1, -2], scalar.LaplacianScaleMixture()), "outside the support"),
        (lambda: scalar.fit_prior_free([0, 2], scalar.Discrete(np.eye(2))), "outside the support"),
        (lambda: scalar.Poisson().sample([-1.0]), "hidden value"),
        (lambda: scalar.Discrete(np.eye(2)).sample([0.5]), "hidden value"),
        (lambda: scalar.Discrete(np.full((2, 2), 0.5)), "singular"),
        (lambda: scalar.Discrete([[0.9, 0.1], [0.3, 0.7]]), "sum to 1"),
        (lambda: scalar.Discrete(np.eye(2), [1, 1]), "distinct"),
        (lambda: scalar.VectorGaussian(np.ones((2, 2))), "singular"),
        (lambda: scalar.VectorGaussian([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: scalar.fit_prior_free(ONES, scalar.VectorGaussian(np.eye(2))), "last axis"),
        (lambda: scalar.CompoundPoisson(1, stats.cauchy()), "finite variance"),
        (lambda: scalar.Additive(lambda w: np.sinc(w / np.pi), None, 1), "zeros"),
        (lambda: scalar.ContinuousExponential(np.zeros_like, np.square), "monotone"),
        (lambda: scalar.DiscreteExponential(np.zeros_like).sample([1.5]), "finite total"),
        (lambda: scalar.Cauchy(1).operator(np.cos, ONES), "grid"),
        (lambda: scalar.fit_prior_free(ONES, scalar.Poisson(), "spline"), "histogram or kernel"),
        (lambda: scalar.fit_prior_free(ONES, 1.0), "not a process"),
        (lambda: scalar.fit_prior_free(ONES, scalar.Poisson()).moment(ONES, 0), "order"),
        (lambda: scalar.fit_bumps(ONES, scalar.Gaussian(1), 0), "count"),
        (lambda: scalar.fit_bumps(ONES, scalar.Gaussian(1), 15), "too few"),
        (lambda: scalar.fit_linear(ONES, scalar.Gaussian(1), np.sin), "list of functions"),
        (lambda: scalar.fit_sparse_em(ONES, 1, "horseshoe"), "variant"),
        (lambda: scalar.fit_sparse_em(ONES, 1, bandwidth=100), "bandwidth"),
        (lambda: scalar.fit_sparse_em(ONES, 1)([np.nan]), "NaN"),
    ],
)
def test_mistakes_are_named_in_one_line(call, cause):
    with pytest.raises(InputError, match=cause) as error:
        call()
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("seed", range(4))
def test_the_soft_threshold_minimises_sure(seed):
    y = np.round(2 * heavy_tailed(200, seed)[1], 1)

    def sure(threshold):
        return np.sum(np.minimum(y**2, threshold**2) - 2 * 4 * (np.abs(y) <= threshold))

    estimator = scalar.fit_soft_threshold(y, 2)
    candidates = np.linspace(0, 2 * np.sqrt(2 * np.log(200)), 1000)
    assert sure(estimator.threshold) <= min(map(sure, candidates))
    expected = np.sign(y) * np.maximum(np.abs(y) - estimator.threshold, 0)
    np.testing.assert_allclose(estimator(y), expected)
