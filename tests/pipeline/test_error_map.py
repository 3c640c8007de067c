"""Each pixel's estimated error against the true one."""

import json

import dask.array
import numpy as np
import pytest
import torch

import surenet
from surenet.noise import Correlated, Gaussian, PoissonGaussian, VarianceMap

RAMP = np.linspace(5, 30, 128) * np.ones((128, 1))


def with_errors(noisy, **options):
    options = options if "method" in options else {"model": "fast"} | options
    result, report = surenet.denoise(noisy, return_report=True, error_map=True, **options)
    return result, report.error_map


def drawn(noise, clean):
    generator = torch.Generator().manual_seed(0)
    return noise.sample(torch.tensor(clean)[None, None], generator)[0, 0].numpy()


def covered(result, errors, clean):
    return np.mean(abs(result - clean) < 1.96 * errors)


@pytest.fixture
def clean(photo):
    return photo[20:148, 60:188]


@pytest.mark.parametrize(
    ("noise", "options"),
    [
        (Gaussian(25), {}),
        (Gaussian(25), {"method": "bump", "transform": "dwt"}),
        (Gaussian(25), {"strength": 0.3}),
        (Gaussian(25), {"strength": 3}),
        (Gaussian(25), {"mosaic": "RGGB"}),
        (PoissonGaussian(4, 0, 5), {}),
        (Correlated(15, width=1), {}),
        (VarianceMap(RAMP**2), {}),
    ],
    ids=lambda value: str(value),
)
def test_the_errors_have_the_true_size(clean, noise, options):
    result, errors = with_errors(drawn(noise, clean), noise=noise, **options)
    assert 0.88 < covered(result, errors, clean) < 0.985
    assert np.mean(errors**2) == pytest.approx(np.mean((result - clean) ** 2), rel=0.3)


def test_a_stack_is_known_better_than_one_plane(scene, rng):
    noisy = rng.normal(scene, 25, (8, 64, 64))
    result, errors = with_errors(noisy, sigma=25)
    assert 0.88 < covered(result, errors, scene) < 0.99
    assert errors.mean() < 0.8 * with_errors(noisy[0], sigma=25)[1].mean()


@pytest.mark.parametrize(
    ("noise", "options"), [(Correlated(15, width=1), {}), (Gaussian(15), {"mosaic": "RGGB"})]
)
def test_tiles_change_nothing(photo, noise, options):
    noisy = drawn(noise, np.tile(photo[100:132], 4))
    options = options | {"noise": noise, "method": "soft", "transform": "dwt", "levels": 2}
    whole = with_errors(noisy, **options)[1]
    np.testing.assert_allclose(with_errors(noisy, tile=350, **options)[1], whole, rtol=2e-3)


@pytest.mark.filterwarnings("error::surenet.SurenetWarning")
@pytest.mark.parametrize(("scale", "offset"), [(1e-25, 0), (1e25, 0), (1, 30_000)])
def test_the_errors_are_in_the_units_of_the_image(scene, rng, scale, offset):
    noisy = rng.normal(scene, 10)
    expected = with_errors(noisy, sigma=10)[1]
    errors = with_errors((noisy * scale + offset).astype("f4"), sigma=10 * scale)[1]
    np.testing.assert_allclose(errors / scale, expected, rtol=0.05)


def test_the_map_is_the_same_kind_of_array_as_the_result(scene, rng):
    noisy = rng.normal(scene, 10).astype("f4")
    options = {"sigma": 10, "model": "fast", "return_report": True, "error_map": True}
    report = surenet.denoise(noisy, **options)[1]
    assert (report.error_map.shape, report.error_map.dtype) == (noisy.shape, np.float32)
    assert "error_map" not in json.dumps(report.to_dict())
    for make, kind in (torch.from_numpy, torch.Tensor), (dask.array.from_array, dask.array.Array):
        errors = surenet.denoise(make(noisy), **options)[1].error_map
        assert isinstance(errors, kind)
        np.testing.assert_array_equal(errors, report.error_map)


def test_only_pixels_without_a_measurement_have_no_error(clean, rng):
    noisy, missing = rng.normal(clean, 10), np.zeros(clean.shape, bool)
    noisy[:40, :40], noisy[90, 90] = 0, np.nan
    missing[:40, :40] = missing[90, 90] = True
    errors = with_errors(noisy, sigma=10)[1]
    np.testing.assert_array_equal(np.isnan(errors), missing)
    assert np.nanmin(errors) > 0


def test_an_image_without_noise_has_no_error(scene):
    assert not with_errors(scene, sigma=0)[1].any()


def test_the_map_needs_a_report_to_come_in(scene):
    with pytest.raises(surenet.InputError, match="return_report"):
        surenet.denoise(scene, error_map=True)
