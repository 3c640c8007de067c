"""The values of a noise model: one number, one for each channel, or a map of the pixels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surenet.errors import InputError

Values = Any
"""A number for all channels, a sequence with one for each, or an array that broadcasts against
the image. After ``checked``, it is a float, a tuple or a tensor."""


def is_map(value: Values) -> bool:
    return isinstance(value, Tensor)


def checked(name: str, value: Any, signed: bool, may_be_map: bool) -> Values:
    """``value`` as a float, a tuple or a tensor, if it is a valid one."""
    if value is None and name in ("opponent", "subbands"):
        return None
    demand = "a finite number" if signed else "a finite number, zero or more"
    if may_be_map and _varies(value):
        values = value if is_map(value) else torch.from_numpy(np.array(value, np.float32))
        if not values.isfinite().all() or not (signed or (values >= 0).all()):
            raise InputError(f"every value of {name} must be {demand}")
        return values if values.is_floating_point() else values.float()
    try:
        numbers = [float(n) for n in np.ravel(value.tolist() if is_map(value) else value)]
    except (TypeError, ValueError):
        numbers = []
    if not numbers or not all(math.isfinite(n) and (signed or n >= 0) for n in numbers):
        raise InputError(f"{name} must be {demand}, not {value!r}")
    if len(numbers) > 1 and _varies(value):
        raise InputError(f"{name} takes one number, or one for each channel, but not a map")
    return numbers[0] if len(numbers) == 1 else tuple(numbers)


def _varies(value: Any) -> bool:
    """Whether a value must stay a tensor: it has gradients, or is more than a list of channels."""
    if is_map(value):
        return value.requires_grad or (value.ndim > 1 and value.numel() > 1)
    try:
        return sum(size > 1 for size in np.shape(value)) > 1
    except ValueError:  # A ragged list.
        return False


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


def against(values: Values, like: Tensor, name: str = "noise") -> Tensor:
    """The values as a tensor that broadcasts against ``like``, (batch, channel, *space)."""
    by_channel = (-1, *[1] * (like.ndim - 2))
    if not is_map(values):
        return like.new_tensor(each(values, like.shape[1])).view(by_channel)
    shaped = values.view(by_channel) if values.ndim == 1 else values
    pairs = zip(reversed(shaped.shape), reversed(like.shape), strict=False)
    if shaped.ndim > like.ndim or any(size not in (1, wanted) for size, wanted in pairs):
        raise InputError(
            f"the {name} map has shape {tuple(values.shape)} but the image has {tuple(like.shape)}"
        )
    return shaped.to(like.dtype).to(like.device)


def times(values: Values, factor: float) -> Values:
    return values * factor if is_map(values) else np.multiply(values, factor)


def text_of(values: Values, is_offset: bool) -> str:
    """An offset counts against the noise, not against its own size, so it needs more digits."""
    if is_map(values):
        return "map"
    return "/".join(f"{number:.{10 if is_offset else 6}g}" for number in np.ravel(values))


def white_like(like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Unit white noise, drawn where the generator lives so that a seed means one thing anywhere."""
    device = like.device if generator is None else generator.device
    return torch.randn(like.shape, generator=generator, device=device, dtype=torch.float32).to(like)
