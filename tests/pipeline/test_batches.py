"""A batch gives what its items give alone."""

import json

import dask.array
import numpy as np
import pytest
import torch

import surenet
from surenet.noise import VarianceMap


@pytest.fixture
def batch(scene, rng):
    """Two grey items, (N, C, Y, X), of one scene with unlike noise."""
    return rng.normal(scene, np.reshape([5, 20], (2, 1, 1, 1))).astype("f4")


def fast(image, **options):
    return surenet.denoise(image, model="fast", **options)


@pytest.mark.parametrize("sigma", [None, [5, 20], torch.tensor([5.0, 20]).view(2, 1, 1, 1)])
def test_each_item_is_denoised_as_if_alone(batch, sigma):
    result = fast(torch.from_numpy(batch), axes="NCYX", sigma=sigma)
    sigmas = np.broadcast_to(np.ravel(np.asarray(sigma)), 2)
    for item, own, alone in zip(result, sigmas, batch, strict=True):
        np.testing.assert_array_equal(item[0], fast(alone[0], sigma=own))


def test_three_channels_are_colour_as_in_the_module(scene, rng):
    noisy = torch.from_numpy(rng.normal(scene, 15, (2, 3, 64, 64))).float()
    with torch.no_grad():
        expected = surenet.load("color")(noisy, 15.0)
    np.testing.assert_allclose(surenet.denoise(noisy, axes="NCYX", sigma=15), expected, atol=1e-2)


def test_one_report_covers_the_batch(batch, scene):
    calls = []
    options = {"return_report": True, "error_map": True}
    result, report = fast(
        batch, axes="NCYX", sigma=[5, 20], progress=lambda *x: calls.append(x), **options
    )
    assert abs(report.mse - np.mean((result - scene) ** 2)) < 3 * report.mse_error
    assert report.mse_before == pytest.approx((25 + 400) / 2)
    alone = fast(batch[1, 0], sigma=20, **options)[1]
    assert report.items[1].mse == alone.mse
    np.testing.assert_array_equal(report.error_map[1, 0], alone.error_map)
    assert len(json.loads(json.dumps(report.to_dict()))["items"]) == 2
    assert calls == [(done, 4) for done in range(1, 5)]


def test_masks_and_maps_follow_their_item_on_any_axis(batch, rng):
    noisy = np.moveaxis(batch[:, 0], 0, -1)
    mask, variance = rng.random(noisy.shape) < 0.05, np.broadcast_to([25.0, 400], noisy.shape)
    result = fast(noisy, axes="YXN", mask=mask, noise=VarianceMap(variance))
    alone = fast(noisy[..., 1], mask=mask[..., 1], noise=VarianceMap(variance[..., 1]))
    np.testing.assert_array_equal(result[..., 1], alone)


def test_a_lazy_batch_stays_lazy(batch):
    result = fast(dask.array.from_array(batch), axes="NCYX", sigma=[5, 20])
    assert isinstance(result, dask.array.Array)
    np.testing.assert_array_equal(result.compute(), fast(batch, axes="NCYX", sigma=[5, 20]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": "NNYX"}, "only once"),
        ({"axes": "NYX"}, "names 3 axes"),
        ({"axes": "NCYX", "sigma": [1, 2]}, "3 items"),
        ({"axes": "NCYX", "sigma": [1, 2, 3]}, "items or for the channels"),
        ({"axes": "NCYX", "sigma": 1, "noise": "poisson"}, "not both"),
    ],
)
def test_what_is_unclear_is_refused(options, message):
    with pytest.raises(surenet.InputError, match=message):
        surenet.denoise(np.zeros((3, 3, 8, 8)), **options)
