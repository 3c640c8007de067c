"""The shrinkers, one for each method. Subclass ``Shrinker`` to train your own."""

from surenet.shrinkers.base import Shrinker, Subbands

__all__ = ["Shrinker", "Subbands"]
