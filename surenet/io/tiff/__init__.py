"""TIFF, with ImageJ's and OME's dialects, through tifffile."""

from surenet.io.tiff.reader import read
from surenet.io.tiff.writer import create

__all__ = ["create", "read"]
