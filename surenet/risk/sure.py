"""Stein's unbiased risk estimate (SURE) of any function."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from surenet.errors import InputError
from surenet.estimation.local import localised
from surenet.noise import Noise
from surenet.noise.base import Function
from surenet.noise.gaussian import as_noise
from surenet.utils.devices import plain_tensors
from surenet.utils.seeds import seeded


@plain_tensors()
def sure(
    function: Function,
    batch: Tensor,
    noise: Noise | float | Tensor,
    *,
    probes: int = 1,
    seed: int | None = None,
) -> Tensor:
    """Estimate the mean squared error of ``function(batch)`` from the noisy batch alone.

    ``mean((f(y) - y)^2 - variance + 2 cov(noise, f(y)))``, where under white Gaussian noise the
    covariances sum to ``sigma^2`` times the divergence of ``f``. The result is differentiable.

    Args:
        function: Maps (batch, channel, *space) to the same shape, each item on its own. A surenet
            model may be given as it is. If it has a method ``divergence(batch, noise)`` that
            returns each item's exact divergence, that is used; otherwise random probes are.
        batch: Noisy images, (batch, channel, *space).
        noise: Their noise, or the deviation of white Gaussian noise: a number, one for each
            channel, or a tensor that broadcasts against the batch and may have gradients.
        probes: How many probes to average.
        seed: Fixes the probes. By default they come from torch's global generator.

    Returns:
        One risk for each item, (batch,), in the squared units of the input.

    References:
        Stein, "Estimation of the mean of a multivariate normal distribution", 1981.
    """
    if not isinstance(batch, Tensor) or batch.ndim < 3 or not batch.is_floating_point():
        raise InputError("batch must be a floating-point tensor of shape (batch, channel, *space)")
    if probes < 1:
        raise InputError(f"probes must be at least 1, not {probes}")
    model, apply = as_noise(noise, batch), function
    if hasattr(function, "takes_noise"):
        # A surenet model removes a camera's pattern, so its error is judged without it.
        batch, model = localised(batch, model)
        apply = _WithNoise(function, model)
    estimate = apply(batch)
    generator = None if seed is None else seeded(seed)
    risks = [pixel_risks(apply, batch, estimate, model, generator) for _ in range(probes)]
    return torch.stack(risks).mean(0).flatten(1).mean(1)


@dataclass(frozen=True)
class _WithNoise:
    """A surenet model as a function of the batch alone."""

    model: Any
    noise: Noise

    def __call__(self, batch: Tensor) -> Tensor:
        return self.model(batch, self.noise)

    def divergence(self, batch: Tensor, noise: Noise) -> Tensor | None:
        return self.model.divergence(batch, noise)


def pixel_risks(
    function: Function,
    noisy: Tensor,
    estimate: Tensor,
    noise: Noise,
    generator: torch.Generator | None,
) -> Tensor:
    """Each pixel's term in ``sure``, from one probe. ``estimate`` is ``function(noisy)``."""
    covariance = noise.covariance(function, noisy, estimate, generator)
    return (estimate - noisy).square() - noise.squared_error(noisy, estimate) + 2 * covariance
