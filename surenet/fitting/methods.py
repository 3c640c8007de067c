"""Fitting a method by name."""

import math
from collections.abc import Callable, Sequence

import torch

from surenet.denoisers import faint
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.errors import InputError
from surenet.fitting.bumps import fit_bumps
from surenet.fitting.mlp import fit_mlp
from surenet.fitting.subbands import fit_scalar
from surenet.shrinkers.methods import make_shrinker
from surenet.utils.seeds import seeded

FITS: dict[str, Callable[[Denoiser, Sequence[Frame], torch.Generator], None]] = {
    "linear": fit_bumps,
    "descent": fit_mlp,
    "scalar": fit_scalar,
}


@torch.no_grad()
def fit_method(
    frames: Sequence[Frame],
    method: str,
    transform: str | None,
    wavelet: str | None,
    levels: int | None,
    seed: int,
    plane_pixels: int = 0,
) -> Denoiser:
    """One model for all ``frames``: of colour if they all are, and 1-D if they are all lines.

    ``plane_pixels`` is the size of the whole plane, where the frames are a sample of it.
    """
    ndim = 1 if all(1 in frame.pixels.shape[2:] for frame in frames) else 2
    channels = 3 if all(frame.pixels.shape[1] == 3 for frame in frames) else 1
    shrinker = make_shrinker(method, transform, wavelet, levels, ndim, channels)
    if shrinker._fit is None:
        raise InputError(
            f"method {method!r} is trained, not fitted; use surenet.train or surenet.load"
        )
    model = Denoiser(shrinker)
    if ndim == 1:
        frames = [frame.moved(lambda x: x.flatten(2)) for frame in frames]
    else:
        # Half an octave keeps part of the finer scale's detail, for which this fit is not made.
        octaves = math.ceil(min(faint.octaves_for(frame, plane_pixels) for frame in frames))
        model._octaves, frames = float(octaves), [_binned(frame, octaves) for frame in frames]
    FITS[shrinker._fit](model, frames, seeded(seed))
    return model.eval()


def _binned(frame: Frame, octaves: int) -> Frame:
    """A faint frame's result comes mostly from its coarsest copy, so the fit should see that."""
    for _ in range(octaves):
        if min(frame.pixels.shape[2:]) >= 128:  # A smaller copy has too few pixels to fit to.
            frame = faint.binned(frame)
    return frame
