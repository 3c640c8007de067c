"""Fits that see each subband as a bag of numbers."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser, subbands_of
from surenet.denoisers.frame import Frame


def coefficients(model: Denoiser, frames: Sequence[Frame]) -> Iterator[tuple[int, int, Tensor]]:
    """Each level and channel, with its coefficients (orientation, n) in units of their noise."""
    transform = model.transform
    parts: list[list[Tensor]] = [[] for _ in range(transform.levels)]
    for frame in frames:
        bands = subbands_of(model, frame)
        gaps = None if frame.valid is None else transform.analyse(1 - frame.weights)[0]
        for level, details in enumerate(bands.details):
            values = transform.interior(details).movedim(0, 2).flatten(2)
            if gaps is not None:
                # A coefficient that is a tenth gap has lost little of its noise.
                gap = transform.interior(gaps[level]).abs() / 2 ** (
                    transform.ndim * (level + 1) / 2
                )
                copies = len(details) // len(gap)
                values = values[..., gap.repeat_interleave(copies, 0).flatten() < 0.1]
            parts[level].append(values)
    for level, joined in enumerate(torch.cat(part, 2) for part in parts):
        for channel, values in enumerate(joined):
            yield level, channel, values


def fit_scalar(model: Denoiser, frames: Sequence[Frame], _: torch.Generator) -> None:
    """Fit ``soft``, ``prior-free`` or ``sparse-em``."""
    for level, channel, values in coefficients(model, frames):
        # Neighbours in a stationary transform share their noise, and would count as more evidence.
        independent = values.shape[1] / model.transform.spacing(level) ** model.transform.ndim
        if independent >= 16:
            model.shrinker.fit_level(level, channel, values)  # type: ignore[operator]
