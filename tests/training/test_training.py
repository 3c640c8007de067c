import json
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import surenet
from surenet import InputError, io
from surenet.denoisers.frame import Frame, prepare
from surenet.fitting.exposure import Exposure
from surenet.fitting.patch_risk import PatchRisk
from surenet.fitting.patches import Patches, Sampler
from surenet.fitting.targets import recorrupt
from surenet.shrinkers.methods import make_shrinker
from surenet.training.batches import Batches
from surenet.training.config import parse_overrides, read_config
from surenet.training.correlated import recorrupt_correlated
from surenet.training.sources import Source, load_sources
from surenet.utils.seeds import seeded

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/stored"
TINY = {
    "options": {"widths": [16, 16]},
    "steps": 12,
    "batch": 4,
    "patch": 32,
    "validate_every": 4,
    "noise": "gaussian:sigma=20",
    "device": "cpu",
}


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def source(pixels):
    noise = surenet.noise.Gaussian(1.0)
    return Source(Exposure(pixels[None], noise), prepare(pixels[None], noise)[0])


def same_weights(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


@pytest.mark.parametrize(
    ("kind", "loss"),
    [("bump", "sure"), ("mlp", "recorrupted")]
    + [("net", loss) for loss in ("sure", "recorrupted", "split", "blind_spot")],
)
def test_training_lowers_the_true_error(kind, loss, noisy, photo, rng, tmp_path):
    config = TINY | {"method": kind, "loss": loss, "steps": 40, "validate_every": 40, "levels": 2}
    config |= {} if kind == "net" else {"options": {}, "rate": 0.02}
    surenet.train(config, images=noisy, output=tmp_path)
    start = surenet.Denoiser(make_shrinker(kind, levels=2, **config["options"]))
    fresh = photo + rng.normal(0, 20, photo.shape)
    before, after = (
        np.mean((surenet.denoise(fresh, sigma=20, model=[model]) - photo) ** 2)
        for model in (start, tmp_path / "model.safetensors")
    )
    # Blind spots learn from one pixel in 16, and so more slowly.
    assert after < min(before, 20**2 * (0.75 if loss == "blind_spot" else 0.5))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("correlated", [False, True])
def test_the_recorrupted_target_is_independent_of_the_input(channels, correlated):
    generator = torch.Generator().manual_seed(0)
    copy, probe = torch.randn(2, 300, channels, 32, 32, generator=generator)
    patches = Patches(Frame(copy), probe)
    if correlated:
        model = surenet.Denoiser(make_shrinker("net", channels=channels))
        made = recorrupt_correlated(patches, model, generator)
    else:
        made = recorrupt(patches, torch.full((300,), 0.7))
    products = (made.frame.pixels * made.target).mean((1, 2, 3))  # The clean image is zero.
    assert products.mean().abs() < 3 * products.std() / 300**0.5
    assert made.target.var().item() == pytest.approx(made.probe.var().item(), rel=0.02)


def test_binning_raises_the_contrast_and_keeps_the_noise():
    pixels = torch.randn(1, 200, 200, generator=seeded(0)) + torch.arange(200) / 10
    config = read_config(TINY, {"output": "unused", "loss": "sure", "binned": 1.0})
    model = surenet.Denoiser(make_shrinker("net"))
    drawer = Batches([source(pixels)], model, config)
    patches = drawer.draw(seeded(1), 40).frame.pixels
    assert patches.diff(n=2).var().item() == pytest.approx(6, rel=0.1)
    # Binning by k multiplies the ramp's slope of 0.1 by k^2.
    slopes = patches.diff(dim=2).mean((1, 2, 3)).abs() + patches.diff(dim=3).mean((1, 2, 3)).abs()
    assert set((10 * slopes).sqrt().round().tolist()) == {2, 3, 4, 6}


def test_the_sure_loss_is_the_true_error(scene):
    generator = torch.Generator().manual_seed(0)
    clean = torch.tensor(scene / 20).float()
    noise, probe = torch.randn(2, 100, 1, 64, 64, generator=generator)
    model = surenet.load("fast")
    with torch.no_grad():
        true = (noise - model.noise_in(Frame(clean + noise))).square().mean((1, 2, 3))
        gap = PatchRisk(model)(Patches(Frame(clean + noise), probe)) - true
    assert gap.mean().abs() < 3 * gap.std() / 10 < 0.1 * true.mean()


@pytest.mark.parametrize("loss", ["sure", "recorrupted"])
def test_scattered_gaps_leave_the_loss_unbiased(loss):
    pixels = torch.randn(1, 1000, 1000, generator=seeded(0))  # The clean image is zero.
    pixels[torch.rand(pixels.shape, generator=seeded(1)) < 0.2] = torch.nan
    config = read_config(TINY, {"output": "unused", "loss": loss, "added": 1.0})
    model = surenet.Denoiser(Gains())
    model.shrinker.gains.data[0] = 0  # The mean of each 2x2 block.
    drawer = Batches([source(pixels)], model, config)
    patches = replace(drawer.draw(seeded(2), 400), weight=None)
    frame = patches.frame
    assert frame.weights.mean().item() == pytest.approx(0.8, abs=0.01)
    with torch.no_grad():
        result = frame.pixels - model.noise_in(frame)
        true = ((result - result.mean()).square() * frame.weights).mean()
        assert PatchRisk(model)(patches).mean().item() == pytest.approx(true.item(), abs=0.015)


@pytest.mark.filterwarnings("ignore:.*no effect")
@pytest.mark.parametrize("simulate", [None, "poisson:gain=4"])
def test_files_with_bad_pixels_train(noisy, rng, tmp_path, simulate):
    for index, image in enumerate(noisy):
        image[rng.random(image.shape) < 0.02] = np.nan
        image[:, 40], image[5, 5] = np.nan, np.inf
        io.write(tmp_path / f"{index}.fits", image)
    config = TINY | {"simulate": simulate, "correlated": 0.3, "binned": 0.3, "candidates": 2}
    output = tmp_path / "run"
    surenet.train(config, data=tmp_path, output=output)
    assert metrics(output)[-1]["validation"] < 0.9 * metrics(output)[0]["validation"]


@pytest.mark.parametrize("wild", [1e20, -3.4e38])
def test_a_wild_pixel_does_not_reach_the_loss(rng, wild):
    images = rng.normal(0, 0.05, (2, 64, 64)).astype("f4")
    images[:, 3, 3] = wild
    config = read_config(TINY, {"output": "unused", "noise": "gaussian:sigma=0.05"})
    (first,), _ = load_sources(config, list(images))
    assert first.frame.pixels.std().item() == pytest.approx(1, rel=0.05)


def test_a_patch_without_noise_has_a_balanced_loss_of_zero():
    flat = torch.zeros(1, 1, 32, 32)
    patches = Patches(Frame(flat), flat, target=flat)
    assert PatchRisk(surenet.Denoiser(Gains()), balance=0.6)(patches).item() == 0


def test_a_balance_of_one_half_descends_on_the_root_of_each_distance(scene):
    noise, probe = torch.randn(2, 3, 1, 64, 64, generator=seeded(0))
    clean = torch.tensor(scene).float() * torch.tensor([0.0, 0.05, 0.5]).view(3, 1, 1, 1)
    patches = recorrupt(Patches(Frame(clean + noise), probe), torch.ones(3) * 8)
    model = surenet.load("fast")
    result = patches.frame.pixels - model.noise_in(patches.frame)
    roots = ((result - patches.target).square().mean((1, 2, 3)) * patches.weight).sqrt()
    expected, found = (
        torch.autograd.grad(loss.sum(), model.shrinker.levels[0].head.weight)[0]
        for loss in (2 * roots, PatchRisk(model, balance=0.5)(patches))
    )
    assert (found - expected).norm() < 1e-4 * expected.norm()


def test_each_source_is_corrupted_once_and_only_that_copy_is_seen(tmp_path, monkeypatch):
    seen, draw = [], Sampler._candidate

    def watched(*arguments):
        crop = draw(*arguments)
        seen.append(crop.pixels[0, 0].numpy().copy())
        return crop

    monkeypatch.setattr(Sampler, "_candidate", watched)
    clean = np.tile(np.arange(32.0), (32, 1))
    surenet.train(
        TINY, images=[clean] * 3, noise="auto", simulate="gaussian:sigma=5", output=tmp_path
    )
    copies = np.unique(seen, axis=0)
    assert len(seen) > 100
    assert len(copies) == 3
    np.testing.assert_allclose((5 * copies - clean).std((1, 2)), 5, rtol=0.1)


def test_resuming_is_exact(noisy, tmp_path):
    config = TINY | {"correlated": 0.3, "weight_decay": 0.1}

    def interrupt(done, total):
        if done == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        surenet.train(config, images=noisy, output=tmp_path / "a", progress=interrupt)
    steps = []
    resumed = surenet.train(
        config, images=noisy, output=tmp_path / "a", progress=lambda n, _: steps.append(n)
    )
    assert steps == list(range(5, 13))
    assert same_weights(resumed, surenet.train(config, images=noisy, output=tmp_path / "b"))
    assert [r["validation"] for r in metrics(tmp_path / "a")] == [
        r["validation"] for r in metrics(tmp_path / "b")
    ]
    with pytest.raises(InputError, match="another 'rate'"):
        surenet.train(config, images=noisy, output=tmp_path / "a", rate=0.5)
    with pytest.raises(InputError, match="another 'data'"):
        surenet.train(config, images=[image.T for image in noisy], output=tmp_path / "a")


def test_luminance_has_less_noise_than_was_stated_for_the_colours(rng):
    config = read_config(TINY, {"output": "unused", "luminance": True, "axes": "YXS"})
    (first,), _ = load_sources(config, list(rng.normal(100, 20, (2, 96, 96, 3))))
    assert first.frame.pixels.std().item() == pytest.approx(1, rel=0.03)


def test_format_1_state_resumes(tmp_path, monkeypatch):
    """The stored file is never made again: it stands for those that users hold."""
    monkeypatch.undo()  # Its risks are those of the full validation.
    shutil.copy(STORED / "format-1-state.safetensors", tmp_path / "state.safetensors")
    images = list(np.load(STORED / "format-1-results.npz")["input"][:, 0])
    model = surenet.train(TINY, images=images, output=tmp_path, options={"widths": [16]})
    assert model.provenance["step"] == 12
    rows = metrics(tmp_path)
    assert [row["step"] for row in rows] == [0, 4, 8, 12]
    assert rows[3]["validation"] < rows[1]["validation"] < rows[0]["validation"]


def test_the_starting_model_is_kept_if_nothing_beats_it(noisy, tmp_path):
    config = TINY | {"options": {}, "init": "fast", "rate": 0.1, "steps": 4}
    with pytest.warns(surenet.SurenetWarning, match="no step beat the start"):
        model = surenet.train(config, images=noisy, output=tmp_path)
    assert same_weights(model, surenet.load("fast"))


@pytest.mark.filterwarnings("ignore:.*starting model is kept")
def test_a_colour_model_starts_from_a_grey_one(noisy, rng, tmp_path):
    images = [image[..., None] + rng.normal(0, 1, (128, 128, 3)) for image in noisy]
    config = TINY | {"options": {}, "init": "fast", "color": True, "axes": "YXS", "steps": 2}
    model = surenet.train(config, images=images, output=tmp_path)
    assert model.color
    colored = images[0] + rng.normal(0, 40, images[0].shape)
    assert surenet.denoise(colored, channel_axis=-1, model=model, sigma=44).std() < colored.std()


class Gains(surenet.shrinkers.Shrinker):
    def __init__(self):
        super().__init__(surenet.transforms.make_transform("dwt", "haar", 2))
        self.gains = torch.nn.Parameter(torch.ones(2))

    def forward(self, bands):
        return replace(
            bands, details=[g * c for g, c in zip(self.gains, bands.details, strict=True)]
        )


@pytest.mark.filterwarnings("ignore:.*does not fit")  # A white signal looks like more noise.
def test_a_dataset_and_ones_own_shrinker_learn_the_wiener_gain(tmp_path):
    class Fields(torch.utils.data.Dataset):
        def __len__(self):
            return 6

        def __getitem__(self, index):
            # White signal of variance 3 under noise of variance 1.
            return 2 * torch.randn(
                1, 96, 96, generator=torch.Generator().manual_seed(index)
            ), "label"

    config = {"noise": "gaussian:sigma=1", "loss": "sure", "steps": 150, "patch": 32}
    with pytest.warns(surenet.SurenetWarning, match="label"):
        surenet.train(config, images=Fields(), shrinker=Gains(), output=tmp_path)
    with pytest.raises(InputError, match="shrinker="):
        surenet.load(tmp_path / "model.safetensors")
    model = surenet.load(tmp_path / "model.safetensors", shrinker=Gains())
    np.testing.assert_allclose(model.shrinker.gains.detach(), 0.75, atol=0.02)


@pytest.mark.parametrize("noise", ["auto", "poisson:gain=4", "correlated:sigma=9,width=0.3", "map"])
def test_a_folder_with_any_noise(noise, photo, rng, tmp_path):
    (tmp_path / "data/more").mkdir(parents=True)
    for name in "a.tif", "more/b.png", "more/c.npy":
        io.write(tmp_path / "data" / name, (4 * rng.poisson(photo / 4)).astype("u2"))
    np.save(tmp_path / "map.npy", 4 * photo)
    noise = f"variance-map:file={tmp_path / 'map.npy'}" if noise == "map" else noise
    output = tmp_path / "run"
    surenet.train(TINY, data=tmp_path / "data", noise=noise, output=output, tensorboard=True)
    assert metrics(output)[-1]["validation"] < 0.9 * metrics(output)[0]["validation"]
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    tags = EventAccumulator(str(output / "tensorboard")).Reload().Tags()
    assert "validation" in tags["scalars"]
    assert len(tags["images"]) == 1


def test_two_processes_train_together(tmp_path, monkeypatch):
    monkeypatch.undo()  # This process must validate as the others do.
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    words = ["steps=8", "batch=2", "patch=32", "device=cpu"]
    command = [*launcher, "train.py", "configs/quick.toml", *words, f"output={tmp_path / 'two'}"]
    printed = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert printed.count("model.safetensors") == 1
    settings = parse_overrides(words) | {"data": ROOT / "data/train", "output": tmp_path / "one"}
    surenet.train(ROOT / "configs/quick.toml", **settings)
    one, two = metrics(tmp_path / "one"), metrics(tmp_path / "two")
    assert two[0]["validation"] == pytest.approx(one[0]["validation"], rel=1e-4)
    # The second process drew other patches, and their gradients arrived.
    assert two[1]["validation"] != pytest.approx(one[1]["validation"], rel=1e-3)
    assert two[1]["validation"] < two[0]["validation"]


@pytest.mark.parametrize("name", ["gray", "color", "fast"])
def test_shipped_weights_come_from_the_committed_configs(name):
    recorded = surenet.load(name).provenance["config"]
    # Only `make weights` puts the starting models in place, and no path is recorded.
    without_paths = {"init": None, "scene_model": "fast"}
    committed = read_config(ROOT / f"configs/{name}.toml", without_paths).model_dump()
    if (committed["loss"], recorded["loss"]) == ("auto", "recorrupted"):
        committed["loss"] = "recorrupted"  # For white noise, the two are one loss.
    assert recorded == {key: committed[key] for key in recorded}
    assert recorded["simulate"]


def test_a_config_saved_on_windows(tmp_path):
    text = "data = 'C:\\Users\\Zoë\\cells'\r\noutput = 'run'\r\nrate = 1\r\n"
    (tmp_path / "c.toml").write_bytes(text.encode("utf-8-sig"))
    config = read_config(tmp_path / "c.toml", parse_overrides(["output=2026", "options.hidden=3"]))
    assert (config.data, config.output) == (["C:\\Users\\Zoë\\cells"], "2026")
    assert (config.rate, config.options.hidden) == (1, 3)


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("stepz=5", "'stepz'; did you mean 'steps'"),
        ("steps=many", "'steps'"),
        ("steps=0", "'steps'"),
        ("rate=nan", "'rate'"),
        ("loss=l1", "'loss'"),
        ("balance=2", "'balance'"),
        ("options.hidden=4", "'options.hidden'"),
        ("options.depth=4", "'options.depth'"),
        ("noise=pink", "'noise'"),
        ("simulate=gaussian", "'simulate'"),
        ("wavelet=db0", "'wavelet'"),
        ("device=abacus", "'device'"),
        ("init=nowhere", "'init'"),
        ("data=nowhere", "'data'"),
        ("patch=4000", "'patch'"),
    ],
)
def test_a_bad_config_names_the_key(word, cause, tmp_path):
    settings = {"data": ROOT / "data/train", "output": tmp_path} | parse_overrides([word])
    with pytest.raises(InputError, match=cause):
        surenet.train(ROOT / "configs/quick.toml", **settings)


def test_weak_patches_are_binned_and_get_the_least_added_noise():
    pixels = torch.randn(1, 200, 200, generator=seeded(0)) + torch.arange(200.0)
    config = read_config(TINY, {"output": "unused", "added": [2.0, 30.0], "weak": 0.25})
    drawer = Batches([source(pixels)], surenet.Denoiser(make_shrinker("net")), config)
    patches = drawer.draw(seeded(1), 16)
    pixels, total = patches.frame.pixels, patches.weight
    slopes = (pixels.diff(dim=2).mean((1, 2, 3)) + pixels.diff(dim=3).mean((1, 2, 3))).abs() * total
    weak = torch.isclose(total, torch.tensor(5**0.5))
    assert weak.sum() == 4
    assert (slopes[weak] > 3.5).all()  # Binning by k multiplies the ramp's slope of 1 by k^2.
    assert (slopes[~weak] < 2).all()
