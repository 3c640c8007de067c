"""Fitting a method by name."""

from collections.abc import Sequence

import torch

from surenet.denoiser import Denoiser
from surenet.errors import InputError
from surenet.fitting.bumps import fit_bumps
from surenet.fitting.gradient import fit_mlp
from surenet.fitting.stable import Stable
from surenet.fitting.subbands import fit_scalar
from surenet.shrinkers.methods import make_shrinker


@torch.no_grad()
def fit_method(
    images: Sequence[Stable],
    method: str,
    transform: str | None,
    wavelet: str | None,
    levels: int | None,
    seed: int,
) -> Denoiser:
    """One model for all ``images``: of colour if they all are, and 1-D if they are all lines."""
    if method == "net":
        raise InputError("method 'net' is trained, not fitted; use surenet.train or surenet.load")
    ndim = 1 if all(1 in image.pixels.shape[2:] for image in images) else 2
    channels = 3 if all(image.pixels.shape[1] == 3 for image in images) else 1
    model = Denoiser(make_shrinker(method, transform, wavelet, levels, ndim, channels))
    images = [image.spanning(ndim) for image in images]
    generator = torch.Generator().manual_seed(seed)
    if method == "bump":
        fit_bumps(model, images, generator)
    elif method == "mlp":
        fit_mlp(model, images, generator)
    else:
        fit_scalar(model, images)
    return model.eval()
