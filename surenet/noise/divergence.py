"""The one way in which a denoiser's divergence is probed.

Stein's lemma turns the covariance of Gaussian noise with an estimate ``f(y)`` into
``trace(S J)``, for the noise's covariance ``S`` and the Jacobian ``J = df/dy``. For a draw ``b`` of
the noise, ``b (J b)`` has that trace as its mean, and ``J b`` takes one more pass through ``f``.

References:
    Ramani, Blu and Unser, "Monte-Carlo SURE", IEEE Trans. Image Processing 17, 2008.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

STEP = 0.04
"""In noise deviations: small beside a shrinker's bends, large beside rounding on a high offset."""


def response(function: Callable[[Any], Tensor], noisy: Any, value: Tensor, probe: Tensor) -> Tensor:
    """``J b = (f(y + h b) - f(y)) / h``, shaped like ``value``, which is ``f(y)``.

    ``noisy`` is a tensor or a ``Frame``, and ``probe`` is of the size of its noise.
    """
    return (function(noisy + STEP * probe) - value) / STEP
