"""Running a model on its own device, in parts that fit the cache and the memory."""

from itertools import chain

import torch
from torch import Tensor

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.utils import tiling

SIDE = 1280
"""The side, without overlap, that a model takes at once. It holds the memory near 1 GiB."""
_BATCH_PIXELS = 2**17  # Small planes go through the model together, while they fit the cache.


def noise_in_parts(model: Denoiser, frame: Frame) -> Tensor:
    """``model.noise_in(frame)``, for planes of any number and size, on the frame's device."""
    shape = frame.pixels.shape
    device = next(chain(model.parameters(), model.buffers()), frame.pixels).device
    scale = 1 if device.type == "cpu" else 2
    count = max(1, _BATCH_PIXELS * scale**5 // frame.pixels[0].numel())
    cuts = [tiling.cuts(tiling.even_edges(shape[0], count)), tiling.cuts([0, shape[1]])]
    # A tile comes with its overlap, so only a far larger one is worth cutting.
    whole = scale * SIDE + 4 * model.reach + model.period
    for size in shape[2:]:
        edges = tiling.even_edges(size, size if size <= whole else scale * SIDE)
        cuts.append(tiling.cuts(edges, model.reach, model.period))
    removed = torch.empty_like(frame.pixels)
    for part in tiling.tiles(cuts):
        own = frame.crop(part.outer).to(device, removed.dtype)
        removed[part.inner] = model.noise_in(own)[part.kept]
    return removed
