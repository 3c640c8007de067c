"""Making two exposures an input and its target, or refusing them."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from surenet.errors import InputError
from surenet.fitting.exposure import Exposure
from surenet.utils.seeds import seeded

_BLOCK = 8
_SIDE = 1024  # A shift is looked for in the middle of a larger plane.
_NEARLY_WHOLE = 0.051
_CLEAR = 6.0  # Standard errors. The best of all shifts reaches about five by chance.
_SHARED = 0.1  # Exposures that differ by less than this share of the variance share their noise.
_BEYOND_NOISE = 8.0  # Times the variance that noise gives the difference of two blocks' means.
_OF_THE_SCENE = 0.25  # Unrelated scenes differ by twice their variance.


def registered(exposure: Exposure) -> tuple[Exposure, tuple[float, float] | None]:
    """One plane with its second exposure moved onto the first, and the shift that it had, if any.

    A network would learn a shift between input and target, or blur over several: one pixel costs
    3 dB. Only the target is resampled, so the input keeps the noise that the model will meet.
    """
    assert exposure.second is not None
    first, second = (x[0].double().numpy() for x in (exposure.pixels, exposure.second))
    middle = (
        slice(None),
        *(slice(max(0, n - _SIDE) // 2, (n + _SIDE) // 2) for n in first.shape[1:]),
    )
    own, other = (_detail(x[middle].mean(0)) for x in (first, second))
    shift = _likeliest_shift(own, other)
    if not shift.any() or not _is_clear(own, other, shift):
        return exposure, None
    moved = torch.from_numpy(np.stack([_moved(channel, shift) for channel in second]))
    down, right = (0.0 - shift).tolist()
    return replace(exposure, second=moved[None].to(exposure.second)), (down, right)


def _detail(plane: np.ndarray) -> np.ndarray:
    """The plane without its shading and its finest noise, which hide a shift. Gaps are zero."""
    from scipy.ndimage import gaussian_filter

    known = np.isfinite(plane)
    filled = np.where(known, plane, 0)
    shading = gaussian_filter(filled, 8) / np.maximum(gaussian_filter(1.0 * known, 8), 1e-9)
    return gaussian_filter(np.where(known, filled - shading, 0), 1)


def _likeliest_shift(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The (down, right) that moves ``second`` onto ``first``: the peak of their correlation.

    References:
        Guizar-Sicairos, Thurman and Fienup, "Efficient subpixel image registration algorithms",
        Optics Letters 33, 2008.
    """
    from scipy.signal.windows import tukey
    from skimage.registration import phase_cross_correlation

    if not (first.any() and second.any()):
        return np.zeros(2)
    # The window takes out the jump at the border, which lies in the same place in both.
    window = np.outer(*(tukey(size, 0.25) for size in first.shape))
    pair = window * first, window * second
    shift = phase_cross_correlation(*pair, upsample_factor=20, normalization=None)[0].round(2)
    # Whole pixels move without interpolation, and so small a remainder does no harm.
    return np.where(np.abs(shift - shift.round()) <= _NEARLY_WHOLE, shift.round(), shift)


def _is_clear(first: np.ndarray, second: np.ndarray, shift: np.ndarray) -> bool:
    """Whether the shift fits better than its opposite, by more than noise could bring about.

    The opposite is the rival, rather than no shift, because interpolation alone lowers the noise.
    """
    near, far = _moved(second, shift), _moved(second, -shift)
    # (first - far)^2 - (first - near)^2 is the square of the change, plus this term of chance.
    change = np.nan_to_num(near - far)
    chance = 2 * change * np.nan_to_num(first - near)
    # Sums over blocks keep the standard error right under correlated noise.
    blocks = avg_pool2d(torch.from_numpy(chance)[None], _BLOCK, divisor_override=1)
    error = blocks.std().item() * blocks.numel() ** 0.5
    return bool(np.sum(change**2 + chance) > _CLEAR * error)


def _moved(plane: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The plane moved by (down, right), with NaN wherever it would draw on a gap or the border."""
    from scipy import ndimage

    if (shift == shift.round()).all():
        return ndimage.shift(plane, shift, order=0, cval=np.nan)
    gaps = ~np.isfinite(plane)
    if gaps.any():  # A spline would carry NaN along the whole row.
        plane = plane[tuple(ndimage.distance_transform_edt(gaps, None, False, True))]
    lost = ndimage.shift(1.0 * gaps, shift, order=1, cval=1) > 0
    return np.where(lost, np.nan, ndimage.shift(plane, shift, order=5, mode="reflect"))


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
