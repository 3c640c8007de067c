"""The worst and the mean result under many conditions, with no option given.

    python benchmarks/conditions.py --grey Set12 --colour CBSD68 [--dim] [--maps GAIN OFFSET]

Each figure is the gain in dB over the better of the input and its best Gaussian blur, whose width
is chosen with the clean image. The noises are written here with NumPy, apart from the simulator,
and those marked * are of kinds that it never makes.
"""

import argparse
import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measuring import table
from PIL import Image
from scipy import ndimage

import surenet
from surenet.noise import Noise, PoissonGaussian, VarianceMap

SIDE = 256
rng = np.random.default_rng(0)
Corrupt = Callable[[np.ndarray], np.ndarray]


def blur(x: np.ndarray, width: float) -> np.ndarray:
    return ndimage.gaussian_filter(x, (width, width, 0)[: x.ndim])


def per_pixel(plane: np.ndarray, like: np.ndarray) -> np.ndarray:
    return plane[..., None] if like.ndim == 3 else plane


def saved(x: np.ndarray, kind: str, quality: int) -> np.ndarray:
    Image.fromarray(x.round().clip(0, 255).astype("u1")).save(
        file := io.BytesIO(), kind, quality=quality
    )
    return np.array(Image.open(file).convert("RGB" if x.ndim == 3 else "L"), float)


def field(x: np.ndarray, shape: Callable[[np.ndarray], np.ndarray], sigma: float) -> np.ndarray:
    noise = shape(rng.normal(size=x.shape))
    return x + sigma * noise / noise.std()


def pink(white: np.ndarray) -> np.ndarray:
    radius = np.hypot(*np.meshgrid(np.fft.fftfreq(SIDE), np.fft.fftfreq(SIDE))).clip(0.02)
    return np.fft.ifft2(
        np.fft.fft2(white, axes=(0, 1)) / per_pixel(radius, white) ** 0.5, axes=(0, 1)
    ).real


def corners(x: np.ndarray) -> np.ndarray:
    """A deviation that grows fourfold towards the corners, as after flat-fielding."""
    radius = np.hypot(*(np.mgrid[:SIDE, :SIDE] / SIDE - 0.5))
    return per_pixel(8 * (1 + 6 * radius**2), x) * np.ones_like(x)


# Each condition, and what a user who knew it would state.
CONDITIONS: dict[str, tuple[Corrupt, Callable[[np.ndarray], Noise | str] | None]] = {
    "White, sigma 5": (lambda x: rng.normal(x, 5), lambda _: "gaussian:sigma=5"),
    "White, sigma 25": (lambda x: rng.normal(x, 25), lambda _: "gaussian:sigma=25"),
    "Shot and read noise": (
        lambda x: rng.normal(4 * rng.poisson(x / 4), 5),
        lambda _: PoissonGaussian(4, 0, 5),
    ),
    "Sigma 15, JPEG 90": (
        lambda x: saved(rng.normal(x, 15), "JPEG", 90),
        lambda _: "gaussian:sigma=15",
    ),
    "Growing to the corners": (
        lambda x: rng.normal(x, corners(x)),
        lambda x: VarianceMap(corners(x) ** 2),
    ),
    "Blurred noise": (lambda x: field(x, lambda w: blur(w, 1), 12), None),
    "Pink noise *": (lambda x: field(x, pink, 15), None),
    "Sharpened noise *": (lambda x: field(x, lambda w: w - 0.8 * blur(w, 1), 15), None),
    "Diagonal streaks": (
        lambda x: field(x, lambda w: sum(np.roll(w, (i, i), (0, 1)) for i in range(3)), 15),
        None,
    ),
    "Laplace noise *": (lambda x: rng.laplace(x, 12), None),
    "Speckle": (lambda x: x * rng.gamma(25, 1 / 25, x.shape), None),
    "Rician *": (lambda x: np.hypot(rng.normal(x, 20), rng.normal(0, 20, x.shape)), None),
    "Sigma 15, WebP 90 *": (lambda x: saved(rng.normal(x, 15), "WEBP", 90), None),
    "Row stripes *": (lambda x: rng.normal(x + per_pixel(rng.normal(0, 8, (SIDE, 1)), x), 8), None),
}


def decibels(result: np.ndarray, clean: np.ndarray) -> float:
    return -10 * np.log10(np.mean((result - clean) ** 2) + 1e-10)


def best_blur(noisy: np.ndarray, clean: np.ndarray) -> float:
    return max(decibels(blur(noisy, width), clean) for width in [0, *np.geomspace(0.4, 30, 20)])


def denoised(noisy: np.ndarray, noise: Noise | str | None = None) -> np.ndarray:
    return surenet.denoise(noisy, axes="YXS"[: noisy.ndim], noise=noise)


def summary(gains: list[float]) -> list[str]:
    return [f"{np.mean(gains):+.2f}", f"{min(gains):+.2f}"] if gains else ["", ""]


def conditions(title: str, images: list[np.ndarray]) -> None:
    rows = {}
    for name, (corrupt, stated) in CONDITIONS.items():
        gains, against_stated = [], []
        for clean in images:
            noisy = corrupt(clean)
            blind = decibels(denoised(noisy), clean)
            gains.append(blind - best_blur(noisy, clean))
            if stated:
                against_stated.append(blind - decibels(denoised(noisy, stated(clean)), clean))
        rows[name] = summary(gains) + summary(against_stated)
    table(title, ["Mean", "Worst", "Against stated: mean", "Worst"], dict(rows))
    kept = [decibels(denoised(clean), clean) + 20 * np.log10(255) for clean in images]
    print(f"\nWithout added noise: median {np.median(kept):.1f} dB, worst {min(kept):.1f} dB")


def dim_frames(images: list[np.ndarray]) -> None:
    rows = {}
    levels = (0.3, 0), (1, 0), (1, 1.6), (1, 5), (4, 1.6), (4, 5), (20, 1.6), (100, 5)
    for peak, read in levels:
        gains: list[list[float]] = [[], []]
        drift = 0.0
        for clean in (image / image.max() * peak for image in images):
            noisy = rng.normal(rng.poisson(clean), read)
            blurred = best_blur(noisy, clean)
            for own, noise in zip(gains, (PoissonGaussian(1, 0, read), None), strict=True):
                own.append(decibels(result := denoised(noisy, noise), clean) - blurred)
                drift = max(drift, abs(result.mean() / noisy.mean() - 1))
        rows[f"{peak}, {read}"] = [*summary(gains[0]), *summary(gains[1]), f"{drift:.1%}"]
    header = ["Stated: mean", "Worst", "Found: mean", "Worst", "Largest change of the mean"]
    table("Peak photons, read noise", header, dict(rows))


def camera_maps(images: list[np.ndarray], gain: np.ndarray, offset: np.ndarray) -> None:
    """Against correcting the frame and blurring it. The read noise is drawn, around 1.6 photons."""
    rows, read = {}, 1.5 * gain * rng.lognormal(0, 0.35, gain.shape)
    for peak in 2, 10, 100:
        gains = []
        for clean in (image / image.max() * peak for image in images):
            noisy = rng.normal(offset + gain * rng.poisson(clean), read)
            result = denoised(noisy, PoissonGaussian(gain, offset, read))
            ours = decibels((result - offset.mean()) / gain.mean(), clean)
            gains.append(ours - best_blur((noisy - offset) / gain, clean))
        rows[str(peak)] = summary(gains)
    table("Camera maps, by peak photons", ["Mean", "Worst"], dict(rows))


def banding() -> None:
    """Spots on an empty ground, against the result without banding."""
    rows = {}
    for strength in 0.3, 1, 2:
        losses = []
        for _ in range(4):
            clean = blur(
                rng.uniform(100, 400, (SIDE, SIDE)) * (rng.random((SIDE, SIDE)) < 0.001), 2
            )
            noisy, bands = rng.normal(clean, 1), rng.normal(0, strength, (SIDE, 1))
            banded = denoised(noisy + bands - bands.mean())
            losses.append(decibels(banded, clean) - decibels(denoised(noisy), clean))
        rows[str(strength)] = summary(losses)
    table("Banding, in deviations of the noise", ["Mean", "Worst"], dict(rows))


def centres(folder: Path, count: int) -> list[np.ndarray]:
    paths = sorted(folder.iterdir())
    images = [np.array(Image.open(path), float) for path in paths[:: max(1, len(paths) // count)]]
    corners = [[(size - SIDE) // 2 for size in image.shape[:2]] for image in images]
    return [x[r : r + SIDE, c : c + SIDE] for x, (r, c) in zip(images, corners, strict=True)][
        :count
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--grey", type=Path, required=True, help="a folder of clean grey images")
    parser.add_argument("--colour", type=Path, help="a folder of clean colour images")
    parser.add_argument("--count", type=int, default=8, help="how many of each to take")
    parser.add_argument("--dim", action="store_true", help="dim frames and banding instead")
    parser.add_argument("--maps", type=Path, nargs=2, help="with --dim: a camera's gain and offset")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", surenet.SurenetWarning)
    grey = centres(arguments.grey, arguments.count)
    if arguments.dim:
        dim_frames(grey)
        banding()
        if arguments.maps:
            gain, offset = (
                np.array(Image.open(path), float)[:SIDE, :SIDE] for path in arguments.maps
            )
            camera_maps(grey, gain, offset)
        return
    conditions("Grey", grey)
    if arguments.colour:
        conditions("Colour", centres(arguments.colour, arguments.count))


if __name__ == "__main__":
    main()
