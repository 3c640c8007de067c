"""MRC, Zarr and npy."""

import io as streams

import mrcfile
import numpy as np
import pytest
import tifffile
import zarr

from surenet import io
from surenet.errors import InputError, SurenetWarning
from surenet.io import zarr as zarr_format


@pytest.mark.parametrize("order", "<>")
def test_mrc_keeps_its_header(tmp_path, noise, rewrite, order):
    data = noise((4, 8, 9), f"{order}i2")
    with mrcfile.new(tmp_path / "a.mrc", data) as mrc:
        mrc.voxel_size, mrc.header.origin = (1.5, 2.0, 3.0), (10, 20, 30)
        mrc.set_extended_header(np.frombuffer(b"symmetry", "V1"))
        mrc.header.exttyp = b"CCP4"
    (image,) = io.read(tmp_path / "a.mrc").images
    assert (image.axes, image.calibration["spacing"]) == ("ZYX", {"X": 1.5, "Y": 2.0, "Z": 3.0})
    path = rewrite(tmp_path / "a.mrc", dtype="float32")
    assert mrcfile.validate(path, streams.StringIO())
    with mrcfile.open(path) as result:
        np.testing.assert_array_equal(result.data, data + 1)
        assert result.voxel_size.tolist() == (1.5, 2.0, 3.0)
        assert result.header.origin.tolist() == (10, 20, 30)
        assert result.extended_header.tobytes() == b"symmetry"
        assert result.get_labels()[-1].startswith("surenet")


def test_voxel_size_moves_between_mrc_and_tiff(tmp_path, noise, rewrite):
    metadata = {"axes": "ZYX", "unit": "nm", "spacing": 2}
    tifffile.imwrite(
        tmp_path / "a.tif", noise((3, 8, 9)), imagej=True, resolution=(2, 4), metadata=metadata
    )
    with pytest.warns(SurenetWarning, match="ImageJ settings$"):
        rewrite(tmp_path / "a.tif", "a.mrc")
    with mrcfile.open(tmp_path / "a.mrc") as result:
        assert result.voxel_size.tolist() == (5, 2.5, 20)
    with pytest.warns(SurenetWarning, match="MRC header$"):
        xml = tifffile.tiffcomment(rewrite(tmp_path / "a.mrc", "b.tif"))
    pixels = tifffile.xml2dict(xml)["OME"]["Image"]["Pixels"]
    assert (pixels["PhysicalSizeZ"], pixels["PhysicalSizeZUnit"]) == (20, "Å")


def test_imod_bytes_are_unsigned(tmp_path):
    mrcfile.write(tmp_path / "a.mrc", np.full((4, 4), 200, "uint8").view("int8"))
    with (tmp_path / "a.mrc").open("r+b") as stream:
        stream.seek(152)
        stream.write(b"IMOD")
    assert (io.read(tmp_path / "a.mrc").images[0].data == 200).all()


@pytest.mark.parametrize("field", ["nz", "nsymbt"])
def test_an_inflated_mrc_header_is_refused(tmp_path, noise, field):
    with mrcfile.new(tmp_path / "a.mrc", noise((4, 8, 9))) as mrc:
        mrc.header[field] = 2**31 - 1
    with pytest.raises(InputError, match="truncated"):
        io.read(tmp_path / "a.mrc")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_ome_zarr_keeps_axes_scale_and_labels(tmp_path, noise, rewrite, version):
    data = noise((2, 16, 16))
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    levels = [
        {"path": f"s{n}", "coordinateTransformations": [{"type": "scale", "scale": [1, n, n]}]}
        for n in (2, 4)
    ]
    ome = {"multiscales": [{"axes": axes, "datasets": levels}]}
    ome["omero"] = {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}
    path = tmp_path / "a.ome.zarr"
    group = zarr.create_group(
        path, zarr_format=version, attributes=ome if version == 2 else {"ome": ome}
    )
    group.create_array("s2", data=data, chunks=(1, 8, 8))
    group.create_array("s4", data=data[:, ::2, ::2])
    group.create_group("labels").create_array("cells", data=data % 3)
    zarr.consolidate_metadata(path)

    (image,) = io.read(path).images
    assert image.axes == "CYX"
    assert image.calibration == {
        "spacing": {"Y": 2, "X": 2},
        "units": {"Y": "µm", "X": "µm"},
        "channel_names": ["DAPI", "GFP"],
    }
    result = zarr.open_group(rewrite(path, dtype="float32"), mode="r")
    assert (result.metadata.zarr_format, sorted(result)) == (version, ["labels", "s2", "s4"])
    assert (result["s2"].dtype, result["s2"].chunks) == ("float32", (1, 8, 8))
    np.testing.assert_array_equal(result["s2"], data + 1)
    np.testing.assert_array_equal(result["labels/cells"], data % 3)
    kept = result.attrs.get("ome", result.attrs)
    assert kept["multiscales"] == [{"axes": axes, "datasets": levels}]
    assert kept["omero"] == ome["omero"]


@pytest.mark.parametrize("direct_bytes", [0, 2**20])
def test_a_bare_zarr_array_keeps_its_layout(tmp_path, noise, rewrite, monkeypatch, direct_bytes):
    monkeypatch.setattr(zarr_format, "DIRECT_CHUNK_BYTES", direct_bytes)
    data = noise((3, 16, 20))
    layout = {"chunks": (1, 8, 8), "shards": (2, 16, 16), "dimension_names": ["t", "y", "x"]}
    layout |= {"shape": data.shape, "dtype": data.dtype, "attributes": {"note": "ü"}}
    # With data=, some versions of zarr lose chunks of a shard.
    zarr.create_array(tmp_path / "a.zarr", **layout)[...] = data
    assert io.read(tmp_path / "a.zarr").images[0].axes == "TYX"
    result = zarr.open_array(rewrite(tmp_path / "a.zarr"), mode="r")
    np.testing.assert_array_equal(result, data + 1)
    assert (result.chunks, result.shards, result.attrs["note"]) == ((1, 8, 8), (2, 16, 16), "ü")


def test_the_arrays_of_a_group_are_images_but_its_coordinates_are_not(tmp_path, noise, rewrite):
    group, data = zarr.create_group(tmp_path / "a.zarr"), noise((8, 9))
    group.create_array("x", data=np.arange(9))
    group.create_array("raw/image", data=data)
    result = zarr.open_group(rewrite(tmp_path / "a.zarr"), mode="r")
    np.testing.assert_array_equal(result["x"], np.arange(9))
    np.testing.assert_array_equal(result["raw/image"], data + 1)


@pytest.mark.parametrize(("side", "chunk"), [(10**8, 64), (10**6, 10**6)])
def test_an_absurd_zarr_is_refused(tmp_path, side, chunk):
    zarr.create_array(tmp_path / "a.zarr", shape=(side, side), chunks=(chunk, chunk), dtype="u2")
    with pytest.raises(InputError, match="limit"):
        io.read(tmp_path / "a.zarr")


def test_npy_in_fortran_order_and_big_endian(tmp_path, noise, streaming):
    data = noise((5, 20, 30), "float32")
    np.save(tmp_path / "a.npy", np.asfortranarray(data, ">f4"))
    (image,) = io.read(tmp_path / "a.npy").images
    assert image.axes is None
    np.testing.assert_array_equal(image.data[1:3, 4:9, 7:], data[1:3, 4:9, 7:], strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.array([{}]), "object"), (np.ones(4, complex), "complex"), (np.ones((0, 4)), "empty")],
)
def test_npy_without_real_numbers_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        io.read(tmp_path / "a.npy")
