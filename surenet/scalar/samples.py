"""Checks on what the caller gives, and the passage between tensors and float64 arrays."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias, overload

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from surenet.errors import InputError

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = ArrayLike | Tensor
Function: TypeAlias = Callable[[Array], Array]


def as_array(values: Values, name: str = "the samples") -> Array:
    """Real, finite values as a float64 array of the same shape."""
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} have rows of unequal length; give a regular array") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"found type {array.dtype} in {name}; give real numbers")
    if not np.isfinite(array).all():
        raise InputError(f"found NaN or infinity in {name}; give finite values only")
    return array.astype(np.float64, copy=False)


def shaped_like(result: Array, original: Values) -> Any:
    """The result in the original's container, on its device and with its floating type."""
    if isinstance(original, Tensor):
        dtype = original.dtype if original.is_floating_point() else torch.get_default_dtype()
        return torch.as_tensor(result, dtype=dtype, device=original.device)
    if isinstance(original, np.ndarray) and original.dtype.kind == "f":
        return np.asarray(result, dtype=original.dtype)
    return np.asarray(result)


def finite(value: float, name: str) -> float:
    """One finite number, as a float."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name} is not one finite number; give a real value")
    return number


def positive(value: float, name: str) -> float:
    """One finite number above zero, as a float."""
    if finite(value, name) <= 0:
        raise InputError(f"{name} is {value}; give a positive number")
    return float(value)


def whole(value: int, name: str) -> int:
    """One integer of at least 1."""
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} is {value!r}; give a whole number of at least 1")
    return int(value)


def require_samples(count: int, needed: int = 2) -> None:
    """Refuse a fit to fewer samples than it needs."""
    if count < needed:
        raise InputError(f"too few samples to fit ({count}); give at least {needed}")


class Estimator(ABC):
    """A fitted map from observations y to estimates of the hidden x."""

    @overload
    def __call__(self, y: Tensor) -> Tensor: ...
    @overload
    def __call__(self, y: ArrayLike) -> Array: ...
    def __call__(self, y: Values) -> Tensor | Array:
        """The estimates, in y's shape. A tensor gives a tensor, without gradients."""
        return self._apply(self._estimate, y)

    def _apply(self, function: Function, y: Values) -> Any:
        array = as_array(y)
        samples = self._samples(array)
        result = function(samples)
        leading = result.shape[: result.ndim - samples.ndim]
        return shaped_like(result.reshape(leading + array.shape), y)

    def _samples(self, y: Array) -> Array:
        """The observations, one along each index of the first axis."""
        return y.ravel()

    @abstractmethod
    def _estimate(self, y: Array) -> Array: ...
