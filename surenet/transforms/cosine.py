"""The cosine transform, in which a symmetric filter with mirrored borders is diagonal."""

import math

import torch
from torch import Tensor

from surenet.utils.devices import constant


@constant
def cosine_basis(size: int) -> Tensor:
    """The orthonormal DCT-II matrix, (frequency, position)."""
    index = torch.arange(size)
    return torch.nn.functional.normalize(torch.cos(math.pi * index[:, None] * (index + 0.5) / size))
