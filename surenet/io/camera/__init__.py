"""Camera raw: any that LibRaw reads comes in, and a DNG goes out."""

from surenet.io.camera.dng import create
from surenet.io.camera.reader import read

__all__ = ["create", "read"]
