"""The torch module: tensors as sigma, gradients, and the caller's global state."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
import torch

import surenet
from surenet import noise as models


@pytest.fixture
def batch(scene, rng):
    return torch.tensor(rng.normal(scene[:32, :32], 15, (2, 1, 32, 32)))


def test_a_sigma_for_each_item_is_each_item_alone(batch):
    model = surenet.load("fast").double()
    alone = torch.cat([model(batch[:1], 10), model(batch[1:], 30)])
    torch.testing.assert_close(model(batch, torch.tensor([10.0, 30.0]).view(2, 1, 1, 1)), alone)


def test_a_sigma_for_each_pixel_is_a_variance_map(batch):
    model, sigma = surenet.load("fast"), torch.linspace(5, 30, 32).expand(32, 32)
    expected = model(batch, models.VarianceMap(sigma**2))
    torch.testing.assert_close(model(batch, sigma), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", [(), (2, 1, 1, 1), (32, 32)])
@pytest.mark.parametrize("through_sure", [False, True])
def test_the_gradient_in_sigma_matches_finite_differences(batch, shape, through_sure):
    model = surenet.load("fast").double()

    def value(sigma):
        if through_sure:
            return surenet.sure(model, batch, sigma, seed=0).sum()
        return (model(batch, sigma) - batch).square().mean()

    sigma = torch.full(shape, 15.0, dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(value(sigma), sigma)
    slope = (value(sigma + 1e-7) - value(sigma - 1e-7)) / 2e-7
    assert gradient.sum().item() == pytest.approx(slope.item(), rel=1e-3)


def test_a_list_of_sigmas_is_for_the_channels(batch):
    model, colour = surenet.load("fast"), torch.cat([batch, batch.mT, batch.flip(2)], 1)
    sigmas = torch.tensor([10.0, 15.0, 20.0])
    expected = model(colour, sigmas.view(1, 3, 1, 1))
    torch.testing.assert_close(model(colour, sigmas), expected)
    with pytest.warns(surenet.SurenetWarning, match="per channel"):
        torch.testing.assert_close(model(colour[[0, 1, 0]], sigmas)[:2], expected)
    with pytest.raises(surenet.InputError, match=r"\(2, 1, 1, 1\)"):
        model(colour, sigmas[:2])


@pytest.mark.parametrize("text", ["gaussian:sigma=9", "poisson:gain=90", "correlated:sigma=9"])
def test_equal_models_for_each_channel_are_that_model(text, scene):
    noise, model = models.parse(text), surenet.load("fast")
    noisy = noise.sample(torch.tensor(scene).expand(1, 3, -1, -1), torch.Generator().manual_seed(0))
    each = models.PerChannel([noise] * 3)
    torch.testing.assert_close(model(noisy, each), model(noisy, noise))
    torch.testing.assert_close(*(surenet.sure(model, noisy, n, seed=0) for n in (each, noise)))


def test_nan_stays_in_its_pixel_and_out_of_the_gradient(batch):
    batch[0, 0, 5, 5] = torch.nan
    result = surenet.load("fast")(batch.requires_grad_(), 15)
    assert result.isnan().sum() == 1
    result.nansum().backward()
    assert batch.grad.isfinite().all()


@contextlib.contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def global_state():
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    return *modes, torch.get_default_dtype(), torch.get_default_device()


@pytest.mark.parametrize(
    "mode", [float64, torch.no_grad, torch.inference_mode, lambda: torch.device("meta")]
)
def test_the_callers_global_state_changes_nothing_and_is_left_alone(mode, scene, rng, tmp_path):
    noisy = rng.normal(scene, 15).astype("f4")
    tensor, noise = torch.from_numpy(noisy)[None, None], models.Correlated(15, width=0.4)

    def results(folder):
        settings = {"steps": 1, "patch": 16, "batch": 2, "init": "fast", "device": "cpu"}
        trained = surenet.train(images=[noisy, noisy.T], output=tmp_path / folder, **settings)
        return [
            surenet.denoise(noisy, model="fast", adapt=1, device="cpu"),
            surenet.denoise(noisy, method="bump", transform="dwt", device="cpu"),
            trained(tensor, noise).detach(),
            surenet.sure(trained, tensor, noise, seed=0).detach(),
        ]

    with mode():
        before, found = global_state(), results("a")
        assert global_state() == before
    for result, expected in zip(found, results("b"), strict=True):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="an older torch")
def test_full_precision_on_cuda_follows_the_newer_setting():
    script = (
        "import torch; from surenet.utils.devices import computing_in\n"
        "torch.backends.fp32_precision = 'tf32'\n"
        "with computing_in(torch.float32, torch.device('cuda')):\n"
        "    print(torch.backends.cudnn.conv.fp32_precision)\n"
        "print(torch.backends.cudnn.conv.fp32_precision)"
    )
    # The setting cannot be taken back, so it is made in another process.
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"ieee", b"tf32"]
