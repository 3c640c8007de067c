"""Score movies and volumes by their traces and their PSNR, and time long movies.

    python benchmarks/movies.py --data DATA [--bm4d]
    python benchmarks/movies.py traces blinks
    python benchmarks/movies.py growth --sizes 300x512 3000x512

PSNR alone rewards erasing the signal: a movie's mean image scores well. DATA holds
test/video/NAME/*.png, test/volumes/*.tif and real/no-reference/particles.mrcs. Times are CPU
seconds. growth needs Linux.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from measuring import machine, table
from PIL import Image
from scipy import ndimage, signal
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import surenet

MOVIES = {
    "faint": {},
    "faint, a pixel of shake": {"shake": 1.0},
    "small bright cells": {"radius": 3.5, "photons": 4.0},
    "large busy cells": {"radius": 7.0, "rate": 0.03, "decay": 4.0},
}
SIZES = "300x128", "3000x128", "300x512"
# The command, followed by its own CPU seconds without the imports, and its peak memory.
MEASURED = """import sys, time
from measuring import peak_mebibytes
from surenet import denoise
from surenet.cli import main
start = time.process_time()
assert main(sys.argv[1:]) == 0
print(time.process_time() - start, peak_mebibytes())"""


class Neurons:
    """A grid of ring-shaped cells on a mottled ground, which fire at random and fade."""

    def __init__(self, frames: int, side: int, radius=5.5, photons=1.0, rate=0.008, decay=8.0):
        rng, self.photons = np.random.default_rng(1), photons
        places = np.mgrid[12 : side - 6 : 18, 12 : side - 6 : 18].reshape(2, -1).T
        places = places + rng.uniform(-3, 3, places.shape)
        rows, columns = np.ogrid[:side, :side]
        distance = np.array([np.hypot(rows - y, columns - x) / radius for y, x in places], "f4")
        self.insides = distance < 0.9
        rings = (distance < 1) - np.float32(0.6) * (distance < 0.45)
        self.shapes = ndimage.gaussian_filter(rings, (0, 0.8, 0.8))
        size = frames, len(places)
        self.spikes = (rng.random(size) < rate) * rng.uniform(0.3, 1.5, size)
        self.spikes[:12] = self.spikes[-12:] = 0
        self.activity = signal.lfilter([1], [1, -np.exp(-1 / decay)], self.spikes, axis=0)
        mottle = ndimage.gaussian_filter(rng.normal(size=(side, side)), 1.5)
        self.ground = (0.5 + 0.15 * mottle / mottle.std()).clip(0.05).astype("f4")

    def movie(self, frames: slice = slice(None)) -> np.ndarray:
        cells = np.tensordot(1 + self.activity[frames].astype("f4"), self.shapes, 1)
        return self.photons * (self.ground + cells)

    def scores(self, result: np.ndarray, clean: np.ndarray) -> list[float]:
        """The traces' correlation, and a lone spike's share in its frame and the one before."""
        quiet = self.activity < 0.02
        true, found = (np.tensordot(x, self.insides, ((1, 2), (1, 2))) for x in (clean, result))
        true, found = (x - np.average(x, 0, quiet) for x in (true, found))
        nearby = ndimage.convolve1d(1 * (self.spikes > 0), np.ones(9), axis=0)
        lone = (self.spikes > 0) & (nearby == 1) & np.roll(quiet, 1, 0)
        active = np.flatnonzero(self.spikes.any(0))
        agreement = np.mean([np.corrcoef(true[:, cell], found[:, cell])[0, 1] for cell in active])
        return [
            agreement,
            *(x[lone].sum() / true[lone].sum() for x in (found, np.roll(found, 1, 0))),
        ]


def psnr(result: np.ndarray, clean: np.ndarray, peak: float = 255) -> str:
    return (
        f"{peak_signal_noise_ratio(clean.astype(float), result.astype(float), data_range=peak):.2f}"
    )


def with_noise(clean: np.ndarray, sigma: float) -> np.ndarray:
    return clean + np.random.default_rng(0).normal(0, sigma, clean.shape)


def clip(folder: Path, mode: str = "L") -> np.ndarray:
    return np.stack([Image.open(path).convert(mode) for path in sorted(folder.glob("*.png"))])


def volume(path: Path) -> np.ndarray:
    """A crop from 0 to 255. The blur takes out the volume's own noise."""
    clean = ndimage.gaussian_filter(tifffile.imread(path)[:24, 10:106, 10:106].astype("f4"), 0.6)
    return (clean - clean.min()) * 255 / np.ptp(clean)


def traces(_: argparse.Namespace) -> None:
    rows = {}
    for name, settings in MOVIES.items():
        rng, shake = np.random.default_rng(0), settings.get("shake", 0)
        neurons = Neurons(400, 96, **{k: v for k, v in settings.items() if k != "shake"})
        clean, shifts = neurons.movie(), rng.normal(0, shake, (400, 2))

        def moved(movie: np.ndarray, by: np.ndarray) -> np.ndarray:
            pairs = zip(movie, by, strict=True)
            return np.stack(
                [ndimage.shift(x, s, mode="reflect") if s.any() else x for x, s in pairs]
            )

        seen = moved(clean, shifts).clip(0)
        result = surenet.denoise(rng.poisson(seen).astype("u2"), axes="TYX")
        mean = np.broadcast_to(seen.mean(0), seen.shape)
        # Traces are taken where the cells are, so the true shake is undone first.
        scores = neurons.scores(moved(result, -shifts), clean)
        rows[name] = [psnr(x, seen, seen.max()) for x in (result, mean)]
        rows[name] += [f"{score:.2f}" for score in scores]
    header = ["PSNR", "Clean mean image", "Trace correlation", "Peak kept", "A frame early"]
    table("Calcium movies, 400x96x96, blind", header, rows)


def blinks(_: argparse.Namespace) -> None:
    """Nine spots of each width, five deviations high. The noise under a spot is in its flux too."""
    rows, widths = {}, (1.0, 1.5, 3.0)
    for name, frames, contrast in ("12 frames", 12, 1), ("12, flat", 12, 0), ("200 frames", 200, 1):
        ground = np.tile(contrast * data.camera()[100:172, 200:272].astype(float), (frames, 1, 1))
        spots, apertures = np.zeros_like(ground), np.zeros((len(widths), *ground.shape), bool)
        for kind, row, column in np.ndindex(len(widths), 3, 3):
            frame = (4 * kind + 3 * row + column) * (frames // 12) % frames
            distance = np.hypot(*(np.mgrid[:72, :72].T - [12 + 24 * row, 12 + 24 * column]).T)
            spots[frame] += 100 * np.exp(-((distance / widths[kind]) ** 2) / 2)
            apertures[kind, frame] |= distance <= 3 * widths[kind] + 1
        noisy = with_noise(ground + spots, 20)
        found, given = surenet.denoise(noisy, axes="TYX", sigma=20) - ground, noisy - ground
        rows[name] = [f"{found[own].sum() / given[own].sum():.2f}" for own in apertures]
    table("Share of a blink's flux that is kept, by the spot's deviation in pixels", widths, rows)


def video(arguments: argparse.Namespace) -> None:
    rows = {}
    for folder in sorted((arguments.data / "test/video").iterdir()):
        noisy = with_noise(clean := clip(folder), 25)
        results = (surenet.denoise(noisy, axes="TYX", sigma=25, stack=s) for s in ("off", "auto"))
        rows[folder.name] = [psnr(result, clean) for result in results]
    table("Grey video, sigma 25", ["Each frame alone", "auto"], rows)


def volumes(arguments: argparse.Namespace) -> None:
    jobs = {"surenet": lambda noisy: surenet.denoise(noisy, axes="ZYX", sigma=20)}
    if arguments.bm4d:
        import bm4d

        jobs["bm4d"] = lambda noisy: bm4d.bm4d(noisy, 20)
    rows: dict[str, list[str]] = {}
    jobs["surenet"](with_noise(np.zeros((2, 16, 16)), 20))  # Imports are no part of the time.
    for path in sorted((arguments.data / "test/volumes").glob("*.tif")):
        clean, rows[path.stem] = volume(path), []
        for job in jobs.values():
            start = time.process_time()
            rows[path.stem] += (
                psnr(job(with_noise(clean, 20)), clean),
                f"{time.process_time() - start:.1f}",
            )
    table("Volumes, 24x96x96, sigma 20", [x for name in jobs for x in (name, "Seconds")], rows)


def repeats(arguments: argparse.Namespace) -> None:
    rows = {}
    for path in sorted((arguments.data / "test/volumes").glob("*.tif")):
        clean = np.tile(volume(path)[6:18, 16:80, 16:80], (8, 1, 1, 1))
        noisy = with_noise(clean, 20)
        rows[path.stem] = [
            psnr(surenet.denoise(noisy[0], axes="ZYX", sigma=20), clean[0]),
            psnr(surenet.denoise(noisy, axes="TZYX", sigma=20), clean),
        ]
    table("Repeats of a volume, 12x64x64, sigma 20", ["One", "Eight"], rows)


def harm(arguments: argparse.Namespace) -> None:
    """Stacks whose planes have little to give each other."""
    import mrcfile

    folder, photo = arguments.data / "test/video", data.camera()
    walk, calendar = (clip(folder / name)[:, 80:176, 80:176] for name in ("walk", "calendar"))
    unrelated = photo[:288, 64:448].reshape(3, 96, 4, 96).swapaxes(1, 2).reshape(12, 96, 96)
    pan = [photo[100:196, 30 * frame :][:, :96] for frame in range(10)]
    cases = {
        "unrelated pictures": (unrelated, 25),
        "a cut every three frames": (np.vstack([walk[:3], calendar[:3], walk[9:12]]), 25),
        "a pan of 30 pixels a frame": (np.stack(pan), 25),
        "two frames": (walk[::8], 25),
        "every fourth frame, sigma 3": (walk[::4], 3),
        "sigma 150": (walk[:8], 150),
        "flicker of 30%": (walk[:8] * (1 + 0.3 * np.cos(2.5 * np.arange(8)))[:, None, None], 25),
    }

    def both(noisy: np.ndarray, **options: object) -> list[np.ndarray]:
        return [surenet.denoise(noisy, axes="TYX", stack=s, **options) for s in ("off", "auto")]

    rows = {
        name: [psnr(result, clean) for result in both(with_noise(clean, sigma), sigma=sigma)]
        for name, (clean, sigma) in cases.items()
    }
    table("Hard stacks of 96x96 pixels", ["Each plane alone", "auto"], rows)
    apart, auto = both(mrcfile.read(arguments.data / "real/no-reference/particles.mrcs"))
    print(f"\nParticles: auto differs from each alone by at most {abs(auto - apart).max():.2g}")


def growth(arguments: argparse.Namespace) -> None:
    """The command on a TIFF of a still movie. Wider movies repeat one field, with new noise."""
    rows, rng = {}, np.random.default_rng(0)
    for frames, side in (map(int, size.split("x")) for size in arguments.sizes):
        neurons, copies = Neurons(frames, 128), -(-side // 128)
        with tempfile.TemporaryDirectory() as scratch:
            path, shape = Path(scratch, "movie.tif"), (frames, side, side)
            movie = tifffile.memmap(path, shape=shape, dtype="u2", metadata={"axes": "TYX"})
            for cut in (slice(start, start + 50) for start in range(0, frames, 50)):
                movie[cut] = rng.poisson(
                    np.tile(neurons.movie(cut), (copies, copies))[:, :side, :side]
                )
            movie.flush()
            command = [sys.executable, "-c", MEASURED, "denoise", str(path)]
            printed = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
        spent, peak = map(float, printed.split()[-2:])
        rows[f"{frames}x{side}x{side}"] = (
            f"{spent:.1f}",
            f"{1e6 * spent / np.prod(shape):.2f}",
            f"{peak:.0f}",
        )
    table("A still movie", ["Seconds", "Seconds a megapixel", "Peak MiB"], dict(rows))


def main() -> None:
    simulated = traces, blinks, growth
    parts = {part.__name__: part for part in (*simulated, video, volumes, repeats, harm)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    add("--data", type=Path, help="the folder of test images")
    add("--bm4d", action="store_true", help="run that peer too; it needs the benchmark extra")
    add("--sizes", nargs="+", default=SIZES, help="FRAMESxSIDE, for growth")
    arguments = parser.parse_args()
    names = arguments.parts or list(parts)
    for name in names:
        if name not in parts:
            parser.error(f"there is no part {name!r}")
        if parts[name] not in simulated and not arguments.data:
            parser.error(f"{name} needs --data")
    print(machine())
    for name in names:
        parts[name](arguments)


if __name__ == "__main__":
    main()
