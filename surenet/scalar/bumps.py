"""The dual fit with Raphan and Simoncelli's signed bumps."""

from typing import Self

import numpy as np
import torch

from surenet.scalar.additive import Gaussian
from surenet.scalar.bump_basis import blend_windows, bump_windows
from surenet.scalar.linear import inner_products, solve
from surenet.scalar.process import Process, ProcessEstimator
from surenet.scalar.samples import Array, Values, as_array, require_samples, whole
from surenet.scalar.tally import Tally
from surenet.scalar.vector import VectorGaussian

_COUNTS = (1, 3, 5, 7, 9, 11, 15, 21, 31)
# Samples beyond this many spreads are left alone: they would draw the bumps away from the bulk.
_REACH = 32
# The estimated risks are noisy, so the best of several counts looks better than it is.
_MARGIN = 3


def _windows(position: Array, count: int) -> Array:
    return bump_windows(torch.from_numpy(position), count).numpy().T


def _blend(position: Array, weights: Array) -> Array:
    return blend_windows(torch.from_numpy(position), torch.tensor(weights)).numpy()


def _warp(u: Array) -> Array:
    return np.sign(u) * np.log2(np.abs(u) + 1)


class _SignedBumps:
    """g_k(y) = u w_k(sgn(u) log2(|u| / beta + 1) / alpha + shift), with u = y - centre.

    Alpha and the shift spread the windows over the samples. One more window at each end has no
    weight, so the correction fades out and the fallback holds beyond the samples.
    """

    def __init__(self, process: Process, tally: Tally, count: int) -> None:
        self.process, self.tally, self.count = process, tally, count
        spread = max(tally.spread(), process.scale or 0, process.discrete)
        self.beta, self.centre = process.scale or spread, tally.quantile(0.5)
        # Bumps force f(centre) = 0, which suits only a signal centred on zero in Gaussian noise.
        self.offsets = 1 if process.scale else 2
        if isinstance(process, Gaussian):
            tolerance = spread * (0.1 + 4 / tally.total**0.5)
            if abs(self.centre - process.mean) <= tolerance:
                self.centre, self.offsets = process.mean, 0
        extremes = np.abs(tally.values[[0, -1]] - self.centre)
        reach = np.clip(extremes if self.offsets else extremes.max(), spread, _REACH * spread)
        ends = self.centre + reach * np.array([-1, 1])
        self.inner = np.clip(ends, *process.identified())
        self.outer = self.inner + np.array([-1, 1]) * (1 if process.discrete else 2 * spread)
        self.held = np.array(process.identified(), dtype=float)
        if process.dual_needs_zero_ends:
            # The estimate is held over the outermost samples, among which `weight` falls to zero.
            level = min(2 * tally.total**-0.5, 0.25)
            inset = np.array([tally.quantile(level), tally.quantile(1 - level)])
            closed = np.isfinite(process.support)
            self.inner = np.where(closed, inset, self.inner)
            self.held = np.where(closed, inset, self.held)
            self.outer = np.where(closed, inset + np.array([-1, 1]) * spread, self.outer)
        self.span = _warp((self.inner - self.centre) / self.beta)

    def _position(self, y: Array) -> Array:
        warped = np.interp(_warp((y - self.centre) / self.beta), self.span, [1, self.count])
        fades = np.interp(y, [self.outer[0], *self.inner, self.outer[1]], [-1, 0, 0, 1])
        return warped + fades

    def weight(self, y: Array) -> Array:
        """How much each y counts in the squared error: nothing where L* would not hold."""
        if self.process.discrete:
            return 1.0 * (y == np.clip(y, *self.held))
        ramp = np.ones_like(y)
        for end, held in zip(self.process.support, self.held, strict=True):
            if end != held:
                ramp *= np.sin(np.pi / 2 * np.clip((y - end) / (held - end), 0, 1)) ** 2
        return ramp

    def grid(self) -> Array:
        warped = np.linspace(self.span[0], self.span[1], 12 * self.count + 64)
        middle = self.centre + self.beta * np.sign(warped) * (2 ** np.abs(warped) - 1)
        fades = np.linspace(self.inner, self.outer, 17)[1:].ravel()
        grid = np.clip(np.r_[middle, fades], *self.process.support)
        grid = np.unique(np.rint(grid) if self.process.discrete else grid)
        return grid[np.diff(grid, prepend=-np.inf) > 1e-9 * self.beta]

    def features(self, y: Array) -> Array:
        windows = _windows(self._position(y), self.count + 2)[1:-1]
        return np.vstack([(y - self.centre) * windows, windows.sum(axis=0) * self._offsets(y)])

    def correction(self, y: Array, weights: Array) -> Array:
        position = self._position(y)
        result = (y - self.centre) * _blend(position, np.pad(weights[: self.count], 1))
        if self.offsets:
            envelope = _blend(position, np.pad(np.ones(self.count), 1))
            result += envelope * (weights[self.count :] @ self._offsets(y))
        return result

    def _offsets(self, y: Array) -> Array:
        """A constant, and where the fallback is curved, a term that can take it back."""
        terms = np.ones((self.offsets, len(y)))
        if self.offsets == 2:
            terms[1] = self.process.fallback(np.clip(y, *self.tally.values[[0, -1]]), self.tally)
        return terms


class _RadialBumps:
    """g_k(y) = u w_k(log2(|u| + 1) / alpha), with |u| the distance from the mean in noise units.

    They shrink all directions alike, so 2 d functions follow: the constant vectors, and the part
    of u along each principal axis of the samples.
    """

    def __init__(self, process: VectorGaussian, tally: Tally, count: int) -> None:
        self.process, self.tally, self.count = process, tally, count
        order = np.argsort(tally.values, axis=0)
        middle = (np.cumsum(tally.counts[order], axis=0) >= tally.total / 2).argmax(axis=0)
        self.centre = np.diag(np.take_along_axis(tally.values, order, axis=0)[middle])
        radii = self._radius(tally.values)
        self.reach = float(np.clip(radii.max(), 1, _REACH * max(np.median(radii), 1)))
        self.held = np.array([-np.inf, np.inf])
        white = process.whiten(tally.values) - process.whiten(self.centre)
        inliers = tally.counts * (radii <= self.reach)
        self.axes = process.root @ np.linalg.eigh((white.T * inliers) @ white)[1]

    def _radius(self, y: Array) -> Array:
        return np.linalg.norm(self.process.whiten(y) - self.process.whiten(self.centre), axis=-1)

    def weight(self, y: Array) -> Array:
        return np.ones(len(y))

    def grid(self) -> Array:
        radii = np.geomspace(1, self.reach + 1, 12 * self.count) - 1
        return self.centre + np.concatenate(radii[:, None, None] * self.axes.T)

    def features(self, y: Array) -> Array:
        radius = self._radius(y)
        position = np.interp(_warp(radius), [0, np.log2(self.reach + 1)], [0, self.count - 1])
        position += np.clip((radius - self.reach) / 2, 0, 1)
        windows = _windows(position, self.count + 1)[:-1, :, None]
        constants = windows.sum(axis=0) * self.axes.T[:, None]
        coordinates = np.linalg.inv(self.axes) @ (y - self.centre).T
        linear = constants * coordinates[..., None]
        return np.concatenate([windows * (y - self.centre), constants, linear])

    def correction(self, y: Array, weights: Array) -> Array:
        return np.tensordot(weights, self.features(y), 1)


def _fit(family: _SignedBumps | _RadialBumps) -> tuple[Array, float]:
    """The weights of the correction g to the fallback b, and a score for choosing the count.

    The weights minimise sum(g^2 + 2 b g - 2 L*{g}) plus a ridge. The score adds the optimism of
    that minimum, 2 trace(H^-1 Cov(gradient)), times a margin.
    """
    process, tally, grid = family.process, family.tally, family.grid()
    y, counts = tally.values, tally.counts
    held, weight = np.clip(y, *family.held), family.weight(y)

    def weighted(t: Array) -> Array:
        return (family.features(np.clip(t, *family.held)).T * family.weight(t)[:, None]).T

    features = family.features(held).reshape(-1, len(y), y[0].size)

    def project(values: Array) -> Array:
        return weight * (features * values.reshape(len(y), -1)).sum(axis=-1)

    targets = process.dual(weighted, y, grid) - project(process.fallback(held, tally))
    gram, target = inner_products(features, counts * weight), targets @ counts

    # The ridge is imagined samples at each bump's peak that ask for no correction. There are more
    # of them where the evidence is noisy, as when one sample sits on the flank of a bump.
    peaks = (family.features(np.clip(grid, *family.held)) ** 2).reshape(len(gram), -1).max(axis=1)
    imagined = np.full(len(gram), 0.25)
    if process.scale:
        noise = process.covariance if isinstance(process, VectorGaussian) else [[process.scale**2]]
        # A correction is expected to be no larger than the noise, nor than the bump itself.
        unit = np.full(len(gram), np.trace(noise))
        unit[: family.count] = np.clip(peaks[: family.count], 1e-9 * unit[0], unit[0])
        evidence = np.maximum(np.diag(gram) + 1e-9 * peaks, np.finfo(float).tiny)
        imagined += targets**2 @ counts / evidence / unit
    hessian = gram + np.diag(imagined * peaks)
    weights = solve(hessian, target)

    gradients = targets - project(np.tensordot(weights, features, 1))
    optimism = 2 * np.trace(solve(hessian, inner_products(gradients, counts)))
    return weights, float(weights @ gram @ weights - 2 * weights @ target + _MARGIN * optimism)


class Bumps(ProcessEstimator):
    """The unbiased estimate plus a sum of `count` bumps with the fitted `weights`."""

    def __init__(self, process: Process, count: int | None) -> None:
        super().__init__(process)
        self._counts = _COUNTS if count is None else (whole(count, "the count of bumps"),)
        self._tally = process.new_tally()

    def update(self, y: Values) -> Self:
        """Take in more samples. The result is that of one fit to all of them."""
        process, tally, samples = self.process, self._tally, self._samples(as_array(y))
        require_samples(tally.total + len(samples), max(2, self._counts[0]))
        tally.add(samples)
        best = np.inf
        # The risk is not unimodal in the count, so the search cannot stop at the first rise.
        for count in self._counts:
            family = (
                _RadialBumps(process, tally, count)
                if isinstance(process, VectorGaussian)
                else _SignedBumps(process, tally, count)
            )
            weights, score = _fit(family)
            if score < best:
                best = score
                self.count, self.weights, self._family = count, weights, family
            if count**2 > tally.total / 4:
                break
        return self

    def _estimate(self, y: Array) -> Array:
        held = np.clip(y, *self._family.held)
        correction = self._family.correction(held, self.weights)
        return self.process.feasible(self.process.fallback(held, self._tally) + correction, y)


def fit_bumps(y: Values, process: Process, count: int | None = None) -> Bumps:
    """Fit bumps to the samples y, of any shape, by minimising mean(f^2 - 2 L*{f}).

    For Gaussian noise that is Stein's unbiased risk estimate. Without a `count`, the one with the
    least estimated risk on new samples is chosen, anew at every update.
    """
    return Bumps(process, count).update(y)
