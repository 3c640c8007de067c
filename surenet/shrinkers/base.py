"""What a shrinker sees and what it provides."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from surenet.transforms import Transform


@dataclass(frozen=True)
class Subbands:
    """An image's subbands. The lists run over levels, from fine to coarse.

    Attributes:
        details: (batch, channel, orientation, *space), each in units of its own noise.
        lows: The low-pass at each level, (batch, channel, *space), before that division.
        units: What the details were divided by, broadcasting against them; None for 1.
        profile: Each subband's deviation, (batch or 1, channel, level, orientation); None where
            the noise is white.
    """

    details: list[Tensor]
    lows: list[Tensor]
    units: list[Tensor] | None = None
    profile: Tensor | None = None


class Shrinker(nn.Module):
    """Subbands in, subbands out.

    ``forward`` returns ``dataclasses.replace(bands, details=...)``, and may replace the coarsest
    low-pass too. ``channels`` is 1, or 3 for opponent colour.
    """

    method: ClassVar[str] = "custom"
    default_transform: ClassVar[str] = "swt"
    pointwise: bool = False
    """Whether each output depends on its own coefficient alone, so the divergence is exact."""
    whole_blocks: ClassVar[bool] = False
    """Whether the image must be padded to a multiple of the transform's period."""
    precision: torch.dtype = torch.float32
    """The precision that the shrinker's networks compute in."""

    # What a built-in method can do. Code asks these, and never for a method's name.
    _fit: ClassVar[str | None] = None
    """How it is fitted to one image: a key of ``fitting.methods.FITS``, or None if it is not."""
    _trainable: ClassVar[bool] = True
    """Whether descent on a loss can improve it."""
    _pretrained: ClassVar[bool] = False
    """Whether the shipped models are of this method."""
    _wavelet: ClassVar[str | None] = None
    """The only wavelet that it works with, if there is one."""
    _growth_damping: ClassVar[float] = 1.0
    """What fresh weights are multiplied by when a trained model is widened."""

    def __init__(self, transform: Transform, channels: int = 1) -> None:
        super().__init__()
        self.transform = transform
        self.channels = channels

    def train(self, mode: bool = True) -> Self:
        """As for any module, but a frozen layer stays as it is, with its running statistics."""
        super().train(mode)
        for module in self.modules():
            own = list(module.parameters(recurse=False))
            if own and not any(parameter.requires_grad for parameter in own):
                module.training = False
        return self

    @property
    def reach(self) -> int:
        """How many pixels beyond the transform's own reach the shrinker looks."""
        return 0

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's further arguments, which a checkpoint stores as JSON."""
        return {}

    @property
    def degrees_of_freedom(self) -> int:
        """How many numbers a fit chooses. SURE on the fitted pixels is too low by twice that."""
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def subband_shape(self) -> tuple[int, int, int]:
        """(level, channel, orientation): the leading axes of a parameter for each subband."""
        return self.transform.levels, self.channels, self.transform.orientations
