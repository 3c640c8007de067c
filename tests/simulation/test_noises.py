"""The simulator, and training on it."""

import json

import numpy as np
import pytest
import tifffile
import torch
from skimage import data

import surenet
from surenet.cli import main
from surenet.simulation import NOISES, QUIET, WHITE, Dice, simulate
from surenet.simulation.camera import _demosaiced
from surenet.simulation.specimens import SPECIMENS

PICTURE = torch.tensor(data.coffee() / 255).float().permute(2, 0, 1)[None]


@pytest.mark.parametrize("kind", NOISES)
def test_a_pair_depends_on_its_seed_alone_and_is_finite(kind):
    for seed in range(6):
        first, second = (simulate(lambda _: PICTURE, {kind: 1}, 48, Dice(seed), 0.5) for _ in "ab")
        assert torch.equal(first.noisy, second.noisy)
        assert first.noisy.isfinite().all()
        assert first.quiet.shape[2:] == (48, 48)
        if kind != "confined":  # Its noise may lie outside the crop.
            assert torch.equal(first.noisy, first.quiet) == (kind == "none")


@pytest.mark.parametrize("draw", SPECIMENS)
def test_a_specimen_is_a_finite_field_that_is_nowhere_negative(draw):
    fields = torch.cat([draw(64, Dice(seed)) for seed in range(8)])
    assert fields.shape == (8, 1, 64, 64)
    assert fields.isfinite().all()
    assert fields.min() > -1e-6
    assert fields.std((1, 2, 3)).max() > 0.02


@pytest.mark.parametrize("kind", ["scanner", "speckle", "streaks", "heavy", "bent"])
def test_the_quiet_exposure_is_a_fair_target(kind):
    scene = torch.full((1, 1, 200, 200), 0.25)
    for seed in range(4):
        quiet = NOISES[kind](scene, Dice(seed))(QUIET)
        assert quiet.mean().item() == pytest.approx(0.25, abs=0.003)


def test_photon_counts_have_the_variance_that_they_state():
    scene = torch.ones(1, 1, 200, 200)
    expose = NOISES["sensor"](scene, Dice(2))
    assert expose(1.0).var().item() == pytest.approx(expose.gain + expose.read**2, rel=0.03)


@pytest.mark.parametrize("kind", sorted(set(WHITE) - {"mosaic"}))
def test_white_kinds_are_white_and_two_exposures_are_independent(kind):
    expose = NOISES[kind](torch.full((1, 1, 200, 200), 0.5), Dice(2))
    first, second = (x - x.mean() for x in (expose(1.0), expose(QUIET)))
    assert (second.std() / first.std()).item() == pytest.approx(QUIET, rel=0.1)
    for other in second, first.roll(1, 2), first.roll(1, 3):
        assert abs(np.corrcoef(first.flatten(), other.flatten())[0, 1]) < 0.03


def test_demosaicing_gives_back_smooth_colour():
    sites = torch.zeros(1, 3, 16, 16)
    sites[0, 0, ::2, ::2] = sites[0, 2, 1::2, 1::2] = 1
    sites[0, 1] = 1 - sites[0].sum(0)
    colour = torch.tensor([0.2, 0.5, 0.7]).view(1, 3, 1, 1) + torch.arange(16) / 100
    result = _demosaiced((colour * sites).sum(1, keepdim=True), sites, 1.0)
    torch.testing.assert_close(result[..., 2:-2], colour.expand_as(sites)[..., 2:-2])


def test_the_estimator_trains_from_a_config(tmp_path, rng):
    for name in "abc":
        pixels = rng.normal(data.coffee()[rng.integers(300) :][:96, :96], 3).astype("f4")
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, photometric="rgb")
    (config := tmp_path / "c.toml").write_text(
        "estimator = true\ncolor = true\nnoise = 'gaussian:sigma=3'\nexposures = 4\nbatch = 4\n"
        "steps = 24\nvalidate_every = 8\nrate = 0.03\n[simulator]\nwhite = 1\n"
    )
    assert main(["train", str(config), f"data={tmp_path}", f"output={tmp_path / 'run'}"]) == 0
    rows = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert rows[-1]["validation"] < rows[0]["validation"]


def test_a_denoiser_learns_from_simulated_exposures(photo, rng, tmp_path, monkeypatch):
    monkeypatch.setattr("surenet.training.validation._BATCHES", 4)
    images = list(rng.normal(photo, 3, (3, 256, 256)))
    config = {"noise": "gaussian:sigma=3", "simulator": {"white": 1}, "simulated": 1.0}
    # Each exposure has one scene and one level. A handful teach nothing about the held-out ones.
    config |= {"exposures": 40, "steps": 60, "batch": 8, "patch": 32}
    config |= {"options": {"widths": [16, 16]}}
    model = surenet.train(config, images=images, output=tmp_path)
    noisy = rng.normal(photo, 25)
    assert np.mean((surenet.denoise(noisy, sigma=25, model=model) - photo) ** 2) < 0.7 * 25**2
