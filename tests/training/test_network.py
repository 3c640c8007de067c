"""A user's own network: training, resuming, storing and tiling."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter
from torch import nn

import surenet
from surenet import InputError
from surenet.denoisers.network import NetworkDenoiser

STORED = Path(__file__).parents[1] / "stored"


class Layers(nn.Module):
    """With what other people's networks have: a frozen part, batch norm, dropout, a spare layer."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16))
        self.stem.requires_grad_(False)
        self.body = nn.Sequential(
            nn.Conv2d(16, 16, 1), nn.BatchNorm2d(16), nn.Dropout(0.05), nn.Conv2d(16, 1, 1)
        )
        self.spare = nn.Conv2d(16, 16, 1)
        self.tied = self.body[0]

    def forward(self, x):
        return x + 0.1 * self.body(self.stem(x))


def strided(channels=1, stride=16):
    down = nn.Conv2d(channels, 4, stride, stride)
    return nn.Sequential(
        down, nn.Conv2d(4, channels, 3, padding=1), nn.Upsample(scale_factor=stride)
    )


def test_it_trains_resumes_exactly_and_keeps_what_is_frozen(noisy, clean, tiny, tmp_path):
    def run(output, seed, **more):
        torch.manual_seed(seed)
        config = tiny | {"steps": 24, "rate": 0.04, "output": tmp_path / output}
        return surenet.train(config, images=noisy, network=Layers(), **more)

    def interrupt(done, total):
        if done == 14:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("a", 0, progress=interrupt)
    resumed, whole = run("a", 1), run("b", 0)
    assert whole.provenance["step"] == 24
    assert all(map(torch.equal, resumed.state_dict().values(), whole.state_dict().values()))
    torch.manual_seed(0)
    stems = Layers().stem, whole.shrinker.network.stem
    assert all(map(torch.equal, *(stem.state_dict().values() for stem in stems)))
    with pytest.raises(InputError, match="network="):
        surenet.load(tmp_path / "b/model.safetensors")
    with pytest.raises(InputError, match="do not fit the network"):
        surenet.load(tmp_path / "b/model.safetensors", network=strided())
    loaded = surenet.load(tmp_path / "b/model.safetensors", network=Layers())
    result = surenet.denoise(noisy[0], sigma=20, model=loaded)
    assert np.mean((result - clean[0]) ** 2) < 0.9 * 20**2
    assert result.mean() == pytest.approx(noisy[0].mean())
    with pytest.raises(InputError, match="another model"):
        surenet.train(
            tiny, images=noisy, network=strided(), steps=24, rate=0.04, output=tmp_path / "a"
        )


@pytest.mark.parametrize(("channels", "noise"), [(1, "gaussian:sigma=14"), (3, "poisson:gain=1")])
def test_tiles_give_what_the_whole_image_gives(channels, noise, photo, rng):
    model = NetworkDenoiser(strided(channels), channels)
    assert model.transform.period == 16
    image = rng.poisson(np.tile(photo[:40, :251, None], (1, 2, 3))).astype(float)
    whole, tiled = (
        surenet.denoise(image, axes="YXS", noise=noise, model=model, tile=tile)
        for tile in (None, 150)
    )
    np.testing.assert_allclose(tiled, whole, atol=1e-3)


def test_the_reach_is_measured_whatever_the_weights():
    network = nn.Conv2d(1, 1, (1, 3), padding=(0, 200), dilation=200)
    nn.init.zeros_(network.weight)
    assert 200 <= NetworkDenoiser(network).shrinker.reach <= 208
    with pytest.warns(surenet.SurenetWarning, match="whole input"):
        NetworkDenoiser(nn.InstanceNorm2d(1))


@pytest.mark.parametrize(
    ("network", "keys", "cause"),
    [
        (nn.Conv2d(1, 1, 3), {}, "same shape"),
        (nn.Conv2d(3, 3, 1), {}, "'color'"),
        (nn.Conv2d(1, 1, 1).requires_grad_(False), {}, "nothing to train"),
        (nn.Conv2d(1, 1, 1), {"method": "bump"}, "'method'"),
        (nn.Conv2d(1, 1, 1), {"init": "fast"}, "leave network= out"),
        (nn.Conv2d, {}, "torch.nn.Module"),
    ],
)
def test_an_unfit_network_is_refused(network, keys, cause, noisy, tiny):
    with pytest.raises(InputError, match=cause):
        surenet.train(tiny | keys, images=noisy, network=network)


def test_format_1_opens_and_gives_what_it_gave(rng):
    """The stored file is never made again. Its weights are those of a 3x3 mean."""
    network = nn.Conv2d(1, 1, 3, padding=1)
    model = surenet.load(STORED / "format-1-network.safetensors", network=network)
    image = rng.normal(50, 1, (64, 64))
    given = image - uniform_filter(image, 27)
    removed = given - uniform_filter(given, 3, mode="constant")
    result, report = surenet.denoise(image, sigma=1, model=[model], return_report=True)
    np.testing.assert_allclose(result, image - removed + uniform_filter(removed, 27), atol=1e-4)
    assert report.mse == pytest.approx(np.mean((result - 50) ** 2), abs=0.06)


SCRIPT = """
import os, sys, numpy as np, torch, surenet
train, rank = surenet.train, os.environ["RANK"]
torch.manual_seed(int(rank))
network = torch.nn.Conv2d(1, 1, 3, padding=1)
sys.addaudithook(lambda event, _: os._exit(3) if event == "pickle.find_class" else None)
images = list(np.random.default_rng(0).normal(0, 1, (3, 32, 32)))
keys = dict(noise="gaussian:sigma=1", steps=8, batch=2, patch=16, rate=0.05, device="cpu")
model = train(images=images, network=network, output=sys.argv[1], **keys)
surenet.save(model, f"{sys.argv[1]}/{rank}.safetensors")
"""


def test_two_processes_end_with_one_model_and_unpickle_nothing(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    # What torchrun sets. The test of train.py goes through torchrun itself, which starts slowly.
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    ranks = [shared | {"RANK": n, "LOCAL_RANK": n, "OMP_NUM_THREADS": "1"} for n in "01"]
    running = [subprocess.Popen([sys.executable, "-c", SCRIPT, tmp_path], env=e) for e in ranks]
    try:
        assert [process.wait(300) for process in running] == [0, 0]
    finally:
        for process in running:
            process.kill()
    files = [tmp_path / f"{name}.safetensors" for name in (0, 1, "model")]
    assert len({file.read_bytes() for file in files}) == 1
    assert checkpoint_step(files[0]) == 8


def checkpoint_step(path):
    return surenet.load(path, network=nn.Conv2d(1, 1, 3, padding=1)).provenance["step"]
