"""One process, or several under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import distributed, nn

from surenet.devices import choose_device

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """This process's place among those that train together."""

    index: int
    count: int
    device: torch.device

    def parallel(self, module: nn.Module) -> nn.Module:
        """``module``, with its gradients averaged over the ranks."""
        if self.count == 1:
            return module
        # A batch of white noise does not use the weights that read the noise's spectrum.
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def from_first(self, value: T) -> T:
        """The first rank's ``value``: only that rank needs to see the output folder."""
        box = [value]
        if self.count > 1:
            distributed.broadcast_object_list(box)
        return box[0]


@contextmanager
def join_ranks(device_name: str) -> Iterator[Ranks]:
    """Join the process group that torchrun's environment describes, if there is one."""
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Ranks(0, 1, device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    ours = not distributed.is_initialized()
    if ours:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        if ours:
            distributed.destroy_process_group()
