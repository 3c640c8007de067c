"""The estimator's loss: what each of its mistakes would cost the result.

Running a denoiser for each example would take too long, so Wiener's filter stands in for it, in
each subband of each cell. Where the scene has variance ``s`` and the noise ``n``, a filter that is
told ``v`` takes off the share ``r = min(1, v / (s + n))``, and leaves the error
``r^2 s + (1 - r)^2 n``. Too low a ``v`` can at worst leave the input as it was. Too high a one can
erase the scene, and a result that is worse than its input is charged several times over.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, softplus

from surenet.estimation.cells import LEVELS
from surenet.estimation.network import Estimator, Reading
from surenet.training.exposures import Examples

# Noise this far below the picture's own detail does no harm, so its exact size is not asked for.
_NEGLIGIBLE = 0.12
# No denoiser leaves less than this share of the noise's variance, and nobody sees the loss of less
# than this share of the scene's.
_ALWAYS_LEFT, _UNSEEN = 0.03, 0.04**2
# Beside the log error of the deviation: the weights of the log of the result's error, and of the
# log of its excess over the input's.
_COST, _HARM = 0.5, 2.0
# Where there is little but white noise, a network sees so for itself, and removes this much more
# variance than it is told of.
_FORGIVEN = 0.3
# A camera's smoothing hides noise in brightness, so there too low a reading counts this much more.
_HIDDEN = 3.0
# The physical fit may have this much more loss and still be chosen: its values mean something to
# the user, and let counts be denoised on the scale of their root.
_FAVOUR = 0.02
_VERY_UNEVEN = 0.35  # The rms of the log factors that ``uneven=1`` stands for.


class EstimatorRisk(nn.Module):
    """Each example's loss."""

    def __init__(self, estimator: Estimator) -> None:
        super().__init__()
        self.estimator = estimator

    def forward(self, examples: Examples) -> Tensor:
        evidence, wiener = examples.evidence, WienerLoss(examples)
        reading = self.estimator(evidence)
        profile, of_level = reading.profile, reading.of_level
        factors = self.estimator.factors(
            evidence.cells, of_level.detach(), profile.detach(), reading.uneven.detach()
        )
        # The curve and the profile must serve alone too, or the factors would do their work.
        without_places = wiener.loss(profile, of_level[:, None, None])[0]
        described, described_miss = wiener.loss(profile, (of_level + factors)[:, None, None])
        shift = reading.shift.view(-1, 1, 1, 1)
        physical, physical_miss = wiener.loss(shift, evidence.physical[:, :, None, None])
        saving = (described + _FAVOUR - physical).detach()
        choice = saving.abs().clamp(max=1) * softplus(-saving.sign() * reading.fits)
        miss = torch.where(reading.fits > 0, physical_miss, described_miss)
        doubt = (miss + 0.02) * (-reading.doubt).exp() + reading.doubt
        # The shift matters only where the fit has a chance to be chosen.
        shifted = physical * reading.fits.detach().sigmoid()
        parts = 0.7 * described + 0.3 * without_places + 0.3 * shifted + choice + 0.05 * doubt
        return parts + wiener.of_curve(reading) + 0.1 * wiener.of_unevenness(reading)


class WienerLoss:
    """The truth of a batch, as variances (image, channel, level, orientation, row, column)."""

    def __init__(self, examples: Examples) -> None:
        self.examples, valid = examples, examples.evidence.cells.valid[:, None, None]
        self.cells = valid / valid.sum((4, 5), keepdim=True)
        self.noise = _variances(examples.profile, examples.factors[:, None, None]) * valid
        self.scene = (2 * examples.scene).exp() * valid
        total = self.noise + self.scene + 1e-8
        white = (-10 * examples.profile[:, :, :3].flatten(1).std(1)).exp().view(-1, 1, 1, 1, 1, 1)
        self.removed_per_variance = (1 + _FORGIVEN * white * (self.noise / total) ** 4) / total
        # Each level has a quarter as many coefficients as the one before.
        self.coefficients = self.cells * 0.25 ** torch.arange(LEVELS).view(-1, 1, 1, 1)
        noise, scene = self._sum(self.noise), self._sum(self.scene)
        self.least_error = _ALWAYS_LEFT * noise + _UNSEEN * scene + 1e-8
        self.best = self._error(self.noise)
        self.input = noise + self.least_error
        detail = self._mean(examples.evidence.cells.sizes[:, :1, :, :3])
        self.floor = _NEGLIGIBLE**2 * (2 * detail).exp() + 0.01 * self._mean(self.noise)
        self.wanted = (self.noise + self.floor).log()

    def loss(self, profile: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The loss of the log deviations ``profile + places``, and how far they are off overall."""
        told = _variances(profile, places)
        misses = ((told + self.floor).log() - self.wanted) / 2
        error = self._error(told)
        cost = _COST * (error / self.best).log() + _HARM * (error / self.input).log().relu()
        overall = self._mean(misses.detach()).abs().flatten(1).mean(1)
        # A weak pull remains below the floor, or a far too low guess could never recover.
        below = (self.floor[..., 0, 0].log() / 2 - 1 - profile).relu().flatten(1).mean(1)
        size = self._mean(misses.abs()).flatten(1).mean(1)
        if misses.shape[1] == 3:
            size = size + _HIDDEN * self._mean(-misses[:, :1].clamp(max=0)).flatten(1).mean(1) / 3
        return size + cost + 0.03 * below, overall

    def of_curve(self, reading: Reading) -> Tensor:
        """The log error of the curve's shape, which cells are too coarse to show."""
        evidence, true = self.examples.evidence, (2 * self.examples.curve).exp()
        # The root of each knot's number of pixels, and that number.
        weights, counts = ((power * evidence.knots.shapes[:, 2]).softmax(1) for power in (1, 2))
        shapes = [x / (x * counts).sum(1, True) + 0.01 for x in ((2 * reading.curve).exp(), true)]
        misses = (shapes[0] / shapes[1]).log() / 2
        misses = misses - (misses * weights).sum(1, keepdim=True)
        noisy = self._mean(self.noise)[:, 0, 1, 2] > 2 * self.floor[:, 0, 1, 2]
        return 0.5 * (misses.abs() * weights).sum(1) * noisy.flatten()

    def of_unevenness(self, reading: Reading) -> Tensor:
        """The error of ``uneven``, which is to tell how much the curve leaves to the factors."""
        left = (self.examples.factors - reading.of_level.detach())[:, None, None]
        spread = self._mean((left - self._mean(left)).square()).sqrt().flatten()
        return binary_cross_entropy(
            reading.uneven, (spread / _VERY_UNEVEN).clamp(max=1), reduction="none"
        )

    def _error(self, told: Tensor) -> Tensor:
        removed = (told * self.removed_per_variance).clamp(max=1)
        left = removed.square() * self.scene + (1 - removed).square() * self.noise
        return self._sum(left) + self.least_error

    def _sum(self, variances: Tensor) -> Tensor:
        return (variances * self.coefficients).flatten(1).sum(1)

    def _mean(self, x: Tensor) -> Tensor:
        return (x * self.cells).sum((4, 5), keepdim=True)


def _variances(profile: Tensor, places: Tensor) -> Tensor:
    return (2 * profile.clamp(-12, 12)).exp()[..., None, None] * (2 * places).exp()
