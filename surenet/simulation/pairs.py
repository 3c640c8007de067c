"""Two exposures of a random scene under a random noise."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from surenet.simulation import scenes
from surenet.simulation.noises import NOISES, Counter
from surenet.simulation.tools import Dice, luminance

QUIET = 0.25
"""The deviation of the second exposure's noise, beside that of the first."""

# How often the subject is a crop, a busy crop, a drawn specimen, or three dyes.
_ODDS = {"camera": (90, 6, 4, 0), "jpeg": (60, 10, 25, 5), "none": (30, 25, 40, 5)}
_USUAL_ODDS = (32, 8, 45, 15)


class Pair(NamedTuple):
    """Two exposures of one scene, with independent noise.

    Attributes:
        kind: The noise's name in ``NOISES``.
        noisy: (1, channel, side, side), from 0 to about 1.
        quiet: The same scene with ``QUIET`` times the noise.
        counts: The gain and the read noise of ``noisy``, if it holds plain photon counts.
    """

    kind: str
    noisy: Tensor
    quiet: Tensor
    counts: tuple[float, float] | None = None


def simulate(
    pictures: scenes.Pictures, shares: Mapping[str, float], side: int, dice: Dice, grey: float
) -> Pair:
    """A random scene under a random noise.

    Args:
        pictures: Gives the photographs and micrographs that some scenes are cut from.
        shares: How often each kind of ``NOISES`` is drawn.
        grey: The chance that the pair has one channel, not three. It is a quarter of this for a
            camera, so 4 makes every pair grey.
    """
    kind = dice.choice(list(shares), list(shares.values()))
    is_camera = kind == "camera"
    as_grey = dice.chance(grey / (4 if is_camera else 1))
    wide = side + 16  # Cropped afterwards, so that no grid lies in a known place.
    source = _in_colour(pictures) if is_camera else pictures
    subjects: list[Callable[[], Tensor]] = [
        lambda: scenes.crop(source, wide, dice, soft=is_camera and dice.chance(0.85)),
        lambda: scenes.busy_crop(source, wide, dice),
        lambda: scenes.drawn(wide, dice),
        lambda: scenes.drawn(wide, dice) if as_grey else scenes.dyes(source, wide, dice),
    ]
    scene = dice.choice(subjects, _ODDS.get(kind, _USUAL_ODDS))()
    expose = NOISES[kind](luminance(scene) if as_grey and not is_camera else scene, dice)
    top, left, turn = dice.below(16), dice.below(16), dice.below(4)
    both = torch.cat([expose(1.0), expose(QUIET)])[..., top : top + side, left : left + side]
    both = (luminance(both) if as_grey else both).rot90(turn, (2, 3)).contiguous()
    counts = (expose.gain, expose.read) if isinstance(expose, Counter) else None
    return Pair(kind, both[:1], both[1:], counts)


def _in_colour(pictures: scenes.Pictures) -> scenes.Pictures:
    """``pictures``, with the grey ones passed over as long as there seem to be others."""

    def picture(dice: Dice) -> Tensor:
        for _ in range(8):
            if (found := pictures(dice)).shape[1] == 3:
                break
        return found

    return picture
