"""What every noise model provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.transforms import Transform

Values = float | Sequence[float]
"""One number for all channels, or one for each."""

Function = Callable[[Tensor], Tensor]

# The finite-difference step, in noise deviations: small beside the bends of a shrinker, large
# beside float32 rounding.
STEP = 0.02


@dataclass(frozen=True)
class Noise(ABC):
    """Zero-mean noise on tensors of shape (batch, channel, *space).

    A denoiser works on ``stabilise(noisy)``, whose noise ``stabilised()`` is Gaussian and does
    not depend on the level, and maps its estimate back with ``restore``.
    """

    kind: ClassVar[str]
    reach: ClassVar[int] = 0
    """How many pixels away ``rebalance`` and ``shortfall`` look, together."""
    _signed: ClassVar[tuple[str, ...]] = ()
    _in_image_units: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name, value in self.parameters().items():
            object.__setattr__(self, name, _checked(name, value, signed=name in self._signed))

    @abstractmethod
    def variance(self, level: Tensor) -> Tensor:
        """Each pixel's variance where the clean image is ``level``. It is linear in ``level``."""

    @abstractmethod
    def stabilise(self, noisy: Tensor) -> Tensor:
        """Map pixels to the scale on which their noise is ``stabilised()``."""

    @abstractmethod
    def restore(self, estimate: Tensor) -> Tensor:
        """Map the mean of stabilised pixels back to the mean of the pixels."""

    @abstractmethod
    def stabilised(self) -> "Noise":
        """The noise of ``stabilise(noisy)``."""

    def rebalance(self, estimate: Tensor, noisy: Tensor) -> Tensor:
        """``estimate`` with the local means of ``noisy``, which ``restore`` only nearly keeps."""
        return estimate

    def sample(self, clean: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A noisy copy of ``clean``, neither rounded nor clipped."""
        return clean + self.probe(clean, generator)

    def probe(self, level: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A Gaussian draw with this noise's covariance."""
        return self.variance(level).clamp(min=0).sqrt() * white_like(level, generator)

    def covariance(
        self, function: Function, noisy: Tensor, estimate: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """Each pixel's estimate of ``E[noise * function(noisy)]``: this model's term in SURE."""
        return stein_term(function, noisy, estimate, self.probe(noisy, generator))

    def profile(self, transform: Transform, channels: int, color: bool) -> Tensor | None:
        """Each subband's deviation after stabilising, (channel, level, orientation); None if 1."""
        return None

    def local_deviation(self, noisy: Tensor) -> Tensor | None:
        """Each pixel's deviation after stabilising; None if it is the same everywhere."""
        return None

    def shortfall(self, noisy: Tensor) -> Tensor | None:
        """The share of ``stabilised()``'s deviation that each pixel really has; None if all."""
        return None

    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}

    def channel(self, index: int, channels: int) -> "Noise":
        """The noise of one of ``channels`` channels."""
        values = self.parameters().items()
        listed = {name: value for name, value in values if isinstance(value, tuple)}
        return replace(self, **{n: each(v, channels)[index] for n, v in listed.items()})

    def crop(self, index: tuple[slice, ...]) -> "Noise":
        """The noise of ``batch[index]``."""
        return self

    def scaled(self, factor: float) -> Self:
        """The same kind of noise with ``factor`` times the deviation."""
        changed = {name: np.multiply(getattr(self, name), factor) for name in self._in_image_units}
        return replace(self, **changed)

    def __str__(self) -> str:
        """The form that ``--noise`` and ``surenet.noise.parse`` accept."""
        defaults = {field.name: field.default for field in fields(self)}
        parts = [
            f"{name}={'/'.join(_text(number, name in self._signed) for number in np.ravel(value))}"
            for position, (name, value) in enumerate(self.parameters().items())
            if position == 0 or value != defaults[name]
        ]
        return f"{self.kind}:{','.join(parts)}"


def stein_term(function: Function, noisy: Tensor, estimate: Tensor, probe: Tensor) -> Tensor:
    """``b (f(y + h b) - f(y)) / h``. For ``b ~ N(0, S)`` its sum has mean ``trace(S df/dy)``."""
    return probe * (function(noisy + STEP * probe) - estimate) / STEP


def white_like(like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Unit white noise, drawn where the generator lives so that a seed means one thing anywhere."""
    device = like.device if generator is None else generator.device
    return torch.randn(like.shape, generator=generator, device=device).to(like)


def each(values: Values, channels: int) -> tuple[float, ...]:
    """One number for each channel."""
    if not isinstance(values, Sequence):
        return (values,) * channels
    if len(values) != channels:
        raise InputError(
            f"the noise has values for {len(values)} channels but the image has {channels}; "
            "give one value, or one for each channel"
        )
    return tuple(values)


def over_channels(values: Values, like: Tensor) -> Tensor:
    """The values as a tensor that broadcasts along the channel axis of ``like``."""
    return like.new_tensor(each(values, like.shape[1])).view(-1, *[1] * (like.ndim - 2))


def _text(number: float, is_offset: bool) -> str:
    """An offset counts against the noise, not against its own size, so it needs more digits."""
    return f"{number:.{10 if is_offset else 6}g}"


def _checked(name: str, value: Any, signed: bool) -> Values | None:
    if value is None and name == "opponent":
        return None
    try:
        numbers = [float(number) for number in np.ravel(value)]
    except (TypeError, ValueError):
        numbers = []
    if not numbers or not all(math.isfinite(n) and (signed or n >= 0) for n in numbers):
        demand = "a finite number" if signed else "a finite number, zero or more"
        raise InputError(f"{name} must be {demand}, not {value!r}")
    return numbers[0] if len(numbers) == 1 else tuple(numbers)
