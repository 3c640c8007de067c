"""Camera maps: measured by ``surenet calibrate``, and used by ``--noise``."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import surenet
from surenet.api.calibration import calibrate
from surenet.cli import main
from surenet.noise import PoissonGaussian

SHAPE = (48, 64)


@pytest.fixture
def camera(rng):
    """Gain, offset and read noise, with a pattern in the columns and a few very noisy pixels."""
    gain = 2 * (1 + 0.05 * rng.normal(size=SHAPE) + 0.05 * rng.normal(size=SHAPE[1]))
    return gain, rng.normal(100, 4, SHAPE), 2.5 * rng.lognormal(0, 0.5, SHAPE)


def exposed(camera, photons, rng):
    gain, offset, read = camera
    return offset + gain * rng.poisson(photons) + read * rng.normal(size=photons.shape)


@pytest.mark.parametrize("peak", [3, 300])
def test_maps_beat_correcting_and_then_blurring(camera, scene, rng, peak):
    photons = scene[:48] / 255 * peak
    noisy, (gain, offset, _) = exposed(camera, photons, rng), camera
    result = (surenet.denoise(noisy, noise=PoissonGaussian(*camera)) - offset.mean()) / gain.mean()
    blurs = [ndimage.gaussian_filter((noisy - offset) / gain, s) for s in np.geomspace(0.3, 8, 12)]
    assert np.mean((result - photons) ** 2) < min(np.mean((x - photons) ** 2) for x in blurs)


def test_maps_serve_tiles_and_every_plane_of_a_stack(camera, scene, rng):
    noisy = exposed(camera, np.stack([scene[:48], scene[16:]]) / 5, rng)
    options = {"noise": PoissonGaussian(*camera), "model": "fast"}
    planes = [surenet.denoise(plane, **options) for plane in noisy]
    stack = surenet.denoise(noisy, axes="TYX", stack="off", tile=30, **options)
    np.testing.assert_allclose(stack, planes, atol=1e-3)


def test_a_map_of_the_wrong_shape_names_both_shapes(camera):
    with pytest.raises(surenet.InputError, match=r"\(48, 64\).*\(64, 48\)"):
        surenet.denoise(np.zeros((64, 48)), noise=PoissonGaussian(*camera))


def test_calibrate_finds_the_maps_and_denoise_takes_them(camera, scene, rng, tmp_path, monkeypatch):
    monkeypatch.setattr("surenet.api.calibration._PIECE", 48 * 64 * 70)
    (folder := tmp_path / "Kamera 1, neu").mkdir()
    monkeypatch.chdir(tmp_path)
    # The lamp is uneven and flickers, as real ones do.
    lamp = np.linspace(0.98, 1.02, 64) * rng.normal(1, 0.02, (300, 1, 1)) * np.ones(SHAPE)
    for name, photons in ("dark", 0), ("dim", 200), ("bright", 2000):
        frames = exposed(camera, photons * lamp, rng).round().astype("u2")
        tifffile.imwrite(f"{name}.tif", frames, photometric="minisblack")
    words = ["calibrate", "dark.tif", "dim.tif", "bright.tif", "-o", str(folder / "camera.json")]
    assert (main(words), main(words)) == (0, 1)
    found = [tifffile.imread(folder / f"camera-{name}.tif") for name in ("gain", "offset", "read")]
    for ours, true, error in zip(found, camera, (0.02, 0.003, 0.06), strict=True):
        assert np.sqrt(np.mean((ours / true - 1) ** 2)) < error

    tifffile.imwrite("in.tif", noisy := exposed(camera, scene[:48] / 10, rng).astype("f4"))
    expected = surenet.denoise(noisy, noise=PoissonGaussian(*found), model="fast")
    named = ",".join(f"{n}={folder}/camera-{n}.tif" for n in ("gain", "offset", "read"))
    for noise in str(folder / "camera.json"), f"poisson-gaussian:{named}":
        assert main(["denoise", "in.tif", "--model", "fast", "--noise", noise, "--overwrite"]) == 0
        np.testing.assert_allclose(tifffile.imread("in_denoised.tif"), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("dark.npy", "--gain"),
        ("dark.npy dark.npy", "brighter"),
        ("dark.npy other.npy", "(8, 9)"),
        ("one.npy --gain 2", "stack"),
    ],
)
def test_a_mistake_names_its_cause(words, cause, rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, shape in ("dark", (100, 8, 8)), ("other", (100, 8, 9)), ("one", (8, 8)):
        np.save(name, rng.normal(100, 2, shape))
    assert main(["calibrate", *words.split(), "-o", "camera.json"]) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.glob("camera*"))


def measured(tmp_path, darks, flats):
    for name, frames in ("dark", darks), ("flat", flats):
        np.save(tmp_path / f"{name}.npy", frames.round())
    return calibrate(tmp_path / "dark.npy", [tmp_path / "flat.npy"])


def test_colour_filters_do_not_pass_for_gain(camera, rng, tmp_path):
    light = np.tile([[400, 900], [900, 250]], (200, 24, 32))
    found = measured(tmp_path, exposed(camera, 0 * light, rng), exposed(camera, light, rng))
    assert np.sqrt(np.mean((np.asarray(found.gain) / camera[0] - 1) ** 2)) < 0.02


@pytest.mark.parametrize("cause", ["X-Trans", "saturated", "clipped", "do not vary", "changes"])
def test_frames_that_would_give_wrong_maps_are_refused(rng, tmp_path, cause):
    light = np.full((100, 24, 24), 1000)
    if cause == "X-Trans":
        light[:, ::3] = 400
    darks, flats = (exposed((2, 100, 3), each, rng) for each in (0 * light, light))
    darks = {
        "clipped": darks.clip(min=99),
        "do not vary": darks[[0] * 100],
        "changes": darks + np.arange(100)[:, None, None] % 2 * 30,
    }.get(cause, darks)
    with pytest.raises(surenet.InputError, match=cause):
        measured(tmp_path, darks, flats.clip(max=2150) if cause == "saturated" else flats)
