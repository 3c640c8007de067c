"""The estimator's training data and loss."""

import math

import pytest
import torch

from surenet.estimation.cells import rough_unit
from surenet.simulation import QUIET, Pair
from surenet.training.exposures import example
from surenet.training.mistakes import WienerLoss


@pytest.fixture
def grains():
    """A white scene of deviation 4 under white noise of deviation 1, and the log of its unit."""
    scene, first, second = torch.randn(3, 1, 1, 128, 128, generator=torch.manual_seed(0))
    pair = Pair("white", 4 * scene + first, 4 * scene + QUIET * second)
    return example(pair).to(torch.device("cpu")), math.log(rough_unit(pair.noisy))


def test_two_exposures_give_the_noise_and_the_scene(grains):
    truth, unit = grains
    noise = (truth.profile[..., None, None] + truth.factors + unit).exp()
    assert noise[0, 0, :2].mean().item() == pytest.approx(1, rel=0.05)
    assert (truth.scene[0, 0, 0] + unit).exp().mean().item() == pytest.approx(4, rel=0.05)


def test_erasing_a_scene_costs_far_more_than_leaving_its_noise(grains):
    truth = grains[0]
    low, right, high = (
        WienerLoss(truth)
        .loss(truth.profile + math.log(factor), truth.factors[:, None, None])[0]
        .item()
        for factor in (1 / 4, 1, 4)
    )
    assert right == pytest.approx(0, abs=1e-4)
    assert high > 5 * low > 0
