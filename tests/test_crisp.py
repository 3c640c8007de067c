"""Scenes far above their noise, against the input and against Wiener's closed form."""

import numpy as np
import pytest
import torch
from skimage import data

import surenet
from surenet.denoisers.crisp import shares_for
from surenet.denoisers.frame import Frame

# The scenes' own grain is stronger than the noise that is stated here.
pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
CPU = torch.device("cpu")


def mse(a, b):
    return np.mean(np.square(a - b))


def texture(*deviations):
    """White Gaussian scenes with unit noise, one for each channel."""
    unit = torch.randn(1, len(deviations), 256, 256, generator=torch.Generator().manual_seed(1))
    return Frame(unit * (torch.tensor(deviations)[:, None, None] ** 2 + 1).sqrt())


def test_the_shares_turn_too_strong_a_gain_into_wieners():
    shares = shares_for(lambda frame: frame.pixels / 2, texture(5.0, 10.0), CPU)
    assert (shares[1] / 2).tolist() == pytest.approx([1 / 26, 1 / 101], rel=0.05)


def test_a_quiet_channel_beside_a_busy_one_keeps_all_of_its_gain():
    assert (shares_for(lambda frame: frame.pixels, texture(1.0, 10.0), CPU)[:, 0] == 1).all()


def test_noise_that_is_understated_by_half_is_not_taken_for_detail():
    assert shares_for(pytest.fail, texture(2.0), CPU) is None


def test_a_few_bright_stars_cost_no_extra_pass():
    sky = texture(0.0)
    sky.pixels[..., ::16, ::16] = 1e6
    assert shares_for(pytest.fail, sky, CPU) is None


@pytest.mark.parametrize("sigma", [0.05, 0.5, 1.5])
@pytest.mark.parametrize("model", ["auto", "fast", "best"])
@pytest.mark.parametrize("scene", ["grass", "coffee"])
def test_weak_noise_is_never_made_worse(scene, model, sigma, rng):
    clean = getattr(data, scene)()[100:196, 200:296].astype(float)
    noisy = rng.normal(clean, sigma)
    options = {} if model == "auto" else {"model": model}
    result = surenet.denoise(noisy, sigma=sigma, axes="YXS"[: clean.ndim], **options)
    assert mse(result, clean) < 1.01 * mse(noisy, clean)


def test_a_flat_half_beside_the_texture_still_comes_out_smooth(rng):
    clean = data.grass()[:128, :128] * (np.arange(128) < 64)
    result = surenet.denoise(rng.normal(clean, 0.5), sigma=0.5)
    assert mse(result[:, 80:], 0) < 0.05 * 0.5**2


def test_bright_counts_are_never_made_worse(rng):
    clean = 300.0 * data.grass()[:128, :128]
    noisy = rng.poisson(clean)
    result = surenet.denoise(noisy, noise="poisson:gain=1")
    assert mse(result, clean) < 1.01 * mse(noisy, clean)


def test_each_item_of_a_batch_gets_its_own_share_and_the_model_keeps_none(rng):
    noisy = rng.normal([data.grass()[:96, :96], data.grass()[:96, :96] / 200], 0.5)
    model = surenet.load("fast")
    with torch.no_grad():
        together = model(torch.tensor(noisy, dtype=torch.float32)[:, None], 0.5)[:, 0]
    for item, result in zip(noisy, together, strict=True):
        alone = surenet.denoise(item, sigma=0.5, model=model)
        np.testing.assert_allclose(result, alone, atol=1e-3)
    assert np.std(together[1].numpy() - noisy[1]) > 0.35
