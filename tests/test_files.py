"""``denoise_file``: what a file's labels decide, and what appears on disk."""

import errno
import os

import mrcfile
import numpy as np
import PIL.Image
import pytest
import tifffile
from astropy.io import fits

import surenet
from surenet import InputError, io
from surenet.cli import main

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
