"""Noise models. Pass one as ``noise=``; ``str`` and ``parse`` give and read its text form."""

from surenet.noise.base import Noise
from surenet.noise.correlated import Correlated, CorrelatedPoissonGaussian
from surenet.noise.gaussian import Gaussian, VarianceMap
from surenet.noise.parsing import parse
from surenet.noise.per_channel import PerChannel
from surenet.noise.poisson import Poisson, PoissonGaussian
from surenet.noise.rician import Rician
from surenet.noise.speckle import Speckle

__all__ = [
    "Correlated",
    "CorrelatedPoissonGaussian",
    "Gaussian",
    "Noise",
    "PerChannel",
    "Poisson",
    "PoissonGaussian",
    "Rician",
    "Speckle",
    "VarianceMap",
    "parse",
]
