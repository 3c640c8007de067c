"""Split exposures against the statistics of two real ones."""

import pytest
import torch

import surenet
from surenet.fitting.exposure import Exposure
from surenet.fitting.patch_risk import PatchRisk
from surenet.fitting.targets import half_difference, with_target
from surenet.noise import Correlated, Gaussian, PerChannel, Poisson, PoissonGaussian


@pytest.mark.parametrize(
    ("noise", "level"),
    [
        (Poisson(1.0), 0.3),
        (Poisson(4.0, 100.0), 120.0),
        (PoissonGaussian(1.0, 0.0, 0.3), 0.5),
        (PoissonGaussian(1.0, 0.0, 2.0), 3.0),
        (PerChannel([Poisson(1.0)]), 0.3),
        (Correlated(2.0, width=0.6), 10.0),
    ],
    ids=str,
)
def test_one_half_says_nothing_of_the_other(noise, level):
    generator = torch.Generator().manual_seed(0)
    clean = torch.full((1, 1, 300, 300), level, dtype=torch.float64)
    noisy = noise.sample(clean, generator)
    b = half_difference(Exposure(noisy, noise), generator)
    deviation = (2 * noise.variance(clean)).sqrt()
    given, target = ((noisy + sign * b - clean) / deviation for sign in (1, -1))
    assert given.var().item() == pytest.approx(1, rel=0.04)
    # Whatever the input shows, the target's mean is the clean level.
    for seen in given < -0.5, given.abs() < 0.5, given > 0.5:
        if seen.any():
            assert target[seen].mean().abs() < 0.06


@pytest.mark.parametrize("added", [1.0, 3.0])
@pytest.mark.parametrize("noise", [Poisson(1.0), Gaussian(torch.linspace(1, 2, 128)[None])])
def test_the_loss_is_the_true_error_of_what_the_model_is_given(noise, added):
    generator = torch.Generator().manual_seed(0)
    noisy = noise.sample(torch.full((1, 1, 128, 128), 2.0), generator)
    model = surenet.load("fast")
    patches = with_target(Exposure.of(noisy, noise, False), model, torch.tensor(added), generator)
    frame = patches.frame
    assert frame.pixels.var() / frame.deviation.variance.mean() == pytest.approx(1, rel=0.12)
    with torch.no_grad():
        true = (frame.pixels - model.noise_in(frame)).var() * patches.weight  # The scene is flat.
        assert PatchRisk(model)(patches).item() == pytest.approx(true.item(), abs=0.04)
