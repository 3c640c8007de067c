"""Speckle and Rician noise, against SciPy's distributions and the true image."""

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

import surenet
from surenet.estimation.one_value import fit_strength
from surenet.noise import Rician, Speckle, parse
from surenet.transforms.borders import local_mean
from surenet.utils.seeds import seeded

LAWS = [
    (Speckle(1), 50, stats.gamma(1, scale=50)),
    (Speckle(4.5), 9, stats.gamma(4.5, scale=2)),
    (Rician(8), 4, stats.rice(0.5, scale=8)),
    (Rician(8), 20, stats.rice(2.5, scale=8)),
    (Rician(8), 160, stats.rice(20, scale=8)),
]


def flat(level, side=1):
    return torch.full((1, 1, side, side), float(level), dtype=torch.float64)


@pytest.mark.parametrize(("noise", "level", "law"), LAWS)
def test_samples_and_variances_follow_the_law(noise, level, law):
    assert stats.kstest(noise.sample(flat(level, 60), seeded(0)).flatten(), law.cdf).pvalue > 0.01
    assert noise.variance(flat(level)).item() == pytest.approx(law.var(), rel=1e-3)
    assert parse(str(noise)) == noise


@pytest.mark.parametrize(("noise", "level", "law"), LAWS)
def test_the_stabilised_mean_is_restored_to_the_signal(noise, level, law):
    quantiles = torch.tensor(law.ppf((np.arange(2000) + 0.5) / 2000)).view(1, 1, 1, -1)
    stable = noise.stabilise(quantiles)
    mean = flat(stable.mean().item())
    assert noise.restore(mean).item() == pytest.approx(level, rel=0.01)
    assert noise.stabilised().variance(mean).item() == pytest.approx(stable.var().item(), rel=0.01)


def test_speckle_splits_into_independent_halves_of_half_the_looks():
    noisy = Speckle(4).sample(flat(10, 100), seeded(0))
    change = Speckle(4).split(noisy, seeded(1))
    first, second = (noisy + change).flatten(), (noisy - change).flatten()
    assert stats.kstest(first, stats.gamma(2, scale=5).cdf).pvalue > 0.01
    assert abs(stats.spearmanr(first, second).statistic) < 0.03


@pytest.mark.parametrize("noise", [Speckle(1), Speckle(8), Rician(5), Rician(40)], ids=str)
def test_the_value_is_found_from_the_kind(noise, photo):
    clean = np.pad(ndimage.gaussian_filter(photo[:128, :128], 1), 16)
    noisy = noise.sample(torch.tensor(clean + 1)[None, None], seeded(0))
    assert fit_strength(noisy, noise.kind).noise.parameters() == pytest.approx(
        noise.parameters(), rel=0.1
    )


def test_decibels_are_refused_as_speckle(rng):
    with pytest.raises(surenet.InputError, match="undo any logarithm"):
        fit_strength(torch.tensor(rng.normal(-12, 3, (1, 1, 64, 64))), "speckle")


def test_speckle_is_removed_better_than_by_a_blur_and_the_mean_stays(photo, rng):
    clean = 1 + photo[:128, :128] ** 2 / 255
    noisy = clean * rng.gamma(4, 1 / 4, clean.shape)
    noisy[5, 5] = 0
    result = surenet.denoise(noisy, noise=Speckle(4), model="fast")
    blurs = [np.std(ndimage.gaussian_filter(noisy, width) - clean) for width in (1, 1.5, 2, 3)]
    assert np.std(result - clean) < min(blurs)
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.02)


def test_the_lift_of_rician_noise_is_taken_off(rng):
    clean = np.repeat([0.0, 20, 100], 48) * np.ones((96, 1))
    noisy = np.hypot(rng.normal(clean, 20), rng.normal(0, 20, clean.shape))
    result = surenet.denoise(noisy, noise="rician:sigma=20", model="fast")
    empty, dim, bright = (result[:, start : start + 32].mean() for start in (8, 56, 104))
    assert empty < 8  # The input has 25, 31 and 102.
    assert (dim, bright) == pytest.approx((20, 100), abs=1.5)


@pytest.mark.parametrize("noise", [Speckle(2), Rician(30)], ids=str)
def test_sure_is_near_the_true_error(noise):
    clean = torch.linspace(60, 120, 24, dtype=torch.float64).expand(400, 1, 24, 24)
    noisy = noise.sample(clean, seeded(0))

    def function(y):
        return noise.restore(local_mean(noise.stabilise(y), 2))

    true = (function(noisy) - clean).square().mean().item()
    before = noise.squared_error(noisy, function(noisy)).mean().item()
    assert before == pytest.approx((noisy - clean).square().mean().item(), rel=0.03)
    assert surenet.sure(function, noisy, noise).mean().item() == pytest.approx(true, rel=0.2)
