"""The ways to show a frame to a model that should all give one result.

A decimated transform has a block grid, and a network only learns to treat left like right and dark
like bright. Its results for the views therefore differ a little, and their mean is better than any.
"""

from typing import NamedTuple

from torch import Tensor


class View(NamedTuple):
    """A shift of the grid, and then a symmetry.

    Attributes:
        turned: Whether every axis is reversed.
        mirrored: Whether the last axis is reversed, or reversed again.
        transposed: Whether rows become columns.
    """

    down: int = 0
    right: int = 0
    turned: bool = False
    negated: bool = False
    mirrored: bool = False
    transposed: bool = False

    def flips(self, ndim: int) -> list[int]:
        return [axis for axis in range(-ndim, 0) if self.turned != (self.mirrored and axis == -1)]

    def applied(self, x: Tensor, ndim: int) -> Tensor:
        """``x`` with the last ``ndim`` axes flipped and transposed, but not shifted or negated."""
        x = x.flip(self.flips(ndim)) if self.flips(ndim) else x
        return x.mT.contiguous() if self.transposed and ndim == 2 else x

    def undone(self, x: Tensor, ndim: int) -> Tensor:
        """The inverse of ``applied``."""
        x = x.mT if self.transposed and ndim == 2 else x
        return x.flip(self.flips(ndim)) if self.flips(ndim) else x


# The shifts differ in their low bits, so that few passes share block edges at a level. Every other
# pass is negated, which cancels any two-pixel pattern in a network's output. Checkpoints count on
# this order.
PASSES = (
    View(),
    View(11, 11, turned=True, negated=True),
    View(6, 13),
    View(13, 6, turned=True, negated=True),
)
