import tracemalloc

import numpy as np
import pytest
import tifffile

from surenet import io
from surenet.errors import InputError, SurenetWarning
from surenet.io import lazy
from surenet.io.boxes import cover
from surenet.io.reader import one_of_each_set
from surenet.io.tiff import blocks, writer

CALIBRATION = {
    "spacing": {"X": 0.25, "Y": 0.5, "Z": 2.0},
    "units": {"X": "µm", "Y": "µm", "Z": "µm", "T": "s"},
    "frame_interval": 1.5,
    "channel_names": ["DAPI", "Grün <2>"],
}


def save_imagej(path, data):
    metadata = {"axes": "TZCYX", "spacing": 2.0, "unit": "um", "finterval": 1.5}
    metadata["Labels"] = CALIBRATION["channel_names"] * 6
    tifffile.imwrite(path, data, imagej=True, resolution=(4, 2), metadata=metadata, byteorder=">")


def save_ome(path, data):
    metadata = {f"PhysicalSize{axis}": size for axis, size in CALIBRATION["spacing"].items()}
    metadata |= {"axes": "TZCYX", "TimeIncrement": 1.5, "Description": "mine"}
    metadata["Channel"] = {"Name": CALIBRATION["channel_names"]}
    tifffile.imwrite(path, data, ome=True, metadata=metadata, compression="zlib")


@pytest.mark.parametrize("save", [save_imagej, save_ome])
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_a_hyperstack_keeps_axes_and_calibration(tmp_path, noise, rewrite, save, dtype):
    data = noise((2, 3, 2, 8, 9))
    save(tmp_path / "a.tif", data)
    (image,) = io.read(tmp_path / "a.tif").images
    assert (image.axes, image.calibration) == ("TZCYX", CALIBRATION)
    path = rewrite(tmp_path / "a.tif", dtype=dtype)
    with tifffile.TiffFile(tmp_path / "a.tif") as old, tifffile.TiffFile(path) as new:
        assert (new.series[0].kind, new.series[0].axes) == (old.series[0].kind, "TZCYX")
        np.testing.assert_array_equal(new.asarray(), (data + 1).astype(dtype or "u2"), strict=True)
        assert new.imagej_metadata == old.imagej_metadata
        assert new.pages[0].resolution == old.pages[0].resolution
        assert not old.is_ome or "<Description>mine</Description>" in new.ome_metadata
    assert io.read(path).images[0].calibration == CALIBRATION


@pytest.mark.parametrize("name", ["b.ome.tif", "b.ome.zarr", "b.zarr"])
def test_calibration_moves_to_other_formats(tmp_path, noise, rewrite, name):
    data = noise((2, 3, 2, 8, 9))
    save_imagej(tmp_path / "a.tif", data)
    with pytest.warns(SurenetWarning) as caught:
        (image,) = io.read(rewrite(tmp_path / "a.tif", name)).images
    assert "ImageJ settings" in str(caught[-1].message)
    assert image.calibration == CALIBRATION
    np.testing.assert_array_equal(np.einsum(f"{image.axes}->TZCYX", image.data), data + 1)


LAYOUTS = [
    ((3, 20, 35), {"photometric": "minisblack", "metadata": None}, "IYX"),
    ((4, 20, 35), {"photometric": "minisblack"}, "QYX"),
    ((2, 1, 20, 35, 1), {"photometric": "minisblack"}, "QQYXQ"),
    ((35,), {}, "X"),
    ((20, 35, 4), {"photometric": "rgb", "bigtiff": True}, "YXS"),
    ((2, 3, 20, 35), {"photometric": "rgb", "planarconfig": "separate"}, "QSYX"),
    ((20, 35, 4), {"photometric": "separated"}, "YXC"),
    ((20, 35, 4), {"photometric": "rgb", "extrasamples": ["unspecified"]}, "YXC"),
    ((20, 35, 2), {"photometric": "minisblack", "extrasamples": ["unassalpha"]}, "YXS"),
    ((20, 35, 5), {"photometric": "minisblack", "planarconfig": "contig"}, "YXC"),
    ((20, 35), {"photometric": "miniswhite", "byteorder": ">"}, "YX"),
]
STORAGES = [{}, {"compression": "lzw", "predictor": True, "rowsperstrip": 3}, {"tile": (16, 16)}]


@pytest.mark.parametrize(("shape", "options", "axes"), LAYOUTS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("large", [False, True])
def test_layouts(tmp_path, request, noise, rewrite, shape, options, axes, storage, large):
    if large:
        request.getfixturevalue("streaming")
        request.getfixturevalue("monkeypatch").setattr(writer, "TILE", (16, 16))
    data = noise(shape)
    tifffile.imwrite(tmp_path / "a.tif", data, **options, **(storage if len(shape) > 1 else {}))
    (image,) = io.read(tmp_path / "a.tif").images
    assert image.axes == axes
    part = tuple(slice(length // 3, length - length // 4) for length in shape)
    np.testing.assert_array_equal(image.data[part], data[part], strict=True)
    path = rewrite(tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as old, tifffile.TiffFile(path) as new:
        np.testing.assert_array_equal(new.asarray(), data + 1, strict=True)
        assert new.series[0].axes == old.series[0].axes
        assert new.pages[0].photometric == old.pages[0].photometric
        assert new.pages[0].extrasamples == old.pages[0].extrasamples


def test_a_stack_of_three_planes_is_not_written_as_colour(tmp_path, noise):
    io.write(tmp_path / "a.tif", noise((3, 8, 8), "uint8"), axes="ZYX")
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert (len(tiff.pages), tiff.series[0].axes) == (3, "ZYX")


@pytest.mark.parametrize("ome", [False, True])
def test_every_series_is_an_image_and_previews_are_named(tmp_path, noise, rewrite, ome):
    arrays = [noise((2, 32, 32)), noise((2, 32, 32)), noise((10, 12, 3), "uint8")]
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=ome) as tiff:
        tiff.write(arrays[0], subifds=1, metadata={"axes": "ZYX"})
        tiff.write(arrays[0][:, ::2, ::2], subfiletype=1, metadata={"axes": "ZYX"})
        tiff.write(noise((5, 5), "uint8"), subfiletype=1)
        tiff.write(arrays[1], metadata={"axes": "TYX"})
        tiff.write(arrays[2])
    with pytest.warns(SurenetWarning, match="over: preview images"):
        path = rewrite(tmp_path / "a.tif")
    with tifffile.TiffFile(path) as result:
        assert result.pages[0].pages[0].shape == (16, 16)
        found = [series for series in result.series if not series.keyframe.is_subifd]
        assert [series.axes for series in found] == ["ZYX", "TYX", "YXS"]
        for series, array in zip(found, arrays, strict=True):
            np.testing.assert_array_equal(series.asarray(), array + 1, strict=True)
    with pytest.raises(InputError, match="one image, not 3"):
        rewrite(tmp_path / "a.tif", "a.npy")


def test_interleaved_positions_are_separate_images(tmp_path, noise, rewrite):
    data, document = noise((3, 2, 8, 9)), tifffile.OmeXml()
    for _ in range(2):
        document.addimage("uint16", (3, 8, 9), (3, 1, 1, 8, 9, 1), axes="TYX")
    tifffile.imwrite(
        tmp_path / "a.tif", data, description=document.tostring(), metadata={"axes": "TRYX"}
    )
    assert [image.axes for image in io.read(tmp_path / "a.tif").images] == ["TYX", "TYX"]
    path = rewrite(tmp_path / "a.tif")
    np.testing.assert_array_equal(tifffile.imread(path), data + 1)
    as_ome = tifffile.imread(path, series=1, is_shaped=False)
    np.testing.assert_array_equal(as_ome, data[:, 1] + 1)


def test_a_palette_is_expanded_but_a_lookup_table_is_not(tmp_path, noise, rewrite):
    data, colours = noise((8, 9), "uint8"), noise((3, 256))
    tifffile.imwrite(tmp_path / "a.tif", data, colormap=colours * 257)
    np.testing.assert_array_equal(tifffile.imread(rewrite(tmp_path / "a.tif")), colours.T[data] + 1)

    green = np.outer([0, 256, 0], range(256)).astype("uint16")
    tifffile.imwrite(tmp_path / "b.tif", data, colormap=green, imagej=True)
    with tifffile.TiffFile(rewrite(tmp_path / "b.tif")) as result:
        np.testing.assert_array_equal(result.asarray(), data + 1)
        np.testing.assert_array_equal(result.pages[0].colormap, green)


def test_jpeg_compression_is_not_applied_again(tmp_path, noise, rewrite):
    tifffile.imwrite(tmp_path / "a.tif", noise((32, 48, 3), "uint8"), compression="jpeg")
    assert "lossy" in io.read(tmp_path / "a.tif").warnings[0]
    expected = tifffile.imread(tmp_path / "a.tif") + 1
    np.testing.assert_array_equal(tifffile.imread(rewrite(tmp_path / "a.tif")), expected)


def test_tags_are_copied_or_named(tmp_path, noise, rewrite):
    extra = [(33550, "d", 3, (30.0, 30.0, 0.0), True), (65001, "I", 1, 8, True)]
    tifffile.imwrite(tmp_path / "a.tif", noise((8, 8)), description="ü".encode(), extratags=extra)
    with pytest.warns(SurenetWarning, match="TIFF tag 65001"):
        path = rewrite(tmp_path / "a.tif")
    with tifffile.TiffFile(path) as result:
        page = result.pages[0]
        assert (page.description, page.tags[33550].value) == ("ü", (30.0, 30.0, 0.0))
        assert page.tags[37395].value == "surenet für 試料"


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"ome": True}, {"compression": "zlib", "metadata": None}]
)
@pytest.mark.parametrize("share", [0.3, 0.55, 0.9])
def test_a_stack_that_is_cut_short_is_refused(tmp_path, noise, capfd, options, share):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise((6, 30, 30)), **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match="again"):
        io.read(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("side", [20_000, 2**31])
def test_an_inflated_header_is_refused(tmp_path, noise, compression, side):
    tifffile.imwrite(tmp_path / "a.tif", noise((8, 8)), compression=compression, metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for code in (256, 257, 278):
            tiff.pages[0].tags[code].overwrite(side)
    with pytest.raises(InputError, match=r"declares|truncated"):
        io.read(tmp_path / "a.tif")


@pytest.mark.parametrize(("planes", "cause"), [(7, "missing"), (10**10, "limit")])
def test_inflated_ome_xml_is_refused(tmp_path, noise, planes, cause):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, noise((5, 8, 8)), metadata={"axes": "ZYX"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeZ="5"', f'SizeZ="{planes}"'))
    with pytest.raises(InputError, match=cause):
        io.read(path)


def test_tiles_decode_each_strip_once(tmp_path, noise, streaming, monkeypatch):
    data = noise((64, 200))
    tifffile.imwrite(tmp_path / "a.tif", data, compression="zlib", rowsperstrip=8)
    decoded, decode = [], blocks.Index._decode
    monkeypatch.setattr(blocks.Index, "_decode", lambda *a: decoded.append(a[-1]) or decode(*a))
    array = io.read(tmp_path / "a.tif").images[0].data
    for box in cover(data.shape, (20, 20)):
        np.testing.assert_array_equal(array[box], data[box])
    assert sorted(decoded) == list(range(8))


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_streaming_takes_a_fraction_of_the_image(tmp_path, monkeypatch, compression):
    monkeypatch.setattr(lazy, "LAZY_BYTES", 2**22)
    data = np.zeros((16, 1024, 1024), "uint8")
    tifffile.imwrite(tmp_path / "a.tif", data, compression=compression)
    tracemalloc.start()
    file = io.read(tmp_path / "a.tif")
    with io.create(tmp_path / "b.tif", like=file) as (sink,):
        for box in cover(data.shape, (1, 512, 512)):
            sink[box] = file.images[0].data[box] + 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 2
    assert (tifffile.imread(tmp_path / "b.tif") == 1).all()


def test_a_stack_stored_behind_a_single_page(tmp_path, noise, rewrite):
    data = noise((5, 8, 9))
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, truncate=True, metadata={"axes": "TYX"})
    np.testing.assert_array_equal(tifffile.imread(rewrite(tmp_path / "a.tif")), data + 1)


def test_damaged_exif_does_not_stop_the_image(tmp_path, noise):
    data = noise((8, 9))
    like = io.ImageFile(tmp_path / "a.png", "PNG", [io.Image(data, "YX")], exif=b"not EXIF at all")
    with pytest.warns(SurenetWarning, match="EXIF"):
        io.write(tmp_path / "a.tif", data, like=like)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), data)


def save_set(folder, data, holder):
    """A file for each Z of (Z, C, Y, X). The whole XML is in ``holder``, or else in each."""
    root = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">'
    uuids = [f"00000000-0000-0000-0000-00000000000{n}" for n in range(len(data) + 1)]
    places = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="2">'
        f'<UUID FileName="z{z}.ome.tif">urn:uuid:{uuids[z]}</UUID></TiffData>'
        for z in range(len(data))
    )
    whole = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="9" '
        f'SizeY="8" SizeC="2" SizeZ="3" SizeT="1" PhysicalSizeZ="2">{places}</Pixels></Image>'
    )
    for z, planes in enumerate(data):
        name = f"z{z}.ome.tif"
        body = whole if holder in (None, name) else f'<BinaryOnly MetadataFile="{holder}"/>'
        xml = f"{root.format(uuids[z])}{body}</OME>"
        tifffile.imwrite(folder / name, planes, description=xml, metadata=None)
    if holder and holder.endswith(".ome"):
        (folder / holder).write_text(f"{root.format(uuids[-1])}{whole}</OME>\n")


@pytest.mark.parametrize("holder", [None, "z1.ome.tif", "set.companion.ome"])
def test_any_file_of_a_set_gives_all_of_it(tmp_path, noise, rewrite, validate, holder):
    data = noise((3, 2, 8, 9))
    save_set(tmp_path, data, holder)
    paths = io.find_images(tmp_path)
    assert one_of_each_set(paths) == paths[:1]
    for path in paths:
        result = rewrite(path, "out.ome.tif", overwrite=True)
        np.testing.assert_array_equal(tifffile.imread(result), data + 1)
    assert validate(result).images[0].pixels.physical_size_z == 2
    (tmp_path / (holder or "z1.ome.tif")).unlink()
    with pytest.raises(InputError, match="missing"):
        io.read(tmp_path / "z0.ome.tif")


@pytest.mark.parametrize("lost", [3, 50, 400])
def test_ome_xml_that_is_cut_short_is_refused(tmp_path, noise, lost):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, noise((2, 8, 8)), metadata={"axes": "CYX"})
    whole, xml = path.read_bytes(), tifffile.tiffcomment(path)
    path.write_bytes(whole[:-lost])
    with pytest.raises(InputError, match="truncated"):
        io.read(path)
    path.write_bytes(whole)
    tifffile.tiffcomment(path, xml[:-lost])
    with pytest.raises(InputError, match="cut short"):
        io.read(path)


def test_names_that_xml_cannot_hold_are_escaped(tmp_path, noise, validate):
    image = io.Image(noise((8, 8)), "YX", "a\x01\udcff", {"channel_names": ["\x1b<b>"]})
    io.write(tmp_path / "a.ome.tif", image.data, like=io.ImageFile(tmp_path, "", [image]))
    (written,) = validate(tmp_path / "a.ome.tif").images
    assert (written.name, written.pixels.channels[0].name) == (r"a\x01\udcff", r"\x1b<b>")


def test_the_meaning_of_ycbcr_is_kept(tmp_path, noise, rewrite):
    stated = {529: (2126, 10000, 7152, 10000, 722, 10000), 532: (16, 1, 235, 1) * 3}
    options = {"subsampling": (1, 1), "extratags": [(529, 5, 3, stated[529])]}
    tifffile.imwrite(tmp_path / "a.tif", noise((8, 8, 3), "u1"), photometric="ycbcr", **options)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags[532].overwrite(stated[532])
    with tifffile.TiffFile(rewrite(tmp_path / "a.tif")) as tiff:
        found = [(tag.code, tag.value) for tag in tiff.pages[0].tags if tag.code in stated]
    assert found == list(stated.items())


@pytest.mark.parametrize("software", ["camera", "SI.LINE_FORMAT_VERSION = 1"])
def test_the_time_stamps_of_later_pages_are_named(tmp_path, noise, rewrite, software):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for time in range(3):
            tiff.write(noise((8, 8)), description=f"t = {time}", software=software, metadata=None)
    with pytest.warns(SurenetWarning, match="pages after the first"):
        rewrite(tmp_path / "a.tif")
