"""The one descent loop, of ``mlp``, ``adapt`` and ``train``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from surenet.fitting.optimizer import Optimizer


def descend(
    risk: nn.Module,
    optimizer: Optimizer,
    draw: Callable[[int], Any],
    *,
    steps: int,
    rate: float,
    start: int = 0,
) -> Iterator[Tensor]:
    """Take the steps from ``start`` to ``steps``, and yield the loss after each.

    Args:
        risk: Maps a batch to a loss for each item.
        draw: Gives the batch for a step's number, which has a method ``to(device)``.
        rate: The highest learning rate.
    """
    device = next(risk.parameters()).device
    for step in range(start, steps):
        with torch.enable_grad():
            loss = risk(draw(step).to(device)).mean()
            loss.backward()
        optimizer.step(rate * _rate_factor(step, steps))
        yield loss.detach()


@contextmanager
def own_randomness(device: torch.device) -> Iterator[Callable[[int], None]]:
    """Gives a function that seeds what dropout draws from. The caller's generators are put back."""
    gpus = [device.index or 0] if device.type == "cuda" else []

    def seed(value: int) -> None:
        # torch.manual_seed would reseed every other GPU too.
        for generator in torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus):
            generator.manual_seed(value)

    with torch.random.fork_rng(devices=gpus):
        yield seed


def _rate_factor(step: int, steps: int) -> float:
    """A short warm-up, a plateau, and a linear fall to zero over the last four fifths."""
    warm_up = min(50, steps // 10) + 1
    return min((step + 1) / warm_up, 1.0, (1 - step / steps) / 0.8)
