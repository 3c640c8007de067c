from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import surenet
from surenet.cli import main
from surenet.export import Portable
from surenet.shrinkers.methods import make_shrinker

STORED = Path(__file__).parent / "stored"


def noisy_batch(shape):
    """A ramp under noise, with one sigma for each item."""
    sigma = torch.arange(1.0, shape[0] + 1).view(-1, 1, 1, 1)
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return 100 + torch.arange(shape[3]) + torch.arange(shape[2])[:, None] + sigma * noise, sigma


@pytest.mark.parametrize(
    ("name", "channels", "passes"), [("gray", 1, 1), ("fast", 3, 4), ("color", 3, 2)]
)
@torch.no_grad()
def test_the_portable_module_is_the_model(name, channels, passes):
    model = surenet.Denoiser(surenet.load(name).shrinker, passes).eval()
    image, sigma = noisy_batch((2, channels, 37, 50))
    np.testing.assert_allclose(Portable(model)(image, sigma), model(image, sigma), atol=1e-3)
    assert torch.equal(Portable(model)(image, 0 * sigma), image)


@torch.no_grad()
def test_onnx_takes_any_size(tmp_path, capsys):
    torch.manual_seed(0)
    # Tracing takes its time for each level and each pass, so there is one of each.
    model = surenet.Denoiser(make_shrinker("net", widths=[4], up=[1])).eval()
    surenet.save(model, tmp_path / "m.safetensors")
    command = ["export", str(tmp_path / "m.safetensors"), "-o", str(tmp_path / "m.onnx")]
    assert main(command) == 0
    assert capsys.readouterr().err == ""
    assert b"export.py" not in (tmp_path / "m.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert [each.shape for each in session.get_inputs()] == [list("NCHW"), ["N", 1, 1, 1]]
    for shape in (1, 1, 1, 1), (1, 1, 2, 2), (3, 2, 1, 64), (2, 3, 33, 200), (1, 4, 65, 67):
        image, sigma = noisy_batch(shape)
        (result,) = session.run(None, {"image": image.numpy(), "sigma": sigma.numpy()})
        # The model leaves a lone pixel as it is, like any constant plane. The graph cannot tell.
        expected = (model if image.numel() > 1 else Portable(model))(image, sigma)
        np.testing.assert_allclose(result, expected, atol=1e-3)
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_a_fitted_method_is_refused(tmp_path, capsys):
    assert main(["export", str(STORED / "format-1-soft.safetensors"), "-o", f"{tmp_path}/m"]) == 1
    assert "only method 'net'" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@torch.no_grad()
def test_it_compiles_as_one_graph():
    model = surenet.Denoiser(make_shrinker("net", widths=[4, 4])).eval()
    compiled = torch.compile(Portable(model), backend="eager", fullgraph=True)
    image, sigma = noisy_batch((1, 1, 20, 27))
    np.testing.assert_allclose(compiled(image, sigma), model(image, sigma), atol=1e-3)
