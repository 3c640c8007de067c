"""No result holds the old picture, and what describes the scene stays."""

import struct
from io import BytesIO

import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.PngImagePlugin
import pillow_heif
import pytest
import tifffile
from astropy.io import fits

from surenet import io
from surenet.errors import SurenetWarning

pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")
VIDEO = b"\0\0\0\x10ftypmp42\0\0\0\0\0\0\0\x10mdat\xff\xd9frames"
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="r"><rdf:Description
 xmlns:xmp="a" xmlns:xmpGImg="b" xmlns:GImage="c" xmlns:Container="d" xmlns:Item="e"
 xmp:Label="Zoë" GImage:Data="OLDPIXELS">
<xmp:Thumbnails><xmpGImg:image>OLDPIXELS</xmpGImg:image></xmp:Thumbnails>
<rdf:li><Container:Item Item:Semantic="GainMap"/></rdf:li>
<rdf:li><Container:Item Item:Semantic="MotionPhoto"/></rdf:li>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


@pytest.fixture
def picture(noise):
    return PIL.Image.fromarray(noise((16, 24, 3), "uint8"))


@pytest.fixture
def thumbnail(picture):
    picture.resize((8, 8)).save(buffer := BytesIO(), "JPEG")
    return buffer.getvalue()


@pytest.fixture
def exif(thumbnail):
    """With one thumbnail in the maker's note, and one in the second directory."""
    tags = PIL.Image.Exif()
    tags[315], tags[34665] = "Ada", {37500: b"lens 7" + thumbnail}
    data = bytearray(tags.tobytes()[6:])
    assert data[:2] == b"MM"
    struct.pack_into(">I", data, 10 + 12 * len(tags), len(data))
    entries = (513, 4, 1, len(data) + 30, 514, 4, 1, len(thumbnail))
    return b"Exif\0\0" + data + struct.pack(">HHHIIHHIII", 2, *entries, 0) + thumbnail


def resource(number, data):
    return b"8BIM" + struct.pack(">HHI", number, 0, len(data)) + data + bytes(len(data) % 2)


@pytest.mark.parametrize("source", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("target", [".jpg", ".png", ".tif"])
def test_exif_and_xmp_lose_their_pictures(
    tmp_path, rewrite, picture, thumbnail, exif, source, target
):
    text = PIL.PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    picture.save(path := tmp_path / f"a{source}", exif=exif, xmp=XMP, pnginfo=text)
    assert path.read_bytes().count(thumbnail) == 2
    data = (path := rewrite(path, f"b{target}")).read_bytes()
    assert thumbnail[-40:] not in data and b"OLDPIXELS" not in data and b"GainMap" not in data
    with PIL.Image.open(path) as result:
        tags = result.getexif()
        assert tags[315] == "Ada" and tags.get_ifd(34665)[37500].startswith(b"lens 7")
        assert not tags.get_ifd(PIL.ExifTags.IFD.IFD1)
        assert "Zoë".encode() in result.info["xmp"] and b"MotionPhoto" in result.info["xmp"]


def test_png_keeps_the_chunks_that_do_not_depend_on_its_pixels(tmp_path, rewrite, picture, exif):
    chunks = PIL.PngImagePlugin.PngInfo()
    for kind, body in (b"mkBT", b"layer"), (b"myOb", b"40x"), (b"gAMA", (45455).to_bytes(4)):
        chunks.add(kind, body)
    chunks.add_text("Raw profile type exif", f"\nexif\n{len(exif)}\n{exif.hex()}\n", zip=True)
    picture.save(tmp_path / "a.png", pnginfo=chunks)
    with pytest.warns(SurenetWarning, match="not carried over: PNG chunk mkBT$"):
        path = rewrite(tmp_path / "a.png")
    with PIL.Image.open(path) as result:
        assert [chunk[:2] for chunk in result.private_chunks] == [(b"myOb", b"40x")]
        assert (result.info["gamma"], result.getexif()[315]) == (0.45455, "Ada")
        assert list(result.text) == ["History"] and b"JFIF" not in result.info["exif"]


def test_photoshop_resources_lose_only_their_thumbnail(tmp_path, rewrite, picture, thumbnail):
    iptc = b"\x1c\x02\x78\0\x04duct"
    resources = resource(1036, thumbnail) + resource(1028, iptc)
    segments = [(0xED, b"Photoshop 3.0\0" + resources), (0xE2, b"FPXR\0" + thumbnail)]
    extra = b"".join(struct.pack(">BBH", 255, kind, len(x) + 2) + x for kind, x in segments)
    picture.save(tmp_path / "a.jpg", extra=extra)
    tag = (34377, "B", len(resources), resources)
    tifffile.imwrite(tmp_path / "a.tif", np.array(picture), extratags=[tag])
    for name in "a.jpg", "a.tif":
        path = rewrite(tmp_path / name)
        assert thumbnail not in path.read_bytes()
        with PIL.Image.open(path) as result:
            kept = result.info.get("photoshop") or result.get_photoshop_blocks()
        assert list(kept) == [1028]
        assert iptc in path.read_bytes()


def test_a_fits_preview_is_left_out(tmp_path, rewrite, noise):
    preview = fits.ImageHDU(noise((8, 8)), name="THUMBNAIL")
    fits.HDUList([fits.PrimaryHDU(noise((16, 16))), preview]).writeto(tmp_path / "a.fits")
    with pytest.warns(SurenetWarning, match="THUMBNAIL"):
        assert len(fits.info(rewrite(tmp_path / "a.fits"), output=False)) == 1


@pytest.mark.parametrize("title", [b"", b"\0\0\x30\x0a\x10\0\0\0MotionPhoto_Data"])
def test_a_video_stays_without_the_pictures_before_it(tmp_path, rewrite, picture, title):
    picture.save(path := tmp_path / "a.jpg", "MPO", save_all=True, append_images=[picture])
    path.write_bytes(path.read_bytes() + title + VIDEO)
    with pytest.warns(SurenetWarning, match="gain maps"):
        data = rewrite(path).read_bytes()
    assert data.endswith(b"\xff\xd9" + title + VIDEO) and data.count(b"\xff\xd8") == 1


@pytest.mark.parametrize("suffix", [".heic", ".avif"])
def test_a_video_that_cannot_stay_is_named(tmp_path, rewrite, picture, suffix):
    path = tmp_path / f"a{suffix}"
    (pillow_heif.from_pillow(picture) if suffix == ".heic" else picture).save(path)
    assert not io.read(path).native_names
    path.write_bytes(path.read_bytes() + (8 + len(VIDEO)).to_bytes(4) + b"mpvd" + VIDEO)
    with pytest.warns(SurenetWarning, match="video"):
        rewrite(path, "b.png")


def test_an_avif_shows_only_its_clean_aperture(tmp_path, picture):
    # Pillow cannot write a crop, but a profile of 28 bytes leaves a box of the right size.
    picture.save(path := tmp_path / "a.avif", icc_profile=b"p" * 28)
    whole = io.read(path).images[0].data
    crop = b"clap" + struct.pack(">8i", 10, 1, 6, 1, 6, 2, -1, 1)
    data = bytearray(path.read_bytes().replace(b"colrprof" + b"p" * 28, crop))
    at = data.index(b"ipma") + 15
    links = data[at : at + data[at - 1]]
    place = 3  # After the size, the depths and the coding. It must come last, marked as essential.
    data[at : at + len(links)] = links[:place] + links[place + 1 :] + bytes([128 | links[place]])
    path.write_bytes(data)
    np.testing.assert_array_equal(io.read(path).images[0].data, whole[4:10, 10:20])
