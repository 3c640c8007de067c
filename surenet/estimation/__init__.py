"""Finding the noise model from the noisy pixels alone."""

from surenet.estimation.choice import estimate
from surenet.estimation.physical import Estimate

__all__ = ["Estimate", "estimate"]
