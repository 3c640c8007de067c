"""One process, or several under torchrun."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, distributed, nn

from surenet.errors import InputError
from surenet.utils.devices import choose_device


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

    def from_first(
        self, value: Any, tensors: dict[str, Tensor] | None = None
    ) -> tuple[Any, dict[str, Tensor]]:
        """The first rank's ``value`` and ``tensors``: only it needs to see the output folder.

        They travel as JSON and safetensors, because torch's own broadcast of objects unpickles.
        """
        if self.count == 1:
            return value, tensors or {}
        packed = safetensors.torch.save({k: x.contiguous() for k, x in (tensors or {}).items()})
        text, packed = self._broadcast(json.dumps(value).encode()), self._broadcast(packed)
        return json.loads(text), safetensors.torch.load(packed)

    def _broadcast(self, data: bytes) -> bytes:
        size = torch.tensor(len(data), device=self.device)
        distributed.broadcast(size, 0)
        own = bytearray(data if self.index == 0 else int(size))
        buffer = torch.frombuffer(own, dtype=torch.uint8).to(self.device)
        distributed.broadcast(buffer, 0)
        return buffer.cpu().numpy().tobytes()


@contextmanager
def join_ranks(device_name: str) -> Iterator[Ranks]:
    """Join the process group that torchrun's environment describes, if there is one."""
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Ranks(0, 1, device)
        return
    if device.type == "mps":  # No backend of torch.distributed takes its tensors.
        if device_name != "auto":
            raise InputError("config key 'device': several processes cannot train on mps; use cpu")
        device = torch.device("cpu")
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
