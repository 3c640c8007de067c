"""Noise models, and every method under every model."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

import surenet
from surenet import noise as models
from surenet.transforms import make_transform, to_opponent

MODELS = [
    models.Gaussian(20),
    models.Gaussian((10, 20, 30)),
    models.Poisson(4),
    models.PoissonGaussian(3, -10, 8),
    models.VarianceMap(np.linspace(25, 900, 96)[:, None] * np.ones(96)),
    models.Correlated(15, width=1, tail=0.5, aspect=2, white=0.1, rows=0.1, columns=0.05),
    models.CorrelatedPoissonGaussian(1, read=8, width=(0.7, 2, 2), white=0.05, opponent=(2, 1, 1)),
    models.Correlated(12, opponent=(2, 1, 1), subbands=[1, 0.8, 0.5, 1.6, 1.5, 1.3, *[1.9] * 6]),
    models.PerChannel([models.Gaussian(20), models.Poisson(3), models.Gaussian(15)]),
]
each_model = pytest.mark.parametrize("noise", MODELS, ids=lambda noise: noise.kind)


def draw(noise, clean):
    return noise.sample(clean, torch.Generator().manual_seed(7))


@each_model
def test_samples_have_the_stated_variance_and_subband_deviations(noise):
    clean = torch.full((60, 3, 96, 96), 120.0)
    noisy = draw(noise, clean)
    variances = [x.mean((0, 2, 3)) for x in ((noisy - clean) ** 2, noise.variance(clean))]
    torch.testing.assert_close(*variances, rtol=0.04, atol=0)
    both = noise.standardise(noisy), noise.standardise(clean)
    stable, variance = both[0].pixels - both[1].pixels, both[1].deviation.variance
    stable = stable if variance is None else stable / variance.sqrt()
    transform = make_transform("dwt", "haar", 3)
    for color in False, True:
        _, details = transform.analyse(to_opponent(stable) if color else stable)
        measured = torch.stack([level.square().mean((0, 3, 4)).sqrt() for level in details], 1)
        profile = noise.profile(transform, 3, color)
        expected = torch.ones_like(measured) if profile is None else profile.float()
        torch.testing.assert_close(measured, expected, rtol=0.06, atol=0)


@pytest.mark.parametrize("noise", [m for m in MODELS if m.kind != "variance-map"], ids=str)
def test_the_text_form_round_trips(noise):
    assert models.parse(str(noise)) == noise


def test_width_is_the_deviation_of_a_gaussian_blur(rng):
    blurred = ndimage.gaussian_filter(rng.normal(size=(512, 512)), 1.5)
    ours = draw(models.Correlated(1, width=1.5), torch.zeros(1, 1, 512, 512))[0, 0].numpy()
    lagged = [np.mean(x[2:] * x[:-2]) / x.var() for x in (blurred, ours)]
    assert lagged[0] == pytest.approx(lagged[1], abs=0.02)


@pytest.mark.parametrize("mean", [0.1, 0.5, 2, 10, 100])
def test_restoring_the_stabilised_mean_gives_the_mean(mean):
    counts = torch.arange(300.0, dtype=torch.float64).view(1, 1, -1)
    noise = models.Poisson()
    expectation = (noise.stabilise(counts) * torch.tensor(stats.poisson.pmf(counts, mean))).sum()
    assert noise.restore(expectation.view(1, 1, 1)).item() == pytest.approx(mean, rel=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gaussian:sigma=-1", "zero or more"),
        ("gaussian:sigma=2,5", "decimal point"),
        ("gaussian:sigma=big", "number"),
        ("poisson-gaussian:read=3", "lacks its gain"),
        ("poisson:gain=0", "above zero"),
        ("poisson:read=1", "gain, offset"),
        ("correlated:sigma=1,white=0.8,rows=0.5", "at most 1"),
        ("variance-map", "file="),
    ],
)
def test_bad_text_names_the_cause(text, cause):
    with pytest.raises(surenet.InputError, match=cause):
        models.parse(text)


@dataclass(frozen=True)
class Multiplicative(models.Noise):
    contrast: float

    def variance(self, level):
        return (self.contrast * level) ** 2


class Logarithmic(Multiplicative):
    def stabilise(self, noisy):
        return noisy.log()

    def restore(self, estimate):
        return estimate.exp()

    def stabilised(self):
        return models.Gaussian(self.contrast)


def test_a_users_map_of_the_values_is_the_same_as_mapping_them_by_hand(scene, rng):
    noisy = (scene + 30) * np.exp(rng.normal(0, 0.2, scene.shape))
    by_hand = np.exp(surenet.denoise(np.log(noisy), sigma=0.2, model="fast"))
    result = surenet.denoise(noisy, noise=Logarithmic(0.2), model="fast")
    np.testing.assert_allclose(result, by_hand, rtol=1e-3)


def test_the_error_map_of_a_users_noise_scales_with_the_image(scene, rng):
    noisy = (scene + 30) * rng.gamma(25, 1 / 25, scene.shape)
    options = {"noise": Multiplicative(0.2), "return_report": True, "error_map": True}
    maps = [surenet.denoise(noisy * unit, **options)[1].error_map / unit for unit in (1, 1e-5)]
    np.testing.assert_allclose(*maps, rtol=0.02)


@each_model
def test_the_halves_of_a_split_have_uncorrelated_noise_of_twice_the_variance(noise):
    clean = torch.full((20, 3, 96, 96), 120.0)
    noisy = draw(noise, clean)
    b = noise.split(noisy, torch.Generator().manual_seed(8))
    first, second, variance = (
        noisy + b - clean,
        noisy - b - clean,
        noise.variance(clean).mean().item(),
    )
    assert abs((first * second).mean()) < 0.04 * variance
    assert first.square().mean().item() == pytest.approx(2 * variance, rel=0.05)
