"""Video in MP4, MOV, Matroska and AVI, through PyAV."""

from surenet.io.video.decoding import read
from surenet.io.video.encoding import create

__all__ = ["create", "read"]
