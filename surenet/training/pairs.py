"""Whether two exposures can be an input and its target."""

from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.errors import InputError
from surenet.fitting.exposure import Exposure
from surenet.utils.seeds import seeded

_BLOCK = 8
_SHARED = 0.1  # Exposures that differ by less than this share of the variance share their noise.
_BEYOND_NOISE = 8.0  # Times the variance that noise gives the difference of two blocks' means.
_OF_THE_SCENE = 0.25  # Unrelated scenes differ by twice their variance.


def check_pair(exposure: Exposure) -> None:
    """Refuse a second exposure that is a copy of the first, or that shows something else."""
    assert exposure.second is not None
    first = exposure.pixels.double()
    difference = first - exposure.second
    if difference.square().nanmean() < _SHARED * exposure.mean_variance():
        raise InputError("they hold the same noise; each must be an exposure of its own")
    draw = exposure.noise.probe(first.nan_to_num(), seeded(0))
    scene, apart, chance = (avg_pool2d(x, _BLOCK) for x in (first, difference, draw))
    allowed = _BEYOND_NOISE * 2 * _power(chance)
    if _power(apart) > max(allowed, _OF_THE_SCENE * _power(scene - scene.nanmean())):
        raise InputError(
            "they differ by far more than their noise; they must show one scene, in the same "
            "place and as bright"
        )


def _power(blocks: Tensor) -> float:
    """The mean square without the largest hundredth, which a cosmic ray may have made."""
    squares = blocks[blocks.isfinite()].square().sort().values
    return squares[: len(squares) - len(squares) // 100].mean().item()
