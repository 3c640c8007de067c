"""The likelihood of an exponential family that is given by g and T alone."""

import numpy as np

from surenet.scalar.likelihoods import Likelihood
from surenet.scalar.samples import Array, Function
from surenet.scalar.tally import Tally

# The table's step, and its reach beyond the samples, in deviations of the noise.
_STEP = 0.25
_MARGIN = 12
_MOST_STEPS = 2000


class FamilyTable(Likelihood):
    """p(y|x) = g(y) exp(theta T(y) - A(theta)), with x = signal(theta) and du = sd(T) d theta.

    A is summed over the `points` (m,) of y, whose `log_masses` (m,) are log g plus the log of the
    width that each stands for. The table is walked outwards from the mean of the samples, and ends
    well beyond them or where the family does. `lowest` bounds theta from below.

    Where counts pile up at an end of their support, x may be infinite, and so would the posterior
    mean of any prior that reached there. `unbounded` is the direction of theta, 1 or -1, in which
    that can happen. The table then ends while the counts still vary.
    """

    def __init__(
        self,
        points: Array,
        log_masses: Array,
        statistic: Function,
        signal: Function,
        tally: Tally,
        lowest: float = -np.inf,
        unbounded: int = 0,
    ) -> None:
        self._statistic, self._signal, self._unbounded = statistic, signal, unbounded
        values, seen = statistic(points), statistic(tally.values)
        usable = np.isfinite(values) & np.isfinite(log_masses)
        self._values, self._log_masses = values[usable], log_masses[usable]
        start = self._solve(seen @ tally.counts / tally.total, lowest)
        below = self._walk(start, -1, seen.min(), lowest)
        above = self._walk(start, 1, seen.max(), lowest)
        self._theta, self._normaliser, self._mean, deviation = np.r_[below[:0:-1], above].T
        steps = np.diff(self._theta) * (deviation[:-1] + deviation[1:]) / 2
        self._u = np.r_[0, np.cumsum(steps)]
        self.limits = (0.0, self._u[-1])

    def _cumulants(self, theta: float) -> tuple[float, float, float]:
        """A(theta), and the mean and the deviation of T."""
        exponent = self._log_masses + theta * self._values
        alive = exponent > exponent.max() - 40
        masses, values = np.exp(exponent[alive] - exponent.max()), self._values[alive]
        mean = masses @ values / masses.sum()
        variance = masses @ (values - mean) ** 2 / masses.sum()
        return exponent.max() + np.log(masses.sum()), mean, max(variance**0.5, 1e-100)

    def _solve(self, mean: float, lowest: float) -> float:
        """The theta at which T has this mean, by bisection over every order of magnitude."""
        # At an end of T's range theta is infinite, so the mean is kept off the ends.
        ordered = np.sort(self._values)
        mean = float(np.clip(mean, 0.9 * ordered[0] + 0.1 * ordered[1], ordered[-2:] @ [0.1, 0.9]))
        low, high = max(np.arcsinh(lowest * 1e15), -70.0), 70.0
        for _ in range(48):
            middle = (low + high) / 2
            too_low = self._cumulants(np.sinh(middle) / 1e15)[1] < mean
            low, high = (middle, high) if too_low else (low, middle)
        return float(np.sinh(high) / 1e15)

    def _walk(self, theta: float, direction: int, extreme: float, lowest: float) -> Array:
        """Rows (theta, A, mean, deviation), until the mean is far beyond the extreme T."""
        rows, beyond = [(theta, *self._cumulants(theta))], 0
        least = min(0.7, rows[0][3] / 2) if direction == self._unbounded else 0
        while beyond < _MARGIN / _STEP and len(rows) < _MOST_STEPS and rows[-1][3] > least:
            theta, _, _, deviation = rows[-1]
            # Where the deviation changes fast, a full step could leave the family's range.
            for step in _STEP / deviation / 2.0 ** np.arange(8):
                row = (theta + direction * step, *self._cumulants(theta + direction * step))
                if row[0] > lowest and abs(np.log(row[3] / deviation)) < 0.3:
                    break
            else:
                break
            rows.append(row)
            beyond += direction * (row[2] - extreme) > 0
        return np.array(rows)

    def locate(self, y: Array, size: Array) -> tuple[Array, Array]:
        return np.interp(self._statistic(y), self._mean, self._u), np.ones(y.shape)

    def hidden(self, u: Array) -> Array:
        return self._signal(np.interp(u, self._u, self._theta))

    def log(self, y: Array, size: Array, u: Array) -> Array:
        theta, normaliser = (np.interp(u, self._u, f) for f in (self._theta, self._normaliser))
        return theta * self._statistic(y) - normaliser
