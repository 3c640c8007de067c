"""Whether the noise is correlated, and with what spectrum.

Any spectrum could be texture. Three things mark it as noise: it lies evenly over the image, it
levels off towards low frequencies while texture keeps rising, and in a photograph it is about as
strong in colour as in brightness. Weak evidence means white noise, which removes the least.
"""

import itertools
import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from surenet.estimation.rings import GRID, Rings, expected_rings
from surenet.noise.spectrum import blur_spectrum, frequency_grid

_WIDTHS = np.geomspace(0.2, 4, 20).round(3).tolist()
_TAILS = (0.0, 0.25, 0.5, 1.0)
_ASPECTS = (1.0, 0.8, 1.25, 0.4, 2.5, 0.05, 20.0)
_WHITES = (0.0, 0.003, 0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.5, 0.7)
_SHAPES = list(itertools.product(_WIDTHS, _TAILS, _ASPECTS))
_RING_WEIGHTS = torch.tensor([0.7, 1, 1, 1, 0.7, 0.5])[:, None] / (3 * 4.9)

# Too low a level costs far more than too high a one, and flat blocks read low where processing has
# smoothed them more than the rest. So the deviation is raised: a little, or more for a photograph.
_MARGIN, _PROCESSED_MARGIN = 1.12, 1.33
_SMALL = 1000, 400  # Blocks: from about 130 pixels a side down to 85.


def confidence(components: list[Rings]) -> float:
    """From 0 to 1: how surely the spectrum of grey, or of luminance and two chromas, is noise's."""
    few, many = components[0].deviations()
    sampling = 3 / math.sqrt(components[0].blocks)
    # In a thumbnail, only the plainest kind of evidence can be told from the picture itself.
    smallness = _ramp(components[0].blocks, *_SMALL)
    if few[2] > (2.2 + 2.1 * smallness) * few[5]:
        unevenness, allowed = many[2] / few[2], 1.3
        if len(components) == 3:
            chroma = max(component.deviations()[0][1] for component in components[1:])
            allowed += 0.6 * _ramp(chroma / few[1], 0.1, 0.3)
        return _ramp(unevenness, allowed + 0.4, allowed) * _ramp(few[1] / few[2], 3.6, 2.6) or (
            # Widely blurred noise is steep, but then it is even at low frequencies too.
            float(max(many[1] / few[1], many[0] / few[0]) < 1.2 and few[0] < 2.2 * few[1])
            * (not smallness or unevenness < 1.2)
        )
    # A mild rise is also what texture under white noise gives, so it must be very even.
    if smallness or max(few[1], few[2]) < (1.15 + sampling) * many[5]:
        return 0.0
    ring = 2 if few[2] > 1.3 * many[5] else 1
    excess = [max(deviations[ring] ** 2 - many[5] ** 2, 0) ** 0.5 for deviations in (few, many)]
    return float(excess[1] < 1.2 * excess[0] and few[0] < 1.5 * few[1] < 2.2 * few[2])


def fit_spectra(components: list[Rings], striped: bool, trust: float) -> list[dict[str, float]]:
    """For each component, the ``variance`` and the shape of the ``Correlated`` noise behind it.

    With ``trust`` below 1, the part above the white floor is scaled down.
    """
    shapes = [_fit(rings, striped, trust, index > 0) for index, rings in enumerate(components)]
    few, many = components[0].deviations()
    processed = _ramp(many[4] / few[4], 1.05, 1.12) if len(components) == 3 else 0
    margin = _MARGIN + processed * (_PROCESSED_MARGIN - _MARGIN)
    # Noise that is nearly white is measured well, and needs no margin.
    margin **= _ramp(few[2] / few[5], 1.5, 2.5)
    return [shape | {"variance": shape["variance"] * margin**2} for shape in shapes]


def _fit(rings: Rings, striped: bool, trust: float, chroma: bool) -> dict[str, float]:
    few, many = rings.deviations()
    wanted = list(many)
    # Where texture shows in a low ring, continue the slope of the rings above, levelling off.
    for ring, levelling in (1, 1.2 if chroma else 0.8), (0, 0.55):
        wanted[ring] = min(few[ring], many[ring])
        if many[ring] > 1.15 * few[ring] or (ring == 0 and few[0] > 2.2 * few[1]):
            slope = max(wanted[ring + 1] / wanted[ring + 2], 1)
            wanted[ring] = min(few[ring] * many[3] / few[3], wanted[ring + 1] * slope**levelling)
    by_direction = rings.many.clone()
    by_direction[:2] = rings.few[:2]
    target = by_direction / by_direction.mean(1, keepdim=True) * torch.tensor(wanted)[:, None] ** 2
    floor = target.min()
    target = floor + (target - floor) * trust**2

    whites = torch.tensor(_WHITES)[:, None, None]
    errors = target.log() - (whites + (1 - whites) * _dictionary(striped)[:, None]).log()
    scales = (_RING_WEIGHTS * errors).sum((2, 3), keepdim=True)
    misfit = (_RING_WEIGHTS * (errors - scales) ** 2).sum((2, 3))
    # Texture has directions too, so a directed spectrum must fit clearly better.
    misfit *= torch.tensor([1 if aspect == 1 else 1.5 for _, _, aspect in _SHAPES])[:, None]
    shape, white = divmod(int(misfit.argmin()), len(_WHITES))
    width, tail, aspect = _SHAPES[shape]
    size = {"variance": scales[shape, white].exp().item()}
    return size | {"width": width, "tail": tail, "aspect": aspect, "white": _WHITES[white]}


@cache
def _dictionary(striped: bool) -> Tensor:
    """The rings of each shape at unit variance, (shape, ring, direction)."""
    grid = frequency_grid(GRID).float()
    spectra = torch.stack([blur_spectrum(grid, grid, *shape) for shape in _SHAPES])
    return expected_rings(spectra / spectra.mean((1, 2), keepdim=True), striped).clamp(min=1e-9)


def _ramp(value: float, zero: float, one: float) -> float:
    return min(1.0, max(0.0, (value - zero) / (one - zero)))
