"""What may be copied from a source to its result without being understood.

Metadata that describes the scene stays true after denoising. Metadata that holds or describes the
old pixels does not: viewers show an old thumbnail as if it were the result, and it may reveal what
was cropped off. So only the kinds that are listed here are copied, and those that can embed a
picture are emptied of it.
"""

import re
import struct
from contextlib import suppress
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

ASCII, DOUBLE = 2, 12

_PNG_CHUNKS = {b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI", b"sCAL", b"pCAL", b"sTER"}
_PHOTOSHOP = b"Photoshop 3.0\0"  # In JPEG, these segments carry IPTC.
_SEGMENT_BYTES = 65000

_TIFF_TAGS = {
    *range(254, 20480),  # The standard's. From there on, Windows keeps a thumbnail.
    *(33421, 33422),  # Colour filters.
    *(33723, 34377),  # IPTC and Photoshop.
    *(33550, 33922, 34264, 34735, 34736),  # GeoTIFF.
    *(50838, 50839),  # ImageJ.
    *(34118, 34682),  # The electron microscopes of Zeiss and FEI.
}
_DNG_TAGS = {*range(33421, 37400), *range(41483, 41496), *range(50706, 52560)}  # With TIFF/EP's.
_DNG_TAGS -= {50828, 50973}  # The whole raw file that it was converted from, and its digest.
_PHOTOSHOP_TAG, _DNG_PRIVATE_DATA = 34377, 50740

# Two thumbnails, and copies of the EXIF and the XMP, which have their own.
_PHOTOSHOP_THUMBNAILS = (1033, 1036, 1058, 1059, 1060)
_EXIF_THUMBNAILS = ((513, 514), (273, 279))  # The tags of a place and a length: JPEG, and plain.
# XMP's thumbnails, the originals and depth maps of phones, and the announcement of a gain map.
_XMP_PICTURES = re.compile(r"(xmp|xap):Thumbnails|(xmp|xap)GImg:image|G(Image|Depth):\w+|hdrgm:\w+")
# Cover art as text, and what describes the old encoding.
_VIDEO_TAGS = re.compile(
    r"metadata_block_picture|coverart.*|encoder|software|major_brand|minor_version|"
    r"compatible_brands|(bps|duration|number_of_\w+|_statistics_\w+)(-\w+)?"
)
_TOO_SHORT_FOR_A_PICTURE = 256


def is_text(data: bytes) -> bool:
    return not re.search(rb"[\0-\x08\x0e-\x1a]", data.rstrip(b"\0"))


def dicom_private(creator: str | None, value: bytes) -> bool:
    """Of private bytes: text, a few numbers, and Siemens' protocol, which diffusion scans need."""
    known = creator == "SIEMENS CSA HEADER"
    return known or len(value) <= _TOO_SHORT_FOR_A_PICTURE or is_text(value)


def video_tags(tags: dict[str, str], *replaced: str) -> dict[str, str]:
    return {
        key: value
        for key, value in tags.items()
        if key.lower() not in replaced and not _VIDEO_TAGS.fullmatch(key.lower())
    }


def png_chunk(kind: bytes) -> bool:
    """By the standard, a small last letter marks a chunk that does not depend on the pixels."""
    return kind in _PNG_CHUNKS or kind[3:].islower()


def jpeg_segments(segments: list[tuple[str, bytes]]) -> tuple[list[tuple[str, bytes]], list[str]]:
    """The segments to copy, and the names of the rest. Names are Pillow's, such as COM or APP13."""
    kept, resources, dropped = [], b"", []
    for name, body in segments:
        if name == "COM":
            kept.append((name, body))
        elif name == "APP13" and body.startswith(_PHOTOSHOP):
            resources += body.removeprefix(_PHOTOSHOP)  # A resource may go on in the next segment.
        else:
            dropped.append(name)
    resources = _photoshop(resources)
    for at in range(0, len(resources), _SEGMENT_BYTES):
        kept.append(("APP13", _PHOTOSHOP + resources[at : at + _SEGMENT_BYTES]))
    return kept, dropped


def tiff_tag(code: int, kind: int, dng: bool = False) -> bool:
    """Text is always safe. Any other private tag may hold pixels, or offsets into the old file."""
    return kind == ASCII or (kind <= DOUBLE and (code in _TIFF_TAGS or (dng and code in _DNG_TAGS)))


def tiff_value(code: int, value: bytes) -> bytes:
    """The bytes of a tag that ``tiff_tag`` allows, at their old length."""
    if code == _PHOTOSHOP_TAG:
        return _photoshop(value).ljust(len(value), b"\0")
    return _blank_jpegs(value) if code == _DNG_PRIVATE_DATA else value


def exif(data: bytes) -> bytes:
    """EXIF without its thumbnail and the previews in a maker's note.

    Makers' notes hold offsets that nobody else can follow, so all that stays keeps its place.
    """
    kept, order = bytearray(data), "<" if data.startswith(b"II") else ">"

    def number(code: str, at: int) -> int:
        return struct.unpack_from(order + code, data, at)[0]

    with suppress(struct.error):  # Damaged EXIF is no reason to refuse the image.
        first = number("I", 4)
        link = first + 2 + 12 * number("H", first)
        if second := number("I", link):  # The second directory is the thumbnail's.
            kept[link : link + 4] = bytes(4)
            tags = {
                number("H", at): number("H" if number("H", at + 2) == 3 else "I", at + 8)
                for at in range(second + 2, second + 2 + 12 * number("H", second), 12)
            }
            for place, length in _EXIF_THUMBNAILS:
                if place in tags and length in tags:
                    part = slice(tags[place], tags[place] + tags[length])
                    kept[part] = bytes(len(kept[part]))
    return _blank_jpegs(bytes(kept))


def xmp(packet: bytes) -> bytes:
    """XMP without the pictures that it embeds or announces. If it has none, byte for byte."""
    if not _XMP_PICTURES.search(packet.decode("latin-1")):
        return packet
    try:
        document: Any = minidom.parseString(packet.rstrip(b"\0"))
    except (ExpatError, LookupError, ValueError):
        return b""
    for element in document.getElementsByTagName("*"):
        for name in filter(_XMP_PICTURES.fullmatch, list(element.attributes.keys())):
            element.removeAttribute(name)
        if _XMP_PICTURES.fullmatch(element.tagName):
            element.parentNode.removeChild(element)
        elif element.getAttribute("Item:Semantic") in ("GainMap", "Depth", "Original"):
            # Android lists what follows the picture, and finds the video by adding up lengths.
            entry = element.parentNode
            entry.parentNode.removeChild(entry)
    return "".join(node.toxml() for node in document.childNodes).encode()


def video(trailer: bytes) -> bytes:
    """Of what follows a picture, a motion photo's video, with the index that may come after it.

    Phones count its place from the end of the file, so that stays right. Samsung's also look for
    a title in front of it.
    """
    if not (found := re.search(rb"\0\0\0.ftyp", trailer, re.S)):
        return b""
    titled = trailer.endswith(b"MotionPhoto_Data", 0, found.start())
    return trailer[max(0, found.start() - 24 * titled) :]


def _photoshop(resources: bytes) -> bytes:
    """Photoshop's resources without thumbnails. Each has a mark, a number, a name and data."""
    kept, at = [], 0
    while at + 12 <= len(resources) and resources[at : at + 4].isalnum():
        sized = at + 6 + (resources[at + 6] + 2) // 2 * 2
        end = sized + 4 + (int.from_bytes(resources[sized : sized + 4]) + 1) // 2 * 2
        if int.from_bytes(resources[at + 4 : at + 6]) not in _PHOTOSHOP_THUMBNAILS:
            kept.append(resources[at:end])
        at = end
    return b"".join(kept)


def _blank_jpegs(data: bytes) -> bytes:
    """Put zeros in place of each JPEG picture within other data."""
    blanked = bytearray(data)
    for found in re.finditer(rb"\xff\xd8(?=\xff[\xc0-\xfe])", data):
        at = found.end()
        # Only a real picture has a chain of segments that leads to the start of a scan.
        while data[at : at + 1] == b"\xff" and data[at + 1 : at + 2] != b"\xda":
            at += 2 + int.from_bytes(data[at + 2 : at + 4])
        if data[at : at + 2] == b"\xff\xda" and (end := data.find(b"\xff\xd9", at)) > 0:
            blanked[found.start() : end + 2] = bytes(end + 2 - found.start())
    return bytes(blanked)
