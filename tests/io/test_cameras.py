"""Camera raw, checked with LibRaw, and the formats of phones and the web."""

import shutil
import struct
import subprocess
from types import SimpleNamespace

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageCms
import PIL.ImageOps
import pillow_heif
import pytest
import rawpy
import tifffile

from surenet import io
from surenet.errors import InputError
from surenet.io import jxl
from surenet.io.camera import corrections
from surenet.io.tiff import exif

pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
ICC = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"/>'
CFA = [(33421, "H", 2, (2, 2)), (33422, "B", 4, bytes([1, 0, 2, 1]))]
MATRIX = [8139, -2171, -663, -8747, 16541, 2295, -1925, 2008, 8093]
DNG = [
    (50706, "B", 4, bytes([1, 4, 0, 0])),
    (50717, "I", 1, 4000),
    (50721, "2i", 9, [part for value in MATRIX for part in (value, 10_000)]),
    (50728, "2I", 3, (1, 2, 1, 1, 2, 3)),
    (50778, "H", 1, 21),
]
MOSAIC = [
    *CFA,
    (50713, "H", 2, (2, 2)),
    (50714, "H", 4, (2, 4, 6, 8)),
    (50829, "H", 4, (2, 4, 64, 80)),
]


def save_raw(path, sensor, tags, photometric=32803, byteorder="<"):
    camera = [(271, "s", 0, "PENTAX"), (272, "s", 0, "PENTAX K-5"), (274, "H", 1, 6)]
    extra = [*camera, *tags, *exif.placeholders({exif.EXIF: {}}, False)]
    tifffile.imwrite(path, sensor, extratags=extra, metadata=None, byteorder=byteorder)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags[262].overwrite(photometric)
    exif.append(path, {exif.EXIF: {34855: 6400}})


def developed(path, **settings):
    with rawpy.imread(str(path)) as raw:
        return raw.postprocess(output_bps=16, no_auto_bright=True, **settings)


RAWS = {
    "mosaic.dng": ((64, 80), DNG + MOSAIC),
    "curve.dng": (
        (64, 80),
        [*DNG, *MOSAIC, (50712, "H", 4096, tuple(range(0, 12288, 3)))],
        32803,
        ">",
    ),
    "linear.dng": ((64, 80, 3), DNG, 34892),
    "grey.dng": ((64, 80), DNG[:2], 34892),
    "makers.pef": ((64, 80), CFA),
}


@pytest.mark.parametrize("name", RAWS)
def test_a_raw_file_develops_the_same_after_it_becomes_a_dng(tmp_path, noise, name):
    shape, *description = RAWS[name]
    source, target = tmp_path / name, tmp_path / io.output_name(name, "-out")
    save_raw(source, noise(shape) * 9, *description)
    file = io.read(source)
    (image,) = file.images
    assert image.mosaic == (None if name in ("linear.dng", "grey.dng") else "GRBG")
    io.write(target, image.data, like=file)
    with rawpy.imread(str(source)) as old, rawpy.imread(str(target)) as new:
        np.testing.assert_array_equal(new.raw_image, old.raw_image)
        for key in "black_level_per_channel", "white_level", "color_desc":
            assert getattr(new, key) == getattr(old, key)
        assert (new.sizes[:6], new.sizes.flip, new.other.iso_speed) == (old.sizes[:6], 6, 6400)
    np.testing.assert_allclose(developed(target), developed(source), atol=40)
    with tifffile.TiffFile(target) as tiff:
        assert tiff.is_dng and tiff.pages.first.tags.valueof("Model") == "PENTAX K-5"


def test_only_the_visible_pixels_that_are_not_saturated_change(tmp_path, noise, rewrite):
    sensor = noise((64, 80))
    sensor[10, 10] = 4000
    save_raw(tmp_path / "a.dng", sensor, DNG + MOSAIC)
    assert np.argwhere(io.read(tmp_path / "a.dng").images[0].mask).tolist() == [[8, 6]]
    sensor[2:, 4:] += 1
    with rawpy.imread(str(rewrite(tmp_path / "a.dng"))) as raw:
        np.testing.assert_array_equal(raw.raw_image, sensor)
        assert raw.camera_whitebalance[:3] == pytest.approx([2, 1, 1.5])


@pytest.mark.skipif(not shutil.which("rawtherapee-cli"), reason="RawTherapee is not installed")
def test_rawtherapee_develops_the_result(tmp_path, noise, monkeypatch):
    monkeypatch.setenv("RT_SETTINGS", str(tmp_path / "settings"))
    monkeypatch.setenv("RT_CACHE", str(tmp_path / "cache"))
    save_raw(tmp_path / "a.dng", noise((240, 256)) * 9, DNG + CFA)  # It takes no file under 100 kB.
    file = io.read(tmp_path / "a.dng")
    io.write(tmp_path / "b.dng", file.images[0].data, like=file)
    subprocess.run(
        ["rawtherapee-cli", "-q", "-t", "-c", "a.dng", "b.dng"], cwd=tmp_path, check=True
    )
    old, new = (tifffile.imread(tmp_path / name) for name in ("a.tif", "b.tif"))
    assert old.std() > 100
    np.testing.assert_array_equal(new, old)


def test_x_trans_is_refused(tmp_path, noise):
    filters = bytes(int(code) for code in "110112112110201021112110110112021201")
    save_raw(
        tmp_path / "a.dng",
        noise((66, 84)),
        [*DNG, (33421, "H", 2, (6, 6)), (33422, "B", 36, filters)],
    )
    with pytest.raises(InputError, match="X-Trans"):
        io.read(tmp_path / "a.dng")


def test_only_raw_becomes_a_dng(tmp_path, noise):
    with pytest.raises(InputError, match="only a camera raw file"):
        io.write(tmp_path / "a.dng", noise((8, 8)))


def save_photo(path, pixels, bits=8, **metadata):
    if path.suffix == ".heic":
        stored = pixels << (16 - bits) if bits > 8 else pixels
        mode = "RGB;16" if bits > 8 else "RGB"
        picture = pillow_heif.from_bytes(mode, pixels.shape[1::-1], stored.tobytes())
        picture.save(path, quality=-1, chroma=444, **metadata)
    elif path.suffix == ".jxl":
        path.write_bytes(imagecodecs.jpegxl_encode(pixels, bitspersample=bits, effort=1))
    elif bits > 8:
        path.write_bytes(imagecodecs.avif_encode(pixels, bitspersample=bits, speed=10, **metadata))
    else:
        options = {"lossless": True, "quality": 100, "subsampling": "4:4:4", "speed": 10}
        PIL.Image.fromarray(pixels).save(path, **options, **metadata)


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".webp"])
def test_a_photo_becomes_a_png_that_looks_the_same(tmp_path, noise, rewrite, suffix):
    pixels, tags = noise((64, 80, 3), "uint8"), PIL.Image.Exif()
    tags[274], tags[315] = 6, "Ada"
    source = tmp_path / f"a{suffix}"
    save_photo(source, pixels, exif=tags.tobytes(), icc_profile=ICC, xmp=XMP)
    with PIL.Image.open(rewrite(source, io.output_name(source))) as result:
        assert (result.format, result.getexif()[315]) == ("PNG", "Ada")
        assert (result.info["icc_profile"], result.info["xmp"]) == (ICC, XMP)
        shown = PIL.ImageOps.exif_transpose(result)
    np.testing.assert_allclose(shown, np.rot90(pixels, -1) + 1.0, atol=3)


@pytest.mark.parametrize(
    ("suffix", "bits"), [(".heic", 10), (".avif", 10), (".avif", 12), (".jxl", 12), (".jxl", 16)]
)
def test_deep_colour_keeps_its_bits_and_its_brightness(tmp_path, noise, suffix, bits):
    pixels = noise((64, 70, 3)) * (2**bits // 150)
    save_photo(tmp_path / f"a{suffix}", pixels, bits)
    file = io.read(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(file.images[0].data / 65535 * (2**bits - 1), pixels, atol=2.1)
    assert bits == 16 or f"{bits}-bit" in file.warnings[-1]


def test_an_hdr_colour_space_goes_into_the_png(tmp_path, noise, rewrite):
    save_photo(tmp_path / "a.avif", noise((16, 16, 3)), 10, primaries=9, transfer=16)
    assert b"cICP\x09\x10\x00\x01" in rewrite(tmp_path / "a.avif", "b.png").read_bytes()


def test_a_jpeg_xl_made_from_a_jpeg_is_turned_once(tmp_path, noise, rewrite):
    tags = PIL.Image.Exif()
    tags[274], tags[315] = 6, "Ada"
    PIL.Image.fromarray(noise((24, 36), "uint8")).save(tmp_path / "a.jpg", exif=tags)
    packed = imagecodecs.jpegxl_encode_jpeg((tmp_path / "a.jpg").read_bytes())
    (tmp_path / "a.jxl").write_bytes(packed)
    with PIL.Image.open(rewrite(tmp_path / "a.jxl", "b.png")) as new:
        assert dict(new.getexif()) == {315: "Ada"}
        with PIL.Image.open(tmp_path / "a.jpg") as old:
            np.testing.assert_allclose(new, np.rot90(old, -1) + 1.0, atol=6)


@pytest.mark.parametrize("suffix", [".avif", ".webp", ".jxl"])
def test_an_animation_is_refused(tmp_path, noise, suffix):
    frames, path = noise((2, 16, 16, 3), "uint8"), tmp_path / f"a{suffix}"
    if suffix == ".jxl":
        path.write_bytes(imagecodecs.jpegxl_encode(frames, effort=1))
    else:
        first, second = map(PIL.Image.fromarray, frames)
        first.save(path, save_all=True, append_images=[second])
    with pytest.raises(InputError, match="animation"):
        io.read(path)


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".webp", ".jxl", ".dng", ".pef"])
def test_a_cut_file_is_refused(tmp_path, noise, suffix):
    path = tmp_path / f"a{suffix}"
    if suffix in (".dng", ".pef"):
        save_raw(path, noise((64, 80)), CFA + (DNG if suffix == ".dng" else []))
    else:
        save_photo(path, noise((64, 80, 3), "uint8"))
    whole = path.read_bytes()
    for share in 0, 0.01, 0.5, 0.95:
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match=f"^{path}: .*again$"):
            io.read(path)


def test_a_heic_that_has_lost_some_of_its_tiles_is_refused(tmp_path, noise):
    path = tmp_path / "a.heic"
    save_photo(path, noise((128, 128, 3), "uint8"), tile_size=64)
    whole = path.read_bytes()
    assert b"grid" in whole
    path.write_bytes(whole + b"a maker's trailer")
    assert io.read(path).images[0].data.shape == (128, 128, 3)
    path.write_bytes(whole[: int(0.8 * len(whole))])
    with pytest.raises(InputError, match="truncated"):
        io.read(path)


def converted(source):
    file = io.read(source)
    io.write(target := source.with_name("out.dng"), file.images[0].data, like=file)
    return target


def entries(layout, tags):
    return b"".join(struct.pack(layout, code, *tags[code]) for code in sorted(tags))


def test_panasonics_dead_pixels_are_filled_as_libraw_fills_them(tmp_path, noise):
    sensor = noise((64, 64)) + 900
    sensor[20, 31] = sensor[41, 8] = 0
    tags = dict.fromkeys((2, 3, 6, 7), (3, 1, 64)) | {9: (3, 1, 1), 10: (3, 1, 12)}
    tags |= {1: (7, 4, 0x31303230), 271: (2, 10, 200), 272: (2, 7, 210), 273: (4, 1, 256)}
    start = b"IIU\0\x08\0\0\0" + struct.pack("<H", len(tags)) + entries("<HHII", tags)
    start = (start.ljust(200, b"\0") + b"Panasonic\0DMC-L1").ljust(256, b"\0")
    (source := tmp_path / "a.rw2").write_bytes(start + (16 * sensor).astype("<u2").tobytes())
    np.testing.assert_allclose(developed(converted(source)), developed(source), rtol=0.01)


def test_phase_ones_black_is_taken_off(tmp_path, noise):
    sensor = (noise((64, 64)) * 40 + 700).astype("<u2")
    end = 12 + sensor.nbytes
    tags = dict.fromkeys((0x108, 0x109, 0x10C, 0x10D), (4, 4, 64)) | {0x21D: (4, 4, 700)}
    tags |= {0x10E: (4, 4, 0), 0x10F: (2, sensor.nbytes, 12), 0x301: (1, 64, end)}
    (source := tmp_path / "a.iiq").write_bytes(
        b"IIIICwaR" + struct.pack("<I", end + 64) + sensor.tobytes() + b"P 25".ljust(64, b"\0")
        + struct.pack("<II", len(tags), 0) + entries("<4I", tags) + bytes(256)
    )  # fmt: skip
    with rawpy.imread(str(converted(source))) as raw:
        np.testing.assert_array_equal(raw.raw_image, sensor - 700)
        assert raw.black_level_per_channel == [0] * 4


def test_white_is_where_the_sensor_clips(tmp_path, noise):
    save_raw(source := tmp_path / "a.pef", sensor := noise((64, 80)), CFA)
    with rawpy.imread(str(source)) as raw:
        sensor[:, 40:] = clip = int(0.8 * raw.white_level)
    save_raw(source, sensor, CFA)
    np.testing.assert_array_equal(io.read(source).images[0].mask[:, 39:41], [[False, True]] * 64)
    with rawpy.imread(str(converted(source))) as raw:
        assert raw.white_level == clip


def test_a_makers_white_level_is_taken_unless_it_is_absurd(tmp_path, noise):
    (path := tmp_path / "a.cr2").touch()
    for stated, expected in (11800, 11800), (3000, 16383), (0, 16383):
        raw = SimpleNamespace(camera_white_level_per_channel=[stated] * 4)
        found = corrections.apply(
            io.ImageFile(path, "raw", []), raw, noise((8, 8)), np.zeros(4), 16383
        )
        assert found[1] == expected


def test_a_dng_keeps_its_marks_of_dead_pixels_but_not_its_original(tmp_path, noise):
    sensor = noise((64, 80))
    sensor[5, 6] = 7
    opcodes, original = struct.pack(">7I", 1, 4, 0x01030000, 0, 8, 7, 0), b"the maker's own file"
    more = [(51008, 7, len(opcodes), opcodes), (50828, 7, len(original), original)]
    save_raw(source := tmp_path / "a.dng", sensor, DNG + CFA + more)
    assert np.argwhere(io.read(source).images[0].mask).tolist() == [[5, 6]]
    data = converted(source).read_bytes()
    assert opcodes in data and original not in data
    with pytest.raises(InputError, match=r"write a \.dng"):
        io.write(tmp_path / "b.jpg", sensor, like=io.read(source))


@pytest.mark.parametrize("samples", [1, 3, 4])
@pytest.mark.parametrize("lossless", [False, True])
def test_the_header_of_a_jpeg_xl_gives_its_colour_space(noise, samples, lossless):
    pixels = noise((16, 16, samples), "u1")
    header = jxl.Header(
        imagecodecs.jpegxl_encode(pixels, lossless=lossless, distance=1.0 - lossless, effort=1)
    )
    assert (header.xyb, header.profile, header.space) == (not lossless, False, (1, 13))


def test_a_lossy_jpeg_xl_with_a_profile_is_refused(tmp_path):
    # 8 x 8 pixels of 8 bits without further channels, in XYB, with a profile.
    fields = "1 00000 100" + "0 0 0 00 1 00 1" + "0 1"
    bits = int(fields.replace(" ", "")[::-1], 2)
    (tmp_path / "a.jxl").write_bytes(jxl.CODESTREAM + bits.to_bytes(16, "little"))
    with pytest.raises(InputError, match=r"ICC.*djxl"):
        io.read(tmp_path / "a.jxl")
