"""The validator against the true error, under right and wrong noise models."""

import pytest
import torch

import surenet
from surenet.fitting.exposure import Exposure
from surenet.fitting.validation import Validator
from surenet.noise import Correlated, Gaussian
from surenet.transforms.borders import local_mean


class Blend(surenet.Denoiser):
    """A 9x9 mean that keeps a share of each pixel. On a ramp, the best share is 0."""

    def __init__(self, kept):
        super().__init__(surenet.shrinkers.Shrinker(surenet.transforms.Decimated("haar", 1)))
        self.kept = torch.nn.Parameter(torch.tensor(kept))

    def noise_in(self, frame):
        return (1 - self.kept) * (frame.pixels - local_mean(frame.pixels, 2, 4))


def compared(true, stated, start, tuned, paired=False):
    generator = torch.Generator().manual_seed(0)
    clean = torch.linspace(0, 20, 192).expand(1, 1, 192, 192)
    first, second = (true.sample(clean, generator) for _ in range(2))
    window = Exposure.of(first, stated, False, second if paired else None)
    return Validator(Blend(start), [window], 4, generator)(Blend(tuned))


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("noise", [Gaussian(1.0), Correlated(1.0, width=0.7)], ids=str)
def test_a_true_gain_is_admitted_and_no_gain_is_not(noise, paired):
    assert compared(noise, noise, 0.9, 0.0, paired).better
    assert not compared(noise, noise, 0.0, 0.9, paired).better
    assert not compared(noise, noise, 0.5, 0.5, paired).better


@pytest.mark.parametrize("factor", [0.75, 1.3])
@pytest.mark.parametrize("noise", [Gaussian(1.0), Correlated(1.0, width=0.7)], ids=str)
def test_what_a_wrong_level_teaches_is_not_admitted(noise, factor):
    taught = (1 - factor**2) / (1 + factor**2)  # The share that minimises the split loss.
    assert not compared(noise, noise.scaled(factor), 0.0, taught).better


def test_the_masked_gain_is_the_true_one():
    found = compared(Gaussian(1.0), Gaussian(1.0), 0.9, 0.0)
    assert found.gain == pytest.approx(0.9**2, abs=0.08)
