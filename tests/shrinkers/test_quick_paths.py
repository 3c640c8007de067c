"""Outside training, shrinkers take quicker paths. They must give what the plain ones give."""

import pytest
import torch

import surenet


@pytest.fixture
def noisy(photo, rng):
    return torch.tensor(photo + rng.normal(0, 20, photo.shape)).float()[None, None, :203, :90]


def test_a_network_in_strips_equals_one_on_whole_maps(noisy, monkeypatch):
    monkeypatch.setattr("surenet.shrinkers.net._STRIP", 64)
    model = surenet.load("gray")
    whole = model(noisy, 20.0).detach()
    with torch.no_grad():
        torch.testing.assert_close(model(noisy, 20.0), whole, atol=1e-3, rtol=0)


def test_the_table_of_bumps_equals_their_formula(noisy):
    model = surenet.fit([noisy[0, 0]], method="bump", transform="dwt", sigma=20)
    formula = model(noisy, 20.0).detach()
    with torch.no_grad():
        torch.testing.assert_close(model(noisy, 20.0), formula, atol=5e-3, rtol=0)
