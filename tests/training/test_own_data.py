"""Real noise, second exposures, large data, and runs that must not do harm."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import surenet
from surenet import InputError, SurenetWarning, io
from surenet.denoisers import checkpoint
from surenet.training.config import read_config
from surenet.training.ranks import join_ranks
from surenet.training.sources import load_sources

SMALL = {"options": {"widths": [16]}}


def error(model, noisy, clean, **options):
    return np.mean((surenet.denoise(noisy, model=model, **options) - clean) ** 2)


def test_low_counts_come_to_no_harm(clean, rng, tiny):
    """Also the last weights, which no validation has guarded."""
    rates = 0.3 * clean / clean.mean()
    config = tiny | {"init": "fast", "noise": "poisson:gain=1", "rate": 0.002, "patch": 32}
    config |= {"batch": 2}
    with pytest.warns(SurenetWarning, match="starting model is kept"):
        surenet.train(config, images=list(rng.poisson(rates)))
    last, tensors = (
        surenet.load("fast"),
        checkpoint.read_tensors(tiny["output"] / "state.safetensors"),
    )
    last.shrinker.load_state_dict({k[6:]: x for k, x in tensors[0].items() if k[:6] == "model/"})
    fresh = rng.poisson(rates[0])
    before, after = (error(m, fresh, rates[0], noise=config["noise"]) for m in ("fast", last))
    assert after < 1.1 * before


def test_too_low_a_stated_noise_is_named_and_does_no_harm(noisy, tiny):
    config = tiny | {"init": "fast", "noise": "gaussian:sigma=10", "rate": 0.003}
    with pytest.warns(SurenetWarning) as caught:
        model = surenet.train(config, images=noisy)
    assert "image 0: the stated noise does not fit" in str(caught[0].message)
    assert "starting model is kept" in str(caught[-1].message)
    assert model.provenance["step"] == 0


@pytest.mark.filterwarnings("ignore:.*does not fit")
def test_an_impossible_risk_stops_the_run(noisy, tiny):
    for _ in "first", "resumed":
        with pytest.raises(InputError, match=r"below zero.*less noise than config key 'noise'"):
            surenet.train(tiny, images=noisy, init="fast", noise="gaussian:sigma=35")


@pytest.mark.filterwarnings("ignore:.*does not fit")
def test_second_exposures_need_no_right_noise_model(clean, noisy, rng, tiny):
    seconds = clean + rng.normal(0, 20, clean.shape)
    config = tiny | SMALL | {"noise": "gaussian:sigma=5", "steps": 30, "validate_every": 30}
    model = surenet.train(config, images=noisy, pairs=list(seconds))
    # Alone, since safeguards would trust the wrong sigma.
    assert error([model], rng.normal(clean[0], 20), clean[0], sigma=5) < 0.7 * 20**2


def test_pairs_come_from_folders_or_from_a_dataset(noisy, clean, rng, tiny, tmp_path):
    seconds = clean + rng.normal(0, 20, clean.shape)
    for folder, suffix, images in ("a", "npy", noisy), ("b", "tif", seconds):
        (tmp_path / folder).mkdir()
        for index, image in enumerate(images):
            io.write(tmp_path / folder / f"{index}.{suffix}", image)
    files = read_config(tiny, {"data": tmp_path / "a", "pairs": tmp_path / "b"})
    dataset = torch.utils.data.TensorDataset(torch.tensor(np.array(noisy)), torch.tensor(seconds))
    for training, _ in load_sources(files), load_sources(read_config(tiny, {}), dataset):
        for source in training:
            index = next(i for i, x in enumerate(noisy) if np.array_equal(x, source.pixels[0, 0]))
            np.testing.assert_array_equal(source.exposure.second[0, 0], seconds[index])
    (tmp_path / "b/2.tif").unlink()
    with pytest.raises(InputError, match=r"2\.npy: .* no second exposure"):
        surenet.train(tiny, data=tmp_path / "a", pairs=tmp_path / "b")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda own, others: [*others[:3], own[3]], "image 3 and .* pair 3: .* same noise"),
        (lambda own, others: [*others[:3], others[0]], "image 3 and .* pair 3: .* one scene"),
        (lambda own, others: [2 * x for x in others], "image 0 and .* as bright"),
        (lambda own, others: [x[1:] for x in others], r"image 0 and .* \(127, 128\)"),
        (lambda own, others: others[:3], "item 3, but pairs= ends"),
    ],
)
def test_pairs_that_do_not_match_are_named(change, cause, clean, noisy, rng, tiny):
    pairs = change(noisy, list(clean + rng.normal(0, 20, clean.shape)))
    with pytest.raises(InputError, match=cause):
        surenet.train(tiny, images=noisy, pairs=pairs)


def test_a_target_is_never_dropped_in_silence(noisy, tiny):
    with pytest.raises(InputError, match="'loss' must be left out"):
        surenet.train(tiny, images=[(x, x + 1) for x in noisy], loss="sure")
    with pytest.warns(SurenetWarning, match="label"):
        load_sources(read_config(tiny, {}), [(x, torch.zeros(3, 4)) for x in noisy])


@pytest.mark.parametrize("noise", ["gaussian:sigma=20", "map"])
def test_data_beyond_memory_give_the_same_model(noise, noisy, tiny, tmp_path, monkeypatch):
    np.save(tmp_path / "map.npy", np.linspace(380, 420, 128) * np.ones((128, 1)))
    noise = f"variance-map:file={tmp_path / 'map.npy'}" if noise == "map" else noise
    config = tiny | SMALL | {"noise": noise, "axes": "ZYX"}
    held = surenet.train(config, images=np.array(noisy))
    monkeypatch.setattr("surenet.training.spill.IN_MEMORY", 0)
    monkeypatch.setattr("surenet.training.sources._PART", 128**2)
    spilled = surenet.train(config, images=np.array(noisy), output=tmp_path / "other")
    assert held.provenance["step"] == 12
    assert all(map(torch.equal, held.parameters(), spilled.parameters()))
    source = load_sources(read_config(config, {}), np.array(noisy))[0][0]
    assert not isinstance(source.exposure.pixels, torch.Tensor)


def test_a_folder_in_use_is_refused(noisy, tiny):
    def second_run(done, total):
        if done == 1:
            with pytest.raises(InputError, match="in use by another training"):
                surenet.train(tiny | SMALL, images=noisy)

    before = torch.get_rng_state()
    with mock.patch("torch.cuda.manual_seed_all") as reseeded:
        surenet.train(tiny | SMALL, images=noisy, progress=second_run)
    assert not reseeded.called
    assert torch.equal(torch.get_rng_state(), before)
    lines = (tiny["output"] / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == [0, 12]


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [
        ("state", "step", "4"),
        ("state", "step", 10**12),
        ("state", "history", [{"step": 0}]),
        ("settings", "batch", "many"),
    ],
)
def test_damaged_state_is_refused(part, field, value, noisy, tiny, tmp_path):
    path = tmp_path / "state.safetensors"
    shutil.copy(Path(__file__).parents[1] / "stored/format-1-state.safetensors", path)
    tensors, recipe = checkpoint.read_tensors(path)
    recipe[part][field] = value
    checkpoint.write_tensors(path, tensors, recipe)
    with pytest.raises(InputError, match=f"damaged.*{field}"):
        surenet.train(tiny, images=noisy, output=tmp_path)


def test_several_processes_do_not_choose_mps(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr("surenet.training.ranks.distributed", mock.Mock())
    with join_ranks("auto") as ranks:
        assert ranks.device.type == "cpu"
    with pytest.raises(InputError, match="mps"), join_ranks("mps"):
        pass
