"""What may propose a result to a mixture. A new candidate is a class of a few lines here."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame, concatenated
from surenet.denoisers.parts import noise_in_parts
from surenet.noise.deviation import PILOT_REACH, Deviation, pilot
from surenet.transforms import Decimated
from surenet.transforms.borders import mirror


class Candidate(nn.Module):
    """``candidate(frame, removed)`` is the noise that it finds in a frame.

    ``removed`` is what the mixture's leading model found there.

    Attributes:
        name: Its key in ``report.mixture``.
        reach: How many pixels away an input can change its output.
        period: The smallest shift of a frame that only shifts its output.
        freedom: How many numbers, for each channel, were fitted to the pixels that it is judged on.
    """

    name: str
    reach: int = 0
    period: int = 1
    freedom: int = 0


class Input(Candidate):
    """The noisy pixels themselves, for a scene that the leader has never learnt."""

    name = "input"

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        return torch.zeros_like(removed)


class Mean(Candidate):
    """No detail at all, for a band in which the leader only leaves some of the noise."""

    name = "mean"

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        return frame.pixels


class Model(Candidate):
    """Another model, told that the noise has ``scale`` times its deviation."""

    def __init__(self, name: str, model: Denoiser, scale: float = 1.0) -> None:
        super().__init__()
        self.name, self.model, self.scale = name, model, scale
        self.reach, self.period = model.reach, model.period

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        scaled = replace(frame, pixels=frame.pixels / self.scale)
        return self.scale * noise_in_parts(self.model, scaled)


class Apart(Model):
    """A grey model on each channel, for dyes and stars, whose colours do not move together."""

    def __init__(self, model: Denoiser) -> None:
        super().__init__("channels apart", model)

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        return super().forward(replace(frame, rgb=False), removed)


class Binned(Model):
    """A model on pixels that are binned ``octaves`` times, for a scene fainter than its noise.

    A shrinker sees a few dozen pixels, and a network has learnt on noise no stronger than the
    scene. Each binning halves white noise and doubles the view. Two grids hide each other's blocks.

    References:
        Burger and Harmeling, "Improving denoising algorithms via a multi-scale meta-procedure",
        DAGM 2011.
    """

    def __init__(self, model: Denoiser, octaves: int) -> None:
        super().__init__(f"binned {2**octaves}x{2**octaves}", model)
        self.octaves, self.side = octaves, 2**octaves
        self.reach = (model.reach + PILOT_REACH + 5) * self.side
        self.period = model.period * self.side

    def forward(self, frame: Frame, removed: Tensor) -> Tensor:
        widened = partial(interpolate, scale_factor=self.side, mode="bicubic")
        shifts, (rows, columns) = (0, self.side // 2), removed.shape[2:]
        coarse = concatenated([binned(frame, self.model, self.octaves, s) for s in shifts])
        means = (coarse.pixels - noise_in_parts(self.model, coarse)) / self.side
        # Binning and interpolating both blur. This makes up for it, to first order.
        grids = widened(2 * means - avg_pool2d(widened(means), self.side)).chunk(2)
        first, second = (
            x[..., s : s + rows, s : s + columns] for x, s in zip(grids, shifts, strict=True)
        )
        return frame.pixels - (first + second) / 2


def binned(frame: Frame, model: Denoiser, octaves: int, shift: int = 0) -> Frame:
    """Sums of ``2^octaves`` pixels a side, divided so that white noise keeps its deviation.

    The grid starts ``shift`` pixels before the frame. Correlated noise is described for ``model``.
    """
    old, side = frame.deviation, 2**octaves
    means = partial(_bin_means, side=side, shift=shift)
    variance = None if old.variance is None else means(old.variance)
    if variance is not None and old.photon:
        # Counts give their own variance, and it should be as smooth at this scale as at the last.
        variance = pilot(variance)
    # The bins are the low-pass of a Haar transform, so their subbands are its coarser ones.
    levels = model.transform.levels
    deeper = Decimated("haar", min(8, levels + octaves))
    profile = old.profile(deeper, frame.pixels.shape[1], model.color or frame.rgb)
    if profile is not None:
        profile = profile[:, :, (torch.arange(levels) + octaves).clamp(max=deeper.levels - 1)]
    valid = None if frame.valid is None else means(frame.valid.float()) > 0.5
    deviation = Deviation(variance, profile, old.photon / side)
    return Frame(side * means(frame.pixels), deviation, valid, frame.rgb)


def _bin_means(x: Tensor, side: int, shift: int) -> Tensor:
    for axis in -2, -1:
        # Both grids get as many bins, so that they go through the model together.
        spare = side // 2 + -(x.shape[axis] + side // 2) % side
        x = mirror(x, axis, shift, spare - shift)
    return avg_pool2d(x, side)
