"""Running a stack method block by block.

A block's result depends on that block alone, and blocks lie on a grid that is fixed to the image's
corner. So a tile that holds whole blocks gives exactly what the whole image gives.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from surenet.noise import Noise
from surenet.stacks.methods import Method
from surenet.utils import tiling

_ALL = slice(None)


def in_blocks(
    denoise: Callable[[Tensor, Noise], Tensor],
    pixels: Tensor,
    noise: Noise,
    method: Method,
    depth: int,
    runs: int,
) -> Tensor:
    """``denoise`` on blocks of up to ``depth`` planes from each of ``runs``, faded together."""
    grid = pixels.unflatten(0, (runs, -1))
    numbers = torch.arange(len(pixels)).view(runs, -1)
    parts = {0: [_ALL] if method.runs > 1 else tiling.windows(range(runs + 1), 0)}
    parts[1] = tiling.even_windows(grid.shape[1], depth)
    parts[2] = [_ALL]
    for axis in 3, 4:
        end = max(1, grid.shape[axis] - method.overlap)
        parts[axis] = tiling.windows([*range(0, end, method.step), end], method.overlap)

    def one_block(index: tuple[slice, ...]) -> Tensor:
        own = noise.crop((numbers[index[:2]].flatten(), *index[2:]))  # type: ignore[arg-type]
        return denoise(grid[index].flatten(0, 1), own).reshape(grid[index].shape)

    return _joined(one_block, grid, parts, ()).flatten(0, 1)


def _joined(
    one_block: Callable[[tuple[slice, ...]], Tensor],
    grid: Tensor,
    parts: dict[int, list[slice]],
    index: tuple[slice, ...],
) -> Tensor:
    """The result for ``grid[index]``. Each further entry of ``index`` is one level down.

    As a nested function that calls itself, this would be a reference cycle, and would keep every
    window of a movie in memory until the garbage collector came by.
    """
    axis = len(index)
    if axis == grid.ndim:
        return one_block(index)
    if len(parts[axis]) == 1:
        return _joined(one_block, grid, parts, (*index, _ALL))
    joined, done = torch.empty_like(grid[index]).movedim(axis, -1), 0
    for window in parts[axis]:
        part = _joined(one_block, grid, parts, (*index, window)).movedim(axis, -1)
        shared = done - window.start
        fade = torch.from_numpy(tiling.fade(shared)).to(part)
        joined[..., window.start : done].lerp_(part[..., :shared], fade)
        joined[..., done : window.stop] = part[..., shared:]
        done = window.stop
    return joined.movedim(-1, axis)
