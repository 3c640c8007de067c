"""Finding the noise model from the noisy pixels alone."""

from surenet.estimation.choice import Estimate, estimate

__all__ = ["Estimate", "estimate"]
