"""A batch, whose axis N holds images that have nothing to do with each other."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from surenet.errors import InputError
from surenet.noise import Noise
from surenet.noise.base import maps_of
from surenet.noise.parsing import resolve
from surenet.pipeline.options import Options
from surenet.pipeline.planes import Planes, as_array


def batch_axis(axes: str | None) -> int | None:
    """The position of N, if there is one."""
    letters = str(axes or "").upper()
    if letters.count("N") > 1:
        raise InputError(f"axes {letters!r} may name the batch axis N only once")
    return letters.index("N") if "N" in letters else None


def items(
    image: Any, axes: str, channel_axis: int | None, mask: Any, sigma: Any, options: Options
) -> Iterator[tuple[Planes, Options]]:
    """Each item of a batch, with the options that it would have been given alone."""
    letters, shape = axes.upper(), tuple(as_array(image).shape)
    axis = letters.index("N")
    if len(letters) != len(shape):
        raise InputError(f"axes {letters!r} names {len(letters)} axes but the shape is {shape}")
    lengths = dict(zip(letters, shape, strict=True))
    if lengths.get("C") == 3 and "S" not in letters:
        letters = letters.replace("C", "S")
    # Read as a stack, the batch has its axes checked and its mask spread like any other array.
    whole = Planes.of(image, axes=letters.replace("N", "Q"), channel_axis=channel_axis, mask=mask)
    sigmas = _sigmas(sigma, shape, axis, lengths.get("C", lengths.get("S", 1)))
    for item, own in enumerate(sigmas):
        index = (*[slice(None)] * axis, item)
        hidden = None if whole.mask is None else whole.mask[index]
        planes = Planes.of(whole.data[index], axes=letters.replace("N", ""), mask=hidden)
        noise = None if options.noise is None else _noise_at(options.stated, whole, index)
        item_options = copy.copy(options)  # It keeps the models that were loaded.
        item_options.sigma, item_options.noise = own, noise
        item_options.stated = resolve(noise, own)
        yield planes, item_options


def _sigmas(sigma: Any, shape: tuple[int, ...], axis: int, channels: int) -> list[Any]:
    """Each item's sigma, from one for all, one for each, or an array with the batch's axes."""
    count = shape[axis]
    if sigma is None:
        return [None] * count
    values = as_array(sigma)
    if values.ndim == len(shape) and values.shape[axis] in (1, count):
        own = list(np.moveaxis(values, axis, 0))
        return own * (count // len(own))
    if values.shape == (count,) and count == channels > 1:
        wanted = tuple(count if index == axis else 1 for index in range(len(shape)))
        raise InputError(
            f"{count} sigmas may be for the items or for the channels; give them the batch's "
            f"number of axes, such as the shape {wanted} for the items"
        )
    if values.shape == (count,):
        return list(values)
    if values.ndim == len(shape) or (values.ndim == 1 and len(values) not in (1, channels)):
        raise InputError(
            f"sigma has shape {values.shape} but the batch has {count} items; give one value, or "
            "one for each item"
        )
    return [values] * count


def _noise_at(noise: Noise | str, whole: Planes, index: tuple[Any, ...]) -> Noise | str:
    """A stated noise, with an item's own part of its maps."""
    if isinstance(noise, str) or not maps_of(noise):
        return noise
    spread = whole.with_maps(noise).maps
    return replace(noise, **{name: np.array(values[index]) for name, values in spread.items()})
