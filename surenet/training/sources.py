"""The noisy planes that training may see, with their noise."""

import itertools
import math
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surenet.defects.invalid import without_filled
from surenet.denoisers.frame import Frame, prepare
from surenet.errors import InputError, SurenetWarning
from surenet.estimation import estimate
from surenet.estimation.misfit import stated_estimate
from surenet.fitting.exposure import Exposure, Move
from surenet.fitting.targets import drawn_from
from surenet.noise import Gaussian, Noise
from surenet.noise.base import maps_of
from surenet.noise.parsing import resolve
from surenet.pipeline.planes import Planes, Window
from surenet.pipeline.sampling import take_sample
from surenet.training.config import Config
from surenet.training.images import Given, given_images
from surenet.training.pairs import check_pair, registered
from surenet.training.spill import Spill
from surenet.utils.seeds import seeded
from surenet.utils.tiling import even_edges

_LUMA = (0.299, 0.587, 0.114)
# A file is read in parts of about this many pixels, but a plane is cut only beyond the second.
_PART, _LARGEST_PLANE = 2**22, 2**25


@dataclass(frozen=True)
class Source:
    """One noisy plane, and its frame if the loss crops that. Either may lie in a ``Spill``."""

    exposure: Exposure
    frame: Frame | None

    @property
    def pixels(self) -> Tensor:
        """In their own units, (1, channel, row, column)."""
        return self.exposure.pixels[...]

    def moved(self, move: Move) -> "Source":
        return Source(self.exposure.moved(move), self.frame and self.frame.moved(move))

    def crop(self, index: tuple[slice, ...]) -> "Source":
        return self.moved(lambda x: x[index])


def load_sources(
    config: Config, images: Any = None, pairs: Any = None
) -> tuple[list[Source], list[Source]]:
    """The training and the held-out planes, from ``images`` or else from ``config.data``.

    With ``config.simulate``, each image is corrupted here, once, and the original is dropped.
    """
    loaded: list[list[Source]] = []
    passed_over, spill = 0, Spill()
    doubts: dict[str, list[str]] = defaultdict(list)
    for index, (first, second) in enumerate(given_images(config, images, pairs)):
        found: list[str] = []
        try:
            sources = [own.moved(spill) for own in _sources(first, second, config, index, found)]
        except InputError as error:
            names = f"{first.name} and {second.name}" if second else first.name
            raise InputError(f"{names}: {error}") from None
        for cause, doubt in {doubt.partition(":")[0][:30]: doubt for doubt in found}.items():
            doubts[cause].append(f"{first.name}: {doubt}")
        passed_over += not sources
        loaded += [sources] if sources else []
    needs = f"at least {config.patch} pixels a side (config key 'patch'), some noise" + (
        " and RGB colour" if config.color else ""
    )
    if not loaded:
        raise InputError(f"config key 'data': found no image to train on; each needs {needs}")
    notes = [one + (f" (and {len(rest)} more)" if rest else "") for one, *rest in doubts.values()]
    notes += [f"{passed_over} images were passed over; each needs {needs}"] if passed_over else []
    for note in notes:
        warnings.warn(note, SurenetWarning, stacklevel=2)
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
        for pixels in source.exposure.pixels, source.exposure.second:
            if pixels is not None:
                shape = tuple(pixels.shape[1:])
                rises = pixels[0, 0, shape[1] // 2].diff() > 0
                checksum = zlib.crc32(repr((shape, rises.tolist())).encode(), checksum)
    return checksum


def _sources(
    first: Given, second: Given | None, config: Config, index: int, doubts: list[str]
) -> Iterator[Source]:
    """Every plane of an image. What speaks against its noise model is added to ``doubts``."""
    planes = Planes.of(first.data, axes=first.axes, mask=first.mask)
    other = None if second is None else _paired(planes, second, config)
    rgb = config.color and planes.color
    # The simulator paints grey pictures, and mixes them as dyes.
    usable = rgb or not config.color or bool(config.simulate and config.simulator)
    if min(planes.size) < config.patch or not usable:
        return
    generator = seeded(config.seed, 1, index)
    stated = resolve(config.simulate or config.noise, None)
    for group in planes.with_maps(stated).groups(joint=rgb or config.luminance):
        mixed = config.luminance and not config.color and group.channels == 3
        model = _noise_of(group, stated, mixed, bool(config.simulate), doubts)
        for window in _parts(group):
            pixels, noise = _read(group, window, mixed), _with_maps(group, [window], model, mixed)
            if config.simulate:
                pixels = noise.sample(pixels.nan_to_num(), generator).where(~pixels.isnan(), pixels)
            twin = None
            if other is not None:
                twin = _read(replace(group, data=other.data, mask=other.mask), window, mixed)
            if noise.variance(pixels).nan_to_num().max() > 0:
                yield from _planes_of(Exposure.of(pixels, noise, bool(rgb), twin), config, doubts)


def _paired(planes: Planes, second: Given, config: Config) -> Planes:
    if config.simulate or config.loss != "auto":
        key = "simulate" if config.simulate else "loss"
        raise InputError(f"a second exposure is the target, so config key {key!r} must be left out")
    shapes = tuple(planes.data.shape), tuple(np.shape(second.data))
    if shapes[0] != shapes[1]:
        raise InputError(f"their shapes differ: {shapes[0]} and {shapes[1]}")
    return Planes.of(second.data, axes=planes.axes.letters, mask=second.mask)


def _noise_of(
    group: Planes, stated: Noise | str, mixed: bool, simulated: bool, doubts: list[str]
) -> Noise:
    """A group's noise without its maps, found or checked on the sample that ``denoise`` takes."""
    if simulated and not isinstance(stated, str):
        return group.own(stated)
    sample = take_sample(group)
    if isinstance(stated, str):
        found = estimate(_luminance(sample.pixels) if mixed else sample.pixels, stated)
        doubts += found.warnings
        return found.noise
    own = group.own(stated)
    pixels, noise = sample.load(own)
    doubts += stated_estimate(without_filled(pixels), noise).warnings
    return _in_luminance(own) if mixed else own


def _parts(group: Planes) -> Iterator[Window]:
    area = math.prod(group.size)
    side = max(group.size) if area <= _LARGEST_PLANE else math.isqrt(_PART)
    lengths = (group.depth, max(1, _PART // area)), *((size, side) for size in group.size)
    cuts = [[slice(*ends) for ends in itertools.pairwise(even_edges(*own))] for own in lengths]
    return itertools.starmap(Window, itertools.product(range(group.runs), *cuts))


def _read(group: Planes, window: Window, mixed: bool) -> Tensor:
    return _luminance(group.read(window)) if mixed else group.read(window)


def _with_maps(group: Planes, windows: list[Window], noise: Noise, mixed: bool) -> Noise:
    noise = group.noise_in(windows, noise)
    return noise.channel(0, 3) if mixed and group.maps else noise


def _planes_of(exposure: Exposure, config: Config, doubts: list[str]) -> Iterator[Source]:
    for number, plane in enumerate(exposure.pixels):
        if not plane.diff().nan_to_num().any():
            continue
        own = exposure.crop((slice(number, number + 1),))
        if own.second is not None:
            own, shift = registered(own)
            check_pair(own)
            if shift:
                where = "{:g} pixels down and {:g} to the right".format(*shift)
                doubts.append(f"its second exposure was registered to it: the shift was {where}")
        frame = prepare(own.pixels, own.noise, own.rgb)[0].to(plane.device)
        drawn = drawn_from(own, frame, config.loss in ("split", "blind_spot"))
        if config.loss not in ("recorrupted", "sure") and isinstance(drawn, Exposure):
            yield Source(drawn, None)
            continue
        yield Source(own, frame)


def _luminance(rgb: Tensor) -> Tensor:
    return torch.einsum("c,pchw->phw", rgb.new_tensor(_LUMA), rgb)[:, None]


def _in_luminance(noise: Noise) -> Noise:
    """The noise of the luminance, from that which was stated for R, G and B."""
    levels = torch.tensor([0.0, 1.0, 1e6], dtype=torch.float64).expand(1, 3, 1, 3)
    if maps_of(noise) or noise.correlated or (variance := noise.variance(levels)).diff().any():
        raise InputError("config key 'luminance' changes the noise; set key 'noise' to 'auto'")
    sigma = variance[0, :, 0, 0].sqrt().numpy()
    return Gaussian(float(np.linalg.norm(sigma * _LUMA)))


def _split_one(source: Source, config: Config) -> tuple[list[Source], list[Source]]:
    """A lone image lends a strip of its rows to validation."""
    height = source.exposure.pixels.shape[2]
    held = max(config.patch, round(config.validation * height))
    if height - held < config.patch:
        raise InputError(
            f"one image of {height} rows is too small to hold some out; add images, or lower "
            "config key 'patch'"
        )
    cuts = [(slice(None), slice(None), rows) for rows in (slice(-held), slice(-held, None))]
    first, second = ([source.crop(cut)] for cut in cuts)
    return first, second
