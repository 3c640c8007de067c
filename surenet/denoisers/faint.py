"""Scenes that are fainter than their noise.

A shrinker sees a few dozen pixels, and a network has learnt on noise no stronger than the scene.
Below that, it leaves blotches and keeps stray photons, and a wide blur would do better. Binning
2x2 halves the noise, so a faint frame is binned until the scene stands out again, and denoised at
each of those scales. The coarsest result is the base. A finer one adds its detail only where that
detail is too strong to be chance, which keeps a star on an empty sky sharp.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from surenet.denoisers.frame import Frame, concatenated
from surenet.noise.deviation import PILOT_REACH, Deviation, pilot
from surenet.transforms import Decimated
from surenet.transforms.borders import local_mean

Remover = Callable[[Frame], Tensor]
"""Gives the noise that it finds in a frame's pixels."""
Scale = tuple[Tensor, Tensor]
"""The noise in a frame, and the local energy of the detail that its own scale shows."""

_MOST_OCTAVES = 5
# A tile's overlap doubles with each octave, so planes that do not fit in memory whole get fewer.
_LARGE_PLANE, _MOST_OCTAVES_IF_LARGE = 2560**2, 2
_FEWEST_PHOTONS = 1.3  # In a binned pixel, on average.
_WEAK = 0.2  # A level with less signal than this, in noise variances, may be binned away.
# Detail is dropped below the first energy and kept above the second, in noise variances summed
# over 5x5 pixels. What a shrinker leaves of pure noise seldom reaches the first.
_CHANCE, _CERTAIN = 4.0, 14.0
_WINDOW = 2
# Real detail shows at the next coarser scale too, whose energy counts with this weight.
_FROM_PARENT = 0.25


@torch.no_grad()
def octaves_for(frame: Frame, plane_pixels: int = 0) -> float:
    """How many times to bin a frame, in halves: until its scene is as strong as its noise.

    ``plane_pixels`` is the size of the whole plane, where the frame is a sample of it.
    """
    pixels, deviation = frame.pixels, frame.deviation
    if pixels.ndim != 4 or min(pixels.shape[2:]) < 16 or deviation.spectrum is not None:
        return 0.0
    variance = 1.0 if deviation.variance is None else deviation.variance.mean().item()
    if not variance > 0:
        return 0.0
    # The scene's variance is measured on 8x8 means, where a misstated noise level matters little.
    scene = avg_pool2d(pixels, 8).var((2, 3)).mean().item() / variance - 1 / 64
    for_contrast = -math.log2(scene) / 2 if scene > 0 else math.inf
    counts = variance / deviation.photon**2 if deviation.photon else math.inf
    for_counts = math.log2(_FEWEST_PHOTONS / counts) / 2 if counts < _FEWEST_PHOTONS else 0
    if not max(for_contrast, for_counts) > 0.25:
        return 0.0
    most = min(_MOST_OCTAVES, min(pixels.shape[2:]).bit_length() - 3)
    if max(plane_pixels, pixels[0, 0].numel()) > _LARGE_PLANE:
        # The wider overlap is dear, and is not spent on a frame that shows no scene at all.
        most = min(most, _MOST_OCTAVES_IF_LARGE) if scene > 0.1 / 64 else 0
    weak = _weak_levels(pixels / variance**0.5, most)
    octaves = max(min(for_contrast, weak), min(for_counts, weak + 1))
    return min(round(2 * octaves) / 2, most)


def _weak_levels(pixels: Tensor, most: int) -> float:
    """How many of the finest levels hold little but unit noise. Binning would destroy any other."""
    for level, details in enumerate(Decimated("haar", most).analyse(pixels)[1] if most else []):
        chance = 2 * (2 / details[:, :, 0].numel()) ** 0.5
        signal = details.square().mean((0, 1, 3, 4)).max().item() - 1 - chance
        if signal > _WEAK:
            return level + 0.5 * (signal < 3 * _WEAK)
    return most


def reach_of(reach: int, octaves: float) -> int:
    """How far ``across_scales`` looks, with a remover that looks ``reach`` pixels far."""
    if not octaves:
        return reach
    return (reach + PILOT_REACH + _WINDOW + 8) * 2 ** math.ceil(octaves) + sum(_wide(octaves))


def binned(frame: Frame, shift: int = 0) -> Frame:
    """Half the sum of each 2x2 pixels, which has one pixel's noise, on a grid moved by 0 or 1."""
    old, variance = frame.deviation, None
    if old.variance is not None:
        variance = _down(old.variance, shift)
        # Counts give their own variance, and it should be as smooth at this scale as at the last.
        variance = pilot(variance) if old.photon else variance
    valid = None if frame.valid is None else _down(frame.valid.float(), shift) > 0.5
    deviation = Deviation(variance, None, old.photon / 2)
    return replace(frame, pixels=2 * _down(frame.pixels, shift), deviation=deviation, valid=valid)


def across_scales(remove: Remover, frame: Frame, octaves: float | None) -> Tensor:
    """The noise in a frame, from ``remove`` at its own scale and at ``octaves`` coarser ones.

    With None, each plane gets the octaves that it needs.
    """
    if octaves is None:
        own = [octaves_for(frame.crop((slice(i, i + 1),))) for i in range(len(frame.pixels))]
        if len(set(own)) == 1:
            return across_scales(remove, frame, own[0])
        removed = torch.empty_like(frame.pixels)
        for value in set(own):
            alike = [index for index, other in enumerate(own) if other == value]
            removed[alike] = across_scales(remove, frame.moved(itemgetter(alike)), value)
        return removed
    removed = _pyramid(remove, [frame], octaves)[0][0]
    if not octaves:
        return removed
    # Borders and dropped detail shift the mean a little. Taking out a very wide local mean of
    # what is removed keeps the image's sum exactly.
    drift = removed
    for step in _wide(octaves):
        drift = local_mean(drift, 2, 1, step)
    return removed - drift


def _wide(octaves: float) -> list[int]:
    """The steps of a mean over at least 32 of the coarsest pixels."""
    return [3**power for power in range(math.ceil(math.log(32 * 2**octaves, 3)))]


def _pyramid(remove: Remover, frames: list[Frame], octaves: float) -> list[Scale]:
    """Each frame's result. Every frame is binned on both grids, whose mean hides their blocks.

    The frames thus double with each octave, and soon cost more in calls than in pixels. So those
    of one size go through together.
    """
    by_size = defaultdict(list)
    for index, frame in enumerate(frames):
        by_size[frame.pixels.shape[2:]].append(index)
    batches = [concatenated([frames[index] for index in alike]) for alike in by_size.values()]
    binnable = octaves > 0 and min(min(size) for size in by_size) >= 4
    coarser = [binned(batch, shift) for batch in batches for shift in (0, 1) if binnable]
    below = iter(_pyramid(remove, coarser, octaves - 1) if binnable else [])
    scales: dict[int, Scale] = {}
    for batch, alike in zip(batches, by_size.values(), strict=True):
        removed = remove(batch)
        if binnable:
            scale = _with_coarser(batch, removed, [next(below), next(below)], octaves)
        else:
            scale = removed, torch.zeros_like(removed[:, :1])
        counts = [len(frames[index].pixels) for index in alike]
        scales |= zip(alike, zip(*(x.split(counts) for x in scale), strict=True), strict=True)
    return [scales[index] for index in range(len(frames))]


def _with_coarser(frame: Frame, removed: Tensor, below: list[Scale], octaves: float) -> Scale:
    """A frame's result, from what was ``removed`` at its own scale and on the grids ``below``."""
    up = partial(_up, size=removed.shape[2:])
    coarse = (up(below[0][0], 0) + up(below[1][0], 1)) / 4

    def blurred(x: Tensor) -> Tensor:
        return (up(_down(x, 0), 0) + up(_down(x, 1), 1)) / 2

    removed_here = removed - blurred(removed)
    estimate = frame.pixels - removed
    detail = estimate - blurred(estimate)
    energy = (detail / frame.noise_size()).clamp(-_CERTAIN, _CERTAIN).square()
    energy = energy.mean(1, keepdim=True) if frame.rgb else energy
    energy = local_mean(energy, 2, _WINDOW) * (2 * _WINDOW + 1) ** 2
    if octaves <= 1:  # Next to the base, detail is mostly real, and all of it is kept.
        return coarse + removed_here, energy
    evidence = energy + _FROM_PARENT * up(below[0][1], 0)
    doubt = ((_CERTAIN - evidence) / (_CERTAIN - _CHANCE)).clamp(0, 1)
    # Where the detail is certain, this scale's result stands whole. A binned star is a lone pixel,
    # and would lose more of its height.
    return removed.lerp(coarse + removed_here + min(octaves - 1, 1) * detail, doubt), energy


def _down(x: Tensor, shift: int) -> Tensor:
    # Repeating the border pixel would put it into one bin twice, and double that bin's variance.
    rows, columns = ((size + shift) % 2 for size in x.shape[2:])
    return avg_pool2d(pad(x, (shift, columns, shift, rows), "reflect"), 2)


def _up(x: Tensor, shift: int, size: torch.Size) -> Tensor:
    wide = interpolate(x, scale_factor=2, mode="bicubic")
    return wide[..., shift : shift + size[0], shift : shift + size[1]]
