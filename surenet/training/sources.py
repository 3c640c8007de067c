"""The noisy images that training may see."""

import os
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surenet import io
from surenet.errors import InputError, SurenetWarning
from surenet.estimation import estimate
from surenet.frame import Frame, prepare
from surenet.invalid import without_filled
from surenet.noise import Gaussian, Noise, parse
from surenet.noise.parsing import resolve
from surenet.pipeline.planes import Planes, Window
from surenet.training.config import Config

_LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Source:
    """One noisy plane: its frame, and its pixels as they were read, (1, channel, row, column)."""

    frame: Frame
    pixels: Tensor


def seeded(*keys: int) -> torch.Generator:
    """A generator that depends on all of ``keys`` and on nothing else."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


def load_sources(config: Config, images: Any = None) -> tuple[list[Source], list[Source]]:
    """The training and the held-out planes, from ``images`` or else from ``config.data``.

    With ``config.simulate``, each image is corrupted here, once, and the original is dropped.
    """
    loaded: list[list[Source]] = []
    passed_over = 0
    for index, (name, data, axes, mask) in enumerate(_images(config, images)):
        try:
            sources = list(_prepare(Planes.of(data, axes=axes, mask=mask), config, index))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        passed_over += not sources
        loaded += [sources] if sources else []
    needs = f"at least {config.patch} pixels a side (config key 'patch'), some noise" + (
        " and RGB colour" if config.color else ""
    )
    if not loaded:
        raise InputError(f"config key 'data': found no image to train on; each needs {needs}")
    if passed_over:
        message = f"{passed_over} images were passed over; each needs {needs}"
        warnings.warn(message, SurenetWarning, stacklevel=2)
    if len(loaded) == 1:
        loaded = [[source] for source in loaded[0]]
    if len(loaded) == 1:
        return _split_one(loaded[0][0], config)
    order = torch.randperm(len(loaded), generator=seeded(config.seed, 0)).tolist()
    held = min(max(1, round(config.validation * len(loaded))), len(loaded) - 1)
    return (
        [source for index in order[held:] for source in loaded[index]],
        [source for index in order[:held] for source in loaded[index]],
    )


def fingerprint(sources: list[Source]) -> int:
    """A checksum of where each plane's middle row rises, which rounding on another CPU spares."""
    checksum = 0
    for source in sources:
        shape = tuple(source.pixels.shape[1:])
        rises = source.pixels[0, 0, shape[1] // 2].diff() > 0
        checksum = zlib.crc32(repr((shape, rises.tolist())).encode(), checksum)
    return checksum


def _images(config: Config, images: Any) -> Iterator[tuple[str, Any, str | None, Any]]:
    if images is not None:
        items = [images] if hasattr(images, "shape") else images
        if hasattr(items, "__len__") and hasattr(items, "__getitem__"):
            # A Dataset need not raise IndexError, so iterating over it might never end.
            items = map(items.__getitem__, range(len(items)))
        for index, item in enumerate(items):
            # Datasets often give (image, label).
            yield f"image {index}", item[0] if isinstance(item, tuple) else item, config.axes, None
        return
    for entry in config.data:
        if not os.path.exists(entry):
            raise InputError(f"config key 'data': there is no folder or file {entry!r}")
        for path in _files(Path(entry)):
            for image in io.read(path).images:
                yield str(path), image.data, image.axes or config.axes, image.mask


def _files(path: Path) -> list[Path]:
    if io.is_image(path) or not path.is_dir():
        return [path]
    folders = (p for p in sorted(path.iterdir()) if p.is_dir() and not io.is_image(p))
    inner = [file for folder in folders if folder.name[0] != "." for file in _files(folder)]
    return io.find_images(path) + inner


def _prepare(planes: Planes, config: Config, index: int) -> Iterator[Source]:
    if min(planes.size) < config.patch or (config.color and not planes.color):
        return
    generator = seeded(config.seed, 1, index)
    stated = parse(config.simulate) if config.simulate else resolve(config.noise, None)
    for group in planes.with_maps(stated).groups(joint=config.color or config.luminance):
        windows = [Window(run) for run in range(planes.runs)]
        pixels = torch.cat([group.read(window) for window in windows])
        if not config.simulate:
            pixels = without_filled(pixels)
        mixed = config.luminance and not config.color and group.channels == 3
        if mixed:
            pixels = torch.einsum("c,pchw->phw", pixels.new_tensor(_LUMA), pixels)[:, None]
        noise = estimate(pixels, stated).noise if isinstance(stated, str) else group.own(stated)
        if mixed and not config.simulate and not isinstance(stated, str):
            noise = _in_luminance(noise)
        noise = group.noise_in(windows, noise)
        noise = noise.channel(0, 3) if mixed and group.maps else noise
        if config.simulate:
            pixels = noise.sample(pixels.nan_to_num(), generator).where(~pixels.isnan(), pixels)
        if not noise.variance(pixels).nan_to_num().max() > 0:
            continue
        frame = prepare(pixels, noise, config.color)[0].to(pixels.device)
        for number, plane in enumerate(pixels):
            if plane.nan_to_num().diff().any():
                yield Source(frame.crop((slice(number, number + 1),)), plane[None])


def _in_luminance(noise: Noise) -> Noise:
    """The noise of the luminance, from that which was stated for R, G and B."""
    if type(noise) is not Gaussian:
        raise InputError("config key 'luminance' changes the noise; set key 'noise' to 'auto'")
    return Gaussian(float(np.linalg.norm(np.multiply(noise.sigma, _LUMA))))


def _split_one(source: Source, config: Config) -> tuple[list[Source], list[Source]]:
    """A lone image lends a strip of its rows to validation."""
    height = source.pixels.shape[2]
    held = max(config.patch, round(config.validation * height))
    if height - held < config.patch:
        raise InputError(
            f"one image of {height} rows is too small to hold some out; add images, or lower "
            "config key 'patch'"
        )
    cuts = [(slice(None), slice(None), rows) for rows in (slice(-held), slice(-held, None))]
    first, second = ([Source(source.frame.crop(cut), source.pixels[cut])] for cut in cuts)
    return first, second
