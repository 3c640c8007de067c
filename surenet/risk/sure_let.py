"""Weighing estimates by SURE: Blu and Luisier's linear expansion of thresholds (SURE-LET).

Let ``f`` be an estimate of noisy pixels ``y``, and ``a_k`` the change that candidate ``k`` proposes
to it. The estimate ``f + sum_k w_k a_k`` has the risk of ``f`` plus

    w' G w - 2 w' (u - c v),    G_jk = <a_j, a_k>,  u_k = <a_k, y - f>,  v_k = cov(noise, a_k),

if the noise's variance is ``c`` times what its model says. That is a quadratic in the weights.

References:
    Blu and Luisier, "The SURE-LET approach to image denoising", IEEE Trans. Image Processing 16,
    2007. They take ``c = 1`` and leave the weights free.
"""

from typing import NamedTuple

import numpy as np

_STEPS = 10  # Of the bisection in ``c``, which is then right to a part in two thousand.
_JITTER = 1e-5  # Candidates may be alike to within the rounding of float32.
_HEAVY = 1e3  # The weight of the row that holds the sum of the weights at 1.


class Quadratic(NamedTuple):
    """``G`` (candidate, candidate), ``u`` and ``v`` (candidate,). All add up over pixels."""

    gram: np.ndarray
    residual: np.ndarray
    covariance: np.ndarray

    def gain(self, weights: np.ndarray, levels: tuple[float, float] = (1, 1)) -> float:
        """How far the weights lower the risk, at the worse of two levels ``c``."""
        price = max(level * (weights @ self.covariance) for level in levels)
        return float(2 * (weights @ self.residual - price) - weights @ self.gram @ weights)

    def leaning(self, weights: np.ndarray, ridge: float) -> "Quadratic":
        """With ``ridge`` times the squared distance from ``weights``, that of ``f`` included."""
        pull = ridge * (np.eye(len(weights)) + 1)
        return Quadratic(self.gram + pull, self.residual + pull @ weights, self.covariance)


def solve(risk: Quadratic, levels: tuple[float, float] = (1, 1)) -> np.ndarray:
    """The weights that gain most at the worst level ``c`` from ``levels[0]`` to ``levels[1]``.

    Zero weights gain nothing at any level, so the result is never expected to lose to ``f``. A
    plain solve would trust the level: with sigma 10% low, it takes a fifth of the noise for detail
    and puts that back.

    The weights are at least 0 and sum to at most 1. The mixture then lies between its candidates,
    also where the image is unlike the pixels that were summed, and most weights are exactly 0.
    """
    # SciPy's optimisers take a quarter of a second to import.
    from scipy.optimize import nnls

    count, scale = len(risk.residual), np.trace(risk.gram)
    hopeless = any((risk.residual <= level * risk.covariance).all() for level in levels)
    if hopeless or not (scale > 0 and all(np.isfinite(part).all() for part in risk)):
        return np.zeros(count)
    # With G = L L', this is the least-squares problem |L' w - L^-1 (u - c v)|.
    lower = np.linalg.cholesky(risk.gram / scale + np.diag(_JITTER * _sizes(risk.gram / scale)))
    residual, covariance = np.linalg.solve(lower, np.stack(risk[1:], 1) / scale).T

    def at(level: float) -> np.ndarray:
        target = residual - level * covariance
        weights = nnls(lower.T, target, maxiter=30 * count)[0]
        if weights.sum() > 1:
            rows = np.vstack([lower.T, np.full(count, _HEAVY)])
            weights = nnls(rows, np.append(target, _HEAVY), maxiter=30 * count)[0]
        return weights / max(1, weights.sum())

    # The best gain is convex in the level, and its slope is ``-2 w' v``. By the minimax theorem,
    # the weights sought are the best ones at the level where that gain is least.
    low, high = levels
    for level, side in (high, 1), (low, -1):
        if side * ((weights := at(level)) @ risk.covariance) >= 0:
            return weights
    for _ in range(_STEPS):
        if not (weights := at(level := (low + high) / 2)).any():
            break
        low, high = (level, high) if weights @ risk.covariance > 0 else (low, level)
    return weights if risk.gain(weights, levels) > 0 else np.zeros(count)


def _sizes(gram: np.ndarray) -> np.ndarray:
    """Each candidate's squared size. One that changes nothing gets a little, and so no weight."""
    return np.diag(gram) + _JITTER**2
