"""A run's tiles on Dask: as a lazy array, or on a cluster."""

import itertools
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any
from uuid import uuid4

import numpy as np
import torch

from surenet.errors import InputError
from surenet.pipeline.run import Run
from surenet.utils import tiling
from surenet.utils.tiling import Tile

_PATIENCE = 30  # Seconds for a lost worker to come back, if it was the last.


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
    from dask.distributed import KilledWorker

    if not (threads := sum(client.nthreads().values())):
        raise InputError("the Dask scheduler has no workers; start some with 'dask worker ADDRESS'")

    def submit(task: Any, *arguments: Any) -> Any:
        # The data travel in the task, so the scheduler can send them again if a worker is lost.
        # What is scattered would be lost with that worker.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(task, *arguments, key=f"surenet-{uuid4()}")

    try:
        function = submit(_Parcel(run.function).open)
        tasks = (
            (tile, submit(_Parcel((tile, *run.parts(tile))).hand_to, function))
            for tile in tiling.tiles(run.cuts)
        )
        running = deque(itertools.islice(tasks, 3 * threads))
        while running:
            tile, future = running.popleft()
            yield tile, _result(future, client)
            running.extend(itertools.islice(tasks, 1))
    except KilledWorker:
        raise InputError(
            "a tile stopped every Dask worker that took it; give them more memory, or lower --tile"
        ) from None
    except CancelledError:
        raise InputError("the Dask scheduler dropped the work; see its log") from None


def _result(future: Any, client: Any) -> np.ndarray:
    idle = False
    while True:
        try:
            return future.result(timeout=_PATIENCE)
        except TimeoutError:
            was_idle, idle = idle, not client.nthreads()
            if idle and was_idle:
                raise InputError("all Dask workers were lost; start some, and run again") from None


class _Parcel:
    """A value that Dask moves without taking it apart."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def open(self) -> Any:
        return self.content

    def hand_to(self, function: Callable[..., np.ndarray]) -> np.ndarray:
        return function(*self.content)
