"""``keep_flux``: putting back what was removed at the scale of an aperture and above."""

import math

from torch import Tensor

from surenet.transforms.gaussian import twiced

WIDEST = 100
"""The largest radius, in pixels."""
# A plain blur spills a wide source out of the aperture, and full twicing draws 8% too much of a
# point into it. With these, a Gaussian source of any width is off by under 4%, even if the model
# removed all of it.
_WIDTH, _SHARE = 1 / 3.5, 0.75


def with_flux(noisy: Tensor, estimate: Tensor, radius: float) -> Tensor:
    """``f + (1.75 G - 0.75 G G)(y - f)``, for a Gaussian ``G`` of deviation ``radius / 3.5``.

    Any least-squares estimate dims what is faint, and by how much depends on what else the image
    holds. This filter is linear, so a sum over an aperture no longer depends on the model.
    """
    removed = (noisy - estimate).nan_to_num(0, 0, 0)
    # What came back unchanged, as gaps and padding do, stays so.
    return estimate + twiced(removed, radius * _WIDTH, _SHARE) * (removed != 0)


def reach_of(radius: float) -> int:
    return 2 * math.ceil(2.5 * radius * _WIDTH)
