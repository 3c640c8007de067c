"""``surenet inspect`` on a checkpoint."""

import os
from pathlib import Path
from typing import Any

import torch

from surenet.denoisers import checkpoint
from surenet.errors import InputError
from surenet.shrinkers.curves import shrinkage_curves
from surenet.shrinkers.methods import METHODS
from surenet.utils.atomic import atomic_path, check_free

_LARGEST = 10.0  # In noise deviations.


def is_model(name: str) -> bool:
    shipped = name in checkpoint.SHIPPED and not os.path.exists(name)
    return shipped or name.lower().endswith(".safetensors")


def recipe(name: str) -> dict[str, Any]:
    """A checkpoint's header. The model is not built, since that may need a user's code."""
    tensors, header = checkpoint.read_tensors(checkpoint.locate(name))
    weights = sum(tensor.numel() for tensor in tensors.values())
    return {"file": name, "method": header.get("method", ""), "weights": weights, **header}


def plot_curves(name: str, path: Path, overwrite: bool) -> None:
    """One panel for each level and channel, with a curve for each orientation."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: give the plot a name that ends in .png, .svg or .pdf")
    check_free(path, overwrite)
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise InputError('--plot needs an extra: pip install "surenet[plot]"') from None
    if recipe(name).get("method") not in METHODS:
        raise InputError(f"{name}: only a model of a built-in method has curves to plot")
    values = torch.linspace(0, _LARGEST, 41)
    curves = shrinkage_curves(checkpoint.load(name).shrinker, values)
    levels, channels, orientations, _ = curves.shape
    figure = Figure(figsize=(3 * levels + 1, 3 * channels + 0.5), layout="constrained")
    panels = figure.subplots(channels, levels, sharex=True, sharey=True, squeeze=False)
    edges = ["vertical edges", "horizontal edges", "diagonal"] if orientations == 3 else None
    colours = (", brightness", ", first chroma", ", second chroma")
    for channel, row in enumerate(panels):
        for level, panel in enumerate(row):
            panel.plot([0, _LARGEST], [0, _LARGEST], ":", color="grey")
            panel.plot(values, curves[level, channel].T, label=edges)
            panel.set_title(f"level {level + 1}{colours[channel] if channels == 3 else ''}")
    if edges:
        panels[0, 0].legend()
    figure.supxlabel("a lone coefficient, in noise deviations")
    figure.supylabel("what is kept of it")
    with atomic_path(path, overwrite) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower())
