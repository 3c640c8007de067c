"""Configs by name, noise as objects, settings without effect, and pairs that lie apart."""

import warnings
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import ndimage

import surenet
from surenet import InputError, SurenetWarning
from surenet.fitting.exposure import Exposure
from surenet.noise import Correlated, Gaussian
from surenet.training.config import read_config
from surenet.training.pairs import registered
from surenet.training.sources import load_sources
from surenet.utils.seeds import seeded

SMALL = {"options": {"widths": [16]}, "steps": 2}


def test_a_shipped_config_is_called_by_its_name_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "finetune").mkdir()
    assert read_config("finetune", {}).init == "gray"
    (tmp_path / "soft").write_text("output = 'mine'")
    assert read_config("soft", {}).output == "mine"
    with pytest.raises(InputError, match=r"no such config.*finetune"):
        read_config("finetuning", {})


@pytest.mark.parametrize("name", ["soft", "prior-free", "sparse-em", "bump", "mlp"])
def test_each_method_learns_from_a_folder(name, noisy, clean, rng, tiny, monkeypatch):
    monkeypatch.setattr("surenet.training.loop._FITTED_PIXELS", 2**15)
    steps = {"steps": 6} if name in ("bump", "mlp") else {}
    shared = {key: tiny[key] for key in ("noise", "output", "device")} | {"patch": 32, "levels": 2}
    for _ in "first", "resumed":
        assert surenet.train(name, images=noisy, **shared, **steps).provenance["step"] > 0
    model, fresh = surenet.load(tiny["output"] / "model.safetensors"), rng.normal(clean[0], 20)
    assert model.shrinker.method == name
    assert np.mean((surenet.denoise(fresh, sigma=20, model=model) - clean[0]) ** 2) < 20**2 / 2


@dataclass(frozen=True)
class Own(surenet.noise.Noise):
    size: float

    def variance(self, level):
        return torch.full_like(level, self.size**2)


@pytest.mark.parametrize("key", ["noise", "simulate"])
def test_a_noise_model_trains_as_its_text_does(key, noisy, tiny, tmp_path):
    config = tiny | SMALL | {"noise": "auto"}
    text, model, own = (
        surenet.train(config | {key: noise}, images=noisy, output=tmp_path / str(index))
        for index, noise in enumerate(["gaussian:sigma=20", Gaussian(20), Own(20)])
    )
    assert all(map(torch.equal, text.parameters(), model.parameters()))
    assert own.provenance["step"] == 2
    with pytest.raises(InputError, match=f"'{key}': give a noise model"):
        surenet.train(config | {key: 20}, images=noisy)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"data": "folder"}, "data"),
        ({"simulate": "gaussian:sigma=5"}, "noise"),
        ({"loss": "sure", "added": 2.0}, "added"),
        ({"loss": "split", "binned": 0.5}, "binned"),
        ({"exposures": 5}, "exposures"),
    ],
)
def test_a_setting_without_effect_is_named(settings, key, noisy, tiny):
    with pytest.warns(SurenetWarning, match=f"key '{key}' has no effect"):
        surenet.train(tiny | SMALL | settings, images=noisy)


def shift_found(scene, shift, noise):
    moved = ndimage.shift(scene, shift, mode="reflect")
    first, second = (
        noise.sample(torch.tensor(x[None, None, 16:-16, 16:-16]), seeded(seed))
        for seed, x in enumerate([scene, moved])
    )
    first[..., 5:9, 7], second[..., 40, 40] = torch.nan, torch.nan
    exposure, found = registered(Exposure(first, noise, second=second))
    error = exposure.second[0, 0].numpy() - scene[16:-16, 16:-16]
    assert np.isfinite(error).mean() > 0.85
    return found, np.nanmean(error**2) / noise.variance(first).nanmean().item()


@pytest.mark.parametrize("noise", [Gaussian(10.0), Correlated(10.0, width=0.7)], ids=str)
@pytest.mark.parametrize("shift", [(0, 1), (-7, 12), (0.4, -0.3)])
def test_a_second_exposure_is_registered(shift, noise, photo):
    found, error = shift_found(photo.astype(float), shift, noise)
    assert found == pytest.approx(shift, abs=0.11)
    assert error < 1.1


@pytest.mark.parametrize("noise", [Gaussian(10.0), Correlated(10.0, width=0.9)], ids=str)
def test_exposures_in_one_place_are_left_alone(noise, photo):
    ramp = np.linspace(0, 200, 256) * np.ones((256, 1))
    for scene in photo.astype(float), photo / 20, ramp, 0 * ramp, 50 * np.sin(ramp):
        assert shift_found(scene, (0, 0), noise)[0] is None


def test_the_shift_is_reported(photo, rng, tiny):
    first, second = (rng.normal(photo[:160, left : left + 160], 20) for left in (1, 0))
    with pytest.warns(SurenetWarning, match="image 0: .* 0 pixels down and 1 to the right"):
        load_sources(read_config(tiny, {}), [first], [second])
    with warnings.catch_warnings(action="error"), pytest.raises(InputError, match="same noise"):
        load_sources(read_config(tiny, {}), [first[:, 2:]], [first[:, :-2]])
