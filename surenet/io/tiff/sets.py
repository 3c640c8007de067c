"""OME-TIFF in several files, whose XML lies in each, in one of them, or in a companion file."""

from pathlib import Path
from xml.etree import ElementTree

import tifffile

from surenet.errors import InputError


def _is_xml(path: Path) -> bool:
    return path.suffix.lower() in (".ome", ".xml")


def _own_xml(path: Path) -> str | None:
    if _is_xml(path):
        return path.read_text("utf-8")
    with tifffile.TiffFile(path) as tiff:
        return tiff.ome_metadata


def _listed(path: Path, xml: str) -> list[Path]:
    found = ElementTree.fromstring(xml).iterfind(".//{*}TiffData/{*}UUID[@FileName]")
    return list(dict.fromkeys(path.parent / element.attrib["FileName"] for element in found))


def holder(path: Path) -> Path:
    """The file that has the whole XML. Any other file of a set holds only its name."""
    xml = _own_xml(path)
    if not xml or "BinaryOnly" not in xml:
        return path
    pointer = ElementTree.fromstring(xml).find("{*}BinaryOnly")
    whole = path if pointer is None else path.parent / pointer.attrib["MetadataFile"]
    if not whole.is_file():
        raise InputError(f"its OME-XML lies in {whole.name}, which is missing; put it beside it")
    return whole


def locate(path: Path) -> tuple[Path, str | None]:
    """The TIFF to open for a file, and the OME-XML if that lies in a companion file."""
    whole = holder(path)
    if not _is_xml(whole):
        return whole, None  # tifffile takes the planes under the XML's own UUID from this file.
    xml = _own_xml(whole)
    if whole != path:
        return path, xml
    first = next(iter(_listed(path, xml or "")), None)
    if first is None or not first.is_file():
        raise InputError("the TIFF files that it describes are missing; put them beside it")
    return first, xml


def members(path: Path) -> list[Path]:
    """The files of the set that ``path`` belongs to. Reading any of them gives all its images."""
    whole = holder(path)
    xml = _own_xml(whole)
    files = [whole, *_listed(whole, xml)] if xml else []
    # A renamed copy still lists the original's name, and is no part of that set.
    return files if _is_xml(path) or path in files[1:] else []
