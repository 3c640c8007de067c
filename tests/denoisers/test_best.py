"""``model="best"`` and its non-local stage."""

import numpy as np
import pytest
import torch
from skimage import data

import surenet
from surenet.denoisers import non_local


def mse(a, b):
    return np.mean(np.square(a - b))


@pytest.fixture
def woven(rng):
    """A random tile, repeated: each patch has exact copies, and no smoothness to go by."""
    return np.tile(rng.uniform(60, 200, (4, 5)).repeat(2, 0).repeat(2, 1), (12, 10))[:, :96]


def test_copies_of_a_patch_average_their_noise(woven, rng):
    clean = torch.tensor(woven / 20).float()
    noise = torch.tensor(rng.normal(0, 1, clean.shape)).float()
    change = non_local.correction(clean + noise, clean, torch.ones_like(clean))
    # With a perfect pilot, a patch is the mean of its copies. Each has at least 16 in reach.
    assert 0 < change.var() < 1 / 16


def test_it_gains_on_repeating_structure(woven, rng):
    noisy = rng.normal(woven, 25)
    plain, best = (surenet.denoise(noisy, sigma=25, model=name) for name in (["gray"], "best"))
    assert mse(best, woven) < 0.6 * mse(plain, woven)


@pytest.mark.parametrize(
    ("noise", "colour"),
    [
        ("gaussian:sigma=25", True),
        ("poisson-gaussian:gain=4,read=5", False),
        ("correlated:sigma=15,width=1", False),
    ],
)
def test_it_beats_the_default_and_the_module_agrees(noise, colour, photo):
    clean = (
        data.chelsea()[60:156, 120:216].transpose(2, 0, 1)
        if colour
        else photo[None, 40:136, 90:186]
    )
    clean, noise = torch.tensor(clean).float()[None], surenet.noise.parse(noise)
    noisy = noise.sample(clean, torch.Generator().manual_seed(0))
    options = {"noise": noise, "axes": "SYX" if colour else "CYX"}
    plain, best = (surenet.denoise(noisy[0], model=name, **options) for name in (None, "best"))
    assert (best - clean).square().mean() < 1.005 * (plain - clean).square().mean()
    assert abs(best.mean() - plain.mean()) < 0.1
    alone = surenet.denoise(noisy[0], model=["best"], **options)
    with torch.no_grad():
        torch.testing.assert_close(surenet.load("best")(noisy, noise)[0], alone, atol=0.01, rtol=0)


def test_tiles_give_the_whole_images_result(photo, rng):
    noisy = rng.normal(np.tile(photo[60:92], 4), 20)
    whole, tiled = (surenet.denoise(noisy, sigma=20, model="best", tile=t) for t in (None, 500))
    # Rounding can swap two patches that match equally well.
    np.testing.assert_allclose(tiled, whole, atol=0.05)


@pytest.mark.parametrize("shape", [(2, 2), (5, 70), (33, 47)])
def test_any_shape_scale_and_gap(shape, rng):
    noisy = rng.normal(np.linspace(0, 100, shape[1]), 10, shape)
    noisy[0, 0], noisy[-1, -1] = np.nan, 1e7
    result = surenet.denoise(noisy, sigma=10, model="best")
    assert np.array_equal(np.isnan(result), np.isnan(noisy))
    scaled = surenet.denoise(1e-9 * noisy, sigma=1e-8, model="best")
    np.testing.assert_allclose(1e9 * scaled, result, atol=0.05, rtol=1e-5)


def test_it_is_not_saved_as_if_it_were_its_network(tmp_path):
    with pytest.raises(surenet.InputError, match="no weights of its own"):
        surenet.save(surenet.load("best"), tmp_path / "best.safetensors")


@pytest.mark.parametrize("options", [{"model": "best"}, {"method": "bump"}])
def test_noise_from_the_same_seed_is_not_taken_for_the_probe(options, scene):
    noisy = (
        scene + 20 * torch.randn(scene.shape, generator=torch.Generator().manual_seed(0)).numpy()
    )
    assert mse(surenet.denoise(noisy, sigma=20, **options), scene) < 0.4 * 20**2
