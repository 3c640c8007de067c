"""What every noise model provides."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from surenet.noise.deviation import PILOT_REACH, Deviation, pilot
from surenet.noise.values import checked, each, is_map, text_of, times, white_like
from surenet.transforms import Transform

Function = Callable[[Tensor], Tensor]

# The finite-difference step, in noise deviations: small beside the bends of a shrinker, large
# beside float32 rounding.
STEP = 0.02


class Standard(NamedTuple):
    """Pixels on a scale where their noise is of size 1 or so, that noise, and the way back."""

    pixels: Tensor
    deviation: Deviation
    restore: Function


@dataclass(frozen=True, eq=False)
class Noise(ABC):
    """Zero-mean noise on tensors of shape (batch, channel, *space).

    A subclass needs only ``variance``. Denoising asks for ``standardise`` alone, and the risk
    estimate for ``covariance``; both have defaults that follow from the variance.
    """

    kind: ClassVar[str] = "custom"
    reach: ClassVar[int] = PILOT_REACH
    """How many pixels away ``standardise`` looks."""
    _signed: ClassVar[tuple[str, ...]] = ()
    _in_image_units: ClassVar[tuple[str, ...]] = ()
    _may_be_maps: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name, value in self.parameters().items():
            value = checked(name, value, name in self._signed, name in self._may_be_maps)
            object.__setattr__(self, name, value)

    @abstractmethod
    def variance(self, level: Tensor) -> Tensor:
        """Each pixel's variance where the clean image is ``level``. It is linear in ``level``."""

    def standardise(self, noisy: Tensor) -> Standard:
        """The pixels as a denoiser takes them, with their noise in every subband at every place."""
        spectrum = None if type(self).profile is Noise.profile else self
        if type(self).stabilise is Noise.stabilise:
            # The clean level is unknown, so a blurred copy stands in for it.
            variance = self.variance(pilot(noisy)).clamp(min=0)
            unit = variance.detach().mean().sqrt().item() or 1.0
            deviation = Deviation(variance / unit**2, spectrum)
            return Standard(noisy / unit, deviation, lambda estimate: estimate * unit)
        stable = self.stabilise(noisy)
        local = self.local_deviation(stable)
        deviation = Deviation(None if local is None else local.square(), spectrum)
        return Standard(stable, deviation, lambda x: self.rebalance(self.restore(x), noisy))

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
        """Each subband's deviation over a pixel's, (channel, level, orientation); None if 1."""
        return None

    # A model whose noise can be made even by mapping the pixels' values overrides ``stabilise``,
    # ``restore`` and ``stabilised``, and the default ``standardise`` then goes through them.

    def stabilise(self, noisy: Tensor) -> Tensor:
        """Map pixels to the scale on which their noise is ``stabilised()``."""
        return noisy

    def restore(self, estimate: Tensor) -> Tensor:
        """Map the mean of stabilised pixels back to the mean of the pixels."""
        return estimate

    def stabilised(self) -> "Noise":
        """The noise of ``stabilise(noisy)``."""
        return self

    def rebalance(self, estimate: Tensor, noisy: Tensor) -> Tensor:
        """A last correction of a restored ``estimate``, which may look at the ``noisy`` pixels."""
        return estimate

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
        own = {n: each(v, channels)[index] for n, v in values if isinstance(v, tuple)}
        return with_values(self, own).crop((slice(index, index + 1), slice(None), slice(None)))

    def crop(self, index: tuple[slice, ...]) -> "Noise":
        """The noise of ``batch[index]``."""

        def cut(values: Tensor) -> Tensor:
            cuts = (*[slice(None)] * values.ndim, *index)[len(index) :]
            pairs = zip(cuts, values.shape, strict=True)
            return values[tuple(cut if size > 1 else slice(None) for cut, size in pairs)]

        return with_values(self, {name: cut(values) for name, values in maps_of(self).items()})

    def scaled(self, factor: float) -> Self:
        """The same kind of noise with ``factor`` times the deviation."""
        return replace(self, **{n: times(getattr(self, n), factor) for n in self._in_image_units})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Noise) or type(other) is not type(self):
            return NotImplemented
        pairs = zip(self.parameters().values(), other.parameters().values(), strict=True)
        return all(
            a is b or (np.array_equal(a, b) if is_map(a) or is_map(b) else a == b) for a, b in pairs
        )

    def __hash__(self) -> int:
        return hash((type(self), *(v for v in self.parameters().values() if not is_map(v))))

    def __str__(self) -> str:
        """The form that ``--noise`` and ``surenet.noise.parse`` accept."""
        defaults = {field.name: field.default for field in fields(self)}
        files = vars(self).get("_files", {})
        parts = [
            f"{name}={files.get(name) or text_of(value, name in self._signed)}"
            for position, (name, value) in enumerate(self.parameters().items())
            if position == 0 or is_map(value) or value != defaults[name]
        ]
        return f"{self.kind}:{','.join(parts)}"


def maps_of(noise: Noise) -> dict[str, Tensor]:
    """The values of a model that vary from pixel to pixel, by name."""
    return {name: value for name in noise._may_be_maps if is_map(value := getattr(noise, name))}


def with_values(noise: Noise, values: dict[str, Any]) -> Any:
    """A copy of ``noise`` with other values, usually parts of its maps.

    The constructor is passed over: a part of a valid map may be all zero, and it must keep the
    typical values of the whole map, or tiles would differ from the whole image.
    """
    if not values:
        return noise
    part = copy.copy(noise)
    vars(part).update(values)
    return part


def stein_term(function: Function, noisy: Tensor, estimate: Tensor, probe: Tensor) -> Tensor:
    """``b (f(y + h b) - f(y)) / h``. For ``b ~ N(0, S)`` its sum has mean ``trace(S df/dy)``."""
    return probe * (function(noisy + STEP * probe) - estimate) / STEP
