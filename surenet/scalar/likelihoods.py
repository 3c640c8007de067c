"""p(y|x) as a function of x, in a coordinate u in which the noise is alike everywhere.

A prior that is smooth in u is then equally smooth, relative to the noise, at every x. Each sample
has a `size`: its exposure, its number of trials or its standard error. Arguments broadcast.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from surenet.scalar.samples import Array, Function

# Noise may have atoms or sharp edges, which a quadrature would miss. They are blurred by this
# fraction of the noise's deviation, which adds 2% to its variance.
_BLUR = 0.15


class Likelihood(ABC):
    """One observation process, as `Mixture` needs it."""

    #: The interval in which u lies.
    limits: tuple[float, float] = (-math.inf, math.inf)

    @abstractmethod
    def locate(self, y: Array, size: Array) -> tuple[Array, Array]:
        """The most likely u of each sample (n,), and the deviation of the noise in u (n,)."""

    @abstractmethod
    def hidden(self, u: Array) -> Array:
        """The x at the coordinate u."""

    @abstractmethod
    def log(self, y: Array, size: Array, u: Array) -> Array:
        """log p(y|x), up to a term that does not depend on u."""


def log_normal(w: Array) -> Array:
    return -0.5 * np.minimum(np.abs(w), 1e150) ** 2


def log_laplace(w: Array) -> Array:
    return -(2**0.5) * np.abs(w)


def log_cauchy(w: Array) -> Array:
    return -2 * np.log(np.hypot(1, w))


def _look_up(points: Array, table: Array, w: Array) -> Array:
    return np.interp(w, points, table)


@dataclass(frozen=True)
class Shift(Likelihood):
    """y = x + mode + size scale w, where `log_density` is that of w and peaks at 0. u = x."""

    log_density: Function
    scale: float
    mode: float = 0.0

    @classmethod
    def of_characteristic(cls, function: Function, mean: float, scale: float, step: float) -> Self:
        """For noise with E[exp(i omega W)] = function(omega), tabulated `step` apart.

        The function is called once, with the frequencies of a discrete Fourier transform.
        """
        count = 2 ** math.ceil(math.log2(256 * scale / step))
        omega = 2 * np.pi * np.fft.fftfreq(count, step)
        spectrum = function(omega) * np.exp(-1j * omega * mean - (_BLUR * scale * omega) ** 2 / 2)
        density = np.fft.fftshift(np.fft.fft(spectrum).real)
        w, peak = mean + step * (np.arange(count) - count // 2), density.argmax()
        # Smaller values are the transform's rounding errors.
        table = np.log(np.where(density > 1e-10 * density[peak], density, 1e-300))
        return cls(partial(_look_up, (w - w[peak]) / scale, table), scale, w[peak])

    def locate(self, y: Array, size: Array) -> tuple[Array, Array]:
        return y - self.mode, self.scale * size

    def hidden(self, u: Array) -> Array:
        return u

    def log(self, y: Array, size: Array, u: Array) -> Array:
        return self.log_density((y - self.mode - u) / (self.scale * size))


class Counts(Likelihood):
    """y ~ Poisson(size x). u = 2 sqrt(x)."""

    limits = (0.0, math.inf)

    def locate(self, y: Array, size: Array) -> tuple[Array, Array]:
        return 2 * np.sqrt(y / size), size**-0.5

    def hidden(self, u: Array) -> Array:
        return u**2 / 4

    def log(self, y: Array, size: Array, u: Array) -> Array:
        # As a deviance, because y log x and x would cancel to rounding errors for large counts.
        expected, seen = size * self.hidden(u), np.maximum(y, 1e-100)
        return y * np.log(np.maximum(expected / seen, 1e-300)) + (y - expected)


class Successes(Likelihood):
    """y ~ Binomial(size, x). u = 2 arcsin(sqrt(x))."""

    limits = (0.0, math.pi)

    def locate(self, y: Array, size: Array) -> tuple[Array, Array]:
        return 2 * np.arcsin(np.sqrt(y / size)), size**-0.5

    def hidden(self, u: Array) -> Array:
        return np.sin(u / 2) ** 2

    def log(self, y: Array, size: Array, u: Array) -> Array:
        success, failure = (np.log(np.maximum(f(u / 2) ** 2, 1e-300)) for f in (np.sin, np.cos))
        return y * success + (size - y) * failure


@dataclass(frozen=True)
class Scale(Likelihood):
    """y^power has a gamma law with mean x and shape 1 / power. u = log x.

    Samples count as at least `floor`, since the likelihood of y = 0 has no peak.
    """

    power: int
    floor: float

    def locate(self, y: Array, size: Array) -> tuple[Array, Array]:
        return self.power * np.log(np.maximum(y, self.floor)), np.full(y.shape, self.power**0.5)

    def hidden(self, u: Array) -> Array:
        return np.exp(np.minimum(u, 700))

    def log(self, y: Array, size: Array, u: Array) -> Array:
        excess = self.locate(y, size)[0] - u
        return (excess - np.exp(np.minimum(excess, 700))) / self.power
