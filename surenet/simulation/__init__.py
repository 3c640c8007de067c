"""Scenes and the noises that real pictures have, for training and for benchmarks.

``simulate(pictures, {"white": 3, "speckle": 1}, 192, Dice(seed), grey=0.5)`` gives a ``Pair``: a
noisy and a quieter exposure of one scene. ``scenes`` cuts the scene from ``pictures``, or has
``specimens`` draw it, and ``NOISES`` names the kinds of noise.
"""

from surenet.simulation.noises import NOISES, WHITE
from surenet.simulation.pairs import QUIET, Pair, simulate
from surenet.simulation.tools import Dice

__all__ = ["NOISES", "QUIET", "WHITE", "Dice", "Pair", "simulate"]
