"""Draw the manual's example pictures.

    python benchmarks/pictures.py [--into docs/images]

The scenes are scikit-image's ``cell`` and ``camera``, on which no shipped model was trained. It
needs the benchmark extra.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from movies import Neurons, psnr, with_noise
from PIL import Image
from scipy import ndimage
from skimage import data

import surenet

ROOT = Path(__file__).parents[1]
CAMERA = data.camera()[40:296, 130:386].astype(np.float32)


def strip(panels: dict[str, np.ndarray], path: Path, white: list[float]) -> None:
    """Titled grey pictures side by side, each from black at zero to its own ``white``."""
    figure = Figure(figsize=(2.3 * len(panels), 2.55), layout="constrained")
    for axes, (title, picture), top in zip(
        figure.subplots(1, len(panels)), panels.items(), white, strict=True
    ):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=top)
        axes.set_title(title, size=9)
        axes.set_axis_off()
    figure.savefig(path, dpi=100)
    Image.open(path).convert("L").save(path, optimize=True)


def before_and_after(path: Path) -> None:
    """A micrograph, a photograph and a movie's liveliest frame, above their results."""
    cell, photo = np.asarray(Image.open(ROOT / "data/samples/cell.png")), with_noise(CAMERA, 25)
    clean = Neurons(400, 96).movie()
    movie, frame = np.random.default_rng(0).poisson(clean), clean.sum((1, 2)).argmax()
    frames = np.stack([movie[frame], surenet.denoise(movie, axes="TYX")[frame]])
    columns = {
        "A cell, with shot noise": (cell, surenet.denoise(cell)),
        "A photograph, with white noise": (photo, surenet.denoise(photo)),
        "A frame of a simulated calcium movie": frames * 255 / clean[frame].max(),
    }
    figure = Figure(figsize=(8.2, 5.6), layout="constrained")
    for pair, (title, pictures) in zip(figure.subplots(2, 3).T, columns.items(), strict=True):
        pair[0].set_title(title, size=9)
        for axes, picture in zip(pair, pictures, strict=True):
            axes.imshow(picture, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
            axes.set_axis_off()
    figure.savefig(path, dpi=100)
    Image.open(path).convert("L").save(path, optimize=True)


def methods(path: Path) -> None:
    noisy = with_noise(CAMERA, 25)
    results = {
        "Input": noisy,
        "bump": surenet.denoise(noisy, method="bump"),
        "fast": surenet.denoise(noisy, model="fast"),
        "auto": surenet.denoise(noisy),
        "best": surenet.denoise(noisy, model="best"),
    }
    face = np.s_[40:168, 60:188]
    panels = {f"{name}, {psnr(x[face], CAMERA[face])} dB": x[face] for name, x in results.items()}
    strip(panels, path, [255] * len(panels))


def dim_frame(path: Path) -> None:
    rng, photons = np.random.default_rng(0), 4
    clean = CAMERA * photons / 255
    noisy = rng.normal(rng.poisson(clean), 1.6)
    blurs = (ndimage.gaussian_filter(noisy, width) for width in np.arange(1, 8, 0.25))
    results = {
        "Input": noisy,
        "The best blur": min(blurs, key=lambda x: np.mean((x - clean) ** 2)),
        "surenet": surenet.denoise(noisy),
    }
    panels = {f"{name}, {psnr(x, clean, photons)} dB": x for name, x in results.items()}
    strip(panels, path, [photons] * len(panels))


def error_map(path: Path) -> None:
    result, report = surenet.denoise(with_noise(CAMERA, 25), return_report=True, error_map=True)
    true = ndimage.gaussian_filter((result - CAMERA) ** 2, 2) ** 0.5
    panels = {"Result": result, "Error map": report.error_map, "True error, a little blurred": true}
    strip(panels, path, [255, 20, 20])


def traces(path: Path) -> None:
    neurons = Neurons(400, 96)
    clean = neurons.movie()
    noisy = np.random.default_rng(0).poisson(clean)
    result = surenet.denoise(noisy, axes="TYX")
    # A pixel on the ring of the first cell that fires more than once.
    cell = np.flatnonzero((neurons.spikes > 0).sum(0) > 1)[0]
    row, column = np.unravel_index(neurons.shapes[cell].argmax(), clean.shape[1:])
    frame = neurons.activity[:, cell].argmax()
    figure = Figure(figsize=(10, 2.55), layout="constrained")
    *pictures, chart = figure.subplots(1, 3, width_ratios=[1, 1, 2.6])
    for axes, title, movie in zip(pictures, ("Input", "Result"), (noisy, result), strict=True):
        axes.imshow(movie[frame], cmap="gray", vmin=0, vmax=clean.max())
        axes.plot(column, row, "+", color="tab:orange")
        axes.set_title(title, size=9)
        axes.set_axis_off()
    for label, movie, color in (
        ("Input", noisy, "0.85"),
        ("Truth", clean, "black"),
        ("Result", result, "tab:orange"),
    ):
        chart.plot(movie[:, row, column], color=color, linewidth=1, label=label)
    chart.set(xlabel="Frame", ylabel="Photons at the mark")
    chart.legend(ncols=3, fontsize=8)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--into", type=Path, default=ROOT / "docs/images")
    folder = parser.parse_args().into
    before_and_after(folder / "before-after.png")
    methods(folder / "methods.png")
    dim_frame(folder / "dim-frame.png")
    error_map(folder / "error-map.png")
    traces(folder / "traces.png")


if __name__ == "__main__":
    main()
