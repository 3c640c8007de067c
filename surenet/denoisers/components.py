"""Candidates for channels that are mixtures of a few pictures, as spectral bins are of dyes."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.denoisers.candidates import Candidate, Model
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.noise.deviation import Deviation
from surenet.transforms.borders import wide_mean
from surenet.utils.seeds import seeded

_BIN = 4  # A faint component stands out from the noise only in binned pixels.
WINDOWS = (1, 3, 9, 27), (1, 3, 9, 1, 3, 9)
"""The steps of means whose deviations are 23 and 11 pixels. A dimmer channel needs a wider one."""
_RIDGE = 0.1  # In noise variances. A guide that varies less than this has no slope to give.


class Components(Model):
    """A grey model on the principal components that stand out from the noise of ``sample``.

    The rotation leaves independent noise as it is, and gathers what the channels share.
    """

    def __init__(self, model: Denoiser, sample: Frame) -> None:
        super().__init__("principal components", model)
        side = min(_BIN, *sample.pixels.shape[2:])
        pixels, noise = (
            avg_pool2d(x * sample.weights, side).transpose(0, 1).flatten(1).double()
            for x in (sample.pixels, sample.probe(seeded(0)))
        )
        size = noise.square().mean(1, keepdim=True).sqrt().clamp(min=1e-6)
        variances, vectors = torch.linalg.eigh(torch.cov(pixels / size, correction=0))
        # Marchenko and Pastur's edge of the eigenvalues of noise, if that is a fifth too weak.
        edge = 1.2 * (1 + (len(pixels) / pixels.shape[1]) ** 0.5) ** 2
        kept = vectors[:, -max(1, int((variances > edge).sum())) :]
        self.analysis, self.synthesis = (kept / size).T * size.mean(), kept * size / size.mean()

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        def mixed(matrix: Tensor, x: Tensor) -> Tensor:
            return torch.einsum("oc,pc...->po...", matrix.to(x), x)

        squares, variance = self.analysis.square(), frame.deviation.variance
        variance = mixed(squares, torch.ones_like(removed) if variance is None else variance)
        profile = frame.deviation.profile(self.model.transform, removed.shape[1], False)
        if profile is not None:
            profile = mixed(squares / squares.sum(1, keepdim=True), profile.square()).sqrt()
        own = Frame(mixed(self.analysis, frame.pixels), Deviation(variance, profile))
        return frame.pixels - mixed(self.synthesis, own.pixels - super().forward(own, removed))


class Guided(Candidate):
    """Each channel as a local parabola in the denoised first component: a guided filter.

    It is for a dim channel that lies in the structures of a bright one, in a ratio that varies. The
    square allows for the root that bright counts go through.

    References:
        He, Sun and Tang, "Guided image filtering", IEEE Trans. PAMI 35, 2013.
    """

    name = "guided"

    def __init__(self, components: Components, window: tuple[int, ...], reach: int) -> None:
        """``window`` is one of ``WINDOWS``, and ``reach`` the leader's."""
        super().__init__()
        self.first, self.window, self.reach = components.analysis[-1], window, reach + sum(window)

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        pixels, near = frame.pixels.double(), partial(wide_mean, steps=self.window)
        g = torch.einsum("c,pc...->p...", self.first.to(pixels), pixels - removed)[:, None]
        # The moments of d = g - mean(g) in each window, from those of g. They need float64.
        m, g2, g3, g4 = (near(g**power) for power in (1, 2, 3, 4))
        d, d2 = g - m, g2 - m**2
        d3, d4 = g3 - 3 * m * g2 + 2 * m**3, g4 - 4 * m * g3 + 6 * m**2 * g2 - 3 * m**4
        y, yg, yg2 = (near(pixels * g**power) for power in (0, 1, 2))
        yd, yd2 = yg - m * y, yg2 - 2 * m * yg + m**2 * y
        # Gram and Schmidt: q = d^2 - d2 - lean d is orthogonal to 1 and to d.
        lean = d3 / (d2 + _RIDGE)
        q, yq, q2 = d**2 - d2 - lean * d, yd2 - d2 * y - lean * yd, d4 - d2**2 - lean * d3
        fit = y + d * yd / (d2 + _RIDGE) + q * yq / (q2.clamp(min=0) + _RIDGE * (1 + d2))
        return (pixels - fit).to(removed)
