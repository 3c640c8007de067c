"""A camera's gain, offset and read noise in each pixel, from dark and flat frames."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from surenet import io
from surenet.errors import InputError, SurenetWarning
from surenet.noise import PoissonGaussian
from surenet.pipeline.planes import Planes, Window

PathLike = str | os.PathLike[str]
_PIECE = 2**24  # Pixels that are read at a time.
_FEW_FRAMES = 100
# Shading of the flats' light is smoother than this, in pixels, and a sensor's pattern is finer.
_SHADING = 16
_SAMPLE = 2**14  # Values of each piece that are searched for clipping.


@dataclass(frozen=True)
class Moments:
    """Each pixel's mean and variance over the frames of one stack.

    ``drift`` is the variance of the frames' means, and ``sample`` some of the values, sorted.
    """

    mean: np.ndarray
    variance: np.ndarray
    frames: int
    drift: float
    sample: np.ndarray


def calibrate(
    darks: PathLike, flats: Sequence[PathLike] = (), gain: float | None = None
) -> PoissonGaussian:
    """The camera's maps. Each path is a stack, or a folder of frames, at one level of light.

    The offset and the read noise are each pixel's mean and deviation in the dark. The overall gain
    is the flats' rise in variance over their rise in mean. One pixel's variance is too uncertain
    to give its own gain, so that comes from its mean, beside those of its neighbours.
    Each of the four pixels of a Bayer cell is measured apart, as its filter dims its light.
    """
    if bool(flats) == (gain is not None):
        raise InputError("the gain comes from flats or from --gain; give one of the two")
    dark = _moments(Path(darks))
    _check_darks(darks, dark)
    if dark.frames < _FEW_FRAMES:
        message = f"{darks}: {dark.frames} dark frames leave noise in the maps; take a few hundred"
        warnings.warn(message, SurenetWarning, stacklevel=2)
    if gain is not None:
        return PoissonGaussian(gain, dark.mean, np.sqrt(dark.variance))
    signal, shot = np.zeros_like(dark.mean), np.zeros_like(dark.mean)
    for path in flats:
        flat = _moments(Path(path), dark)
        rise, excess = flat.mean - dark.mean, flat.variance - dark.variance
        if not np.median(rise) > np.median(np.sqrt(dark.variance)):
            raise InputError(f"{path}: these flats are hardly brighter than the darks; add light")
        if (
            not excess.mean() > 0
            or np.mean(flat.variance == 0) > 0.01
            or _piles_up(flat.sample[::-1])
        ):
            raise InputError(f"{path}: these flats are saturated; take them with less light")
        signal, shot = signal + flat.frames * rise, shot + flat.frames * excess
    response, gains = np.empty_like(signal), np.empty_like(signal)
    for row, column in np.ndindex(*np.minimum(signal.shape, 2)):
        own = np.s_[row::2, column::2]
        response[own] = signal[own] / ndimage.gaussian_filter(signal[own], _SHADING / 2)
        gains[own] = shot[own].mean() / signal[own].mean()
    if dead := np.count_nonzero(response < 0.1):
        message = f"{dead} pixels do not answer to light; denoise with --despike to remove them"
        warnings.warn(message, SurenetWarning, stacklevel=2)
    gains *= np.where(response < 0.1, 1, response)
    _check_gains(response, gains * signal, shot)
    return PoissonGaussian(gains, dark.mean, np.sqrt(dark.variance))


def _check_darks(path: PathLike, dark: Moments) -> None:
    if _piles_up(dark.sample) and dark.variance.any():
        raise InputError(
            f"{path}: these darks are clipped at {dark.sample[0]:g}, which hides part of the "
            "read noise; raise the camera's offset"
        )
    if np.median(dark.variance) == 0:
        raise InputError(f"{path}: these darks do not vary; give separate, unprocessed exposures")
    if dark.drift > dark.variance.mean() / 2:
        raise InputError(
            f"{path}: the level of these darks changes from frame to frame; give one channel, "
            "at one setting"
        )


def _piles_up(values: np.ndarray) -> bool:
    """Whether the first of some sorted values is common, and more so than the next: clipping."""
    rest = values[values != values[0]]
    first, second = len(values) - len(rest), int(np.count_nonzero(rest == rest[:1]))
    return first > max(0.01 * len(values), second)


def _check_gains(response: np.ndarray, expected: np.ndarray, measured: np.ndarray) -> None:
    """A pixel that is brighter than its neighbours must also vary as its higher gain says.

    Under colour filters of another pattern than Bayer's it does not, as it just gets more light.
    """
    for fifth in np.array_split(np.argsort(response, None), 5):
        ours, theirs = expected.flat[fifth], measured.flat[fifth]
        chance = 4 * np.linalg.norm(theirs - ours)
        if abs(theirs.sum() - ours.sum()) > 0.1 * ours.sum() + chance:
            raise InputError(
                "the flats have a fine pattern that is not one of gain, such as X-Trans colour "
                "filters; give --gain in their place"
            )


def stack_files(path: PathLike) -> list[Path]:
    """The file of a stack, or the frames in its folder."""
    path = Path(path)
    return io.find_images(path) if path.is_dir() and not io.is_image(path) else [path]


def _moments(path: Path, dark: Moments | None = None) -> Moments:
    count, first = 0, None if dark is None else dark.mean
    sample, rng = [], np.random.default_rng(0)
    for name, frames in _pieces(path):
        first = frames[0].copy() if first is None else first
        if frames.shape[1:] != first.shape:
            raise InputError(f"{name}: its frames are {frames.shape[1:]}, the others {first.shape}")
        if not np.isfinite(frames).all():
            raise InputError(f"{name}: it has NaN or masked pixels; give the camera's own frames")
        sample.append(rng.choice(frames.ravel(), _SAMPLE))
        frames -= first  # Sums of small numbers keep their precision.
        if count == 0:
            total, square, product, light = (
                np.zeros_like(first),
                np.zeros_like(first),
                np.zeros_like(first),
                [],
            )
        levels = frames.mean((1, 2))
        total += frames.sum(0)
        square += np.square(frames).sum(0)
        product += np.tensordot(levels, frames, 1)
        light += levels.tolist()
        count += len(frames)
    if first is None or count < 3:
        raise InputError(f"{path}: calibration needs a stack of frames, and this has {count}")
    scatter, freedom = square - total**2 / count, count - 1
    if dark is not None and np.var(light) > 0:
        # A lamp flickers. What follows the frames' mean brightness is not the pixel's own noise.
        scatter -= (product - total * np.mean(light)) ** 2 / (count * np.var(light))
        freedom -= 1
    variance = scatter.clip(min=0) / freedom
    return Moments(
        first + total / count, variance, count, float(np.var(light)), np.sort(sample, None)
    )


def _pieces(path: Path) -> Iterator[tuple[Path, np.ndarray]]:
    """A few frames (frame, row, column) at a time, with the file that they come from."""
    for name in stack_files(path):
        for image in io.read(name).images:
            shape = image.data.shape
            if "S" in (image.axes or "") or len(shape) < 2:
                raise InputError(f"{name}: calibration takes grey frames, not shape {shape}")
            if dict(zip(image.axes or "", shape, strict=False)).get("C", 1) > 1:
                raise InputError(f"{name}: it has several channels; calibrate each on its own")
            planes = Planes.of(image.data, axes="I" * (len(shape) - 2) + "YX", mask=image.mask)
            step = max(1, _PIECE // (shape[-2] * shape[-1]))
            for run in range(planes.runs):
                for start in range(0, planes.depth, step):
                    frames = planes.read(Window(run, slice(start, start + step)))
                    yield name, frames[:, 0].double().numpy()
