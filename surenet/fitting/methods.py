"""Fitting a method by name."""

from collections.abc import Callable, Sequence

import torch

from surenet.denoisers.candidates import binned
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.denoisers.multiscale import Multiscale, octaves_for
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
    shape: tuple[int, ...] | None = None,
) -> Denoiser:
    """One model for all ``frames``: of colour if they all are, and 1-D if they are all lines.

    ``shape`` is that of the whole plane, where the frames are a sample of it.
    """
    ndim = 1 if all(1 in frame.pixels.shape[2:] for frame in frames) else 2
    channels = 3 if all(frame.rgb and frame.pixels.shape[1] == 3 for frame in frames) else 1
    shrinker = make_shrinker(method, transform, wavelet, levels, ndim, channels)
    if shrinker._fit is None:
        raise InputError(
            f"method {method!r} is trained, not fitted; use surenet.train or surenet.load"
        )
    model, octaves = Denoiser(shrinker), 0
    if ndim == 1:
        frames = [frame.moved(lambda x: x.flatten(2)) for frame in frames]
    else:
        octaves = min(octaves_for(f, shape or f.pixels.shape[2:]) for f in frames)
        frames = [_as_applied(frame, model, octaves) for frame in frames]
    FITS[shrinker._fit](model, frames, seeded(seed))
    return (Multiscale(model, octaves) if octaves else model).eval()


def _as_applied(frame: Frame, model: Denoiser, octaves: int) -> Frame:
    """A faint frame's result comes from its binned copy, so the fit should see that."""
    # A copy of under 64 pixels a side has too few to fit to.
    octaves = min(octaves, min(frame.pixels.shape[2:]).bit_length() - 7)
    return binned(frame, model, octaves) if octaves > 0 else frame
