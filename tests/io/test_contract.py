"""What every format must do, checked with the format's own library."""

import errno
import importlib.util
import json
import os
import pickle
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import imagecodecs
import mrcfile
import nibabel
import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from astropy.io import fits

from surenet import io
from surenet.errors import InputError, SurenetWarning
from surenet.io.boxes import cover
from surenet.io.formats import FORMATS

OWN_READERS = {
    ".png": lambda path: imagecodecs.png_decode(path.read_bytes()),
    ".jpg": lambda path: imagecodecs.jpeg_decode(path.read_bytes()),
    ".tif": tifffile.imread,
    ".ome.tif": tifffile.imread,
    ".npy": np.load,
    ".fits": fits.getdata,
    ".fits.gz": fits.getdata,
    ".fits.fz": fits.getdata,
    ".mrc": mrcfile.read,
    ".nii": lambda path: np.asarray(nibabel.load(path).dataobj).T,
    ".nii.gz": lambda path: np.asarray(nibabel.load(path).dataobj).T,
    ".zarr": lambda path: zarr.open_array(path, mode="r")[...],
    ".ome.zarr": lambda path: zarr.open_array(path / "0", mode="r")[...],
}
every_suffix = pytest.mark.parametrize("suffix", OWN_READERS)


def small_type(suffix):
    return "uint8" if io.can_store(f"a{suffix}", "uint8") else "uint16"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_every_format_is_under_contract():
    # These hold no plain picture from elsewhere, so they have tests of their own.
    apart = {".dng", ".dcm", ".mp4"}
    assert {format.suffixes[0] for format in FORMATS if format.dtypes} <= {*OWN_READERS, *apart}


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [
        (suffix, dtype)
        for suffix in OWN_READERS
        for dtype in FORMATS[2].dtypes
        if suffix != ".jpg" and io.can_store(f"a{suffix}", dtype)
    ],
)
def test_values_survive_to_the_ends_of_the_type(tmp_path, noise, suffix, dtype):
    data = noise((9, 7), dtype)
    limits = np.finfo(dtype) if data.dtype.kind == "f" else np.iinfo(dtype)
    data[0, :2] = limits.min, limits.max
    path = tmp_path / f"Zellkern ü{suffix.upper()}"
    io.write(path, data)
    np.testing.assert_array_equal(OWN_READERS[suffix](path), data)
    (image,) = io.read(path).images
    np.testing.assert_array_equal(image.data, data, strict=True)
    json.dumps(image.calibration)


@every_suffix
@pytest.mark.parametrize("large", [False, True])
def test_blocks_in_any_order_are_rounded_and_limited(tmp_path, request, suffix, large):
    if large:
        request.getfixturevalue("streaming")
    dtype = small_type(suffix)
    top = np.iinfo(dtype).max
    values = np.linspace(-9.4, top + 9.4, 30 * 41).reshape(30, 41)
    io.write(tmp_path / f"in{suffix}", np.zeros((30, 41), dtype))
    path = tmp_path / f"out{suffix}"
    with io.create(path, like=io.read(tmp_path / f"in{suffix}"), history="für") as (sink,):
        for box in reversed(list(cover(values.shape, (16, 15)))):
            sink[box] = values[box]
    expected = values.round().clip(0, top)
    np.testing.assert_allclose(OWN_READERS[suffix](path), expected, atol=2 * (suffix == ".jpg"))
    assert {each.name for each in tmp_path.iterdir()} == {f"in{suffix}", f"out{suffix}"}


@pytest.mark.parametrize(
    "suffix", sorted(set(OWN_READERS) - {".png", ".jpg", ".fits.gz", ".nii.gz"})
)
@pytest.mark.filterwarnings("ignore:.*axis names")
def test_large_data_are_lazy_and_picklable(tmp_path, noise, streaming, suffix):
    data = noise((5, 23, 50))
    io.write(tmp_path / f"a{suffix}", data, axes="ZYX")
    lazy = pickle.loads(pickle.dumps(io.read(tmp_path / f"a{suffix}").images[0].data))
    assert isinstance(lazy, io.LazyArray)
    assert (lazy.shape, lazy.dtype, lazy.ndim) == (data.shape, data.dtype, 3)
    for key in (np.s_[1:4, 3:20, 7:9], np.s_[4:], np.s_[..., 45:99], np.s_[2:2]):
        np.testing.assert_array_equal(lazy[key], data[key], strict=True)
    np.testing.assert_array_equal(lazy, data)
    with pytest.raises(IndexError):
        lazy[::2]


@every_suffix
@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "disk full")])
def test_an_interrupted_write_changes_nothing(tmp_path, noise, suffix, failure):
    path = tmp_path / f"a{suffix}"
    io.write(path, noise((8, 8), small_type(suffix)))
    before = contents(tmp_path)
    with (
        pytest.raises(type(failure)),
        io.create(path, like=io.read(path), overwrite=True) as (sink,),
    ):
        sink[:4] = np.ones((4, 8))
        raise failure
    assert contents(tmp_path) == before


@every_suffix
def test_the_input_is_replaced_only_on_request(tmp_path, streaming, rewrite, suffix):
    path = tmp_path / f"a{suffix}"
    io.write(path, np.full((8, 8), 50, small_type(suffix)))
    with pytest.raises(InputError, match="--overwrite"):
        rewrite(path, path.name)
    rewrite(path, path.name, overwrite=True)
    assert (OWN_READERS[suffix](path) == 51).all()
    assert (np.asarray(io.read(path).images[0].data) == 51).all()


@every_suffix
def test_permissions_follow_the_umask(tmp_path, noise, suffix):
    previous = os.umask(0o027)
    try:
        io.write(tmp_path / f"a{suffix}", noise((8, 8), small_type(suffix)))
    finally:
        os.umask(previous)
    for path in tmp_path.rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o750 if path.is_dir() else 0o640)


@every_suffix
@pytest.mark.parametrize("share", [0, 0.02, 0.6])
def test_a_truncated_file_gives_one_line(tmp_path, noise, capfd, suffix, share):
    path = tmp_path / f"a{suffix}"
    io.write(path, noise((90, 90), small_type(suffix)))
    victim = max([path, *path.rglob("*")], key=lambda each: each.is_file() * each.stat().st_size)
    victim.write_bytes(victim.read_bytes()[: int(victim.stat().st_size * share)])
    with pytest.raises(InputError) as caught:
        io.read(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert str(caught.value).count(str(path)) == 1
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "shape", "axes", "dtype"),
    [
        ("a.png", (3, 8, 8), "ZYX", "uint8"),
        ("a.png", (8, 8, 3), "YXC", "uint8"),
        ("a.png", (8, 8), "YX", "float32"),
        ("a.jpg", (8, 8), "YX", "uint16"),
        ("a.jpg", (8, 8, 4), "YXS", "uint8"),
        ("a.mrc", (8, 8, 3), "YXS", "uint16"),
        ("a.ome.zarr", (8,), "X", "uint16"),
        ("a.ome.tif", (8,), "X", "uint16"),
        ("a.gif", (8, 8), "YX", "uint8"),
        ("missing/a.tif", (8, 8), "YX", "uint8"),
    ],
)
def test_what_cannot_be_written_is_refused_on_entry(tmp_path, noise, name, shape, axes, dtype):
    like = io.ImageFile(tmp_path / "source", "", [io.Image(noise(shape, dtype), axes)])
    with pytest.raises(InputError, match=f"{name}: "), io.create(tmp_path / name, like=like):
        pytest.fail("the work began")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("value", "dtype"), [(300, "uint8"), (-3, "uint16"), (1e6, "float16")])
def test_limiting_to_a_narrower_type_is_reported(tmp_path, value, dtype):
    with pytest.warns(SurenetWarning, match=f"4 values .* {dtype}"):
        io.write(tmp_path / "a.npy", np.full((2, 2), value), dtype=dtype)
    expected = {"uint8": 255, "uint16": 0, "float16": 65504}[dtype]
    assert (np.load(tmp_path / "a.npy") == expected).all()


def test_nan_and_infinity_stay_in_floats_and_are_refused_in_integers(tmp_path):
    data = np.array([[np.nan, np.inf, -np.inf, 1e-12]])
    io.write(tmp_path / "a.npy", data, dtype="float32")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), data.astype("float32"))
    with pytest.raises(InputError, match="NaN"):
        io.write(tmp_path / "b.npy", data, dtype="uint8")


def test_the_top_of_a_64_bit_type_does_not_wrap(tmp_path):
    like = io.ImageFile(tmp_path / "source", "", [io.Image(np.zeros(1, "int64"))])
    io.write(tmp_path / "a.npy", np.array([2.0**63]), like=like)
    assert np.load(tmp_path / "a.npy")[0] > 2**62


def test_a_file_with_unassigned_pixels_is_not_written(tmp_path):
    like = io.ImageFile(tmp_path / "source", "", [io.Image(np.zeros((4, 4)))])
    with pytest.raises(RuntimeError), io.create(tmp_path / "a.npy", like=like) as (sink,):
        sink[:3] = np.ones((3, 4))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.zarr", "a.tif"])
def test_a_folder_of_other_files_is_never_replaced(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="replaced"):
        io.write(tmp_path / name, np.zeros((4, 4)), overwrite=True)
    assert (tmp_path / name / "thesis.txt").read_text() == "mine"


def test_a_folder_comes_back_if_its_replacement_is_interrupted(tmp_path, monkeypatch):
    path = tmp_path / "a.zarr"
    io.write(path, np.ones((4, 4)))
    before, replace = contents(tmp_path), os.replace

    def interrupted(source, target):
        if target == path and source.name == path.name:
            raise KeyboardInterrupt
        replace(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        io.write(path, np.zeros((4, 4)), overwrite=True)
    assert contents(tmp_path) == before


def test_finding_images(tmp_path):
    for name in ("Zellkern ü.Tiff", "IMG 01.TIF", "notes.txt", "._a.png", "b.fits.fz", "c.gz"):
        (tmp_path / name).touch()
    for name in ("d.ome.zarr", "folder.png"):
        (tmp_path / name).mkdir()
    found = [path.name for path in io.find_images(tmp_path)]
    assert found == ["IMG 01.TIF", "Zellkern ü.Tiff", "b.fits.fz", "d.ome.zarr"]
    assert io.split_suffix("dir/a.1.OME.tif") == ("a.1", ".OME.tif")
    assert io.split_suffix("a.b.txt") == ("a.b", ".txt")


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("a.OIB", "bfconvert"), ("a.xisf", "Siril"), ("a.bmp", "magick"), ("a.ico", "TIFF")],
)
def test_vendor_formats_say_how_to_convert(tmp_path, name, remedy):
    with pytest.raises(InputError, match="no such file"):
        io.read(tmp_path / name)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=remedy):
        io.read(tmp_path / name)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".npy", ".fits", ".mrc"])
def test_a_file_of_another_kind_is_refused(tmp_path, noise, suffix):
    PIL.Image.fromarray(noise((64, 64), "uint8")).save(tmp_path / f"a{suffix}", "BMP")
    with pytest.raises(InputError, match=f"a{suffix}: "):
        io.read(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("format", [f for f in FORMATS if f.library], ids=lambda f: f.name)
def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch, format):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    path = tmp_path / f"a{format.suffixes[0]}"
    path.touch()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install") as caught:
        io.read(path)
    extra = re.search(r"\[(.*)\]", str(caught.value))[1]
    assert project["optional-dependencies"][extra][0].startswith(format.library.replace("_", "-"))


def test_libraries_are_imported_only_with_their_format():
    # The parent package is replaced by an empty one, so that only this subpackage is measured.
    code = (
        "import sys, types; parent = sys.modules['surenet'] = types.ModuleType('surenet');"
        f"parent.__path__ = [{os.path.dirname(io.__path__[0])!r}]; import surenet.io;"
        "print(*{'torch', 'tifffile', 'PIL', 'astropy', 'zarr', 'mrcfile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
