"""Shapes, axes and options."""

import numpy as np
import pytest
import torch

import surenet
from surenet import InputError

pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")


@pytest.mark.parametrize("shape", [(65, 67), (33, 200), (2, 2), (1, 64), (64, 1), (1, 1), (90,)])
@pytest.mark.parametrize("sigma", [None, 1.0])
def test_any_shape_comes_back_without_a_shift(method, rng, shape, sigma):
    clean = np.zeros(shape)
    clean[tuple(slice(size // 2, None) for size in shape)] = 100
    result = surenet.denoise(clean + rng.normal(0, 1, shape), method=method, sigma=sigma)
    assert result.shape == shape
    assert np.abs(result - clean).max() < 6


def test_the_left_edge_does_not_reach_the_right(method, rng):
    noisy = rng.normal(np.linspace(0, 40, 64)[:, None], 5, (64, 64))
    raised = noisy + 1000 * (np.arange(64) < 4)
    # A mixture's weights depend on the whole image, as a fit does.
    model = ["gray"] if method == "auto" else surenet.fit([noisy], method=method, sigma=5)
    first, second = (surenet.denoise(x, sigma=5, model=model) for x in (noisy, raised))
    np.testing.assert_allclose(first[:, -4:], second[:, -4:], atol=0.5)


@pytest.mark.parametrize("samples", [2, 4])
def test_alpha_is_copied(method, rng, samples):
    image = rng.normal(100, 10, (40, 40, samples))
    result = surenet.denoise(image, axes="YXS", method=method)
    np.testing.assert_array_equal(result[..., -1], image[..., -1])
    assert result[..., :-1].std() < 4


@pytest.mark.parametrize("method", ["auto", "soft"])
def test_unrelated_channels_have_their_own_noise_and_do_not_leak(method, scene, rng):
    shapes = np.stack([scene, np.full((64, 64), 255), scene.T, scene[::-1]], -1) / 255
    counts = rng.poisson(shapes * [5, 50, 500, 5000])
    result, report = surenet.denoise(counts, axes="YXC", method=method, return_report=True)
    assert len(report.noise.models) == 4
    for channel in range(4):
        alone = surenet.denoise(counts[..., channel], method=method)
        np.testing.assert_array_equal(result[..., channel], alone)
    again = surenet.denoise(counts, axes="YXC", method=method, noise=str(report.noise))
    np.testing.assert_allclose(again, result, atol=0.5)


def test_grey_saved_as_colour_and_an_empty_channel(scene, rng):
    noisy = scene + rng.normal(0, 10, scene.shape)
    expected = surenet.denoise(noisy)
    grey = surenet.denoise(np.stack([noisy] * 3, -1), channel_axis=-1)
    np.testing.assert_array_equal(grey, np.stack([expected] * 3, -1))
    overlay = surenet.denoise(np.stack([noisy, noisy.T, 0 * noisy]), channel_axis=0)
    np.testing.assert_array_equal(overlay[0], expected)
    assert not overlay[2].any()


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_axes_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    sizes = {"T": 2, "Z": 5, "C": 2, "S": 3}
    letters = "".join(k for k in sizes if rng.random() < 0.5) + "YX"
    shape = [sizes.get(letter, rng.integers(9, 40)) for letter in letters]
    scale = 10.0 ** rng.integers(0, 4)
    image = (rng.normal(10, 2, shape) * scale).astype(rng.choice(["u2", "i4", "f4", "f8"]))
    order = rng.permutation(len(letters))
    shuffled = "".join(letters[axis] for axis in order)
    options = {"sigma": 2 * scale, "model": "fast"}
    result = surenet.denoise(image.transpose(order), axes=shuffled, **options)
    expected = surenet.denoise(image, axes=letters, **options)
    np.testing.assert_array_equal(result, expected.transpose(order))
    assert expected.std() < 0.5 * image.std()


def test_strength_keeps_some_grain(scene, rng):
    noisy = scene + rng.normal(0, 10, scene.shape)
    expected = 0.25 * noisy + 0.75 * surenet.denoise(noisy)
    np.testing.assert_allclose(surenet.denoise(noisy, strength=0.75), expected, atol=1e-6)


IMAGE = np.arange(400.0).reshape(20, 20)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros((0, 5)), {}, "empty"),
        (np.zeros((8, 8, 3)), {}, "axes .* or channel_axis"),
        (np.zeros((4, 8, 8)), {}, "ambiguous"),
        (np.zeros((2, 5, 8, 8)), {}, "ambiguous"),
        (IMAGE > 3, {}, "bool"),
        (IMAGE + 1j, {}, "complex"),
        ("cell.png", {}, "type"),
        (IMAGE, {"axes": "ZYX"}, "3 axes"),
        (IMAGE, {"axes": "XX"}, "each once"),
        (IMAGE, {"axes": "YX", "channel_axis": 0}, "not both"),
        (IMAGE, {"channel_axis": 2}, "not an axis"),
        (IMAGE, {"sigma": -1}, "sigma"),
        (IMAGE, {"sigma": float("nan")}, "sigma"),
        (IMAGE, {"sigma": 1, "noise": "poisson"}, "not both"),
        (IMAGE, {"sigma": [1, 2, 3]}, "3 channels"),
        (IMAGE, {"noise": 5}, "sigma"),
        (IMAGE, {"noise": "pink"}, "unknown noise"),
        (IMAGE, {"noise": surenet.noise.VarianceMap(np.ones((3, 3)))}, "shape"),
        (IMAGE, {"method": "magic"}, "unknown method"),
        (IMAGE, {"method": "bump", "model": "gray"}, "contradicts"),
        (IMAGE, {"method": "net", "transform": "swt"}, "contradicts"),
        (IMAGE, {"model": "color"}, "RGB"),
        (IMAGE, {"transform": "fft"}, "unknown transform"),
        (IMAGE, {"levels": 0}, "levels"),
        (IMAGE, {"tile": 0}, "tile"),
        (IMAGE, {"strength": 20}, "strength"),
        (IMAGE, {"device": "abacus"}, "device"),
        (IMAGE, {"mask": np.zeros(3)}, "mask"),
    ],
)
def test_mistakes_name_their_cause(image, options, cause):
    with pytest.raises(InputError, match=cause):
        surenet.denoise(image, **options)


def test_the_global_generator_is_left_alone(method, rng):
    before = torch.get_rng_state()
    surenet.denoise(rng.normal(size=(40, 40)), method=method, return_report=True)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_fit_works_in_inference_mode(scene, rng):
    noisy = rng.normal(scene, 20)
    with torch.inference_mode():
        result = surenet.denoise(noisy, method="bump")
    np.testing.assert_array_equal(result, surenet.denoise(noisy, method="bump"))
