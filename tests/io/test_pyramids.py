"""Lower resolution levels are rebuilt, labels are copied, and no-data values stay what they are."""

import base64
import struct

import numpy as np
import pytest
import tifffile
import zarr
from skimage.measure import block_reduce

from surenet import io
from surenet.errors import InputError
from surenet.io import pyramid

pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")


def halved(values, axes=(-2, -1)):
    block = [2 if axis - values.ndim in axes else 1 for axis in range(values.ndim)]
    return block_reduce(values.astype(float), tuple(block), np.nanmean, np.nan).round()


def save_ngff(group, arrays, **more):
    scales = [[{"type": "scale", "scale": [2.0**level] * 2}] for level in range(len(arrays))]
    levels = [{"path": str(n), "coordinateTransformations": s} for n, s in enumerate(scales)]
    axes = [{"name": name, "type": "space"} for name in "yx"]
    described = [{"axes": axes, "datasets": levels}]
    group.attrs["ome"] = {"version": "0.5", "multiscales": described, **more}
    for level, array in enumerate(arrays):
        group.create_array(str(level), data=array, dimension_names=["y", "x"])


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("axes", ["CYX", "YXS", "SYX"])
def test_an_ome_pyramid_moves_between_tiff_and_zarr(
    tmp_path, request, noise, rewrite, validate, axes, large
):
    if large:
        request.getfixturevalue("streaming")
        request.getfixturevalue("monkeypatch").setattr(pyramid, "SOURCE_SIDE", 14)
    plane = (-3, -2) if axes == "YXS" else (-2, -1)
    data = noise((67, 80, 3) if axes == "YXS" else (3, 67, 80))
    expected = [data + 1, halved(data + 1, plane), halved(halved(data + 1, plane), plane)]
    options = {"photometric": "rgb" if "S" in axes else "minisblack"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(data, subifds=2, metadata={"axes": axes, "PhysicalSizeX": 0.5}, **options)
        for level in expected[1:]:
            tiff.write(np.zeros(level.shape, "u2"), subfiletype=1, **options)
    path = rewrite(tmp_path / "a.ome.tif")
    validate(path)
    with tifffile.TiffFile(path) as tiff:
        for level, values in zip(tiff.series[0].levels, expected, strict=True):
            np.testing.assert_array_equal(level.asarray(), values)

    path = rewrite(tmp_path / "a.ome.tif", "b.ome.zarr")
    last = validate(path).ome_attributes.multiscales[0].datasets[2]
    scale, shift = last.coordinateTransformations
    assert (scale.scale, shift.translation) == ([1, 4, 2], [0, 1.5, 0.75])
    lowest = np.moveaxis(expected[2], -1, 0) if axes == "YXS" else expected[2]
    np.testing.assert_array_equal(zarr.open_array(path / "2"), lowest)
    with tifffile.TiffFile(rewrite(path, "c.ome.tif")) as tiff:
        assert [level.shape for level in tiff.series[0].levels][1:] == [(3, 34, 40), (3, 17, 20)]


def test_a_geotiffs_overviews_leave_out_its_holes(tmp_path, noise, rewrite):
    data = noise((64, 80), "int16")
    data[:5] = -9999
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(data, metadata=None, extratags=[(42113, "s", 0, "-9999")])
        tiff.write(data[::2, ::2], metadata=None, subfiletype=1)
    with tifffile.TiffFile(rewrite(tmp_path / "a.tif")) as tiff:
        full, overview = (page.asarray() for page in tiff.pages)
    assert (full[:5] == -9999).all() and (overview[:2] == -9999).all()
    np.testing.assert_array_equal(overview[2:], halved(np.where(data < 0, np.nan, data + 1)[4:]))


def test_labels_inside_and_beside_an_image_are_copied(tmp_path, noise, rewrite, validate):
    image, ids = noise((16, 20)), noise((16, 20), "uint32")
    root = zarr.create_group(tmp_path / "a.zarr")
    save_ngff(root.create_group("image"), [image, image[::2, ::2]])
    root.create_group("image/labels", attributes={"ome": {"version": "0.5", "labels": ["cells"]}})
    for place in "image/labels/cells", "nuclei":
        save_ngff(root.create_group(place), [ids, ids[::2, ::2]], **{"image-label": {}})
    path = rewrite(tmp_path / "a.zarr", dtype="float32")
    validate(path / "image")
    np.testing.assert_allclose(zarr.open_array(path / "image/1"), halved(image + 1), atol=0.5)
    for place in "image/labels/cells/1", "nuclei/1":
        np.testing.assert_array_equal(zarr.open_array(path / place), ids[::2, ::2], strict=True)


@pytest.mark.parametrize(
    ("dtype", "missing", "results", "stored"),
    [
        ("int16", 0, [0.3, -0.3, 0.0], [1, -1, 1]),
        ("uint8", 0, [0.3, -4, 2], [1, 1, 2]),
        ("uint8", 255, [255.2, 254.7, 9], [254, 254, 9]),
        ("float32", 1, [1.0, 2, 3], [1 + 2**-23, 2, 3]),
    ],
)
@pytest.mark.parametrize("name", ["b.tif", "b.zarr"])
def test_no_valid_pixel_lands_on_the_mark(tmp_path, dtype, missing, results, stored, name):
    source = np.array([[missing, 7, 7, 7]], dtype)
    tifffile.imwrite(tmp_path / "a.tif", source, extratags=[(42113, "s", 0, str(missing))])
    io.write(tmp_path / name, np.array([[missing, *results]]), like=io.read(tmp_path / "a.tif"))
    (image,) = io.read(tmp_path / name).images
    assert (image.data.tolist(), image.nodata) == ([[missing, *stored]], missing)


def test_a_type_that_cannot_hold_the_mark_is_refused(tmp_path, rewrite):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((4, 4), "i2"), extratags=[(42113, "s", 0, "-99")])
    with pytest.raises(InputError, match="no-data value -99"):
        rewrite(tmp_path / "a.tif", dtype="uint8")


ENCODED = base64.b64encode(struct.pack("<d", 50)).decode()


@pytest.mark.parametrize(
    ("version", "dtype", "fill", "attributes", "mark"),
    [
        (2, "i2", 0, {"_ARRAY_DIMENSIONS": ["y", "x"]}, 0),
        (2, "i2", 0, {}, None),
        (3, "i2", 50, {}, 50),
        (3, "i2", 0, {"_FillValue": 50}, 50),
        (3, "f8", np.nan, {"_FillValue": ENCODED}, 50),
        (3, "f4", 0, {"missing_value": 50.0}, 50),
    ],
)
def test_zarr_fill_values(tmp_path, noise, rewrite, version, dtype, fill, attributes, mark):
    data = noise((8, 9), dtype)
    data[0, :2] = 0, 50
    settings = {"zarr_format": version, "fill_value": fill, "attributes": attributes}
    zarr.create_array(tmp_path / "a.zarr", data=data, **settings)
    path = rewrite(tmp_path / "a.zarr", dtype="float32")
    result = zarr.open_array(path)
    np.testing.assert_allclose(result, data + (data != mark), atol=1e-5)
    assert io.read(path).images[0].nodata == mark
    assert result.attrs.get("_FillValue", ENCODED) == ENCODED
