"""The table of methods."""

from typing import Any

from surenet.errors import InputError
from surenet.shrinkers.base import Shrinker
from surenet.shrinkers.bump import Bump
from surenet.shrinkers.mlp import Mlp
from surenet.shrinkers.net import Net
from surenet.shrinkers.soft import Soft
from surenet.shrinkers.tabulated import PriorFree, SparseEm
from surenet.transforms import make_transform

METHODS: dict[str, type[Shrinker]] = {
    shrinker.method: shrinker for shrinker in (Soft, PriorFree, SparseEm, Bump, Mlp, Net)
}

_WIDEST_MARGIN = 512  # Every subband holds the border, so a fit's memory grows with its square.


def make_shrinker(
    method: str,
    transform: str | None = None,
    wavelet: str | None = None,
    levels: int | None = None,
    ndim: int = 2,
    channels: int = 1,
    **options: Any,
) -> Shrinker:
    """An unfitted shrinker. What is not given gets the default that suits the method."""
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; use one of auto, {', '.join(METHODS)}")
    shrinker = METHODS[method]
    wavelet = wavelet or shrinker._wavelet
    levels = levels or len(options.get("widths", ())) or None
    kind = shrinker.default_transform if transform is None else transform
    made = make_transform(kind, wavelet, levels, ndim)
    if ndim > 1 and made.margin > _WIDEST_MARGIN:
        raise InputError(
            f"{made.levels} stationary levels of {made.wavelet} need a border of {made.margin} "
            f"pixels, over the {_WIDEST_MARGIN} allowed; use fewer levels, or transform 'dwt'"
        )
    return shrinker(made, channels, **options)
