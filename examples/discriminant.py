"""Diagonal discriminant analysis with far more features than cases.

The classifier's weights are the standardised differences between the class means. Most are pure
noise, which the sparse EM removes. Run: python examples/discriminant.py
"""

import numpy as np

from surenet import scalar


def simulate(rng: np.random.Generator, effects: np.ndarray, cases: int) -> np.ndarray:
    """Two classes of shape (2, cases, features), whose features have unequal scales."""
    noise = rng.standard_normal((2, cases, len(effects)))
    return (noise + np.array([0, 1])[:, None, None] * effects) * np.geomspace(1, 10, len(effects))


def error_rates(seed: int = 0) -> dict[str, float]:
    """The test error with the raw weights, and with each kind of shrinkage."""
    rng = np.random.default_rng(seed)
    effects = np.r_[np.full(20, 0.8), np.zeros(4980)]
    train, test = simulate(rng, effects, 40), simulate(rng, effects, 500)

    means = train.mean(axis=1)
    deviation = np.sqrt(train.var(axis=1, ddof=1).mean(axis=0))
    raw = (means[1] - means[0]) / deviation
    # The deviation of a t statistic with this many degrees of freedom, in the weights' units.
    cases = train.shape[1]
    freedom = 2 * cases - 2
    sigma = np.sqrt(2 / cases * freedom / (freedom - 2))

    weights = {"raw": raw}
    for variant in ("guarded", "published", "normal", "laplace", "no-mixing"):
        weights[variant] = scalar.fit_sparse_em(raw, sigma, variant)(raw)
    features = (test - means.mean(axis=0)) / deviation
    labels = np.array([[False], [True]])
    return {name: float(np.mean((features @ w > 0) != labels)) for name, w in weights.items()}


if __name__ == "__main__":
    for name, rate in error_rates().items():
        print(f"{name:10} {rate:6.1%} misclassified")
