"""The EM for the weights of a mixture whose components are known."""

from dataclasses import dataclass

import numpy as np

from surenet.scalar.samples import Array

# The EM stops once a step adds less than this to the log likelihood. Its last steps would only
# sharpen the prior into spikes that the samples do not ask for, and shrink every variance.
_TOLERANCE = 0.01


@dataclass(frozen=True)
class Weights:
    """The fitted weights (k,), and how the fit went."""

    values: Array
    #: The log likelihood less the degrees of freedom, which estimates that of new samples.
    score: float
    converged: bool
    iterations: int


def fit_weights(
    evidence: Array, counts: Array, imagined: Array, limit: int = 1000, start: Array | None = None
) -> Weights:
    """Raise sum_i counts[i] log(evidence[i] . w) + sum_k imagined[k] log w[k].

    `evidence` (n, k) is the density of each sample under each component, up to a factor for each
    sample. `imagined` (k,) are samples known to come from each component. `start` holds the
    weights of an earlier fit to the first components. Most of the weight starts there, and stays
    there where the samples cannot tell those components from the new ones.
    """
    total = counts.sum() + imagined.sum()
    weights = np.full(len(imagined), 1 / len(imagined))
    if start is not None:
        weights = 0.1 * weights + 0.9 * np.pad(start, (0, len(weights) - len(start)))
    objective, converged, iterations = -np.inf, False, 0
    while not converged and iterations < limit:
        density = evidence @ weights
        weights = (weights * (counts / density @ evidence) + imagined) / total + 1e-100
        previous, objective = objective, counts @ np.log(density) + imagined @ np.log(weights)
        converged, iterations = bool(objective - previous < _TOLERANCE), iterations + 1

    # Each step closes a share r of the gap along an eigenvector of the information, so t steps
    # have fitted 1 - (1 - r)^t of that degree of freedom.
    density = evidence @ weights
    shares = evidence * np.sqrt(weights) * (np.sqrt(counts / total) / density)[:, None]
    rates = np.clip(np.linalg.eigvalsh(shares.T @ shares), 0, 1)
    freedom = np.sum(1 - (1 - rates) ** iterations)
    return Weights(weights, float(counts @ np.log(density) - freedom), converged, iterations)
