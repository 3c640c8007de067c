"""The opponent rotation. It is orthonormal, so white noise stays white."""

import torch
from torch import Tensor

from surenet.utils.devices import constant

_ROWS = {
    3: [[1, 1, 1], [1, 0, -1], [1, -2, 1]],
    # A Bayer cell, row by row. In all four patterns one diagonal is green, and the other is not.
    4: [[1, 1, 1, 1], [1, 0, 0, -1], [0, 1, -1, 0], [1, -1, -1, 1]],
}


@constant
def _opponent(channels: int) -> Tensor:
    return torch.nn.functional.normalize(torch.tensor(_ROWS[channels], dtype=torch.float64))


def _rotate(matrix: Tensor, x: Tensor) -> Tensor:
    return (matrix.to(x.dtype).to(x.device) @ x.flatten(2)).reshape(x.shape)


def to_opponent(rgb: Tensor) -> Tensor:
    """(R+G+B)/sqrt(3), (R-B)/sqrt(2), (R-2G+B)/sqrt(6), on (batch, 3, *space).

    Four channels are the cell of a Bayer mosaic, and give its brightness and three differences.
    """
    return _rotate(_opponent(rgb.shape[1]), rgb)


def from_opponent(opponent: Tensor) -> Tensor:
    """The inverse of ``to_opponent``."""
    return _rotate(_opponent(opponent.shape[1]).T, opponent)
