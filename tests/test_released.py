"""What the first release offered still works. Its files in ``stored`` are never made again."""

import inspect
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


def parameters(thing):
    try:
        found = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    return [[p.name, p.kind.name, p.default is not p.empty] for p in found]


def interface():
    """Every public name and method with its parameters, and every flag and config key."""
    names = {}
    for module in surenet, surenet.noise, surenet.scalar, surenet.shrinkers, surenet.transforms:
        for name in module.__all__:
            thing = getattr(module, name)
            names[f"{module.__name__}.{name}"] = parameters(thing)
            if inspect.isclass(thing):
                ours = [base for base in thing.__mro__ if base.__module__.startswith("surenet")]
                for member in {m for base in ours for m in vars(base) if m[0] != "_"}:
                    names[f"{module.__name__}.{name}.{member}"] = parameters(getattr(thing, member))
    for command, parser in build_parser()._subparsers._group_actions[0].choices.items():
        names |= {f"surenet {command} {flag}": [] for flag in parser._option_string_actions}
    return names | {f"config {key}": [] for key in Config.model_fields}


def test_every_name_flag_and_key_is_still_there_and_takes_the_same_arguments():
    now = interface()
    for name, old in json.loads((STORED / "release-1-interface.json").read_text()).items():
        new = now[name]
        placed = [p[0] for p in old if p[1] == "POSITIONAL_OR_KEYWORD"]
        assert [p[0] for p in new if p[1] == "POSITIONAL_OR_KEYWORD"][: len(placed)] == placed, name
        assert {p[0] for p in old} <= {p[0] for p in new}, name
        required = [{p[0] for p in each if not p[2] and "VAR" not in p[1]} for each in (new, old)]
        assert required[0] <= required[1], name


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


def method_results():
    """What the public methods of noise models and of a model give, step by step."""
    image = torch.from_numpy(np.load(STORED / "format-1-results.npz")["input"])[:1, :, :32, :32]
    image, model = image.abs() + 20, surenet.load(STORED / "format-1-net.safetensors")
    model._octaves = 0.0  # This scene is fainter than its noise, and was not binned then.
    results = {"speckle": model(image, Speckle(0.6))}
    for noise in (
        surenet.noise.PoissonGaussian(30, 5, 2),
        surenet.noise.CorrelatedPoissonGaussian(3, width=0.7),
        surenet.noise.VarianceMap(3 * image[0, 0]),
    ):
        stable = noise.stabilise(image)
        layout = model.noise_layout(noise, stable, noise.shortfall(image))
        restored = noise.restore(stable - model.removed(stable, *layout))
        results[noise.kind] = noise.rebalance(restored, image)
        results[f"{noise.kind} subbands"] = model.subbands(stable, *layout).details[0]
    return {name: value.detach().numpy() for name, value in results.items()}


def test_the_methods_and_a_users_own_noise_give_what_they_gave():
    saved = np.load(STORED / "release-1-methods.npz")
    for name, result in method_results().items():
        np.testing.assert_allclose(result, saved[name], atol=2e-3, err_msg=name)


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
