"""What is left to measure: detection, flux, position and spike height, against the noise.

    python benchmarks/measures.py [--plot docs/images/measures.png] [--draws 4]

Spots are Gaussian, on an even ground with white noise that surenet is not told. A spot's ratio is
its height in deviations after a matched filter, which is the most that any method can see of it.
The blur is that filter: a Gaussian as wide as the spots.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measuring import table
from scipy import ndimage, spatial

import surenet

SIDE, GROUND, SIGMA = 256, 1000.0, 10.0
RATIOS = (3, 4, 6, 10, 20)
Method = Callable[[np.ndarray, float], np.ndarray]
METHODS: dict[str, Method] = {
    "Raw": lambda noisy, width: noisy,
    "Blur": lambda noisy, width: ndimage.gaussian_filter(noisy, (0, width, width)[-noisy.ndim :]),
    "surenet": lambda noisy, width: surenet.denoise(noisy, axes="TYX"[-noisy.ndim :]),
    "surenet, keep_flux": lambda noisy, width: surenet.denoise(
        noisy, axes="TYX"[-noisy.ndim :], keep_flux=3 * width
    ),
}


def field(
    rng: np.random.Generator, width: float, count: int, ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    """A clean field, and its spots' places (spot, 2). Each lies in a cell of its own."""
    cell = min(24, (SIDE - 8) // int(np.ceil(count**0.5)))
    corners = np.mgrid[4 : SIDE - 3 - cell : cell, 4 : SIDE - 3 - cell : cell].reshape(2, -1).T
    places = rng.permutation(corners)[:count] + cell * rng.uniform(0.3, 0.7, (count, 2))
    rows, columns = np.exp(-((np.arange(SIDE) - places.T[..., None]) ** 2) / (2 * width**2))
    return GROUND + SIGMA * ratio / (np.pi**0.5 * width) * rows.T @ columns, places


def detection(image: np.ndarray, places: np.ndarray, width: float) -> float:
    """The best F1 score over all thresholds on the local maxima."""
    peaks = np.argwhere(image == ndimage.maximum_filter(image, 5))
    peaks = peaks[np.argsort(-image[tuple(peaks.T)])][: 4 * len(places)]
    distances, nearest = spatial.KDTree(places).query(peaks)
    hits = np.flatnonzero(distances <= max(2.5, 1.5 * width))
    firsts = np.sort(hits[np.unique(nearest[hits], return_index=True)[1]])
    return np.max(2 * np.arange(1, len(firsts) + 1) / (firsts + 1 + len(places)), initial=0)


def flux(image: np.ndarray, places: np.ndarray, width: float) -> float:
    """The sum above the ground in apertures whose radius is three widths."""
    distances = spatial.KDTree(places).query(np.indices(image.shape).reshape(2, -1).T)[0]
    return (image.ravel()[distances <= 3 * width] - GROUND).sum()


def position(image: np.ndarray, places: np.ndarray, width: float) -> float:
    """The rms miss of the centroids of the light above the ground, within two widths."""
    radius, misses = round(2 * width), []
    for place in places:
        window = tuple(slice(at - radius, at + radius + 1) for at in place.round().astype(int))
        light = (image[window] - GROUND).clip(1e-9)
        misses.append(np.add(ndimage.center_of_mass(light), place.round() - radius) - place)
    return np.sqrt(np.square(misses).sum(1).mean())


def spots(method: Method, width: float, count: int, ratio: float, draws: int) -> np.ndarray:
    """The mean F1 score, share of the raw flux, and miss in pixels."""
    rng, found = np.random.default_rng(0), []
    for _ in range(draws):
        clean, places = field(rng, width, count, ratio)
        noisy = rng.normal(clean, SIGMA)
        result = method(noisy, width).astype(float)
        kept = flux(result, places, width) / flux(noisy, places, width)
        found.append([detection(result, places, width), kept, position(result, places, width)])
    return np.mean(found, 0)


def spike_height(method: Method, ratio: float) -> float:
    """What is kept of one-frame spikes of a small cell, whose sum is ``ratio`` deviations high."""
    cell = np.hypot(*np.mgrid[-24:24, -24:24]) < 3
    spiking = np.arange(240) % 20 == 10
    clean = GROUND + SIGMA * cell * (5 + ratio / cell.sum() ** 0.5 * spiking[:, None, None])
    noisy = np.random.default_rng(0).normal(clean, SIGMA)
    traces = [movie[:, cell].mean(1) for movie in (method(noisy, 1.5), noisy)]
    return np.divide(*(trace[spiking].mean() - trace[~spiking].mean() for trace in traces))


def plot(curves: dict[str, np.ndarray], path: Path) -> None:
    import matplotlib.pyplot as plt

    titles = "Detection, F1", "Flux kept", "Miss of position, pixels", "Spike height kept"
    figure, axes = plt.subplots(1, 4, figsize=(12, 3), layout="constrained")
    for index, (axis, title) in enumerate(zip(axes, titles, strict=True)):
        for (name, values), style in zip(curves.items(), (":", "--", "-", "-."), strict=True):
            axis.semilogx(RATIOS, values[:, index], style, marker=".", label=name)
        axis.set(title=title, xlabel="Signal-to-noise ratio", ylim=(0, None))
        axis.set_xticks(RATIOS, map(str, RATIOS))
        axis.minorticks_off()
    axes[0].legend(frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", type=Path, help="where to draw the curves")
    parser.add_argument("--draws", type=int, default=2, help="fields for each figure")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", surenet.SurenetWarning)
    curves = {
        name: np.array(
            [[*spots(own, 1.5, 100, r, arguments.draws), spike_height(own, r)] for r in RATIOS]
        )
        for name, own in METHODS.items()
    }
    rows = {
        f"{name}, {ratio}": [f"{value:.2f}" for value in values[index]]
        for index, ratio in enumerate(RATIOS)
        for name, values in curves.items()
    }
    table("100 spots of width 1.5, by ratio", ["F1", "Flux", "Miss", "Spike"], dict(rows))
    if arguments.plot:
        plot(curves, arguments.plot)
    rows = {}
    for width, count in (1, 20), (1, 600), (2.5, 20), (2.5, 600):
        faint, clear = (
            [spots(METHODS[name], width, count, r, arguments.draws) for name in ("surenet", "Blur")]
            for r in (4, 6.3)  # 6.3 is a ratio of 5 in the best aperture's plain sum.
        )
        figures = faint[0][0], faint[1][0], clear[0][1], clear[0][2], clear[1][2]
        rows[f"{width}, {count}"] = [f"{value:.2f}" for value in figures]
    header = ["F1 at 4", "The blur's", "Flux at 6.3", "Miss at 6.3", "The blur's"]
    table("Width, spots", header, dict(rows))


if __name__ == "__main__":
    main()
