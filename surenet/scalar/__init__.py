"""Empirical Bayes on plain samples: estimators of x from y that need no prior.

Each `fit_` function returns a callable estimator. SciPy is imported only when it is first needed.
"""

from surenet.scalar.additive import (
    Additive,
    AdditivePoisson,
    Cauchy,
    CompoundPoisson,
    Gaussian,
    Laplacian,
    Uniform,
)
from surenet.scalar.bumps import fit_bumps
from surenet.scalar.continuous import (
    ContinuousExponential,
    ContinuousInverseExponential,
    GaussianScaleMixture,
    LaplacianScaleMixture,
)
from surenet.scalar.discrete import (
    Discrete,
    DiscreteExponential,
    DiscreteInverseExponential,
    Poisson,
)
from surenet.scalar.linear import fit_linear
from surenet.scalar.prior_free import fit_prior_free
from surenet.scalar.process import Process
from surenet.scalar.sized import fit_proportions, fit_rates
from surenet.scalar.soft_threshold import fit_soft_threshold
from surenet.scalar.sparse_em import fit_sparse_em
from surenet.scalar.vector import VectorGaussian

__all__ = [
    "Additive",
    "AdditivePoisson",
    "Cauchy",
    "CompoundPoisson",
    "ContinuousExponential",
    "ContinuousInverseExponential",
    "Discrete",
    "DiscreteExponential",
    "DiscreteInverseExponential",
    "Gaussian",
    "GaussianScaleMixture",
    "Laplacian",
    "LaplacianScaleMixture",
    "Poisson",
    "Process",
    "Uniform",
    "VectorGaussian",
    "fit_bumps",
    "fit_linear",
    "fit_prior_free",
    "fit_proportions",
    "fit_rates",
    "fit_soft_threshold",
    "fit_sparse_em",
]
