"""Zeiss LSM: a TIFF with a thumbnail after each plane, and its metadata in a tag of its own."""

from pathlib import Path

from surenet.errors import InputError
from surenet.io.image import Image, ImageFile
from surenet.io.scenes import calibration, scenes
from surenet.io.tiff.blocks import TiffArray, open_tiff
from surenet.io.tiff.checks import check_pages, check_series


def read(path: Path) -> ImageFile:
    with open_tiff(path) as tiff:
        check_pages(tiff)
        source, stated = tiff.series[0], tiff.lsm_metadata
        if source.kind != "lsm" or stated is None:
            raise InputError("a TIFF without Zeiss's metadata; give it the suffix .tif")
        check_series(source)
        sizes = {axis: 1e6 * stated[f"VoxelSize{axis}"] for axis in "ZYX" if axis in source.axes}
        names = stated.get("ChannelColors", {}).get("ColorNames", [])
        known = calibration(sizes, stated.get("TimeIntervall"), names)
        image = Image(TiffArray(path, source, (0, 0), ome_only=False), None, path.stem, known)
    return ImageFile(path, "LSM", scenes(image, source.axes), native_names=["other LSM metadata"])
