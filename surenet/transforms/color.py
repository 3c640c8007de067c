"""The opponent rotation. It is orthonormal, so white noise stays white."""

import torch
from torch import Tensor

_OPPONENT = torch.nn.functional.normalize(
    torch.tensor([[1, 1, 1], [1, 0, -1], [1, -2, 1]], dtype=torch.float64)
)


def _rotate(matrix: Tensor, x: Tensor) -> Tensor:
    return (matrix.to(x.dtype).to(x.device) @ x.flatten(2)).view(x.shape)


def to_opponent(rgb: Tensor) -> Tensor:
    """(R+G+B)/sqrt(3), (R-B)/sqrt(2), (R-2G+B)/sqrt(6), on (batch, 3, *space)."""
    return _rotate(_OPPONENT, rgb)


def from_opponent(opponent: Tensor) -> Tensor:
    """The inverse of ``to_opponent``."""
    return _rotate(_OPPONENT.T, opponent)
