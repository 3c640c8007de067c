"""Soft thresholding, with the threshold that minimises Stein's unbiased risk estimate."""

from dataclasses import dataclass

import numpy as np

from surenet.scalar.samples import Array, Estimator, Values, as_array, positive, require_samples


@dataclass(frozen=True)
class SoftThreshold(Estimator):
    """f(y) = sgn(y) max(|y| - threshold, 0)."""

    threshold: float

    def _estimate(self, y: Array) -> Array:
        return y - np.clip(y, -self.threshold, self.threshold)


def fit_soft_threshold(y: Values, sigma: float) -> SoftThreshold:
    """The soft threshold t for samples y, of any shape, with Gaussian noise of deviation sigma.

    It minimises sum(min(y^2, t^2) - 2 sigma^2 [|y| <= t]) up to the universal threshold
    sigma sqrt(2 ln n). The sum rises between samples, so only they and 0 are candidates.
    """
    sigma = positive(sigma, "sigma")
    size = np.abs(as_array(y)).ravel() / sigma
    require_samples(len(size))
    candidates = np.r_[0, np.sort(size[size <= np.sqrt(2 * np.log(len(size)))])]
    zeroed, squares = np.arange(len(candidates)), candidates**2
    risk = np.cumsum(squares) + (len(size) - zeroed) * squares - 2 * zeroed
    return SoftThreshold(sigma * float(candidates[risk.argmin()]))
