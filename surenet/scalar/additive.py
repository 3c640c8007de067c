"""Processes of the form y = x + w, with noise w that is independent of x."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from surenet.errors import InputError
from surenet.scalar import calculus
from surenet.scalar.lattice import covered
from surenet.scalar.likelihoods import Likelihood, Shift, log_cauchy, log_laplace, log_normal
from surenet.scalar.process import Process
from surenet.scalar.samples import Array, Function, finite, positive
from surenet.scalar.tally import Tally


class _AdditiveNoise(Process):
    """L{P} = y P + M{P}, where M is a convolution, so that its dual is its mirror image."""

    scale: float
    mean = 0.0
    best_density = "mixture"

    def unbiased(self, y: Array) -> Array:
        return y - self.mean

    def _operator(self, density: Function, y: Array, grid: Array | None) -> Array:
        return y * density(y) + self._convolve(density, y, grid)

    def _dual(self, f: Function, y: Array, grid: Array | None) -> Array:
        mirrored = None if grid is None else -np.flip(grid)
        return y * f(y) + self._convolve(lambda t: f(-t), -y, mirrored)

    @abstractmethod
    def _convolve(self, f: Function, y: Array, grid: Array | None) -> Array: ...


class _FilteredNoise(_AdditiveNoise):
    """Noise whose M is a filter of finite reach, given by centred taps."""

    _taps: Array
    _step: float

    def _convolve(self, f: Function, y: Array, grid: Array | None) -> Array:
        return calculus.filtered(f, y, self._taps, self._step)


class Gaussian(_AdditiveNoise):
    """w ~ N(mean, sigma^2). L{P} = (y - mean) P + sigma^2 P'."""

    trend = 1

    def __init__(self, sigma: float, mean: float = 0.0) -> None:
        self.sigma = self.scale = positive(sigma, "sigma")
        self.mean = finite(mean, "the mean")

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return rng.normal(x + self.mean, self.sigma)

    def _convolve(self, f: Function, y: Array, grid: Array | None) -> Array:
        slope = calculus.derivative(f, y, 1e-4 * self.sigma)
        return self.sigma**2 * slope - (self.mean * f(y) if self.mean else 0)

    def _likelihood(self, tally: Tally) -> Likelihood:
        return Shift(log_normal, self.sigma, self.mean)


class AdditivePoisson(_AdditiveNoise):
    """w = step k, with k ~ Poisson(rate). L{P} = y P(y) - rate step P(y - step)."""

    def __init__(self, rate: float, step: float = 1.0) -> None:
        self.rate, self.step = positive(rate, "the rate"), positive(step, "the step")
        self.mean, self.scale = self.rate * self.step, self.rate**0.5 * self.step

    def feasible(self, estimate: Array, y: Array) -> Array:
        return np.minimum(estimate, y)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return x + self.step * rng.poisson(self.rate, x.shape)

    def _convolve(self, f: Function, y: Array, grid: Array | None) -> Array:
        return -self.mean * f(y - self.step)

    def _likelihood(self, tally: Tally) -> Likelihood:
        def characteristic(omega: Array) -> Array:
            return np.exp(self.rate * np.expm1(1j * omega * self.step))

        return Shift.of_characteristic(characteristic, self.mean, self.scale, self.scale / 32)


class Laplacian(_FilteredNoise):
    """P_W(w) = exp(-|w| / scale) / (2 scale). L{P} = y P + 2 scale^2 (P_W' * P)."""

    trend = 1

    def __init__(self, scale: float) -> None:
        self.scale = positive(scale, "the scale")
        self._step = self.scale / 32
        edges = np.arange(-640.5, 641) / 32
        self._taps = self.scale * np.diff(np.exp(-np.abs(edges)))

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return rng.laplace(x, self.scale)

    def _likelihood(self, tally: Tally) -> Likelihood:
        return Shift(log_laplace, 2**0.5 * self.scale)


class Cauchy(_AdditiveNoise):
    """P_W(w) = scale / (pi (scale^2 + w^2)). L{P} = y P - (scale / (pi y)) * P.

    The convolution is a principal value.
    """

    # A mixture would leave a far sample where it is, though here it is likely to be noise.
    # And L sums P over the whole line, so the errors of separate local fits would add up.
    best_density = "kernel"

    def __init__(self, scale: float) -> None:
        self.scale = positive(scale, "the scale")

    def fallback(self, y: Array, tally: Tally) -> Array:
        # A far sample is almost surely noise, so y is clipped to the central range of the
        # samples, less the part of that range which the noise alone explains.
        centre, noise = tally.quantile(0.5), self.scale * np.tan(0.48 * np.pi)
        low = min(tally.quantile(0.02) + noise, centre)
        return np.clip(y, low, max(tally.quantile(0.98) - noise, centre))

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return x + self.scale * rng.standard_cauchy(x.shape)

    def _convolve(self, f: Function, y: Array, grid: Array | None) -> Array:
        return -self.scale / np.pi * calculus.principal_value(f, y, calculus.require_grid(grid))

    def _likelihood(self, tally: Tally) -> Likelihood:
        return Shift(log_cauchy, self.scale)


class Uniform(_AdditiveNoise):
    """w is uniform on [-a, a], with a = half_width.

    L{P} = y P + a sum_k sgn(k) P(y - 2 a k) - (1/2) integral of P(t) sgn(y - t).
    """

    trend = 1

    def __init__(self, half_width: float) -> None:
        self.half_width = positive(half_width, "the half width")
        self.scale = self.half_width / 3**0.5

    def feasible(self, estimate: Array, y: Array) -> Array:
        return np.clip(estimate, y - self.half_width, y + self.half_width)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return x + rng.uniform(-self.half_width, self.half_width, x.shape)

    def _convolve(self, f: Function, y: Array, grid: Array | None) -> Array:
        grid = calculus.require_grid(grid)
        width = 2 * self.half_width
        total = calculus.integral_above(f, y, grid) - calculus.integral_below(f, y, grid)
        # The comb visits only the periods in which f is alive, however far apart they are.
        alive = (f((grid[:-1] + grid[1:]) / 2) != 0).reshape(-1, len(grid) - 1).any(axis=0)
        own, phase = np.divmod(y, width)
        for period in covered(grid[:-1][alive] // width, grid[1:][alive] // width):
            t = period * width + phase
            total += width * np.sign(own - period) * ((grid[0] <= t) & (t <= grid[-1])) * f(t)
        return total / 2

    def _likelihood(self, tally: Tally) -> Likelihood:
        def characteristic(omega: Array) -> Array:
            return np.sinc(omega * self.half_width / np.pi)

        return Shift.of_characteristic(characteristic, 0, self.scale, self.scale / 32)


class CompoundPoisson(_FilteredNoise):
    """w is the sum of Poisson(rate) many terms of density P_c. L{P} = y P - rate (y P_c) * P.

    `component` is a frozen continuous distribution of scipy.stats, with a finite variance.
    """

    def __init__(self, rate: float, component: Any) -> None:
        self.rate, self.component = positive(rate, "the rate"), component
        if not hasattr(component, "pdf") or not np.isfinite(component.var()):
            raise InputError(
                "the component is not a continuous distribution of finite variance; "
                "give one such as scipy.stats.norm(0, 1)"
            )
        self.mean = self.rate * float(component.mean())
        self.scale = float(self.rate * component.moment(2)) ** 0.5
        self._step = min(float(component.std()), self.scale) / 32
        radius = int(np.abs(component.ppf([1e-9, 1 - 1e-9])).max() / self._step) + 1
        centres = np.arange(-radius, radius + 1) * self._step
        masses = component.cdf(centres + self._step / 2) - component.cdf(centres - self._step / 2)
        self._taps = -self.rate * centres * masses

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        owner = np.repeat(np.arange(x.size), rng.poisson(self.rate, x.size))
        terms = self.component.rvs(size=len(owner), random_state=rng)
        return x + np.bincount(owner, terms, x.size).reshape(x.shape)

    def _likelihood(self, tally: Tally) -> Likelihood:
        def characteristic(omega: Array) -> Array:
            places = np.fft.fftfreq(len(omega)) * len(omega) * self._step
            lower, upper = (self.component.cdf(places + side * self._step / 2) for side in (-1, 1))
            return np.exp(self.rate * (len(omega) * np.fft.ifft(upper - lower) - 1))

        return Shift.of_characteristic(characteristic, self.mean, self.scale, self._step)


class Additive(_FilteredNoise):
    """Any noise of finite variance. L{P} = y P - F^-1{i (ln F P_W)' F P}.

    `characteristic(omega)` is E[exp(i omega W)] and must have no zeros. `draw(rng, shape)` samples
    the noise. `scale` is about its deviation: the filter reaches 32 times as far.
    """

    def __init__(
        self,
        characteristic: Function,
        draw: Callable[[np.random.Generator, tuple[int, ...]], Array],
        scale: float,
    ) -> None:
        self.scale, self._noise = positive(scale, "the scale"), draw
        self._step = self.scale / 32
        omega = 2 * np.pi * np.fft.fftfreq(2049, self._step)
        spectrum = np.asarray(characteristic(omega), dtype=complex)
        # Past the point of underflow no density of Y has any energy, so the response is free.
        known = np.abs(spectrum) > 1e-280
        turns = (spectrum * np.roll(spectrum, 1).conj())[:1024].real
        if not np.isclose(spectrum[0], 1) or (turns < 0).any():
            raise InputError(
                "the characteristic function is not 1 at zero, or changes sign; "
                "give one without zeros, or use Uniform"
            )
        slope = calculus.derivative(characteristic, omega, 1e-6 / self.scale)
        response = 1j * np.divide(slope, spectrum, out=np.zeros_like(spectrum), where=known)
        # A smooth cut keeps the taps short.
        response *= np.exp(-30 * (omega / np.abs(omega[known]).max()) ** 8)
        self.mean = -float(response[0].real)
        self._taps = np.fft.fftshift(np.fft.fft(response).real) / len(omega)
        self._shift = Shift.of_characteristic(characteristic, self.mean, self.scale, self._step)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return x + self._noise(rng, x.shape)

    def _likelihood(self, tally: Tally) -> Likelihood:
        return self._shift
