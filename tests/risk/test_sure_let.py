"""The SURE-LET solver, against closed forms and a search of the whole simplex."""

import itertools

import numpy as np
import pytest

from surenet.risk.sure_let import Quadratic, solve


def towards_the_input(variance):
    """From an estimate of zero to the pixels themselves, whose variance is this, in unit noise."""
    return Quadratic(np.array([[variance]]), np.array([variance]), np.array([1.0]))


@pytest.mark.parametrize("variance", [1.5, 4.0, 100.0])
def test_one_weight_is_wieners_gain(variance):
    assert solve(towards_the_input(variance))[0] == pytest.approx(1 - 1 / variance, abs=1e-4)


@pytest.mark.parametrize(("variance", "weight"), [(0.9, 0), (1.2, 0), (2.5, 0.5)])
def test_noise_that_may_be_stronger_than_stated_is_not_put_back(variance, weight):
    assert solve(towards_the_input(variance), (0.8, 1.25))[0] == pytest.approx(weight, abs=1e-4)


@pytest.mark.parametrize(("variance", "weight"), [(2.0, 0.4), (0.5, 1.0)])
def test_smoothing_is_judged_at_the_least_noise(variance, weight):
    to_zero = Quadratic(np.array([[variance]]), np.array([0.0]), np.array([-1.0]))
    assert solve(to_zero, (0.8, 1.25))[0] == pytest.approx(weight, abs=1e-4)


@pytest.mark.parametrize("levels", [(1, 1), (0.8, 1.25)])
@pytest.mark.parametrize("seed", range(12))
def test_no_point_of_the_simplex_gains_more_at_its_worst_level(seed, levels):
    rng = np.random.default_rng(seed)
    changes, covariance = rng.normal(size=(3, 6)), rng.normal(0, 4, 3)
    gram = changes @ changes.T
    risk = Quadratic(gram, gram @ rng.uniform(-0.3, 0.8, 3) + covariance, covariance)

    def worst_gain(w):
        square = np.einsum("...j,jk,...k", w, gram, w)
        return np.min([2 * w @ (risk.residual - c * covariance) - square for c in levels], 0)

    grid = np.array([w for w in itertools.product(range(31), repeat=3) if sum(w) <= 30]) / 30
    weights = solve(risk, levels)
    assert weights.min() >= 0 and weights.sum() <= 1 + 1e-9
    assert worst_gain(weights) >= worst_gain(grid).max() - 3e-3
    assert risk.gain(weights, levels) == pytest.approx(worst_gain(weights))


def test_twins_a_candidate_that_changes_nothing_and_overflow_do_no_harm():
    gram = np.array([[4.0, 4, 0], [4, 4, 0], [0, 0, 0]])
    weights = solve(Quadratic(gram, np.array([2.0, 2, 0]), np.zeros(3)))
    assert weights[:2].sum() == pytest.approx(0.5, abs=1e-4) and weights[2] < 1e-6
    assert not solve(Quadratic(gram, np.array([np.inf, 2, 0]), np.zeros(3))).any()


def test_without_evidence_a_band_takes_the_weights_that_it_leans_to():
    empty = Quadratic(np.zeros((2, 2)), np.zeros(2), np.zeros(2))
    np.testing.assert_allclose(solve(empty.leaning(np.array([0.2, 0.7]), 5)), [0.2, 0.7], atol=1e-3)


def test_leaning_counts_the_leaders_weight_too():
    """The least of ``10 w^2 + 5 (w - 1)^2 + 5 (1 - w)^2``."""
    risk = Quadratic(np.array([[10.0]]), np.zeros(1), np.zeros(1))
    assert solve(risk.leaning(np.ones(1), 5))[0] == pytest.approx(0.5, abs=1e-4)
