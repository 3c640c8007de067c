"""Noisy images with references, and their scores. References are for scoring alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from surenet import io
from surenet.errors import InputError
from surenet.noise import Noise
from surenet.pipeline.planes import Planes, Window


@dataclass(frozen=True)
class Pair:
    name: str
    noisy: np.ndarray
    clean: np.ndarray
    axes: str

    def scores(self, estimate: np.ndarray, peak: float | None = None) -> tuple[float, float]:
        """PSNR in dB and SSIM. The estimate is limited to an integer reference's type.

        SSIM has the Gaussian window of Wang et al. (2004), averaged over planes and channels.
        """
        from skimage.metrics import structural_similarity

        clean, estimate = self.clean.astype(np.float64), estimate.astype(np.float64)
        if (alpha := Planes.of(self.clean, axes=self.axes).alpha) is not None:
            clean, estimate = (np.delete(x, alpha, self.axes.index("S")) for x in (clean, estimate))
        if self.clean.dtype.kind in "iu":
            limits = np.iinfo(self.clean.dtype)
            estimate, peak = estimate.clip(limits.min, limits.max), peak or limits.max - limits.min
        peak = peak or float(np.ptp(clean))
        with np.errstate(divide="ignore"):
            psnr = float(10 * np.log10(peak**2 / np.mean((estimate - clean) ** 2)))
        plane = [self.axes.index(letter) for letter in "YX" if letter in self.axes]
        size = [clean.shape[axis] for axis in plane]
        if min(size) < 11:
            return psnr, float("nan")
        first, second = (
            np.moveaxis(x, plane, range(len(plane))).reshape(*size, -1) for x in (clean, estimate)
        )
        ssim = structural_similarity(
            first,
            second,
            data_range=peak,
            channel_axis=-1,
            gaussian_weights=True,
            use_sample_covariance=False,
        )
        return psnr, float(ssim)


def simulated_pairs(
    folder: Path, noise: Noise, seed: int, axes: str | None = None
) -> Iterator[Pair]:
    """Each clean image with a noisy copy, which is neither rounded nor clipped."""
    generator = torch.Generator().manual_seed(seed)
    for path in _images(folder):
        planes = _read(path, axes)
        noisy = planes.data.astype(planes.dtype)
        for group in planes.with_maps(noise).groups():
            for window in map(Window, range(planes.runs)):
                own = group.noise_in([window], group.own(noise))
                noisy[group.index(window)] = group.scatter(
                    own.sample(group.read(window), generator)
                )
        yield Pair(path.name, noisy, planes.data, planes.axes.letters)


def real_pairs(folder: Path, references: Path, axes: str | None = None) -> Iterator[Pair]:
    """Each noisy image with the reference whose name is the same but for its suffix."""
    by_stem = {io.split_suffix(path)[0]: path for path in _images(references)}
    for path in _images(folder):
        namesake = references / path.name
        reference = namesake if namesake.exists() else by_stem.get(io.split_suffix(path)[0])
        if reference is None:
            raise InputError(f"{path}: {references} has no image of that name")
        noisy, clean = _read(path, axes), _read(reference, axes)
        if noisy.data.shape != clean.data.shape:
            raise InputError(
                f"{path}: its shape is {noisy.data.shape}, its reference's {clean.data.shape}"
            )
        yield Pair(path.name, noisy.data, clean.data, noisy.axes.letters)


def _images(folder: Path) -> list[Path]:
    if not folder.exists():
        raise InputError(f"{folder}: no such folder")
    if not (paths := [folder] if io.is_image(folder) else io.find_images(folder)):
        raise InputError(f"{folder}: no images found")
    return paths


def _read(path: Path, axes: str | None) -> Planes:
    image = io.read(path).images[0]
    data = np.asarray(image.data)
    try:
        if not np.isfinite(data).all():
            raise InputError("it has NaN or infinite pixels, which have no score")
        return Planes.of(data, axes=axes or image.axes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
