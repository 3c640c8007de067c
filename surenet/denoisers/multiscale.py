"""A method that was fitted to binned pixels, since its scene was fainter than its noise.

A network needs none of this: ``denoise`` offers it binned pixels as candidates, and SURE decides.
A fit has to know its scale beforehand.
"""

import math

import torch
from torch.nn.functional import avg_pool2d

from surenet.denoisers.candidates import Binned
from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.frame import Frame
from surenet.denoisers.mixture import BANDS, Mixture
from surenet.transforms import Decimated

# A tile's overlap doubles with each octave, so planes that do not fit in memory whole get fewer.
_MOST_OCTAVES, _LARGE_PLANE, _MOST_OCTAVES_IF_LARGE = 4, 2560**2, 2
_FEWEST_PHOTONS = 1.3  # In a binned pixel, on average.
_WEAK = 0.6  # A level with less signal than this, in noise variances, may be binned away.


class Multiscale(Mixture):
    """The model on pixels that are binned ``octaves`` times, in the bands that those can hold.

    The finer bands come from one binning less. As in any mixture, the model at full size takes
    over wherever detail is too strong to be noise.
    """

    def __init__(self, model: Denoiser, octaves: int) -> None:
        held = (torch.arange(BANDS) >= min(octaves, BANDS - 1)).float()
        scales = [Binned(model, own) for own in (octaves, octaves - 1) if own]
        weights = torch.stack([held, 1 - held])[: len(scales), None]
        super().__init__(model.shrinker.method, model, scales, weights)
        self.octaves = octaves


def most_octaves(shape: tuple[int, ...]) -> int:
    """How many times a plane of this shape can be binned, and keep 16 pixels a side."""
    most = _MOST_OCTAVES_IF_LARGE if math.prod(shape) > _LARGE_PLANE else _MOST_OCTAVES
    return max(0, min(most, min(shape).bit_length() - 5))


@torch.no_grad()
def octaves_for(frame: Frame, shape: tuple[int, ...]) -> int:
    """How many times to bin a frame until its scene is as strong as its noise.

    ``shape`` is that of the whole plane, of which the frame may be a sample.
    """
    pixels, deviation, most = frame.pixels, frame.deviation, most_octaves(shape)
    variance = 1.0 if deviation.variance is None else deviation.variance.mean().item()
    if not most or deviation.spectrum is not None or not variance > 0:
        return 0
    # The scene's variance is measured on 8x8 means, where a misstated noise level matters little.
    scene = avg_pool2d(pixels, 8).var((2, 3)).mean().item() / variance - 1 / 64
    if math.prod(shape) > _LARGE_PLANE and scene < 0.1 / 64:
        return 0  # The wider overlap is dear, and is not spent on a frame that shows no scene.
    counts = variance / deviation.photon**2 if deviation.photon else math.inf
    # Each octave multiplies both by four. Binning by less than a quarter of one gains nothing.
    shortfall = min(scene, counts / _FEWEST_PHOTONS)
    wanted = min(most, math.ceil(-math.log(max(shortfall, 1e-9), 4) - 0.25)) if shortfall < 1 else 0
    if not wanted:
        return 0
    # Those means do not show a fine lattice, which binning would destroy.
    for level, details in enumerate(Decimated("haar", wanted).analyse(pixels)[1]):
        chance = 2 * (2 / details[:, :, 0].numel()) ** 0.5
        if details.square().mean((0, 1, 3, 4)).max().item() / variance - 1 - chance > _WEAK:
            return level
    return wanted
