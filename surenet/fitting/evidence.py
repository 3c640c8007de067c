"""The sums over windows of an image from which SURE weighs a mixture's candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from surenet.denoisers.candidates import Candidate
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, concatenated
from surenet.denoisers.mixture import BANDS, Mixture, proposed
from surenet.denoisers.parts import noise_in_parts
from surenet.noise.divergence import response
from surenet.risk.sure_let import Quadratic, solve
from surenet.transforms import starlet, to_opponent
from surenet.utils.seeds import seeded

DOUBT = 1.25
"""The factor by which a stated variance may be off: that of a sigma which is 10% low."""
TRACE = 0.03
"""Below this share of the noise, what a model keeps is mostly a leak, and no longer the scene."""
WORTH_RUNNING = 0.01
"""The share of the leader's error that a candidate must gain: 0.04 dB."""
_FEWEST_PIXELS, _PIXELS_AT_ONCE = 16**2, 256**2
# Each band leans to the weights that are best for all bands together, as if this many pixels had
# spoken for those. A coarse band of a faint scene has too little evidence of its own.
_RIDGE = 30.0


@dataclass(frozen=True)
class Evidence:
    """The sums over some windows that SURE needs, for each component and band.

    Each band is weighed by its own error, as Raphan and Simoncelli do with subbands. Solving them
    jointly gained nothing, and this way a wrong noise level in one band stays in that band.

    Attributes:
        products: (component, band, row, row). The inner products among the rows: what the leader
            removes, and then each candidate's change.
        covariances: (component, band, row), of the noise with the same rows.
        energies: (component, band), of the noise.
        variances: (component,), of the noise in a pixel, summed over the component's channels.
    """

    leader: Denoiser
    candidates: Sequence[Candidate]
    products: np.ndarray
    covariances: np.ndarray
    energies: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(
        cls, leader: Denoiser, candidates: Sequence[Candidate], windows: list[Frame], seed: int
    ) -> "Evidence | None":
        """None if the windows hold too few pixels to tell anything."""
        pixels = sum(window.weights.sum().item() for window in windows)
        if pixels < _FEWEST_PIXELS:
            return None

        def rows(frame: Frame) -> Tensor:
            """(band, row, plane, channel, *space)."""
            removed = noise_in_parts(leader, frame)
            others = torch.stack([candidate(frame, removed) for candidate in candidates])
            bands = proposed(frame, removed, others)
            parts = [torch.cat([own[None], change]) for own, change in bands]
            return torch.stack(parts) * frame.weights

        sums, generator = [], seeded(seed, 2)  # Not the probe that a fit has seen.
        step = max(1, _PIXELS_AT_ONCE // windows[0].pixels.numel())
        for start in range(0, len(windows), step):
            frame = concatenated(windows[start : start + step])
            probe, values = frame.probe(generator, signs=True), rows(frame)
            slopes = response(rows, frame, values, probe)
            probe = (to_opponent(probe) if frame.rgb else probe) * frame.weights
            noise = torch.stack(list(starlet.bands(probe, BANDS)))[:, None] * frame.weights
            a, ja, b = (x.movedim(3, 0).flatten(3) for x in (values, slopes, noise))
            own = a @ a.mT, (ja @ b.mT)[..., 0], b.square().sum((2, 3))
            sums.append([*own, probe.square().sum((0, 2, 3)) / pixels])
        totals = [torch.stack(parts).double().sum(0).numpy() for parts in zip(*sums, strict=True)]
        starts = range(2 if windows[0].rgb else windows[0].pixels.shape[1])
        return cls(leader, candidates, *(np.add.reduceat(total, starts) for total in totals))

    def level(self) -> float:
        """The noise's variance, over the stated one, at which the leader removes just enough."""
        return float(self.products[..., 0, 0].sum() / max(self.covariances[..., 0].sum(), 1e-30))

    def kept(self) -> float:
        """The share of the noise that the leader keeps."""
        return max(1 - self.covariances[..., 0].sum() / max(self.energies.sum(), 1e-30), 1e-3)

    def error(self) -> float:
        """What gains are measured by: the noise that the leader keeps, or else that it removes.

        The first is its posterior variance, which is steadier than its SURE. In a nearly clean
        image the second is the less, and a gain of that size decides whether the input is better.
        """
        return max(min(self.kept(), max(1 - self.kept(), 0.01)) * self.energies.sum(), 1e-30)

    def weigh(
        self, chosen: Sequence[int], doubt: float, prior: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """The ``chosen`` candidates' weights, and their gain as a share of the leader's error.

        The weights lean to any ``prior`` ones.
        """
        weights, gain = np.zeros((len(chosen), *self.energies.shape)), 0.0
        rows = np.array(chosen, int) + 1
        # SURE is too low on the pixels of a fit, by a variance for each of its weights. A band
        # holds up to a quarter of them.
        optimism = np.array([self.candidates[index].freedom / 4 for index in chosen])
        for component, variance in enumerate(self.variances):
            products, levels = self.products[component], self._levels(component, doubt)
            every = Quadratic(
                products[:, rows][:, :, rows],
                products[:, 0, rows] - variance * optimism,
                self.covariances[component][:, rows],
            )
            whole = Quadratic(*(part.sum(0) for part in every))
            shared = solve(
                whole if prior is None else whole.leaning(prior, _RIDGE * variance), levels
            )
            for band, risk in enumerate(map(Quadratic, *every)):
                own = solve(risk.leaning(shared, _RIDGE * variance), levels)
                weights[:, component, band], gain = own, gain + risk.gain(own, levels)
        return weights, gain / self.error()

    def _levels(self, component: int, doubt: float) -> tuple[float, float]:
        """The least and the most that the noise's variance may be, over the stated one.

        Putting noise back is judged at the most, which is simply ``doubt``. Smoothing further is
        judged at the least, and the pixels narrow that. If the variance were much below what the
        leader removes, its error would be far more than its posterior variance; six times is
        allowed. Beside so large an error, the noise that it keeps would hardly matter anyway.

        Where it keeps only a trace, SURE cannot tell that from a faint scene: Stein's lemma holds
        for real noise to a few percent at best. The 12% gives such ties to the smoother result.
        """
        noise, removed = self.energies[component].sum(), self.products[component, :, 0, 0].sum()
        kept = max(noise - self.covariances[component, :, 0].sum(), 0)
        least = 1.12 * removed / max(noise + (6 - 2) * kept, 1e-30)
        return min(max(least, 1 / doubt), doubt, DOUBT), doubt

    def mixture(self, name: str, doubt: float, first: int = 0, least: float = -math.inf) -> Mixture:
        """The mixture of the candidates, from the ``first`` on, that are worth running.

        Of two that do the same, the later one is dropped. All are, unless they gain ``least``.
        """
        chosen = list(range(first, len(self.candidates)))
        weights, gain = self.weigh(chosen, doubt)
        if gain < least:
            return Mixture(name, self.leader)
        # A leak has a small gain, and makes only the square of that in error.
        worth = WORTH_RUNNING * min(1, self.kept() / TRACE)
        for index in chosen[::-1]:
            place = chosen.index(index)
            fewer = chosen[:place] + chosen[place + 1 :]
            if not weights[place].any():
                chosen, weights = fewer, np.delete(weights, place, 0)
            elif (without := self.weigh(fewer, doubt))[1] > gain - worth:
                chosen, (weights, gain) = fewer, without
        used = np.flatnonzero(weights.any((1, 2)))
        members = [self.candidates[chosen[place]] for place in used]
        return Mixture(name, self.leader, members, torch.from_numpy(weights[used]).float())
