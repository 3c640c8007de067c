"""Users' own transforms, one redundant and one decimated, neither with filters of unit norm."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import avg_pool2d, pad, pixel_shuffle, pixel_unshuffle

import surenet
from surenet.denoisers.denoiser import subbands_of
from surenet.denoisers.frame import prepare
from surenet.noise import Correlated, Gaussian, Poisson
from surenet.utils.seeds import seeded


class Blurs(surenet.transforms.Transform):
    reach = 3

    def analyse(self, x):
        lows = [x]
        for radius in 1, 2:
            lows.append(avg_pool2d(lows[-1], 2 * radius + 1, 1, radius, count_include_pad=False))
        return lows[1:], [(lows[i] - lows[i + 1])[:, :, None] for i in range(2)]

    def synthesise(self, low, details, shape):
        return low + sum(details)[:, :, 0]


class Blocks(surenet.transforms.Transform):
    """Each pixel of a 2x2 block less the block's mean."""

    reach, period = 1, 2

    def analyse(self, x):
        x = pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2), "replicate")
        parts = pixel_unshuffle(x[:, :, None], 2)
        return [parts.mean(2)], [parts - parts.mean(2, keepdim=True)]

    def synthesise(self, low, details, shape):
        return pixel_shuffle(low[:, :, None] + details[0], 2)[:, :, 0, : shape[0], : shape[1]]


class Garrote(surenet.shrinkers.Shrinker):
    pointwise = True

    def __init__(self, transform):
        super().__init__(transform)
        self.threshold = torch.nn.Parameter(torch.tensor(2.0))

    def forward(self, bands):
        return replace(bands, details=[c**3 / (c**2 + self.threshold**2) for c in bands.details])


BOTH = pytest.mark.parametrize("transform", [Blurs(), Blocks()], ids=lambda t: t.wavelet)


@BOTH
@pytest.mark.parametrize("noise", [Gaussian(3.0), Poisson(2.0), Correlated(3, width=0.7)], ids=str)
def test_the_shrinker_sees_units_of_the_noise(transform, noise):
    noisy = noise.sample(torch.linspace(20, 40, 256).expand(1, 1, 256, 256), seeded(1))
    bands = subbands_of(surenet.Denoiser(Garrote(transform)), prepare(noisy, noise)[0])
    for level in bands.details:
        np.testing.assert_allclose(level.std((0, 1, 3, 4)), 1, atol=0.08)


@BOTH
@pytest.mark.parametrize("noise", [Gaussian(20.0), Correlated(20.0, width=0.5)], ids=str)
def test_it_denoises_alike_in_tiles(transform, noise, photo):
    clean, model = photo[:95, :127] / 8, surenet.Denoiser(Garrote(transform))
    noisy = noise.sample(torch.tensor(clean)[None, None], seeded(0))[0, 0].numpy()
    alone, tiled = (surenet.denoise(noisy, noise=noise, model=[model], tile=t) for t in (None, 64))
    np.testing.assert_allclose(tiled, alone, atol=1e-2)
    mixed = surenet.denoise(noisy, noise=noise, model=model)
    errors = [np.mean((x - clean) ** 2) for x in (mixed, alone)]
    assert errors[0] <= errors[1] < 0.8 * 20**2
    assert errors[0] < errors[1] or noise.correlated  # There the safeguards need a large gain.


def test_it_trains_and_is_stored(photo, rng, tmp_path, monkeypatch):
    monkeypatch.setattr("surenet.training.validation._BATCHES", 2)
    images, config = list(rng.normal(photo[:64, :64] / 4, 20, (3, 64, 64))), {"patch": 16}
    config |= {"steps": 10, "noise": Gaussian(20), "loss": "sure", "output": tmp_path}
    trained = surenet.train(config, images=images, shrinker=Garrote(Blurs()))
    loaded = surenet.load(tmp_path / "model.safetensors", shrinker=Garrote(Blurs()))
    assert loaded.shrinker.threshold == trained.shrinker.threshold > 2


def test_a_wrong_inverse_is_named():
    class Lossy(Blurs):
        def synthesise(self, low, details, shape):
            return low

    with pytest.raises(surenet.InputError, match=r"Lossy\.synthesise"):
        surenet.denoise(np.random.rand(32, 32), sigma=1, model=surenet.Denoiser(Garrote(Lossy())))
