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
from surenet.noise.divergence import response
from surenet.noise.values import checked, each, is_map, text_of, times, white_like
from surenet.transforms import Transform

Function = Callable[[Tensor], Tensor]


class Standard(NamedTuple):
    """Pixels on a scale where their noise is of size 1 or so, that noise, and the way back.

    ``unit`` is what the pixels were divided by, after any curve that evens out their noise.
    """

    pixels: Tensor
    deviation: Deviation
    restore: Function
    unit: Tensor | float = 1.0


@dataclass(frozen=True, eq=False)
class Noise(ABC):
    """Zero-mean noise on tensors of shape (batch, channel, *space).

    A subclass needs only ``variance``. Every other method has a default that follows from it, and
    docs/extending.md says when to override which. The rest of the package calls these methods, and
    never asks which model it has.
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

    # The noise itself.

    @abstractmethod
    def variance(self, level: Tensor) -> Tensor:
        """Each pixel's variance where the clean image is ``level``."""

    def squared_error(self, noisy: Tensor, estimate: Tensor) -> Tensor:
        """Each pixel's estimate of ``(noisy - clean)^2``, given a denoised ``estimate``.

        The default is unbiased where the variance is a straight line of the level.
        """
        return self.variance(noisy)

    def profile(self, transform: Transform, channels: int, color: bool) -> Tensor | None:
        """Each subband's deviation over a pixel's, (channel, level, orientation); None if 1."""
        return None

    def photon(self, like: Tensor) -> Tensor:
        """What one count adds to a pixel, broadcasting against ``like``; 0 without counts."""
        return like.new_zeros(())

    def probe(self, level: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A Gaussian draw with this noise's covariance."""
        return self.variance(level).clamp(min=0).sqrt() * white_like(level, generator)

    def sample(self, clean: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A noisy copy of ``clean``, neither rounded nor clipped."""
        return clean + self.probe(clean, generator)

    def split(self, noisy: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A draw ``b`` that makes ``y + b`` and ``y - b`` two exposures with independent noise.

        For Gaussian noise that is a fresh draw of it. Each pixel's variance is taken at its own
        noisy value, so that for skewed noise the third moments are those of independent ones too.
        """
        return self.probe(noisy, generator)

    def covariance(
        self, function: Function, noisy: Tensor, estimate: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        """Each pixel's estimate of ``E[noise * function(noisy)]``: this model's term in SURE."""
        probe = self.probe(noisy, generator)
        return probe * response(function, noisy, estimate, probe)

    # The scale on which it is denoised.

    def stabilise(self, noisy: Tensor) -> Tensor:
        """Map pixels to the scale on which their noise is ``stabilised()``."""
        return noisy

    def restore(self, estimate: Tensor) -> Tensor:
        """Map the mean of stabilised pixels back to the mean of the pixels."""
        return estimate

    def stabilised(self) -> "Noise":
        """The noise of ``stabilise(noisy)``. Without such a map, this noise at variance 1."""
        return _UnitWhite()

    def standardise(self, noisy: Tensor) -> Standard:
        """The pixels as a denoiser takes them, with their noise in every subband at every place."""
        stable = self.stabilise(noisy)
        own = self if stable is noisy else self.stabilised()
        # The clean level is unknown, so a blurred copy stands in for it.
        variance = own.variance(pilot(stable)).clamp(min=0)
        unit = variance.detach().nanmean().sqrt().item() or 1.0
        spectrum = self.stabilised() if self.correlated or own.correlated else None
        deviation = Deviation(variance / unit**2, spectrum)
        return Standard(stable / unit, deviation, lambda x: self.restore(x * unit), unit)

    # Its values, which follow from the fields of the dataclass.

    @property
    def correlated(self) -> bool:
        """Whether pixels share their noise. A model says so by overriding ``profile``."""
        return type(self).profile is not Noise.profile

    @property
    def parts(self) -> tuple["Noise", ...]:
        """One model for each channel, or just this one if it serves all."""
        return (self,)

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

        return self.with_maps(cut)

    def with_maps(self, move: Function) -> "Noise":
        """This noise with each of its maps cut, flipped or reshaped by ``move``."""
        # A map that training has spilled to disk has a shape, but is no tensor.
        values = {name: getattr(self, name) for name in self._may_be_maps}
        return with_values(self, {n: move(x) for n, x in values.items() if hasattr(x, "shape")})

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


@dataclass(frozen=True, eq=False)
class _UnitWhite(Noise):
    def variance(self, level: Tensor) -> Tensor:
        return torch.ones_like(level)


def silent_channels(noise: Noise, channels: int) -> Tensor:
    """Which channels have no noise at any level, (channel,). A map counts as noise."""
    if any(map(maps_of, noise.parts)):
        return torch.zeros(channels, dtype=torch.bool)
    levels = torch.tensor([0.0, 1.0], dtype=torch.float64).expand(1, channels, 1, 2)
    return (noise.variance(levels) == 0).all(-1).flatten()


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
