"""A leading model, and candidates that take over a share of its result in each band."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from surenet.denoisers.candidates import Candidate
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.denoisers.parts import noise_in_parts
from surenet.noise import Gaussian
from surenet.transforms import Decimated, from_opponent, starlet, to_opponent
from surenet.transforms.borders import wide_mean

BANDS = 6
"""Octaves of the starlet. What is coarser holds a ten-thousandth of white noise."""
# A candidate is trusted where what it removes has up to the first of these energies, in noise
# variances, and not at all from the second. Noise alone passes the first at one place in a hundred.
_PLAUSIBLE, _IMPOSSIBLE = 3.0, 6.0
_FROM_PARENT = 0.5
_DRIFT_STEPS = (1, 3, 9, 27, 81)  # A mean that is too wide to touch the coarsest band.


class Mixture(Denoiser):
    """``f + sum_b sum_k w_bk t_bk B_b (f_k - f)``, for the results ``f`` and ``f_k``.

    ``f`` is the leader's, ``f_k`` a candidate's, and ``B_b`` takes band ``b``. The trust ``t_bk``
    is 1, except where a candidate removes more than could be noise. The weights come from a sample,
    and an empty sky gives all of them to the mean: without ``t``, a star elsewhere would vanish.

    Attributes:
        name: The leader's key in ``report.mixture``.
        weights: (candidate, component, band). The components are brightness and colour, or else
            the channels; a single one serves all. They are fitted in ``fitting.mixing``.
    """

    def __init__(
        self,
        name: str,
        leader: Denoiser,
        candidates: Sequence[Candidate] = (),
        weights: Tensor | float = 0.0,
    ) -> None:
        super().__init__(leader.shrinker, leader.passes)
        self.name, self.leader, self.provenance = name, leader, leader.provenance
        self.takes_outliers = leader.takes_outliers and not candidates
        self._candidates = nn.ModuleList(candidates)
        self.weights = torch.as_tensor(weights) + torch.zeros(len(candidates), 1, BANDS)
        self.training = leader.training

    @property
    def candidates(self) -> list[Candidate]:
        return list(self._candidates)  # type: ignore[arg-type]

    @property
    def alone(self) -> Denoiser:
        """The model that leads, inside any mixture that leads this one."""
        return self.leader.alone if isinstance(self.leader, Mixture) else self.leader

    @property
    def reach(self) -> int:
        if not self.candidates:
            return self.leader.reach
        # Strictly, the reaches of the model, the bands and the kept sum add up. But what passes
        # through the far ends of all three is below the rounding of float32.
        reaches = [self.leader.reach, sum(_DRIFT_STEPS), *(each.reach for each in self.candidates)]
        return max(reaches) + 2**BANDS

    @property
    def period(self) -> int:
        return math.lcm(self.leader.period, *(each.period for each in self.candidates))

    def shares(self) -> dict[str, list[float]]:
        """Each member's weight in each band, from fine to coarse: of brightness, then of colour."""
        weights = self.weights.flatten(1).double()
        left = (1 - weights.sum(0)).clamp(min=0)
        inner = self.leader.shares() if isinstance(self.leader, Mixture) else {self.name: [1.0]}
        shares = {
            name: left * torch.tensor(own).repeat(len(left) // len(own))
            for name, own in inner.items()
        }
        for candidate, own in zip(self.candidates, weights, strict=True):
            shares[candidate.name] = shares.get(candidate.name, 0) + own
        return {name: own.tolist() for name, own in shares.items()}

    def divergence(self, batch: Tensor, noise: Gaussian) -> Tensor | None:
        return None if self.candidates else self.leader.divergence(batch, noise)

    def noise_in(self, frame: Frame) -> Tensor:
        removed = noise_in_parts(self.leader, frame)
        if not self.candidates or removed.ndim != 4:
            return removed
        # Brightness has the first row of weights, and every colour difference the last.
        rows = torch.arange(removed.shape[1]).clamp(max=self.weights.shape[1] - 1)
        change = torch.zeros_like(removed)
        for candidate, weights in zip(self.candidates, self.weights[:, rows], strict=True):
            if not weights.any():
                continue
            count = int(weights.any(0).nonzero().max()) + 1
            proposals = proposed(frame, removed, candidate(frame, removed)[None], count)
            for weight, (_, band) in zip(weights.T.to(removed), proposals, strict=False):
                change = change + weight[:, None, None] * band[0]
        # Every band sums to zero, but a part of one does not. This keeps the image's sum exactly.
        change = change - wide_mean(change, _DRIFT_STEPS)
        return removed - (from_opponent(change) if frame.rgb else change)


def proposed(
    frame: Frame, removed: Tensor, others: Tensor, count: int = BANDS
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each band: what the leader ``removed``, and the trusted part of each candidate's change.

    ``others`` is the noise that the candidates find, (candidate, plane, channel, row, column), and
    the changes have that shape. Colours are opponent ones.
    """
    every = torch.cat([removed[None], others])
    if frame.rgb:
        every = to_opponent(every.flatten(0, 1)).view_as(every)
    bands = zip(starlet.bands(every, count + 1), _variances(frame), strict=False)
    scored = (
        (band, starlet.blurred(band[1:].square() / variance, level).nan_to_num(_IMPOSSIBLE))
        for level, (band, variance) in enumerate(bands)
    )
    for (band, own), (_, parent) in pairwise(scored):
        # The finest detail of a star is weak, but it is real if the next band's is.
        energy = own + _FROM_PARENT * (parent - _PLAUSIBLE).clamp(min=0)
        trust = ((_IMPOSSIBLE - energy) / (_IMPOSSIBLE - _PLAUSIBLE)).clamp(0, 1)
        yield band[0], (band[:1] - band[1:]) * trust


def _variances(frame: Frame) -> Iterator[Tensor]:
    """The variance of each band's noise, which broadcasts against the pixels."""
    deviation, pixels = frame.deviation, frame.pixels
    profile = deviation.profile(Decimated("haar", BANDS + 1), pixels.shape[1], frame.rgb)
    variance = deviation.pixel_variance()
    if variance is not None and frame.rgb:
        variance = variance.mean(1, keepdim=True)
    for level in range(BANDS + 1):
        variance = None if variance is None else starlet.blurred(variance, level)
        # In the dark, a stray photon or two is noise as well, however rare they are.
        own = pixels.new_tensor(2 * deviation.photon**2 / 4**level)
        own = (own + (1 if variance is None else variance)) * starlet.white_variance(level)
        if profile is not None:
            own = own * profile[:, :, level].square().mean(-1).to(pixels)[..., None, None]
        yield own
