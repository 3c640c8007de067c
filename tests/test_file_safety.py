"""What ``denoise_file`` and the command must never lose, alter, or take for done."""

import os
import signal
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from astropy.io import fits
from scipy import ndimage

import surenet
from surenet import InputError, io
from surenet.cli import main
from surenet.defects.labels import label_planes
from surenet.utils.axes import resolve_axes

pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
QUICK = {"model": "fast", "sigma": 5}
FLAGS = ["--model", "fast", "--sigma", "5"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def noisy(rng):
    return rng.normal(100, 5, (32, 32)).astype("f4")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "in --sequence -o out --residual in/1.tif",
        "in --sequence -o out --error-map link",
        "in --sequence -o out --report out/1.tif",
        "in --sequence -o in/1.tif",
        "a.zarr -o b.tif --report a.zarr/zarr.json",
        "a.zarr -o b.zarr --residual b.zarr/rest.tif",
        "in/0.tif -o in/1.tif --noise variance-map:file=in/1.tif",
        "in/0.tif --residual link/1.tif --noise poisson-gaussian:gain=in/1.tif,offset=0,read=1",
    ],
)
def test_no_output_replaces_an_input_or_another_output(noisy, words, capsys):
    os.mkdir("in"), os.mkdir("out"), os.symlink("in", "link")
    for name in "in/0.tif", "in/1.tif", "a.zarr", "b.zarr":
        io.write(name, noisy)
    before = contents()
    assert main(["denoise", *words.split(), "--overwrite"]) == 1
    assert "already the input or an output" in capsys.readouterr().err
    assert contents() == before


def test_a_result_that_is_out_of_date_is_reported_or_made_again(noisy, capsys):
    def run(*more):
        status = main(["denoise", "in", "-o", "out", "--skip-existing", *FLAGS, *more])
        return status, *capsys.readouterr()

    os.mkdir("in")
    for name in "in/a.tif", "in/b.fits":
        io.write(name, noisy)
    assert run()[0] == 0
    assert run("--tile", "16") == (0, "", "surenet: 0 done, 2 skipped, 0 failed\n")
    for flag, value in ("strength", "0.5"), ("sigma", "6"), ("dtype", "float64"):
        status, _, said = run(f"--{flag}", value)
        assert (status, said.count("other options")) == (1, 2)

    kept = Path("out/b.fits").stat().st_mtime_ns
    for data, time, cause in (
        (noisy, 2**32, "older"),
        (noisy[1:], 0, "shape"),
        (noisy + 1, 0, "data"),
    ):
        io.write("in/a.tif", data, overwrite=True)
        os.utime("in/a.tif", (time, time))
        status, _, said = run()
        assert status == 1 and "a.tif is out of date" in said and cause in said
    assert run("--overwrite")[0] == 0
    assert tifffile.imread("out/a.tif").mean() == pytest.approx(101, abs=0.5)
    assert Path("out/b.fits").stat().st_mtime_ns == kept
    io.write("out/a.tif", noisy, overwrite=True)
    assert "did not make it" in run()[2]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".ome.tif", ".fits.fz", ".ome.zarr"])
def test_provenance_is_read_back(noisy, suffix):
    like, made = io.ImageFile(Path(), "", [io.Image(noisy.astype("u1"))]), {"software": "surenet"}
    with io.create(f"a{suffix}", like=like, history="Denoised", provenance=made) as (sink,):
        sink[...] = noisy
    assert io.read(f"a{suffix}").provenance == made


def test_a_closed_terminal_leaves_no_scratch_folder(noisy, monkeypatch):
    np.save("a.npy", noisy)
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGHUP))
    try:
        assert main(["denoise", "a.npy", *FLAGS]) == 130
    finally:
        signal.signal(signal.SIGHUP, before)
    assert os.listdir() == ["a.npy"]


def test_sparse_counts_keep_their_total_or_say_that_they_do_not(rng):
    counts, stated = rng.poisson(0.2, (32, 32, 3)).astype("u1"), {"noise": "poisson:gain=1"}
    PIL.Image.fromarray(counts).save("a.png")
    with pytest.raises(InputError, match=r"total.*write a \.tif"):
        surenet.denoise_file("a.png", "b.png", model="fast", **stated)
    surenet.denoise_file("a.png", "b.tif", model="fast", **stated)
    assert tifffile.imread("b.tif").sum() == pytest.approx(counts.sum(), rel=0.05)
    with pytest.warns(surenet.SurenetWarning, match="changes the total by -100%"):
        io.write("c.png", np.full((8, 8), 0.2), dtype="u1")


def test_masks_are_told_from_faint_or_flat_images(rng):
    field = ndimage.gaussian_filter(rng.normal(size=(64, 64)), 4)
    masks = [field > 0, field + rng.normal(0, 0.01, field.shape) > 0, ndimage.label(field > 0)[0]]
    others = [rng.poisson(mean, field.shape) for mean in (0, 0.01, 0.2, 50)]
    others += [np.minimum(rng.poisson(50 + 300 * field.clip(0)), 40), others[-1] * (field > 0.1)]
    stack = np.array([*masks, *others]).transpose(1, 0, 2)
    found = label_planes(stack, resolve_axes(stack.shape, "YZX", None))
    assert found.ravel().tolist() == [True] * 3 + [False] * 6


@pytest.mark.parametrize("large", [False, True])
def test_a_mask_among_noisy_pages_is_unchanged(noisy, monkeypatch, large):
    if large:
        monkeypatch.setattr(io.lazy, "LAZY_BYTES", 0)
    np.save("a.npy", stack := np.array([noisy, np.pad(np.full((16, 16), 9, "f4"), 8)]))
    surenet.denoise_file("a.npy", "b.npy", model="fast")
    np.testing.assert_array_equal(np.load("b.npy")[1], stack[1])
    assert np.load("b.npy")[0].std() < 2


def test_a_mask_and_a_channel_axis_mean_what_they_do_for_arrays(noisy):
    np.save("a.npy", pair := np.stack([noisy, noisy.T], -1))
    options = {"channel_axis": -1, "mask": noisy > 108, **QUICK}
    surenet.denoise_file("a.npy", "b.npy", **options)
    np.testing.assert_array_equal(np.load("b.npy"), surenet.denoise(pair, **options))


def test_each_chip_is_denoised_with_its_own_errors(noisy):
    parts = [fits.PrimaryHDU()]
    for chip, error in enumerate((5.0, 0.01), 1):
        parts.append(fits.ImageHDU(noisy, name="SCI", ver=chip))
        parts.append(fits.ImageHDU(np.full(noisy.shape, error), name="ERR", ver=chip))
    fits.HDUList(parts).writeto("a.fits")
    assert (
        main(["denoise", "a.fits", "--model", "fast", "--noise", "variance-map:file=a.fits"]) == 0
    )
    assert fits.getdata("a_denoised.fits", "SCI", 1).std() < 2
    np.testing.assert_allclose(fits.getdata("a_denoised.fits", "SCI", 2), noisy, atol=0.1)


@pytest.mark.parametrize("suffix", [".fits", ".tif", ".zarr"])
def test_a_stack_has_its_first_frames_metadata(noisy, suffix):
    os.mkdir("in")
    for at in range(3):
        name, text = f"in/{at}{suffix}", f"field {at}"
        if suffix == ".fits":
            parts = [
                fits.ImageHDU(noisy, fits.Header({"CRVAL1": 5}), name) for name in ("SCI", "ERR")
            ]
            fits.HDUList([fits.PrimaryHDU(header=fits.Header({"OBJECT": text})), *parts]).writeto(
                name
            )
        elif suffix == ".tif":
            tags = [(285, "s", 0, text), (33550, "d", 3, (2, 2, 0))]
            tifffile.imwrite(
                name, noisy, byteorder=">", description=text, metadata=None, extratags=tags
            )
        else:
            zarr.create_array(name, data=noisy, attributes={"object": text})
    movie = io.read_sequence("in")
    io.write(name := f"a{suffix}", movie.images[0].data, like=movie)
    assert io.read(name).images[0].axes == "TYX"
    np.testing.assert_array_equal(io.read(name).images[0].data, [noisy] * 3)
    if suffix == ".fits":
        with fits.open(name) as hdus:
            hdus.verify("exception")
            assert (len(hdus), hdus[0].header["OBJECT"], hdus[1].header["CRVAL1"]) == (
                2,
                "field 0",
                5,
            )
    elif suffix == ".tif":
        with tifffile.TiffFile(name) as tiff:
            found = [tiff.pages.first.tags.valueof(code) for code in (270, 285, 33550)]
        assert found == ["field 0", "field 0", (2, 2, 0)]
    else:
        assert zarr.open(name).attrs["object"] == "field 0"


def test_a_checkpoint_does_not_name_the_folder_of_a_map(noisy):
    os.mkdir("secret")
    np.save("secret/read.npy", np.full(noisy.shape, 2.0))
    noise = "poisson-gaussian:gain=2,offset=0,read=secret/read.npy"
    settings = {"init": "fast", "steps": 1, "batch": 2, "patch": 16}
    surenet.train(images=[noisy] * 3, simulate=noise, output="run", **settings)
    assert b"secret" not in Path("run/model.safetensors").read_bytes()
    assert "gain=2" in surenet.load("run/model.safetensors").provenance["config"]["simulate"]
