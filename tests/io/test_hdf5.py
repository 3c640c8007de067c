"""HDF5 whose values lie in other files, need a filter, or follow a program's layout."""

import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile

from surenet import io
from surenet.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")


def test_links_are_followed_once_and_a_broken_one_is_named(tmp_path, noise, streaming):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file.create_dataset("data", data=(data := noise((3, 9, 9))), **hdf5plugin.Bitshuffle())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["entry/a"] = file["entry/b"] = h5py.ExternalLink("part.h5", "data")
        file["entry/c"], file["entry/up"] = h5py.ExternalLink("gone.h5", "x"), h5py.SoftLink("/")
    file = io.read(tmp_path / "a.h5")
    (image,) = file.images
    np.testing.assert_array_equal(image.data, data)
    assert (image.name, file.parts) == ("entry/a", [tmp_path / "part.h5"])
    assert "gone.h5" in file.warnings[0]


def test_a_virtual_dataset_needs_all_its_sources(tmp_path, noise):
    data, layout = noise((2, 9, 9)), h5py.VirtualLayout((2, 9, 9), "u2")
    for at, frame in enumerate(data):
        with h5py.File(tmp_path / f"{at}.h5", "w") as file:
            file["frame"] = frame
        layout[at] = h5py.VirtualSource(f"{at}.h5", "frame", frame.shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("movie", layout)
    np.testing.assert_array_equal(io.read(tmp_path / "a.h5").images[0].data, data)
    (tmp_path / "1.h5").unlink()
    with pytest.raises(InputError, match=r"1\.h5, which is missing"):
        io.read(tmp_path / "a.h5")


def test_only_a_name_that_ends_in_labels_marks_them(tmp_path, noise):
    images, labels = ["label_free/phase", "masked", "segment 2"], ["labels/a", "nuclei_mask_2"]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(dict.fromkeys(images + labels, noise((8, 8))))
    file = io.read(tmp_path / "a.h5")
    assert [image.name for image in file.images] == images
    assert [text.split()[0] for text in file.warnings] == labels


@pytest.mark.parametrize(("dtype", "stored"), [("int64", "float64"), ("float16", "float32")])
def test_a_type_that_ome_lacks_is_widened(tmp_path, noise, rewrite, dtype, stored):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["image"] = data = noise((8, 8), dtype)
    result = tifffile.imread(rewrite(tmp_path / "a.h5", "b.ome.tif"))
    np.testing.assert_array_equal(result, data.astype(stored) + 1, strict=True)


def test_big_data_viewer_holds_unsigned_values_in_signed_datasets(
    tmp_path, noise, rewrite, validate
):
    data = noise((2, 2, 4, 16, 16)) * 500
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for setup, time in np.ndindex(2, 2):
            volume = data[setup, time].view("i2")
            file[f"t{time:05}/s{setup:02}/0/cells"] = volume
            file[f"t{time:05}/s{setup:02}/1/cells"] = volume[:, ::2, ::2]
        file["s00/resolutions"] = file["s01/resolutions"] = [[1.0, 1, 1], [2, 2, 1]]
    (tmp_path / "a.xml").write_text(
        "<SpimData><ViewSetup><id>1</id><voxelSize><unit>nm</unit><size>250 500 2000</size>"
        "</voxelSize></ViewSetup></SpimData>"
    )
    pixels = validate(path := rewrite(tmp_path / "a.h5", "b.ome.tif")).images[1].pixels
    assert (pixels.physical_size_x, pixels.physical_size_z) == (0.25, 2)
    with tifffile.TiffFile(path) as tiff:
        assert [(series.axes, len(series.levels)) for series in tiff.series] == [("TZYX", 2)] * 2
        np.testing.assert_array_equal([series.asarray() for series in tiff.series], data + 1)


def test_imaris_pads_its_datasets(tmp_path, noise, rewrite, validate):
    def describe(group, **texts):
        group.attrs.update({k: np.frombuffer(str(v).encode(), "S1") for k, v in texts.items()})

    data = noise((2, 2, 3, 10, 12))
    with h5py.File(tmp_path / "a.ims", "w") as file:
        for level, time, channel in np.ndindex(2, 2, 2):
            name = f"DataSet/ResolutionLevel {level}/TimePoint {time}/Channel {channel}"
            volume = data[time, channel, :, :: level + 1, :: level + 1]
            file[f"{name}/Data"] = np.pad(volume, (0, 5))
            sizes = zip("ZYX", volume.shape, strict=True)
            describe(file[name], **{f"ImageSize{axis}": length for axis, length in sizes})
        file["Thumbnail/Data"], info = noise((16, 64), "u1"), file.create_group("DataSetInfo")
        describe(info.create_group("Image"), ExtMin0=1, ExtMax0=4, ExtMax1=5, ExtMax2=6, Unit="um")
        start = "2020-01-31 23:59:5"
        describe(
            info.create_group("TimeInfo"), TimePoint1=f"{start}0.000", TimePoint2=f"{start}1.500"
        )
        describe(info.create_group("Channel 0"), Name="DAPI")
        describe(info.create_group("Channel 1"), Name="GFP")
    (image,) = validate(path := rewrite(tmp_path / "a.ims", "b.ome.tif")).images
    np.testing.assert_array_equal(tifffile.imread(path), data + 1)
    pixels = image.pixels
    assert (pixels.physical_size_x, pixels.physical_size_y, pixels.physical_size_z) == (
        0.25,
        0.5,
        2,
    )
    assert (pixels.time_increment, pixels.channels[1].name) == (1.5, "GFP")
