"""A run's tiles on Dask: as a lazy array, or on a cluster."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from surenet import tiling
from surenet.errors import InputError
from surenet.pipeline.apply import TileFunction
from surenet.pipeline.run import Run
from surenet.tiling import Tile


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "chunks")


def worker_device(device: str | torch.device) -> str | torch.device:
    """Under Dask ``auto`` is the CPU: the workers need not have the GPU that this machine has."""
    return "cpu" if device == "auto" else device


def lazy_result(run: Run) -> Any:
    """A Dask array with one chunk for each tile."""
    import dask
    import dask.array

    # Wrapped once, so that the graph holds the model once and Dask does not look inside it.
    function = dask.delayed(run.function, traverse=False)
    blocks = np.empty([len(cuts) for cuts in run.cuts], object)
    for place, tile in zip(np.ndindex(blocks.shape), tiling.tiles(run.cuts), strict=True):
        task = function(dask.delayed(tile, traverse=False), *run.parts(tile))
        shape = tuple(cut.stop - cut.start for cut in tile.inner)
        blocks[place] = dask.array.from_delayed(task, shape, run.planes.dtype)
    return dask.array.block(blocks.tolist())


def connect(address: str) -> Any:
    """A client of the scheduler at ``address``."""
    try:
        from dask.distributed import Client
    except ImportError:
        raise InputError('--scheduler needs an extra: pip install ".[dask]"') from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler answers at {address}; check the address") from None


def cluster_results(run: Run, client: Any) -> Iterator[tuple[Tile, np.ndarray]]:
    """Each tile's result from the cluster. This process reads and writes, so workers need no files.

    Only a few tiles for each thread are under way at once, which bounds the memory.
    """
    from dask.distributed import as_completed

    if not (threads := sum(client.nthreads().values())):
        raise InputError("the Dask scheduler has no workers; start some with 'dask worker ADDRESS'")
    (function,) = client.scatter([run.function], broadcast=True, hash=False)
    waiting, running, tiles = iter(tiling.tiles(run.cuts)), as_completed(loop=client.loop), {}

    def submit(count: int) -> None:
        for tile in itertools.islice(waiting, count):
            (arguments,) = client.scatter([_Arguments((tile, *run.parts(tile)))], hash=False)
            future = client.submit(_Arguments.call, arguments, function, pure=False)
            tiles[future.key] = tile
            running.add(future)

    submit(2 * threads)
    for future in running:
        yield tiles.pop(future.key), future.result()
        submit(1)


class _Arguments:
    """One tile's arrays as a single object, which Dask moves without taking it apart."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values

    def call(self, function: TileFunction) -> np.ndarray:
        return function(*self.values)
