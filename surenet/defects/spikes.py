"""Hot pixels, dead pixels and cosmic rays, in planes (plane, channel, row, column)."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from surenet.defects.invalid import inpainted
from surenet.transforms.borders import mirror

REACH = 2
# Heights in noise deviations. Noise alone passes the first once in 2,000 pixels, and nothing is
# lost when such a pixel is replaced. Setting a pixel aside starts higher, and gradually, so that
# the result stays a continuous function of the input.
_SPIKE, _TRACK, _LONE = 3.5, 12.0, (8.0, 12.0)


def find_spikes(pixels: Tensor, deviation: Tensor) -> Tensor:
    """Which pixels stand out from their 3x3 median beyond what noise, texture or optics explain.

    Dense impulses hide each other, so the search is made again with the first finds removed. It
    looks 6 pixels away.
    """
    spikes = torch.zeros_like(pixels, dtype=torch.bool)
    for plane, (own, unit) in enumerate(zip(pixels, deviation.expand_as(pixels), strict=True)):
        calm = own
        for _ in range(2):
            around = _windows(calm)
            near = around[..., 1:4, 1:4].flatten(-2)
            middle = near.median(-1).values
            excess = own - middle
            # The 3x3 median of a star stands well above the ring around it; that of a spike not.
            slope = (middle - around[..., ::2, ::2].flatten(-2).median(-1).values).abs()
            # Two thirds of the 25 neighbours depart no further than this from their own medians.
            texture = _windows((calm - middle).abs()).flatten(-2).kthvalue(17, -1).values
            limit = (_SPIKE * unit).maximum(2 * slope).maximum(4 * texture)
            # A neighbour that shares its height makes it part of a thin line. That is kept, unless
            # it is as bright as the track of a cosmic ray.
            others = near[..., [0, 1, 2, 3, 5, 6, 7, 8]] - middle[..., None]
            shared = (others * excess.sign()[..., None]).amax(-1)
            spikes[plane] = excess.abs() > limit.maximum((2 * shared).minimum(_TRACK * unit))
            calm = middle.where(spikes[plane], own)
    return spikes


def _windows(x: Tensor) -> Tensor:
    """The 5x5 pixels around each, as two more axes."""
    return mirror(mirror(x, -2, 2, 2), -1, 2, 2).unfold(-2, 5, 1).unfold(-2, 5, 1)


def without(pixels: Tensor, spikes: Tensor, level: Tensor) -> Tensor:
    """``pixels`` with each spike replaced by a mean of its neighbours. NaN stays."""
    return inpainted(pixels.masked_fill(spikes, torch.nan), level).where(spikes, pixels)


def without_lone_pixels(pixels: Tensor, deviation: Tensor) -> Tensor:
    """``pixels`` with each lone outlier moved to its neighbours' median; itself if it has none.

    A shrinker leaves the noise in every coefficient that such a pixel touches, and so all around
    it. A pixel is lone if at most one of its eight neighbours shares a part of its height, so a
    line, an edge or a star is not.
    """
    if min(pixels.shape[2:]) < 3:
        return pixels
    with torch.no_grad():
        places = _beside_steps(pixels, 0.75 * _LONE[0] * deviation)
    if not len(places[0]):
        return pixels
    steps = torch.tensor([(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c]).to(places[0])
    plane, channel, row, column = (index[:, None] for index in places)
    # Reflecting without repeating the border keeps a pixel from being its own neighbour.
    row, column = (
        size - 1 - (size - 1 - (index + step).abs()).abs()
        for index, step, size in zip((row, column), steps.T, pixels.shape[2:], strict=True)
    )
    around = pixels[plane, channel, row, column]
    middle, own = around.median(1).values, pixels[places]
    unit = deviation.expand_as(pixels)[places]
    excess = (own - middle).abs()
    if not (excess > _LONE[0] * unit).any():
        return pixels
    # The second largest departure among the neighbours. Noise alone makes it about 1.5.
    rest = (around - middle[:, None]).abs().topk(2).values[:, 1]
    height = excess / torch.maximum(unit, rest / 2)
    share = ((height - _LONE[0]) / (_LONE[1] - _LONE[0])).clamp(0, 1)
    if not share.any():
        return pixels
    return pixels.index_put(places, torch.where(share < 1, own + share * (middle - own), middle))


def _beside_steps(pixels: Tensor, least: Tensor) -> tuple[Tensor, ...]:
    """The places of pixels that differ from their left or right neighbour by more than ``least``.

    This quick test leaves few pixels for the exact one. It misses no lone pixel, since one of
    those two neighbours is at least three quarters of its height away.
    """
    steps = pixels.diff().abs_()
    lowest = least.amin(-1) if least.ndim else least
    # A row with NaN has no largest step, and is looked at too.
    rows = (~(steps.amax(-1) <= lowest)).nonzero(as_tuple=True)
    steps = pad(steps[rows].nan_to_num_(0, torch.inf), (1, 1))
    far = torch.maximum(steps[:, 1:], steps[:, :-1]) > least.expand_as(pixels)[rows]
    number, column = far.nonzero(as_tuple=True)
    return (*(index[number] for index in rows), column)
