"""Wavelet transforms and the colour rotation, on tensors of shape (batch, channel, *space)."""

from surenet.transforms.base import Transform
from surenet.transforms.color import from_opponent, to_opponent
from surenet.transforms.wavelets import Decimated, Stationary, Wavelet, make_transform

__all__ = [
    "Decimated",
    "Stationary",
    "Transform",
    "Wavelet",
    "from_opponent",
    "make_transform",
    "to_opponent",
]
