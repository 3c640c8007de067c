"""Sound files that are misnamed or rare: they are read, or refused for their real cause."""

from pathlib import Path

import h5py
import imagecodecs
import mrcfile
import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from astropy.io import fits

from surenet import io
from surenet.errors import InputError, SurenetWarning
from surenet.io.ordering import in_order


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("suffix", [".jfif", ".png", ".tif", ".webp", ".fits", ".heic"])
def test_a_file_is_read_as_what_it_is(tmp_path, noise, format, suffix):
    PIL.Image.fromarray(noise((16, 16, 3), "u1")).save(path := tmp_path / f"a{suffix}", format)
    file = io.read(path)
    assert file.format.upper() == format
    with PIL.Image.open(path) as picture:
        np.testing.assert_allclose(file.images[0].data, picture, atol=2)


def test_a_misnamed_file_that_is_not_read_gets_its_own_remedy(tmp_path):
    PIL.Image.new("L", (8, 8)).save(tmp_path / "a.png", "GIF")
    with pytest.raises(InputError, match=r"\.gif file.*magick"):
        io.read(tmp_path / "a.png")


def test_a_size_is_not_taken_for_a_signature(tmp_path):
    mrcfile.write(path := tmp_path / "a.mrc", np.zeros((1, 0x0AFF), "i1"))
    assert path.read_bytes().startswith(b"\xff\x0a") and io.read(path).format == "MRC"


def test_empty_strips_may_be_left_out(tmp_path, noise):
    tifffile.imwrite(path := tmp_path / "a.tif", noise((12, 9)), rowsperstrip=4, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name in "StripOffsets", "StripByteCounts":
            first, _, last = (tag := tiff.pages.first.tags[name]).value
            tag.overwrite((first, 0, last))
    np.testing.assert_array_equal(io.read(path).images[0].data, tifffile.imread(path))


def test_fits_may_end_in_special_records(tmp_path, noise, rewrite):
    fits.writeto(path := tmp_path / "a.fits", data := noise((8, 8)))
    path.write_bytes(path.read_bytes() + b"x" * 2880)
    with pytest.warns(SurenetWarning, match="special records"):
        np.testing.assert_array_equal(fits.getdata(rewrite(path)), data + 1)


def test_tables_beside_a_zarr_image_are_copied(tmp_path, noise, rewrite):
    group = zarr.open_group(tmp_path / "a.zarr")
    arrays = {"image": noise((8, 8)), "none": noise((0, 2)), "spots": noise((50, 2))}
    arrays["inside"] = noise((8, 8)) > 50
    for name, values in arrays.items():
        group.create_array(name, data=values, chunks=(8, 8))
    result = zarr.open_group(rewrite(tmp_path / "a.zarr"))
    for name, values in arrays.items():
        np.testing.assert_array_equal(result[name][...], values + (name == "image"))


def test_what_is_not_supported_is_named_and_not_called_damaged(tmp_path, noise):
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(noise((8, 8)), bitspersample=12))
    with mrcfile.new(tmp_path / "a.mrc", noise((8, 8), "i1")) as file:
        file.header.mode = 101
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", (8, 8), "u1", compression=300, allow_unknown_filter=True)
    tifffile.imwrite(tmp_path / "a.tif", noise((8, 8)), compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(32809)
    causes = {"a.jpg": "12-bit", "a.mrc": "4-bit", "a.h5": "filter 300", "a.tif": "THUNDERSCAN"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause) as caught:
            io.read(tmp_path / name)
        assert "again" not in str(caught.value)


@pytest.mark.parametrize(
    "names",
    [
        "f1 f2 f10",
        "f-1 f-2 f-10",
        "1-1 1-2 1-10 2-1",
        "t_0s t_0.25s t_0.5s t_1s t_10.5s",
        "t_0,25 t_0,5 t_1,0",
        "z_-10um z_-2um z_-0.5um z_0um z_1um",
        "z_-3 z_-2 z_-1",
        "z-2 z-1 z0 z1",
        "-2 -1",
        "t5e-05 t0.0001 t0.00015",
        "run1.1 run1.2 run1.9 run1.10",
        "9.59.58 9.59.59 10.0.0 10.0.10",
        "2024-01-31 2024-02-01 2024-02-02",
        "img1700000000000000001 img1700000000000000002 img1700000000000000010",
        "cells cells-2 cells-3",
    ],
)
def test_frames_follow_the_values_of_their_numbers(names):
    paths = [Path(f"{name}.h5") for name in names.split()]
    assert in_order(paths[::-1])[0] == paths


def test_an_order_that_a_file_manager_would_not_show_is_stated():
    assert "order a0.25.tif, a0.5.tif" in in_order([Path("a0.5.tif"), Path("a0.25.tif")])[1]
    assert in_order([Path("a10.tif"), Path("a9.tif")])[1] is None


def test_too_many_planes_for_ome_are_refused_on_entry(tmp_path):
    like = io.ImageFile(tmp_path, "", [io.Image(np.broadcast_to(np.uint8(0), (2**22 + 1, 8, 8)))])
    with pytest.raises(InputError, match="4,194,305"), io.create(tmp_path / "a.ome.tif", like=like):
        pytest.fail("the work began")


@pytest.mark.parametrize(("name", "shape"), [("a.png", (8, 8)), ("a.tif", (8, 8, 3))])
def test_a_picture_is_not_widened_into_darkness(tmp_path, noise, rewrite, name, shape):
    io.write(tmp_path / name, noise(shape, "u1"))
    with pytest.raises(InputError, match="black"):
        rewrite(tmp_path / name, "b.tif", dtype="u2")


@pytest.mark.parametrize(("factor", "offered"), [(1, True), (100, False)])
def test_a_type_is_advised_only_if_the_values_fit_it(tmp_path, noise, factor, offered):
    with pytest.raises(InputError) as caught:
        io.write(tmp_path / "a.jpg", noise((8, 8)) * factor)
    assert ("--dtype from uint8" in str(caught.value)) == offered
