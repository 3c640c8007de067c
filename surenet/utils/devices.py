"""Where and in what precision to compute, whatever global state the caller has set in torch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar, cast

import torch

from surenet.errors import InputError

F = TypeVar("F", bound=Callable)


@contextmanager
def plain_tensors() -> Iterator[None]:
    """Within this block or decorated function, new tensors are float32 on the CPU."""
    with ExitStack() as stack:
        # Both are set only where they differ: the dtype is shared by all threads, and a device
        # context slows every operation.
        if (dtype := torch.get_default_dtype()) != torch.float32:
            torch.set_default_dtype(torch.float32)
            stack.callback(torch.set_default_dtype, dtype)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def own_defaults() -> Iterator[None]:
    """``plain_tensors``, with gradients on and autocast off. Every entry point runs in this."""
    with plain_tensors(), torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        for kind in "cpu", "cuda", "mps":
            stack.callback(torch.set_autocast_enabled, kind, torch.is_autocast_enabled(kind))
            torch.set_autocast_enabled(kind, False)
        yield


def constant(function: F) -> F:
    """Cache a function's tensors, so that they do not depend on the state of its first caller."""
    return cast(F, cache(own_defaults()(function)))


def keep_freed_memory() -> None:
    """Have the allocator reuse maps of up to 31 MiB, where it would fetch fresh pages for each.

    glibc raises its threshold for going to the system to the largest block that it has seen freed.
    This block is never touched, so it costs nothing, there or elsewhere.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def quickest_precision(device: torch.device) -> torch.dtype:
    """The precision in which this machine's ``device`` convolves fastest."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if device.type == "cpu" and _has_bfloat16() else torch.float32


def _has_bfloat16() -> bool:
    """Whether the processor has the instructions, and oneDNN may use them.

    oneDNN also offers bfloat16 where it has to emulate them, which is slower than float32. Every
    processor with AMX has the AVX-512 ones too.
    """
    mkldnn = torch.backends.mkldnn
    allowed = mkldnn.is_available() and mkldnn.enabled
    return bool(
        allowed
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


@contextmanager
def computing_in(precision: torch.dtype, device: torch.device) -> Iterator[None]:
    """Convolutions in ``precision``.

    By default cuDNN rounds float32 to 10 bits, which would swamp the finite differences of SURE.
    """
    with ExitStack() as stack:
        if precision != torch.float32:
            stack.enter_context(torch.autocast(device.type, precision))
        elif device.type == "cuda":
            # Once a program has used fp32_precision, which torch 2.9 added, reading the older
            # allow_tf32 raises an error.
            cudnn = torch.backends.cudnn
            newer = hasattr(cudnn, "conv")
            owner = cudnn.conv if newer else cudnn  # type: ignore[attr-defined]
            name, full = ("fp32_precision", "ieee") if newer else ("allow_tf32", False)
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, full)
        yield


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
