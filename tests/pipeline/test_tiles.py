"""Tiles, Dask and GPUs."""

import dask.array
import numpy as np
import pytest
import tifffile
import torch
from dask.distributed import LocalCluster

import surenet
from surenet.cli import main
from surenet.noise import Poisson, VarianceMap


def mse(a, b):
    return np.mean((a - b) ** 2)


@pytest.fixture
def drifting(photo):
    first, second = photo[40:120, 90:170], photo[41:121, 91:171]
    return np.stack([first + share * (second - first) for share in np.linspace(0, 1, 10)])


@pytest.mark.parametrize("transform", [None, "dwt"])
def test_tiled_output_equals_whole_output(method, photo, rng, transform):
    clean = np.tile(photo[60:105], 4)[:, :1001]
    noisy = clean + rng.normal(0, 20, clean.shape)
    noisy[10:30, 320:350], noisy[:, 640:700] = np.nan, 0
    whole = surenet.denoise(noisy, method=method, transform=transform, device="cpu")
    tiled = surenet.denoise(noisy, method=method, transform=transform, device="cpu", tile=333)
    np.testing.assert_allclose(tiled, whole, atol=2e-3)


@pytest.mark.parametrize("varying", [False, True])
def test_tiles_of_a_blended_stack(photo, rng, varying):
    clean = np.tile(photo[:200, 100:120], (6, 3, 1)) + 20
    noise = VarianceMap(clean[0]) if varying else Poisson()
    options = {"noise": noise, "model": "fast", "despike": True, "device": "cpu"}
    noisy = rng.poisson(clean)
    whole, report = surenet.denoise(noisy, return_report=True, **options)
    assert report.stack_weight > 0.5
    np.testing.assert_array_equal(surenet.denoise(noisy, tile=190, **options), whole)


def test_a_large_image_is_read_in_bounded_blocks(rng):
    class Watched:
        shape, dtype, largest = (3000, 3000), np.dtype("f4"), 0

        def __getitem__(self, key):
            self.largest = max(self.largest, pixels[key].size)
            return pixels[key]

    pixels, image = rng.standard_normal(Watched.shape, "f4"), Watched()
    result = surenet.denoise(image, method="bump", transform="dwt", wavelet="haar", tile=500)
    assert result.std() < 0.15
    assert image.largest < 700**2


def test_a_dask_array_gives_a_lazy_one(drifting, rng):
    noisy = np.stack([drifting, drifting / 2], 1) + rng.normal(0, 20, (10, 2, 80, 80))
    options = {"axes": "ZCYX", "model": "fast", "tile": 50}
    lazy = surenet.denoise(dask.array.from_array(noisy, (3, 1, 30, 80)), **options)
    assert isinstance(lazy, dask.array.Array)
    np.testing.assert_allclose(lazy.compute(), surenet.denoise(noisy, **options), atol=1e-3)


def test_a_cluster_gives_the_one_process_result(drifting, rng, tmp_path):
    clean = np.tile(drifting[:4, :24], 7)
    noisy = (clean + rng.normal(0, 20, clean.shape)).astype("f4")
    tifffile.imwrite(tmp_path / "in.tif", noisy, imagej=True, metadata={"axes": "ZYX"})
    expected = surenet.denoise(noisy, axes="ZYX", model="fast")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, cluster.get_client() as client:
        words = ["denoise", str(tmp_path / "in.tif"), "--model", "fast", "--tile", "40"]
        assert main([*words, "--scheduler", cluster.scheduler_address]) == 0
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        lazy = surenet.denoise(dask.array.from_array(noisy, 40), axes="ZYX", model="fast").compute()
    assert sum(done.values()) >= 4
    np.testing.assert_allclose(tifffile.imread(tmp_path / "in_denoised.tif"), expected, atol=1e-3)
    np.testing.assert_allclose(lazy, expected, atol=1e-3)


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.mps.is_available()), reason="no GPU")
def test_the_gpu_agrees_with_the_cpu(method, photo, rng):
    noisy = torch.tensor(photo + rng.normal(0, 25, photo.shape)).float()
    on_gpu = noisy.to("cuda" if torch.cuda.is_available() else "mps")
    result = surenet.denoise(on_gpu, method=method)
    assert result.device == on_gpu.device
    expected = surenet.denoise(noisy, method=method, device="cpu")
    errors = [mse(x.numpy(), photo) for x in (result.cpu(), expected)]
    assert abs(10 * np.log10(errors[0] / errors[1])) < 0.01
