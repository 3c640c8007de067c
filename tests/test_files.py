"""``denoise_file``: what a file's labels decide, and what appears on disk."""

import errno
import glob
import json
import os

import mrcfile
import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from astropy.io import fits

import surenet
from surenet import InputError, io
from surenet.api.files import Outputs, Source, process
from surenet.cli import main
from surenet.pipeline.options import Options

QUICK = {"model": "fast", "sigma": 5}
FLAGS = ["--model", "fast", "--sigma", "5"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def movie(rng):
    """Frames 8 to 11, whose names sort differently as text and as numbers."""
    frames = rng.normal(np.arange(60, 140, 20)[:, None, None], 5, (4, 32, 40)).astype("u1")
    os.mkdir("day.one")
    for number, frame in enumerate(frames, 8):
        PIL.Image.fromarray(frame).save(f"day.one/f{number}.png", dpi=(number, number))
    return frames


@pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
@pytest.mark.parametrize("large", [False, True])
def test_a_folder_of_frames_is_one_movie(movie, monkeypatch, large):
    if large:
        monkeypatch.setattr(io.lazy, "LAZY_BYTES", 2000)
    expected = surenet.denoise(movie, axes="TYX", **QUICK)
    surenet.denoise_file("day.one", "a.tif", sequence=True, dtype="f4", residual="r.npy", **QUICK)
    with tifffile.TiffFile("a.tif") as tiff:
        assert tiff.series[0].axes == "TYX"
        np.testing.assert_array_equal(tiff.asarray(), expected)
    np.testing.assert_array_equal(np.load("r.npy"), movie - expected)

    assert main(["denoise", "day.one", "--sequence", *FLAGS]) == 0
    assert sorted(os.listdir("day.one_denoised")) == sorted(os.listdir("day.one"))
    for number, frame in enumerate(expected, 8):
        with PIL.Image.open(f"day.one_denoised/f{number}.png") as result:
            np.testing.assert_array_equal(result, frame.round())
            assert round(result.info["dpi"][0]) == number
    assert main(["denoise", "day.one", "--sequence", *FLAGS]) == 1
    assert main(["denoise", "day.one", "--sequence", "--skip-existing", *FLAGS]) == 0


@pytest.mark.parametrize("odd", [np.zeros((32, 41), "u1"), np.zeros((32, 40), "u2")])
def test_a_frame_that_differs_is_named(movie, odd):
    PIL.Image.fromarray(odd).save("day.one/f10.png")
    with pytest.raises(InputError, match=r"f10\.png: this frame is"):
        surenet.denoise_file("day.one", "out", sequence=True, **QUICK)
    assert os.listdir() == ["day.one"]


def test_particles_stay_apart_unless_asked(scene, rng):
    mrcfile.write("a.mrcs", rng.normal(scene / 8, 5, (6, 64, 64)).astype("f4"))
    assert surenet.denoise_file("a.mrcs", "b.mrcs", **QUICK).stack_weight == 0
    assert surenet.denoise_file("a.mrcs", "c.mrcs", stack="auto", **QUICK).stack_weight > 0
    assert main(["denoise", "a.mrcs", "-o", "d.mrcs", *FLAGS]) == 0
    np.testing.assert_array_equal(mrcfile.read("d.mrcs"), mrcfile.read("b.mrcs"))


@pytest.mark.parametrize(
    ("cards", "rows", "pattern"),
    [
        ({}, 4, "RGGB"),
        ({"XBAYROFF": 1}, 4, "GRBG"),
        ({"XBAYROFF": 1, "YBAYROFF": 3}, 4, "BGGR"),
        ({"ROWORDER": "BOTTOM-UP"}, 4, "GBRG"),
        ({"ROWORDER": "BOTTOM-UP"}, 5, "RGGB"),
        ({"BAYERPAT": "NONE"}, 4, None),
    ],
)
def test_the_label_of_a_fits_mosaic(cards, rows, pattern):
    fits.writeto("a.fits", np.zeros((rows, 6), "f4"), fits.Header({"BAYERPAT": "RGGB"} | cards))
    assert io.read("a.fits").images[0].mosaic == pattern


@pytest.mark.filterwarnings("ignore:.*not carried over")
@pytest.mark.parametrize("target", ["b.tif", "b.fits"])
def test_a_labelled_mosaic_is_denoised_as_one(rng, target):
    raw = rng.normal(np.tile([[90, 50], [70, 90]], (16, 16)), 5).astype("f4")
    labels = [(33421, "H", 2, (2, 2)), (33422, "B", 4, bytes([1, 0, 2, 1]))]
    tifffile.imwrite("a.tif", raw, photometric="cfa", extratags=labels)
    surenet.denoise_file("a.tif", target, **QUICK)
    (result,) = io.read(target).images
    np.testing.assert_array_equal(result.data, surenet.denoise(raw, mosaic="GRBG", **QUICK))
    assert result.mosaic == "GRBG"


def test_other_colour_filters_are_refused():
    fits.writeto("a.fits", np.zeros((12, 12)), fits.Header({"BAYERPAT": "GGRGGB" * 6}))
    with pytest.raises(InputError, match="not a Bayer pattern"):
        surenet.denoise_file("a.fits", "b.fits")


@pytest.mark.parametrize(
    ("cards", "axes"),
    [
        ({}, "SYX"),
        ({"BAYERPAT": "RGGB"}, "SYX"),
        ({"CTYPE3": "FREQ"}, "ZYX"),
        ({"CDELT3": 2}, "QYX"),
    ],
)
def test_three_fits_planes_are_colour_unless_a_coordinate_runs_along_them(cards, axes):
    fits.writeto("a.fits", np.zeros((3, 8, 8)), fits.Header(cards))
    (image,) = io.read("a.fits").images
    assert (image.axes, image.mosaic) == (axes, None)


@pytest.mark.parametrize("failing", ["out.tif", "rest.tif", "page.html"])
def test_a_failed_output_is_named_and_takes_the_others_with_it(rng, monkeypatch, failing):
    np.save("a.npy", rng.normal(0, 5, (32, 32)))
    monkeypatch.setattr("surenet.report.render_page", lambda *_: "page")
    replace = os.replace

    def full(source, target):
        if str(target) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(OSError, match=failing):
        surenet.denoise_file("a.npy", "out.tif", residual="rest.tif", report="page.html", **QUICK)
    assert os.listdir() == ["a.npy"]


@pytest.mark.parametrize("target", ["b.npy", "b.zarr"])
def test_a_name_taken_at_the_last_moment_is_left_alone(rng, monkeypatch, target):
    np.save("a.npy", rng.normal(0, 5, (32, 32)))

    def rival(_):
        monkeypatch.setattr(os, "fsync", lambda _: None)
        io.write(target, np.ones((2, 2)))

    monkeypatch.setattr(os, "fsync", rival)
    with pytest.raises(InputError, match="exists"):
        surenet.denoise_file("a.npy", target, residual="rest.npy", **QUICK)
    assert sorted(os.listdir()) == ["a.npy", target]
    assert io.read(target).images[0].data.shape == (2, 2)


def test_a_colour_tiff_does_not_become_floats_unasked(rng):
    tifffile.imwrite("a.tif", rng.normal(90, 1, (32, 32, 3)).round().astype("u1"), imagej=True)
    with pytest.warns(surenet.SurenetWarning, match="--dtype float32"):
        surenet.denoise_file("a.tif", "b.tif", model="fast", sigma=1)
    assert tifffile.imread("b.tif").dtype == np.uint8


def stored_provenance(name):
    if name.endswith(".zarr"):
        return zarr.open(name).attrs["surenet"]["provenance"]
    if name.endswith(".fits"):
        with fits.open(name) as hdus:
            hdus.verify("exception")
            return json.loads(hdus[0].header["SURENET"])
    with PIL.Image.open(name) as picture:
        text = picture.info.get("surenet") or picture.info.get("comment") or picture.tag_v2[37395]
    return json.loads(text.splitlines()[-1])


@pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
@pytest.mark.parametrize("name", ["b.png", "b.jpg", "b.ome.tif", "b.fits", "b.zarr"])
def test_a_result_says_how_it_was_last_made(rng, name):
    np.save("a.npy", rng.normal(99, 5, (32, 32)).astype("u1"))
    surenet.denoise_file("a.npy", name, dtype="u1", **QUICK)
    surenet.denoise_file(name, name, dtype="u1", overwrite=True, strength=0.5, **QUICK)
    made = stored_provenance(name)
    assert (made["options"]["strength"], made["models"][0]["name"]) == (0.5, "fast")


def test_the_error_map_is_the_librarys(scene, rng):
    noisy = rng.normal(scene, 5).astype("i2")
    tifffile.imwrite("a.tif", noisy)
    assert main(["denoise", "a.tif", "--error-map", "error.tif", *FLAGS]) == 0
    _, report = surenet.denoise(noisy, return_report=True, error_map=True, **QUICK)
    np.testing.assert_array_equal(tifffile.imread("error.tif"), report.error_map, strict=True)


@pytest.mark.filterwarnings("error::surenet.SurenetWarning")
@pytest.mark.parametrize("fill", [1e20, -1e30, 9.96921e36, np.finfo("f4").min])
@pytest.mark.parametrize("noise", [None, "poisson"])
def test_a_huge_fill_value_is_no_data(scene, rng, fill, noise):
    noisy = rng.poisson(scene).astype("f4")
    noisy[:, :5] = np.nan
    expected = surenet.denoise(noisy, model="fast", noise=noise)
    noisy[:, :5] = expected[:, :5] = fill
    np.save("a.npy", noisy)
    surenet.denoise_file("a.npy", "b.npy", model="fast", noise=noise)
    np.testing.assert_allclose(np.load("b.npy"), expected, atol=0.01)


def test_a_folder_run_converts_what_it_cannot_write_and_names_what_it_skips(rng, capsys):
    picture = PIL.Image.fromarray(rng.normal(99, 5, (32, 32, 3)).astype("u1"))
    for name in "a.png", "a.webp", "b.webp", "c.bmp":
        picture.save(name, lossless=True)
    for _ in range(2):
        assert main(["denoise", ".", "--skip-existing", *FLAGS]) == 0
        assert "c.bmp: skipped" in capsys.readouterr().err
    assert sorted(glob.glob("*_*")) == ["a_denoised.png", "a_webp_denoised.png", "b_denoised.png"]


@pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
@pytest.mark.parametrize("workers", [2, 1])
def test_a_lost_worker_costs_only_time_unless_it_was_the_last(rng, monkeypatch, workers):
    from distributed import Client, LocalCluster

    noisy = rng.normal(0, 5, (64, 64)).astype("f4")
    np.save("a.npy", noisy)
    monkeypatch.setattr("surenet.pipeline.cluster._PATIENCE", 0.2)
    settings = {"processes": False, "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):

        def lose_one(done, _):
            if done == 1:
                address = next(iter(cluster.scheduler.workers))
                cluster.sync(cluster.scheduler.remove_worker, address, stimulus_id="lost")

        source, options = Source("a.npy"), Options(tile=16, **QUICK)
        arguments = source.read(), source, Outputs("b.npy"), options, lose_one, client
        if workers == 1:
            with pytest.raises(InputError, match="workers were lost"):
                process(*arguments)
            assert os.listdir() == ["a.npy"]
        else:
            process(*arguments)
            np.testing.assert_allclose(np.load("b.npy"), surenet.denoise(noisy, **QUICK), atol=1e-4)
