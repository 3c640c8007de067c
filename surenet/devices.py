"""Choosing where to compute."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch

from surenet.errors import InputError


def keep_freed_memory() -> None:
    """Have the allocator reuse maps of up to 31 MiB, where it would fetch fresh pages for each.

    glibc raises its threshold for going to the system to the largest block that it has seen freed.
    This block is never touched, so it costs nothing, there or elsewhere.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def computing_in(precision: torch.dtype | None, device: torch.device) -> AbstractContextManager:
    """Convolutions in a reduced precision, or with None in the full one.

    By default cuDNN rounds float32 to 10 bits, which would swamp the finite differences of SURE.
    """
    if precision:
        return torch.autocast(device.type, precision)
    if device.type != "cuda":
        return nullcontext()
    cudnn = torch.backends.cudnn
    return cudnn.flags(cudnn.enabled, cudnn.benchmark, None, cudnn.deterministic, allow_tf32=False)


def choose_device(name: str | torch.device) -> torch.device:
    """The named device; ``"auto"`` is CUDA or MPS when present, and otherwise the CPU."""
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
    }
    if name == "auto":
        return torch.device(next((kind for kind, there in present.items() if there()), "cpu"))
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(f"unknown device {name!r}; use auto, cpu, cuda, cuda:N or mps") from None
    absent = device.type != "cpu" and not present.get(device.type, bool)()
    if absent or (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()):
        raise InputError(f"device {name} is not available here; use cpu or auto")
    return device
