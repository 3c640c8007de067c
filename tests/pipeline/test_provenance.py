"""What a result says of how it was made."""

import hashlib
import json

import numpy as np
import pytest
import safetensors.torch
import tifffile

import surenet
from surenet.denoisers.checkpoint import locate


@pytest.fixture
def noisy(scene, rng):
    return 2.0 * rng.poisson(scene / 2)


def report_for(noisy, **options):
    return surenet.denoise(noisy, return_report=True, **options)[1]


@pytest.mark.parametrize(("given", "name"), [(None, "gray"), ("fast", "fast")])
def test_a_shipped_model_is_named_and_hashed(noisy, given, name):
    report = report_for(noisy, model=given, noise="poisson:gain=2", strength=np.float32(0.5))
    made = json.loads(json.dumps(report.provenance))
    weights = safetensors.torch.save(safetensors.torch.load_file(locate(name)))
    digest = hashlib.sha256(weights).hexdigest()
    assert [(model["name"], model["sha256"]) for model in made["models"]] == [(name, digest)]
    assert (made["version"], made["noise"]) == (surenet.__version__, "poisson:gain=2")
    for part in surenet.__version__, name, digest[:12], "poisson:gain=2", "stated", "strength=0.5":
        assert part in report.methods_text


def test_it_is_enough_to_repeat_a_result(noisy):
    result, report = surenet.denoise(noisy, method="soft", levels=2, return_report=True)
    made = report.provenance
    again = surenet.denoise(noisy, noise=made["noise"], axes=made["axes"], **made["options"])
    np.testing.assert_allclose(again, result, atol=1e-2)
    assert "fitted to the noisy data" in report.methods_text
    assert "estimated" in report.methods_text


@pytest.mark.parametrize("noise", ["poisson-gaussian:gain={},read=1", "variance-map:file={}"])
def test_no_path_gets_in(noisy, scene, tmp_path, noise):
    values = np.full(noisy.shape, 2) if "gain" in noise else 2 * scene
    tifffile.imwrite(tmp_path / "secret.tif", values.astype("f4"))
    surenet.save(surenet.load("fast"), tmp_path / "secret.safetensors")
    report = report_for(
        noisy, noise=noise.format(tmp_path / "secret.tif"), model=tmp_path / "secret.safetensors"
    )
    text = json.dumps(report.provenance) + report.methods_text
    assert "secret" not in text
    assert tmp_path.name not in text
    assert report.provenance["models"][0]["name"] == "custom"
