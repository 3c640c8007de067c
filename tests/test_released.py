"""What the released manual showed still works. Its files in ``stored`` are never made again."""

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import surenet
from surenet.cli.arguments import build_parser
from surenet.training.config import Config, read_config

STORED = Path(__file__).parent / "stored"


def test_every_exported_name_flag_and_config_key_is_still_there():
    modules = surenet, surenet.noise, surenet.scalar, surenet.shrinkers, surenet.transforms
    now = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    for command, parser in build_parser()._subparsers._group_actions[0].choices.items():
        now |= {f"surenet {command} {flag}" for flag in parser._option_string_actions}
    now |= {f"config {key}" for key in Config.model_fields}
    then = json.loads((STORED / "release-1-interface.json").read_text())
    # The file also lists the members of classes, of which only the documented ones are promised.
    owners = {module.__name__ for module in modules} | {""}
    assert {name for name in then if name.rpartition(".")[0] in owners} <= now


@dataclass(frozen=True)
class Speckle(surenet.noise.Noise):
    """A model with the four methods that the first release asked for."""

    contrast: float
    kind = "speckle"

    def variance(self, level):
        return (self.contrast * level).square()

    def stabilise(self, noisy):
        return noisy.log() / self.contrast

    def restore(self, estimate):
        return (estimate * self.contrast + self.contrast**2 / 2).exp()

    def stabilised(self):
        return surenet.noise.Gaussian(1.0)


def test_a_users_own_noise_gives_what_it_gave():
    image = torch.from_numpy(np.load(STORED / "format-1-results.npz")["input"])[:1, :, :32, :32]
    model = surenet.load(STORED / "format-1-net.safetensors")
    result = model(image.abs() + 20, Speckle(0.6)).detach()
    np.testing.assert_allclose(
        result, np.load(STORED / "release-1-methods.npz")["speckle"], atol=2e-3
    )


def test_a_users_own_noise_serves_denoise_and_its_report(scene, rng):
    clean = scene + 30
    noisy = clean * rng.gamma(50, 1 / 50, clean.shape)
    result, report = surenet.denoise(noisy, noise=Speckle(50**-0.5), return_report=True)
    assert np.mean((result - clean) ** 2) < 0.5 * np.mean((noisy - clean) ** 2)
    assert report.mse_before == pytest.approx(np.mean((noisy - clean) ** 2), rel=0.1)


@pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
@pytest.mark.parametrize("name", ["cell", "colour"])
def test_an_inspect_file_still_states_its_noise(name, rng):
    path = STORED / f"release-1-inspect-{name}.json"
    image = rng.normal(100, 5, (32, 32, 3)[: 2 + (name == "colour")])
    _, report = surenet.denoise(image, axes="YXS"[: image.ndim], noise=path, return_report=True)
    assert str(report.noise) == json.loads(path.read_text())["noise"]


def test_the_configs_are_read_as_they_were():
    for text, values in json.loads((STORED / "release-1-configs.json").read_text()):
        now = read_config(tomllib.loads(text), {"init": None}).model_dump(exclude_unset=True)
        assert now == values


@pytest.mark.parametrize("page", ["api", "extending", "training"])
def test_the_documented_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (STORED / "release-1-examples.md").read_text()
    (code,) = re.findall(rf"^## {page}\n\n```python\n(.*?)^```", text, re.S | re.M)
    exec(code, names := {})
    assert isinstance(names["model"], surenet.Denoiser)
