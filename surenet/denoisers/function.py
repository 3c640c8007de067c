"""Any function of ``(batch, sigma)`` as a denoiser, for ``model=[...]``."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.errors import InputError
from surenet.shrinkers.base import Shrinker
from surenet.transforms import Decimated

# Nothing tells how far a function looks or what grid it has. These suit the common U-Nets.
_REACH, _LEVELS = 128, 5


class _Function(Shrinker):
    """Holds the function, and its weights if it is a module. Its transform states the period."""

    method = "function"

    def __init__(self, function: Callable[[Tensor, float], Any]) -> None:
        super().__init__(Decimated("haar", _LEVELS))
        self.function = function

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Function":
        """Only a module is copied. Any other function may hold what cannot be, such as a lock."""
        is_module = isinstance(self.function, torch.nn.Module)
        return _Function(copy.deepcopy(self.function, memo) if is_module else self.function)


class FunctionDenoiser(Denoiser):
    """``function(batch, sigma)`` gets (batch, channel, row, column), and returns it denoised.

    The batch is in the image's own units, so a network that was trained for some range of values
    works as it does when called directly. Only counts and the like are first mapped to a scale on
    which their noise is nearly even.

    Attributes:
        sigma: The noise's typical deviation in those units, which is set once for all tiles.
    """

    shrinker: _Function
    takes_outliers = True

    def __init__(self, name: str, function: Callable[[Tensor, float], Any]) -> None:
        super().__init__(_Function(function))
        self.name, self.sigma = name, 1.0

    @property
    def reach(self) -> int:
        return _REACH

    def noise_in(self, frame: Frame) -> Tensor:
        pixels = frame.pixels
        if frame.origin is None:  # Combinations of a stack's planes have no units of their own.
            batch, unit, sigma = pixels, pixels.new_ones(()), frame.typical_deviation()
        else:
            centre, unit = (x.to(pixels) for x in frame.origin)
            batch, sigma = (pixels + centre) * unit, self.sigma
        batch = batch.to(next(self.parameters(), batch).dtype)
        demand = f"model {self.name!r} must map (batch, sigma) to finite values like the batch"
        try:
            result = torch.as_tensor(self.shrinker.function(batch.clone(), sigma))
        except TypeError as error:
            raise InputError(f"{demand}: {error}") from error
        if result.shape != batch.shape:
            raise InputError(f"{demand}, {tuple(batch.shape)}, but gave {tuple(result.shape)}")
        if not result.isfinite().all():
            raise InputError(f"{demand}, but gave NaN or infinity")
        return (batch - result.to(batch)).to(pixels) / unit
