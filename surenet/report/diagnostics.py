"""The measurements behind the page's charts. Each takes one plane, (1, channel, row, column)."""

import numpy as np
import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser, subbands_of
from surenet.denoisers.frame import Frame
from surenet.estimation.blocks import cut_blocks
from surenet.estimation.levels import fit_line, noise_floor
from surenet.noise import Noise
from surenet.noise.base import maps_of
from surenet.noise.deviation import Deviation
from surenet.report.charts import Curve, chart
from surenet.utils.seeds import seeded

_ORIENTATIONS = ("along rows", "down columns", "diagonal")


def variance_chart(noisy: Tensor, noise: Noise, frame: Frame) -> str:
    """The first channel's variance in flat blocks against their level, and the model's."""
    blocks = cut_blocks(noisy[:, 0].double())
    if len(blocks) < 30:
        return ""
    level, variance = np.array([(p.level, p.variance) for p in fit_line(blocks).points]).T
    if not maps_of(noise):
        # The blocks measure high frequencies, where correlated noise has less than its share.
        even = Deviation(None, frame.deviation.spectrum)
        unit = even.probe(frame.pixels, seeded(0))
        variance = variance / noise_floor(cut_blocks(unit[:, 0])).variance
        levels = torch.tensor(level).expand(1, noisy.shape[1], 1, -1)
        fitted = noise.variance(levels)[0, 0, 0].numpy()
    else:
        fitted = np.full_like(level, noise.variance(noisy)[:, 0].mean().item())
    curves = [Curve("measured", level, variance, "dots"), Curve("model", level, fitted, "b")]
    return chart("Variance against level", "level", "variance", curves)


def spectrum_chart(removed: Tensor, frame: Frame) -> str:
    """The radial power of what was removed, beside that of a draw from the model."""
    if min(removed.shape[2:]) < 16:
        return ""
    drawn = frame.probe(seeded(0))
    rows, columns = (torch.fft.fftfreq(size) for size in removed.shape[2:])
    rings = min(32, min(removed.shape[2:]) // 4)
    ring = (rows[:, None].hypot(columns) * 2 * rings).long().flatten()
    curves = []
    for label, field, style in ("removed", removed, "a"), ("model", drawn, "b"):
        power = torch.fft.fft2(field, norm="ortho").abs().square().mean((0, 1)).flatten()
        means = (ring.bincount(power) / ring.bincount())[:rings]
        curves.append(Curve(label, (np.arange(rings) + 0.5) / (2 * rings), means.numpy(), style))
    return chart("Noise spectrum", "cycles a pixel", "power, over the variance", curves)


def shrinkage_charts(model: Denoiser, frame: Frame, removed: Tensor) -> list[str]:
    """For each subband, the mean of what a coefficient became against what it was.

    Shrinkers that read context have no single curve, so this is measured on the result.
    """
    frames = [frame, frame + -removed]
    if model.transform.ndim == 1:
        frames = [own.moved(lambda x: x.flatten(2)) for own in frames]
    before, after = (subbands_of(model, own).details for own in frames)
    edges = np.linspace(0, 8, 17)
    charts = []
    for level, (old, new) in enumerate(zip(before, after, strict=True), 1):
        curves = [Curve("unchanged", edges, edges, "guide")]
        for name, style, x, y in zip(_ORIENTATIONS, "abc", old[0, 0], new[0, 0], strict=False):
            size, kept = x.abs().flatten().numpy(), (y * x.sign()).flatten().numpy()
            counts, sizes, sums = (
                np.histogram(size, edges, weights=w)[0] for w in (None, size, kept)
            )
            seen = counts >= 3
            curves.append(Curve(name, sizes[seen] / counts[seen], sums[seen] / counts[seen], style))
        charts.append(chart(f"Level {level}", "in, in noise deviations", "out", curves))
    return charts
