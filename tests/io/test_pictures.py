"""PNG and JPEG."""

import struct
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageCms
import PIL.JpegImagePlugin
import PIL.PngImagePlugin
import pytest
import tifffile

from surenet import io
from surenet.errors import InputError, SurenetWarning

ICC = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()


def photograph(path, pixels):
    exif = PIL.Image.Exif()
    exif[274], exif[315] = 6, "Zoë".encode()
    exif[34665] = {34855: 6400, 42032: "Zo__"}
    exif[34853] = {1: "N"}
    # Pillow writes this field only in ASCII, so the UTF-8 goes in afterwards.
    owner = b"Zo__", "Zoë".encode()
    embedded = exif.tobytes().replace(*owner)
    options = {"tiffinfo": dict(exif)} if path.suffix == ".tif" else {"exif": embedded}
    PIL.Image.fromarray(pixels).save(path, **options, icc_profile=ICC, dpi=(300, 300))
    path.write_bytes(path.read_bytes().replace(*owner))


@pytest.mark.parametrize(("samples", "dtype"), [(2, "uint8"), (3, "uint16"), (4, "uint16")])
def test_png_keeps_depth_and_samples(tmp_path, noise, rewrite, samples, dtype):
    data = noise((9, 7, samples), dtype) * (500 if dtype == "uint16" else 1)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(data))
    assert io.read(tmp_path / "a.png").images[0].axes == "YXS"
    result = imagecodecs.png_decode(rewrite(tmp_path / "a.png").read_bytes())
    np.testing.assert_array_equal(result, data + 1, strict=True)


@pytest.mark.parametrize("source", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("target", [".png", ".jpg", ".tif", ".btf"])
def test_orientation_profile_and_exif_move_between_formats(
    tmp_path, noise, rewrite, source, target
):
    photograph(tmp_path / f"a{source}", noise((16, 24, 3), "uint8"))
    path = rewrite(tmp_path / f"a{source}", f"b{target}")
    assert io.read(path).images[0].data.shape == (16, 24, 3)
    with PIL.Image.open(path) as result:
        exif = result.getexif()
        assert (exif[274], exif[315].encode("latin-1")) == (6, "Zoë".encode())
        assert exif.get_ifd(34665)[34855] == 6400
        assert exif.get_ifd(34665)[42032].encode("latin-1") == "Zoë".encode()
        assert exif.get_ifd(34853)[1] == "N"
        assert result.info["icc_profile"] == ICC
        assert [round(float(count)) for count in result.info["dpi"]] == [300, 300]


def test_what_the_new_format_cannot_carry_is_named(tmp_path, noise, rewrite):
    photograph(tmp_path / "a.png", noise((8, 8, 3), "uint8"))
    with pytest.warns(SurenetWarning, match="EXIF, ICC profile, print resolution, axis names"):
        rewrite(tmp_path / "a.png", "a.npy")


def test_png_text_is_kept_and_history_added(tmp_path, noise, rewrite):
    text = PIL.PngImagePlugin.PngInfo()
    text.add_itxt("Title", "細胞")
    PIL.Image.fromarray(noise((8, 8), "uint8")).save(tmp_path / "a.png", pnginfo=text)
    with PIL.Image.open(rewrite(tmp_path / "a.png")) as result:
        assert result.text == {"Title": "細胞", "History": "surenet für 試料"}


def test_a_palette_becomes_colours(tmp_path, noise):
    picture = PIL.Image.fromarray(noise((8, 8, 3), "uint8")).quantize(16)
    picture.save(tmp_path / "a.png", transparency=3)
    with PIL.Image.open(tmp_path / "a.png") as saved:
        expected = np.array(saved.convert("RGBA"))
    np.testing.assert_array_equal(io.read(tmp_path / "a.png").images[0].data, expected)


@pytest.mark.parametrize(("shape", "key"), [((2, 2), 7), ((2, 2, 3), (7, 7, 7))])
def test_exactly_the_transparent_pixels_stay_transparent(tmp_path, shape, key):
    data = np.full(shape, 9, "uint8")
    data[0] = 7
    PIL.Image.fromarray(data).save(tmp_path / "a.png", transparency=key)
    file = io.read(tmp_path / "a.png")
    np.testing.assert_array_equal(file.images[0].mask, data == 7)
    io.write(tmp_path / "b.png", np.full(shape, 7.2), like=file)
    with PIL.Image.open(tmp_path / "b.png") as result:
        assert np.array(result.convert("RGBA"))[..., 3].tolist() == [[0, 0], [255, 255]]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_one_bit_images_are_refused(tmp_path, name):
    PIL.Image.new("1", (8, 8)).save(tmp_path / name)
    with pytest.raises(InputError, match="1-bit"):
        io.read(tmp_path / name)


def test_an_animation_is_not_cut_to_one_frame(tmp_path):
    frames = [PIL.Image.new("L", (8, 8), level) for level in (0, 9)]
    frames[0].save(tmp_path / "a.png", save_all=True, append_images=frames[1:])
    with pytest.raises(InputError, match="animated"):
        io.read(tmp_path / "a.png")


@pytest.mark.parametrize(("side", "cause"), [(30_000, "more than the file"), (10**6, "limit")])
def test_an_inflated_png_header_is_refused(tmp_path, noise, side, cause):
    data = bytearray(imagecodecs.png_encode(noise((8, 8))))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        io.read(tmp_path / "a.png")


def test_an_inflated_jpeg_header_is_refused(tmp_path):
    PIL.Image.new("L", (8, 8)).save(tmp_path / "a.jpg")
    data = bytearray((tmp_path / "a.jpg").read_bytes())
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 60_000, 60_000)
    (tmp_path / "a.jpg").write_bytes(data)
    with pytest.raises(InputError, match="more than the file"):
        io.read(tmp_path / "a.jpg")


@pytest.mark.parametrize(("mode", "axes"), [("RGB", "YXS"), ("CMYK", "YXC")])
def test_jpeg_is_rewritten_at_high_quality(tmp_path, noise, rewrite, mode, axes):
    picture = PIL.Image.frombytes(mode, (32, 32), noise((32, 32, len(mode)), "uint8").tobytes())
    picture.save(tmp_path / "a.jpg", comment="mine")
    file = io.read(tmp_path / "a.jpg")
    assert file.images[0].axes == axes
    assert "lossy" in file.warnings[0]
    with PIL.Image.open(rewrite(tmp_path / "a.jpg")) as result:
        assert result.mode == mode
        assert {layer[1:3] for layer in result.layer} == {(1, 1)}
        assert result.info["comment"] == b"mine"
        assert np.std(np.array(result, float) - file.images[0].data) < 2.5


def test_planar_colour_becomes_a_picture(tmp_path, noise, rewrite):
    data = noise((3, 8, 9), "uint8")
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb", metadata=None)
    with PIL.Image.open(rewrite(tmp_path / "a.tif", "a.png")) as result:
        np.testing.assert_array_equal(result, np.moveaxis(data, 0, -1) + 1)


def test_a_motion_photo_keeps_its_video(tmp_path, noise, rewrite):
    video = b"\0\0\0\x18ftypmp42\xff\xd9 and so on"
    PIL.Image.fromarray(noise((16, 16, 3), "uint8")).save(tmp_path / "a.jpg", progressive=True)
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes() + video)
    assert rewrite(tmp_path / "a.jpg").read_bytes().endswith(b"\xff\xd9" + video)
    with pytest.warns(SurenetWarning, match="video"):
        rewrite(tmp_path / "a.jpg", "b.png")


@pytest.mark.parametrize(
    ("value", "source", "name", "dtype"),
    [(9000, "u2", "a.jpg", "u1"), (0.9, "f4", "a.png", "u1"), (200, "u1", "a.png", "u2")],
)
def test_a_white_or_a_black_picture_is_refused(tmp_path, value, source, name, dtype):
    with pytest.raises(InputError, match=r"black|burnt out"):
        io.write(tmp_path / name, np.full((8, 8), value, source), dtype=dtype)
    assert not list(tmp_path.iterdir())
