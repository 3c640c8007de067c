"""The public losses against the true error, which is known for a linear filter on a flat scene."""

import pytest
import torch

import surenet
from surenet import InputError, losses
from surenet.noise import Correlated, Gaussian, Poisson
from surenet.transforms.borders import local_mean
from surenet.utils.seeds import seeded

LEVEL = 0.5
ALL = [losses.sure, losses.recorrupted, losses.split, losses.blind_spot]


def half_smoothed(x):
    return (x + local_mean(x, 2)) / 2


@pytest.mark.parametrize(
    ("loss", "noise"),
    [(loss, Gaussian(2.0)) for loss in ALL]
    + [(loss, Correlated(2.0, width=0.6)) for loss in ALL]
    + [(losses.split, Poisson(1.0)), (losses.blind_spot, Poisson(1.0))],
    ids=lambda x: getattr(x, "__name__", str(x)),
)
def test_a_loss_is_the_true_error_on_what_the_function_is_given(loss, noise):
    noisy, results = noise.sample(torch.full((64, 1, 64, 64), LEVEL), seeded(0)), []

    def function(x):
        results.append(half_smoothed(x) + 0.1 * (x - LEVEL).abs())
        return results[-1]

    found = loss(function, noisy, noise, seed=1)
    true = (results[0] - LEVEL).square().mean()
    assert found.shape == (64,)
    assert abs(found.mean() - true) < 3 * found.std() / 8 + 0.1 * true < 0.5 * true


def test_copying_the_input_gains_nothing_at_a_blind_spot():
    noisy = torch.randn(200, 1, 8, 8, generator=seeded(0))
    for seed in range(24):  # Every direction, and holes on every border.
        found = losses.blind_spot(lambda x: x, noisy, 1.0, seed=seed)
        assert found.mean().item() == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize("loss", ALL)
def test_a_surenet_model_is_told_its_noise_and_gets_gradients(loss, scene):
    clean, model = torch.tensor(scene).float()[None, None], surenet.load("fast")
    found = loss(model, Gaussian(20.0).sample(clean, seeded(0)), 20.0, seed=1)
    found.backward()
    assert found.item() < 0.8 * 20**2
    assert any(weight.grad.any() for weight in model.parameters() if weight.grad is not None)


@pytest.mark.parametrize("loss", ALL[1:])
def test_mistakes_are_named(loss):
    with pytest.raises(InputError, match="floating-point tensor"):
        loss(half_smoothed, torch.zeros(16, 16), 1.0)
    with pytest.raises(InputError, match="keep the shape"):
        loss(lambda x: x[:, 0], torch.zeros(2, 1, 16, 16), 1.0)
