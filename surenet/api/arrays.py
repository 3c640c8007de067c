"""``denoise``, ``fit`` and ``estimate_noise``."""

import itertools
import math
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from surenet.denoisers.denoiser import Denoiser
from surenet.errors import InputError, SurenetWarning
from surenet.fitting.methods import fit_method
from surenet.noise import Noise
from surenet.noise.parsing import checked_kind
from surenet.pipeline import batches
from surenet.pipeline.assessment import report_of
from surenet.pipeline.cluster import is_dask, lazy_result, worker_device
from surenet.pipeline.error_map import error_run
from surenet.pipeline.groups import find_groups, joined_noise
from surenet.pipeline.options import Model, Options
from surenet.pipeline.planes import Planes
from surenet.pipeline.run import Progress, Run
from surenet.pipeline.summary import batch_report
from surenet.utils.devices import own_defaults


@own_defaults()
def denoise(
    image: Any,
    *,
    sigma: Any = None,
    noise: Noise | str | os.PathLike[str] | None = None,
    method: str = "auto",
    transform: str | None = None,
    wavelet: str | None = None,
    levels: int | None = None,
    model: Model | Sequence[Model | Callable[..., Any]] | None = None,
    axes: str | None = None,
    channel_axis: int | None = None,
    mask: Any = None,
    strength: float = 1.0,
    adapt: int = 0,
    despike: bool = False,
    luma: float = 1.0,
    chroma: float = 1.0,
    mosaic: str = "auto",
    stack: str = "auto",
    channels: str = "apart",
    keep_flux: float | None = None,
    tile: int | None = None,
    device: str | torch.device = "auto",
    precision: str = "auto",
    seed: int = 0,
    progress: Progress | None = None,
    return_report: bool = False,
    error_map: bool = False,
) -> Any:
    """Denoise an image, a stack or a batch.

    Args:
        image: A NumPy array, a tensor or a Dask array, in any units.
        sigma: The deviation of white Gaussian noise; short for ``noise=Gaussian(sigma)``.
            A batch may have one for each item.
        noise: A model from ``surenet.noise``, its text form, a kind to estimate, or a JSON file
            from ``surenet inspect``. By default the kind and its values are found from the image.
        method: ``auto``, ``net``, ``mlp``, ``bump``, ``sparse-em``, ``prior-free`` or ``soft``.
        transform, wavelet, levels: ``"swt"`` or ``"dwt"``, an orthogonal PyWavelets name, and the
            depth, for the methods that are fitted to the image. With them, ``auto`` is ``bump``.
        model: A shipped name, a checkpoint's path, or a model, to apply in place of a fit. A
            network is mixed with safeguards. A list mixes exactly its members, by SURE, band by
            band; these may also be functions of ``(batch, sigma)``. A list of one runs it alone.
        axes: One of tifffile's letters for each axis: ``S`` is colour, ``C`` unrelated channels.
            ``N`` is a batch, each item of which is denoised as if it were alone. In a batch, three
            channels on ``C`` are colour.
        channel_axis: In place of ``axes``. It is colour if its length is 3.
        mask: True where a pixel is to be ignored and returned unchanged, as NaN and Inf are.
        strength: The share of the estimated noise to remove. Above 1, up to 5, the noise is taken
            as that many times as strong, which smooths more.
        luma, chroma: The same for brightness alone and for colour alone, as further factors.
            ``luma=0`` removes only colour noise.
        mosaic: The pattern of a Bayer mosaic, such as ``"RGGB"``; ``"none"``; or ``"auto"`` to
            find it from the pixels. A mosaic comes back as a mosaic.
        stack: ``"auto"`` lets the planes of a stack help each other; ``"off"`` keeps them apart.
        channels: ``"together"`` lets the channels of axis C share what they have in common, as
            spectral or lifetime bins do. Each keeps its own noise model.
        keep_flux: A radius in pixels. Sums over apertures that wide, or wider, are the input's,
            to a few percent.
        adapt: Steps of fine-tuning on this image, kept only if they lower the held-out risk.
        despike: Also remove hot pixels and cosmic rays.
        tile: The side of a tile without its overlap. It sets the memory, and moves the result
            by no more than ``precision`` does.
        device: ``auto`` takes a tensor's own GPU, or else CUDA or MPS when present.
        precision: ``"auto"`` runs the networks in bfloat16 on a processor that has instructions for
            it, and in float16 on CUDA, if that moves a sample by under 1% of the noise, rms.
            ``"float32"`` gives the same result on any processor.
        seed: Fixes the random probes of fits and reports.
        progress: Called with the tiles done and the tiles in all.
        return_report: Also return a ``Report``, which costs up to three more passes over a sample.
        error_map: Put each pixel's estimated rms error into the report, as an array like the
            result. It costs about four times the denoising.

    Returns:
        The same kind of array, of the same shape and units, never rescaled or clipped. It is
        float32, or float64 where float32 cannot hold the input. A Dask array's result is lazy,
        though a sample is read at once to find the noise.
    """
    if isinstance(image, torch.Tensor) and device == "auto" and image.device.type != "cpu":
        device = image.device
    elif is_dask(image):
        device = worker_device(device)
    if error_map and not return_report:
        raise InputError("the error map comes in the report; give return_report=True too")
    axis = batches.batch_axis(axes)
    options = Options(
        sigma=sigma if axis is None or noise is not None else None,  # Items get theirs below.
        noise=noise,
        method=method,
        transform=transform,
        wavelet=wavelet,
        levels=levels,
        model=model,
        tile=tile,
        device=device,
        precision=precision,
        seed=seed,
        strength=strength,
        adapt=adapt,
        despike=despike,
        luma=luma,
        chroma=chroma,
        mosaic=mosaic,
        stack=stack,
        channels=channels,
        keep_flux=keep_flux,
    )
    if axis is None:
        runs = [Run(Planes.of(image, axes=axes, channel_axis=channel_axis, mask=mask), options)]
    else:
        items = batches.items(image, str(axes), channel_axis, mask, sigma, options)
        runs = [Run(*item) for item in items]
    if not return_report:
        _warn([warning for run in runs for warning in run.warnings])
        return _arrays([runs], image, axis, progress)[0]
    reports = [report_of(run) for run in runs]
    report = reports[0] if axis is None else batch_report(reports)
    _warn(report.warnings)
    if not error_map:
        return _arrays([runs], image, axis, progress)[0], report
    result, errors = _arrays([runs, [error_run(run) for run in runs]], image, axis, progress)
    return result, replace(report, error_map=errors)


def _arrays(
    jobs: list[list[Run]], image: Any, axis: int | None, progress: Progress | None
) -> list[Any]:
    """For each list of runs, what they write, joined along a batch's ``axis``, like ``image``."""
    if is_dask(image):
        lazy = [[lazy_result(run) for run in runs] for runs in jobs]
        return [parts[0] if axis is None else np.stack(parts, axis) for parts in lazy]
    total = sum(math.prod(map(len, run.cuts)) for runs in jobs for run in runs)
    done = itertools.count(1)
    arrays = []
    for runs in jobs:
        first = runs[0].planes
        out = np.empty((len(runs), *first.data.shape), first.dtype)
        for run, part in zip(runs, out, strict=True):
            run.write(part, (lambda *_: progress(next(done), total)) if progress else None)
        array = out[0] if axis is None else np.ascontiguousarray(np.moveaxis(out, 0, axis))
        arrays.append(_like(image, array))
    return arrays


def _like(image: Any, array: np.ndarray) -> Any:
    if isinstance(image, torch.Tensor):
        tensor = torch.from_numpy(array)
        # MPS has no float64.
        return (tensor.float() if image.is_mps else tensor).to(image.device)
    if isinstance(image, np.ma.MaskedArray):
        return np.ma.MaskedArray(array, np.ma.getmaskarray(image).copy())
    return array


@own_defaults()
def fit(
    images: Iterable[Any],
    *,
    method: str = "bump",
    sigma: float | None = None,
    noise: Noise | str | os.PathLike[str] | None = None,
    transform: str | None = None,
    wavelet: str | None = None,
    levels: int | None = None,
    axes: str | None = None,
    channel_axis: int | None = None,
    seed: int = 0,
) -> Denoiser:
    """Fit one model to a list of noisy images, to save or to apply to others.

    The arguments are those of ``denoise``. Unstated noise is estimated for each image.
    """
    options = Options(sigma, noise, method, transform, wavelet, levels, device="cpu", seed=seed)
    frames = []
    for image in [images] if hasattr(images, "shape") else images:
        groups = find_groups(Planes.of(image, axes=axes, channel_axis=channel_axis), options.stated)
        _warn([warning for group in groups for warning in group.found.warnings])
        frames += [group.frame() for group in groups if not group.silent]
    if not frames:
        raise InputError("there is no noisy image to fit to")
    return fit_method(
        frames, options.fitted_method, transform, wavelet, options.levels, options.seed
    )


@own_defaults()
def estimate_noise(
    image: Any,
    *,
    kind: str = "auto",
    axes: str | None = None,
    channel_axis: int | None = None,
    mask: Any = None,
) -> Noise:
    """The noise model of an image, or of a stack's planes together, to pass back as ``noise=``.

    ``kind`` fixes the kind of model, such as ``"gaussian"``; by default that is found too.
    """
    kind = checked_kind(kind)
    groups = find_groups(Planes.of(image, axes=axes, channel_axis=channel_axis, mask=mask), kind)
    _warn([warning for group in groups for warning in group.found.warnings])
    return joined_noise(groups)


def _warn(messages: list[str]) -> None:
    for message in dict.fromkeys(messages):
        warnings.warn(message, SurenetWarning, stacklevel=4)
