"""CZI, ND2, LIF, LSM and HDF5. Only CZI and HDF5 have a writer, so the rest is built here."""

import pickle
import struct
import zlib

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from pylibCZIrw import czi

from surenet import io
from surenet.errors import InputError, SurenetWarning
from surenet.io.hdf5 import blocks

pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
NAMES = ["Green", "Red"]


def save_czi(path, data):
    """This and the others take (position, T, Z, C, Y, X), with pixels of 2 x 0.5 x 0.25 µm."""
    with czi.create_czi(str(path)) as writer:
        for scene, *at in np.ndindex(data.shape[:4]):
            plane = dict(zip("TZC", at, strict=True))
            writer.write(data[scene, *at], (scene * 5000, -3), plane, scene=scene)
        names = dict(enumerate(NAMES))
        writer.write_metadata(channel_names=names, scale_x=25e-8, scale_y=5e-7, scale_z=2e-6)


def nd2_xml(name, value):
    if isinstance(value, dict):
        return f"<{name}>{''.join(nd2_xml(*item) for item in value.items())}</{name}>"
    kind = {bool: "bool", int: "lx_int32", float: "double", str: "CLxStringW"}[type(value)]
    return f'<{name} runtype="{kind}" value="{str(value).lower() if kind == "bool" else value}"/>'


def save_nd2(path, data, compressed=False, recorded=None):
    positions, times, depth, channels, rows, columns = data.shape
    frames = list(np.ndindex(times, positions, depth))[:recorded]
    stack = {"uiCount": depth, "dZLow": 0.0, "dZHigh": 2.0 * (depth - 1), "dZStep": 2.0}
    stack |= {"dZHome": 0.0, "iType": 2, "bZInverted": False}
    points = {f"i{at}": {"dPosX": float(at)} for at in range(positions)}
    loops = {"eType": 4, "uLoopPars": stack}
    loops = {"eType": 2, "uLoopPars": {"Points": points}, "ppNextLevelEx": {"i": loops}}
    timing = {"uiCount": times, "dStart": 0.0, "dPeriod": 0.0, "dDuration": 0.0}
    planes = {
        f"a{at}": {"sDescription": name, "pFluorescentProbe": {"m_sName": name}}
        for at, name in enumerate(NAMES[:channels])
    }
    described = {
        "ImageAttributesLV": {
            **{"uiWidth": columns, "uiHeight": rows, "uiComp": channels, "uiBpcInMemory": 16},
            **{"uiWidthBytes": 2 * columns * channels, "uiBpcSignificant": 16},
            **{"uiSequenceCount": len(frames), "eCompression": 0 if compressed else 2},
        },
        "ImageMetadataLV": {"eType": 1, "uLoopPars": timing, "ppNextLevelEx": {"i": loops}},
        "ImageMetadataSeqLV|0": {
            **{"bCalibrated": True, "dCalibration": 0.25},
            "sPicturePlanes": {"uiCount": channels, "sPlaneNew": planes},
        },
    }
    with path.open("wb") as stream:
        index = []

        def chunk(name, body, room=4072):
            index.append(name + struct.pack("<QQ", stream.tell(), len(body)))
            stream.write(struct.pack("<IIQ", 0x0ABECEDA, room, len(body)))
            stream.write(name.ljust(room, b"\0") + body)

        chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32)
        for name, content in described.items():
            chunk(f"{name}!".encode(), nd2_xml("variant", content).encode())
        chunk(b"CustomData|AcqTimesCache!", np.array([1500.0 * t for t, _, _ in frames]).tobytes())
        for number, (t, position, z) in enumerate(frames):
            pixels = np.moveaxis(data[position, t, z], 0, -1).tobytes()
            pixels = zlib.compress(pixels, 1) if compressed else pixels
            chunk(f"ImageDataSeq|{number}!".encode(), bytes(8) + pixels)
        end = b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", stream.tell())
        chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", b"".join(index[1:]) + end)


def write_lif(path, pixels, dimensions, channels):
    """Each dimension is (id, length, step, bytes to the next), and each channel (tag, offset)."""
    described = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{8 * pixels.itemsize}" '
        f'NameOfMeasuredQuantity="" Min="0" Max="1" Unit="" LUTName="{NAMES[at % 2]}" '
        f'IsLUTInverted="0" BytesInc="{offset}" BitInc="0"/>'
        for at, (tag, offset) in enumerate(channels)
    )
    axes = "".join(
        f'<DimensionDescription DimID="{code}" NumberOfElements="{length}" Origin="0" '
        f'Length="{step * (length - 1)}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
        for code, length, step, stride in dimensions
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children>'
        f'<Element Name="cells"><Data><Image><ImageDescription><Channels>{described}</Channels>'
        f"<Dimensions>{axes}</Dimensions></ImageDescription></Image></Data>"
        f'<Memory Size="{pixels.nbytes}" MemoryBlockID="M"/></Element>'
        "</Children></Element></LMSDataContainerHeader>"
    )
    with path.open("wb") as stream:
        stream.write(struct.pack("<IIBI", 0x70, 0, 0x2A, len(xml)) + xml.encode("utf-16-le"))
        stream.write(struct.pack("<IIBQBI", 0x70, 0, 0x2A, pixels.nbytes, 0x2A, 1) + b"M\0")
        pixels.tofile(stream)


def save_lif(path, data):
    steps = {10: 1, 4: 1.5, 3: 2e-6, 0: 0, 2: 5e-7, 1: 25e-8}
    axes = zip(steps, data.shape, steps.values(), data.strides, strict=True)
    channels = [(0, at * data.strides[3]) for at in range(data.shape[3])]
    write_lif(path, data, [axis for axis in axes if axis[0]], channels)


def save_lsm(path, data):
    info = np.zeros(1, np.dtype(tifffile.TIFF.CZ_LSMINFO))
    info["MagicNumber"], info["StructureSize"], info["ScanType"] = 67127628, info.nbytes, 6
    for axis, length in zip(("P", "Time", "Z", "Channels", "Y", "X"), data.shape, strict=True):
        info[f"Dimension{axis}"] = length
    info["VoxelSizeZ"], info["VoxelSizeY"], info["VoxelSizeX"] = 2e-6, 5e-7, 25e-8
    info["TimeIntervall"] = 1.5
    tags = [(34412, "B", info.nbytes, info.tobytes(), True)]
    plain = {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}
    with tifffile.TiffWriter(path) as writer:
        writer.filehandle.write(bytes(8) + struct.pack("<HH", 16, 16))
        for at in np.ndindex(data.shape[:3]):
            writer.write(data[at], extratags=() if any(at) else tags, **plain)
            writer.write(np.zeros((3, 4, 4), "u1"), subfiletype=1, **plain)
    # Zeiss gives the place of two channels' bits, although they would fit in the tag itself.
    entry = struct.pack("<HHI", 258, 3, 2)
    path.write_bytes(path.read_bytes().replace(entry + b"\x10\0\x10\0", entry + b"\x10\0\0\0"))


def save_hdf5(path, data):
    with h5py.File(path, "w") as file:
        for position, scene in enumerate(data):
            dataset = file.create_dataset(f"p{position}/raw", data=scene, compression="lzf")
            dataset.attrs["element_size_um"], dataset.attrs["channel_names"] = [2, 0.5, 0.25], NAMES
            for axis, label in zip(dataset.dims, "tzcyx", strict=True):
                axis.label = label
        file["p0/nuclei_labels"], file["centres"] = data[0], np.zeros((50, 3))


SAVERS = {".czi": save_czi, ".nd2": save_nd2, ".lif": save_lif, ".lsm": save_lsm, ".h5": save_hdf5}
every_format = pytest.mark.parametrize("suffix", SAVERS)


@pytest.fixture
def data(noise):
    return noise((2, 2, 3, 2, 12, 14))


@every_format
def test_every_scene_goes_to_valid_ome(tmp_path, data, rewrite, validate, suffix):
    source = tmp_path / f"a{suffix}"
    SAVERS[suffix](source, data)
    assert io.output_name(source) == "a.ome.tif"
    with pytest.warns(SurenetWarning, match="not carried over: other"):
        path = rewrite(source, "b.ome.tif")
    with tifffile.TiffFile(path) as tiff:
        assert [series.axes for series in tiff.series] == ["TZCYX"] * 2
        np.testing.assert_array_equal([series.asarray() for series in tiff.series], data + 1)
    pixels = validate(path).images[1].pixels
    sizes = [2, 0.25 if suffix == ".nd2" else 0.5, 0.25]
    assert [getattr(pixels, f"physical_size_{axis}") for axis in "zyx"] == pytest.approx(sizes)
    assert suffix in (".czi", ".h5") or pixels.time_increment == 1.5
    assert suffix == ".lsm" or [channel.name for channel in pixels.channels] == NAMES

    path = rewrite(source, "b.ome.zarr")
    (scale,) = (
        validate(path / "1").ome_attributes.multiscales[0].datasets[0].coordinateTransformations
    )
    assert scale.scale[2:] == pytest.approx(sizes)
    np.testing.assert_array_equal(zarr.open_array(path / "1/0"), data[1].swapaxes(1, 2) + 1)


@every_format
def test_a_large_file_is_read_in_pieces(tmp_path, data, streaming, monkeypatch, suffix):
    monkeypatch.setattr(blocks, "LARGE_CHUNK_VALUES", 0)
    SAVERS[suffix](tmp_path / f"a{suffix}", data)
    lazy = pickle.loads(pickle.dumps(io.read(tmp_path / f"a{suffix}").images[1].data))
    assert isinstance(lazy, io.LazyArray)
    for key in np.s_[1:, 1:3, :1, 2:9, 5:], np.s_[...]:
        np.testing.assert_array_equal(lazy[key], data[1][key], strict=True)


@every_format
@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.9])
def test_a_cut_file_is_refused_on_opening(tmp_path, data, streaming, capfd, suffix, share):
    path = tmp_path / f"a{suffix}"
    SAVERS[suffix](path, data)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"^{path}: .*again$"):
        io.read(path)
    assert capfd.readouterr() == ("", "")


def test_czi_colour_tiles_are_joined_around_their_gaps(tmp_path, noise, rewrite, validate):
    tiles = noise((2, 2, 8, 10, 3), "uint8")
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        for channel, tile in np.ndindex(2, 2):
            writer.write(tiles[channel, tile], (12 * tile - 5, 7), {"C": channel})
        writer.write_metadata(channel_names=dict(enumerate(NAMES)))
    (image,) = io.read(tmp_path / "a.czi").images
    assert (image.axes, np.flatnonzero(image.mask[1, 3, :, 2]).tolist()) == ("CYXS", [10, 11])
    np.testing.assert_array_equal(image.data[:, :, 12:], tiles[:, 1, ..., ::-1])

    path = rewrite(tmp_path / "a.czi", "b.ome.zarr")
    labels = [channel["label"] for channel in validate(path).ome_attributes.omero["channels"]]
    assert labels[2:4] == ["Green blue", "Red red"]
    np.testing.assert_array_equal(zarr.open_array(path / "0")[3], image.data[1, ..., 0] + 1)


def test_a_compressed_nd2_that_was_stopped_early(tmp_path, data):
    save_nd2(tmp_path / "a.nd2", data, compressed=True, recorded=9)
    file = io.read(tmp_path / "a.nd2")
    assert file.warnings == ["3 planned frames were never recorded, and are zeros"]
    data[1, 1] = 0
    np.testing.assert_array_equal([image.data for image in file.images], data)


def test_lif_colour_has_padded_rows_and_blue_first(tmp_path, noise):
    stored = noise((6, 8, 3), "uint8")
    write_lif(tmp_path / "a.lif", stored, [(1, 7, 1, 3), (2, 6, 1, 24)], [(3, 0), (2, 1), (1, 2)])
    (image,) = io.read(tmp_path / "a.lif").images
    assert image.axes == "YXS"
    np.testing.assert_array_equal(image.data, stored[:, :7, ::-1])


def test_a_lif_spectrum_becomes_channels(tmp_path, noise):
    axes = [(1, 8, 1, 2), (2, 6, 1, 16), (5, 3, 1e-8, 96)]
    write_lif(tmp_path / "a.lif", noise((3, 6, 8)), axes, [(0, 0)])
    (image,) = io.read(tmp_path / "a.lif").images
    assert (image.axes, image.calibration["channel_names"]) == ("CYX", ["0 nm", "10 nm", "20 nm"])


def test_named_channels_that_come_last_become_planes(tmp_path, noise, rewrite, validate):
    data = noise((3, 9, 10, 2))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["raw"], file["seg"] = data, data
        file["raw"].attrs.update(DIMENSION_LABELS=list("zyxc"), channel_names=NAMES)
    with pytest.warns(SurenetWarning) as caught:
        path = rewrite(tmp_path / "a.h5", "b.ome.tif")
    assert "stored as ZCYX" in str(caught[0].message)
    assert io.read(tmp_path / "a.h5").warnings[0].startswith("seg is passed over")
    assert [channel.name for channel in validate(path).images[0].pixels.channels] == NAMES
    np.testing.assert_array_equal(tifffile.imread(path), np.moveaxis(data, 3, 1) + 1)


def test_a_format_that_is_only_read_says_what_to_write(tmp_path):
    with pytest.raises(InputError, match=r"write a \.ome\.tif"):
        io.write(tmp_path / "a.czi", np.zeros((4, 4), "uint8"))


def test_a_czi_need_not_start_at_the_first_channel(tmp_path, noise):
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        writer.write(data := noise((9, 8, 1)), plane={"C": 2, "Z": 3})
    np.testing.assert_array_equal(io.read(tmp_path / "a.czi").images[0].data, data[..., 0])


@pytest.mark.parametrize("suffix", [".lif", ".czi"])
def test_a_line_scanned_through_depth_is_one_picture(tmp_path, noise, rewrite, validate, suffix):
    data, path = noise((12, 9)), tmp_path / f"a{suffix}"
    if suffix == ".lif":
        write_lif(path, data, [(1, 9, 25e-8, 2), (3, 12, 2e-6, 18)], [(0, 0)])
    else:
        save_czi(path, data.reshape(1, 1, 12, 1, 1, 9))
    pixels = validate(path := rewrite(path, "b.ome.tif")).images[0].pixels
    assert (pixels.size_y, pixels.size_z, pixels.physical_size_y) == (12, 1, pytest.approx(2))
    np.testing.assert_array_equal(tifffile.imread(path), data + 1)
