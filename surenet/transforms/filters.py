"""Two-channel filter banks along one axis, from which every transform is assembled."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.transforms.borders import mirror
from surenet.utils.devices import constant

Taps = tuple[float, ...]

# Longer filters run as one banded matrix product for each block of this many outputs: that does
# more arithmetic than a sum of shifted copies, but passes over memory once, not once for each tap.
_BLOCK = 16


@cache
def orthogonal_taps(wavelet: str) -> tuple[Taps, Taps]:
    """The low-pass and high-pass synthesis taps. Analysis correlates with the same taps."""
    if wavelet == "haar":  # The shipped models' wavelet: spare them the import.
        return (0.5**0.5, 0.5**0.5), (0.5**0.5, -(0.5**0.5))
    import pywt

    known = wavelet in pywt.wavelist(kind="discrete")
    # dmey is listed as orthogonal but only approximates it, and does not reconstruct.
    if not known or wavelet == "dmey" or not pywt.Wavelet(wavelet).orthogonal:
        raise InputError(
            f"{wavelet!r} is not an orthogonal wavelet; use haar, db1-38, sym2-20 or coif1-17"
        )
    bank = pywt.Wavelet(wavelet)
    return tuple(bank.rec_lo), tuple(bank.rec_hi)


def correlate(x: Tensor, taps: Sequence[float], axis: int, step: int) -> Tensor:
    """``out[i] = sum_k taps[k] x[i + k step]``, wherever all the taps fit."""
    size = x.shape[axis] - (len(taps) - 1) * step
    out = x.narrow(axis, 0, size)
    if taps[0] == 1:
        out = out.add(x.narrow(axis, step, size), alpha=taps[1])
    else:
        out = (out * taps[0]).add_(x.narrow(axis, step, size), alpha=taps[1])
    for k, tap in enumerate(taps[2:], 2):
        out.add_(x.narrow(axis, k * step, size), alpha=tap)
    return out


@constant
def _banded(bank: tuple[Taps, Taps], rows: int) -> Tensor:
    """The analysis matrix of ``rows`` outputs, (2, rows, 2 rows + taps - 2)."""
    length = len(bank[0])
    matrix = torch.zeros(2, rows, 2 * rows + length - 2, dtype=torch.float64)
    for row in range(rows):
        matrix[:, row, 2 * row : 2 * row + length] = torch.tensor(bank, dtype=torch.float64)
    return matrix


def _blockwise(x: Tensor, axis: int, matrices: Tensor, hop: int) -> list[Tensor]:
    """For each of ``matrices`` (outputs, window), its joined outputs for windows ``hop`` apart."""
    matrices = matrices.to(x.dtype).to(x.device)
    windows = x.unfold(axis, matrices.shape[2], hop)
    if axis == -1:
        windows = windows.contiguous()
        return [(windows @ matrix).flatten(-2) for matrix in matrices.mT]
    windows = windows.movedim(-1, axis).flatten(axis + 1)
    # With more than one item, each product would make this copy for itself.
    windows = windows.reshape(-1, *windows.shape[-2:])
    shape = (*x.shape[:axis], -1, *x.shape[axis + 1 :])
    return [matrix.expand(len(windows), -1, -1).bmm(windows).view(shape) for matrix in matrices]


def _every_other(x: Tensor, axis: int) -> tuple[Tensor, ...]:
    return x.unflatten(axis, (-1, 2)).unbind(axis)


def split(x: Tensor, bank: tuple[Taps, Taps], axis: int) -> tuple[Tensor, Tensor]:
    """Filter and decimate a negative ``axis``: n samples give (n + taps - 1) // 2 of each kind."""
    length = len(bank[0])
    count = (x.shape[axis] + length - 1) // 2
    if length == 2:
        even, odd = _every_other(mirror(x, axis, 0, x.shape[axis] % 2), axis)
        return (even + odd).mul_(bank[0][0]), (even - odd).mul_(bank[1][0])
    padded = count + -count % _BLOCK
    wide = mirror(x, axis, length - 2, 2 * padded - x.shape[axis])
    low, high = _blockwise(wide, axis, _banded(bank, _BLOCK), 2 * _BLOCK)
    return low.narrow(axis, 0, count), high.narrow(axis, 0, count)


def merge(low: Tensor, high: Tensor, bank: tuple[Taps, Taps], axis: int, size: int) -> Tensor:
    """The inverse of ``split``, for an axis that had ``size`` samples."""
    length = len(bank[0])
    if length == 2:
        pairs = torch.stack([low + high, low - high], axis).mul_(bank[0][0])
        return pairs.flatten(axis - 1, axis).narrow(axis, 0, size)
    rows = _BLOCK + length // 2 - 1
    matrices = _banded(bank, rows)[:, :, length - 2 : length - 2 + 2 * _BLOCK].mT
    spare = -(-size // (2 * _BLOCK)) * _BLOCK + length // 2 - 1 - low.shape[axis]
    smooth, detail = (
        _blockwise(mirror(band, axis, 0, spare), axis, matrix, _BLOCK)[0]
        for band, matrix in zip((low, high), matrices.split(1), strict=True)
    )
    return smooth.add_(detail).narrow(axis, 0, size)
