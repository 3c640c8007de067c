"""``inspect`` on checkpoints."""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image

import surenet
from surenet.cli import main
from surenet.shrinkers.curves import shrinkage_curves
from surenet.shrinkers.methods import make_shrinker

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("method", ["bump", "net", "network", "sparse-em"])
def test_the_recipe_is_shown(method, capsys):
    assert main(["inspect", str(STORED / f"format-1-{method}.safetensors"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["method"] == method


@pytest.mark.parametrize("transform", ["swt", "dwt"])
def test_the_curves_of_a_soft_threshold(transform):
    shrinker, values = make_shrinker("soft", transform, channels=3), torch.linspace(0, 5, 11)
    shrinker.thresholds.data.uniform_(0, 3)
    expected = (values - shrinker.thresholds.data[..., None]).clamp(min=0)
    torch.testing.assert_close(shrinkage_curves(shrinker, values), expected)


def test_a_network_keeps_large_coefficients_and_removes_small_ones():
    curves = shrinkage_curves(surenet.load("fast").shrinker, torch.tensor([1.0, 50.0]))
    assert curves[..., 0].abs().max() < 0.7 and curves[..., 1].min() > 40


def test_the_plot(tmp_path, capsys):
    model, plot = str(STORED / "format-1-bump.safetensors"), str(tmp_path / "curves.png")
    assert main(["inspect", model, "--plot", plot]) == 0
    assert "method:      bump" in capsys.readouterr().out
    with Image.open(plot) as picture:
        assert picture.width > picture.height
    assert main(["inspect", model, "--plot", plot]) == 1
    own = str(STORED / "format-1-network.safetensors")
    assert main(["inspect", own, "--plot", plot, "--overwrite"]) == 1
    assert "built-in method" in capsys.readouterr().err
