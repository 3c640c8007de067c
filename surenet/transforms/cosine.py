"""The cosine transform, in which a symmetric filter with mirrored borders is diagonal."""

import math
from functools import cache

import torch
from torch import Tensor


@cache
def cosine_basis(size: int) -> Tensor:
    """The orthonormal DCT-II matrix, (frequency, position)."""
    index = torch.arange(size)
    return torch.nn.functional.normalize(torch.cos(math.pi * index[:, None] * (index + 0.5) / size))
