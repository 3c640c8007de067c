"""Every method, under every noise model, by every way in, gives one result, and it is better."""

from dataclasses import dataclass

import dask.array
import numpy as np
import pytest
import tifffile
import torch

import surenet
from surenet import noise as models
from surenet.noise.parsing import KINDS
from surenet.shrinkers.methods import METHODS

SIDE = 48
MAPS = np.random.default_rng(3).uniform(0.8, 1.2, (3, SIDE, SIDE))


@dataclass(frozen=True)
class Proportional(models.Noise):
    """A user's own model, with the one method that is required."""

    share: float

    def variance(self, level):
        return self.share * level


NOISES = {
    "gaussian": models.Gaussian((15, 20, 25)),
    "uneven": models.Gaussian(20, uneven=1),
    "poisson": models.Poisson(4),
    "poisson-gaussian": models.PoissonGaussian(3, -10, 8),
    "camera maps": models.PoissonGaussian(3 * MAPS[0], 20 * MAPS[1] - 30, 8 * MAPS[2]),
    "variance-map": models.VarianceMap(np.linspace(100, 900, SIDE) * np.ones((SIDE, 1))),
    "correlated": models.Correlated(18, width=0.6, aspect=2, white=0.2, rows=0.1),
    "table": models.Correlated(18, subbands=[1, 1, 0.6] + [1.4] * 9),
    "correlated-poisson-gaussian": models.CorrelatedPoissonGaussian(
        2, read=8, width=(0.5, 1, 1), white=0.2, opponent=(2, 1, 1)
    ),
    "per-channel": models.parse("gaussian:sigma=20+poisson:gain=3+correlated:sigma=15,width=0.5"),
    "speckle": models.Speckle(16),
    "rician": models.Rician(20),
    "own": Proportional(3),
}
pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")


def test_every_kind_is_covered():
    assert set(KINDS) <= set(NOISES)


def exposed(scene, name, seed=0):
    """The clean image, and a noisy one (channel, row, column)."""
    grey = torch.tensor(scene[:SIDE, :SIDE]).float()
    clean = torch.stack([grey + 15, 0.8 * grey + 30, 0.6 * grey + 20])
    noise, light = NOISES[name], clean
    if name == "camera maps":  # The scene is what a camera of even gain and offset would show.
        light = noise.offset + noise.gain / noise.gain.mean() * (clean - noise.offset.mean())
    return clean.numpy(), noise.sample(light[None], torch.Generator().manual_seed(seed))[0].numpy()


def mse(a, b):
    return np.mean(np.square(a - b))


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.parametrize("method", METHODS)
def test_function_module_file_and_dask_agree(method, name, scene, tmp_path, monkeypatch):
    monkeypatch.setattr("surenet.fitting.mlp._STEPS", 10)
    clean, noisy = exposed(scene, name)
    noise, pretrained = NOISES[name], METHODS[method]._pretrained
    shape = {} if pretrained else {"levels": 2}
    expected = surenet.denoise(noisy, noise=noise, method=method, axes="SYX", **shape)
    assert mse(expected, clean) < 0.75 * mse(noisy, clean)

    if pretrained:
        model = surenet.load("color")
    else:
        model = surenet.fit([noisy], noise=noise, method=method, axes="SYX", **shape)
    options = {"noise": noise, "model": model}
    tifffile.imwrite(tmp_path / "in.tif", noisy, photometric="rgb", planarconfig="separate")
    surenet.denoise_file(tmp_path / "in.tif", tmp_path / "out.tif", **options)
    lazy = surenet.denoise(dask.array.from_array(noisy, 20), axes="SYX", **options)
    for result in tifffile.imread(tmp_path / "out.tif"), lazy.compute():
        np.testing.assert_allclose(result, expected, atol=0.01)
    # A module is the model alone. Only a network is otherwise mixed with safeguards.
    if pretrained:
        expected = surenet.denoise(noisy, noise=noise, model=[model], axes="SYX")
    module = model(torch.from_numpy(noisy)[None], noise)[0].detach()
    np.testing.assert_allclose(module, expected, atol=0.01)


@pytest.mark.parametrize("name", ["gaussian", "poisson-gaussian", "correlated"])
def test_a_grey_model_as_a_module_takes_colour_as_denoise_does(name, scene):
    noisy = exposed(scene, name)[1]
    expected = surenet.denoise(noisy, noise=NOISES[name], model=["fast"], axes="SYX")
    result = surenet.load("fast")(torch.from_numpy(noisy)[None], NOISES[name])
    np.testing.assert_allclose(result[0].detach(), expected, atol=0.01)


@pytest.mark.parametrize("name", ["uneven", "poisson-gaussian", "variance-map", "table"])
@pytest.mark.parametrize("faint", [False, True])
def test_dask_tiles_need_their_whole_overlap(name, faint, photo, rng, monkeypatch):
    clean = np.tile(photo[60:92], 6)[:, : 1500 if faint else 900] / (8 if faint else 1) + 50
    noise = models.VarianceMap(4 * clean) if name == "variance-map" else NOISES[name]
    noisy = noise.sample(torch.tensor(clean)[None, None], torch.Generator().manual_seed(0))[0, 0]
    options = {"noise": noise, "model": "fast"}
    whole = surenet.denoise(noisy.numpy(), **options)

    def difference():
        lazy = surenet.denoise(dask.array.from_array(noisy.numpy(), 200), tile=301, **options)
        return np.abs(lazy.compute() - whole).max()

    assert difference() < 2e-3
    monkeypatch.setattr("surenet.pipeline.apply.Plan.reach", 8)
    assert difference() > 0.05
