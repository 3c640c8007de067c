import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import surenet
from surenet.denoisers.checkpoint import SHIPPED, locate

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("transform", ["swt", "dwt"])
def test_a_fitted_model_is_saved_and_serves_another_image(method, photo, rng, tmp_path, transform):
    first, second = (
        part + rng.normal(0, 20, (96, 128)) for part in (photo[:96, :128], photo[96:192, 128:])
    )
    model = surenet.fit([first], method=method, sigma=20, transform=transform)
    surenet.save(model, tmp_path / "a.safetensors")
    surenet.save(surenet.load(tmp_path / "a.safetensors"), tmp_path / "b.safetensors")
    assert (tmp_path / "a.safetensors").read_bytes() == (tmp_path / "b.safetensors").read_bytes()
    result = surenet.denoise(second, sigma=20, model=tmp_path / "b.safetensors")
    direct = model(torch.tensor(second)[None, None], surenet.noise.Gaussian(20)).detach()
    np.testing.assert_allclose(result, direct[0, 0], atol=1e-3)
    assert np.mean((result - photo[96:192, 128:]) ** 2) < 200


@pytest.mark.parametrize("name", ["net", "mlp", "bump", "soft", "prior-free", "sparse-em"])
def test_format_1_opens_and_gives_what_it_gave(name):
    """These files are never made again: they stand for those that users hold."""
    saved = np.load(STORED / "format-1-results.npz")
    model = surenet.load(STORED / f"format-1-{name}.safetensors")
    noise = surenet.noise.Correlated(20, width=0.5)
    result = model(torch.from_numpy(saved["input"]), noise).detach()
    np.testing.assert_allclose(result, saved[name], atol=2e-3)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_models_are_small_and_good_from_sigma_1_to_100(name, photo, rng):
    assert name == "best" or locate(name).stat().st_size < 4e6
    model = surenet.load(name)
    clean = torch.tensor(photo[:128, 64:192]).expand(1, 3 if model.color else 1, -1, -1)
    for sigma, most in (1, 0.9), (25, 0.15), (100, 0.05):
        noisy = clean + sigma * torch.tensor(rng.normal(size=clean.shape))
        assert (model(noisy, sigma) - clean).square().mean() < most * sigma**2


def test_a_fresh_process_loads_it_without_unpickling(tmp_path):
    surenet.save(surenet.load("fast"), tmp_path / "m.safetensors")
    script = (
        "import sys, torch, surenet\n"
        "load = surenet.load\n"
        "sys.addaudithook(lambda event, _: sys.exit(3) if event == 'pickle.find_class' else None)\n"
        "print(load(sys.argv[1])(torch.eye(16)[None, None], 0.2).square().sum().item())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.safetensors"])
    expected = surenet.load("fast")(torch.eye(16)[None, None], 0.2).square().sum().item()
    assert float(printed) == pytest.approx(expected, rel=1e-4)


def with_recipe(**changes):
    path = STORED / "format-1-bump.safetensors"
    with safetensors.safe_open(path, "pt") as file:
        recipe = json.loads(file.metadata()["surenet"]) | changes
    return safetensors.torch.save(
        safetensors.torch.load_file(path), {"surenet": json.dumps(recipe)}
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: with_recipe()[:-10], "damaged"),
        (lambda: locate("fast").read_bytes()[:-1000] + bytes(1000), "checksum"),
        (lambda: with_recipe(crc32=None), "checksum"),
        (lambda: b"", "damaged"),
        (lambda: pickle.dumps({"weights": 1}), "not a surenet checkpoint"),
        (lambda: safetensors.torch.save({"w": torch.ones(1)}), "not a surenet checkpoint"),
        (lambda: with_recipe(format=2), "upgrade surenet"),
        (lambda: with_recipe(levels=7), "do not fit"),
        (lambda: with_recipe(options={"count": 10**9}), "do not fit"),
        (lambda: with_recipe(options={"count": "4"}), "do not fit"),
        (lambda: with_recipe(method=["bump"]), "'method'"),
        (lambda: with_recipe(channels=10**9), "'channels'"),
        (lambda: with_recipe(passes=1.5), "'passes'"),
        (lambda: with_recipe(octaves="2"), "'octaves'"),
        (lambda: with_recipe(octaves=1e9), "'octaves'"),
        (lambda: with_recipe(provenance=[]), "'provenance'"),
    ],
)
def test_a_bad_file_gets_a_clear_error(tmp_path, content, cause):
    (tmp_path / "bad.safetensors").write_bytes(content())
    with pytest.raises(surenet.InputError, match=f"bad.safetensors.*{cause}"):
        surenet.load(tmp_path / "bad.safetensors")


def test_a_format_1_fit_to_a_faint_scene_still_serves_it(tmp_path):
    """Its recipe has ``octaves`` above 0: the shrinker was fitted to be run on binned pixels."""
    saved, again = np.load(STORED / "format-1-octaves.npz"), tmp_path / "again.safetensors"
    model = surenet.load(STORED / "format-1-octaves.safetensors")
    surenet.save(model, again)
    result = surenet.denoise(saved["noisy"], sigma=20, model=again)
    direct = model(torch.from_numpy(saved["noisy"])[None, None], 20.0).detach()[0, 0]
    np.testing.assert_allclose(result, direct, atol=1e-3)
    now, then = (np.mean((x - saved["clean"]) ** 2) for x in (result, saved["result"]))
    assert now < 1.2 * then
    assert result[30, 60] > saved["result"][30, 60] - 10  # A star that is 150 high.
