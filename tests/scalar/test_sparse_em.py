import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from surenet import scalar
from surenet.scalar.slabs import laplace_slab, normal_slab


def sparse(rng, length, count, size):
    x = np.r_[np.full(count, size), np.zeros(length - count)]
    return x, x + rng.standard_normal(length)


def test_the_published_variant_is_the_unbinned_em():
    y = sparse(np.random.default_rng(0), 300, 60, 5.0)[1]
    bandwidth = 1.06 * y.std() * len(y) ** -0.2
    kernel = stats.norm.pdf(y[:, None], y, bandwidth)
    fraction, p = 0.5, np.zeros(len(y))
    for _ in range(500):
        g = kernel @ (1 - p) / (1 - p).sum()
        p = fraction * stats.norm.pdf(y) / (fraction * stats.norm.pdf(y) + (1 - fraction) * g)
        fraction = p.mean()
    score = (kernel * (y - y[:, None]) / bandwidth**2) @ (1 - p) / (kernel @ (1 - p))
    fit = scalar.fit_sparse_em(y, 1, "published")
    assert fit.converged and fit.null_fraction == pytest.approx(fraction, abs=0.005)
    np.testing.assert_allclose(fit.null_probability(y), p, atol=0.02)
    np.testing.assert_allclose(fit(y), (1 - p) * (y + score), atol=0.05)


def test_no_mixing_is_tweedies_formula_on_a_kernel_estimate():
    y = sparse(np.random.default_rng(0), 300, 60, 5.0)[1]
    log_density = stats.gaussian_kde(y, 0.6 / y.std(ddof=1)).logpdf
    fit = scalar.fit_sparse_em(y, 1, "no-mixing", bandwidth=0.6)
    score = (log_density(y + 1e-4) - log_density(y - 1e-4)) / 2e-4
    np.testing.assert_allclose(fit(y), y + score, atol=0.03)
    assert fit.null_fraction == 0 and not fit.null_probability(y).any()


@pytest.mark.parametrize(
    ("slab", "variant", "prior"),
    [(normal_slab, "normal", stats.norm(0, 3)), (laplace_slab, "laplace", stats.laplace(0, 3))],
)
def test_parametric_slabs_against_quadrature(slab, variant, prior):
    rng, z, x = np.random.default_rng(0), np.linspace(-8, 8, 17), np.linspace(-20, 20, 8001)
    joint = stats.norm.pdf(z[:, None] - x) * prior.pdf(x) * 0.005
    marginal, null = joint.sum(axis=1), stats.norm.pdf(z)
    expected = np.log(marginal / null), joint @ x / marginal
    np.testing.assert_allclose(slab(z, 3), expected, atol=1e-4)

    hidden = prior.rvs(50_000, random_state=rng) * (rng.random(50_000) < 0.3)
    fit = scalar.fit_sparse_em(2 * rng.normal(hidden), 2, variant)
    evidence = 0.7 * null + 0.3 * marginal
    assert fit.converged and fit.null_fraction == pytest.approx(0.7, abs=0.02)
    np.testing.assert_allclose(fit(2 * z) / 2, 0.3 * joint @ x / evidence, atol=0.05)
    np.testing.assert_allclose(fit.null_probability(2 * z), 0.7 * null / evidence, atol=0.02)
    assert np.isfinite(scalar.fit_sparse_em([0, 1, 1e6], 1, variant)([0, 1e6, 1e200])).all()


@pytest.mark.parametrize("length", [500, 20_000])
def test_pure_noise_is_found_to_be_all_zeros(length):
    rng = np.random.default_rng(0)
    for _ in range(20):
        y = rng.standard_normal(length)
        fit = scalar.fit_sparse_em(y, 1)
        assert fit.converged and fit.null_fraction >= 0.95
        assert np.mean(fit(y) ** 2) < 0.05
    assert scalar.fit_sparse_em(y, 1, "published").null_fraction < 0.9


@pytest.mark.parametrize("count", [0, 500, 2500, 4500, 5000])
def test_the_fraction_and_the_probabilities_match_the_truth(count):
    y = sparse(np.random.default_rng(0), 5000, count, 4.0)[1]
    fit, fraction = scalar.fit_sparse_em(y, 1), 1 - count / 5000
    null = fraction * stats.norm.pdf(y)
    truth = null / (null + (1 - fraction) * stats.norm.pdf(y - 4))
    assert fit.null_fraction == pytest.approx(fraction, abs=0.02)
    assert np.abs(fit.null_probability(y) - truth).mean() < 0.02


def test_johnstone_and_silverman_designs():
    rng, total = np.random.default_rng(0), 0
    for count in (5, 50, 500):
        for size in (3.0, 4.0, 5.0, 7.0):
            for _ in range(10):
                x, y = sparse(rng, 1000, count, size)
                total += np.sum((scalar.fit_sparse_em(y, 1)(y) - x) ** 2) / 10
    assert total < 1500


def test_stopping_early_is_reported():
    fit = scalar.fit_sparse_em(
        sparse(np.random.default_rng(0), 500, 250, 3)[1], 1, max_iterations=2
    )
    assert (fit.converged, fit.iterations) == (False, 2)


def test_shrinkage_helps_the_discriminant_example():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "discriminant.py")
    rates = example["error_rates"]()
    assert rates["guarded"] < rates["raw"] / 2
