"""DICOM, through pydicom. ``read`` and ``create`` take one file; ``series`` joins several."""

from surenet.io.dicom.derived import create
from surenet.io.dicom.instance import read

__all__ = ["create", "read"]
