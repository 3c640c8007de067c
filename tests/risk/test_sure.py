"""SURE against the true error and the brute-force Jacobian."""

import pytest
import torch

import surenet
from surenet import noise as models
from surenet.shrinkers.methods import make_shrinker
from surenet.transforms.borders import local_mean

RAMP = torch.linspace(0.2, 1, 24, dtype=torch.float64)
CASES = {
    "gaussian": (models.Gaussian(3), 20),
    "poisson, a tenth of a count": (models.Poisson(), 0.15),
    "poisson, one count": (models.Poisson(), 1.5),
    "poisson, many counts": (models.Poisson(2), 200),
    "poisson-gaussian": (models.PoissonGaussian(2, -1, 1.5), 6),
    "variance map": (models.VarianceMap(16 * RAMP[:, None] ** 2), 20),
    "correlated": (models.Correlated(3, width=1, white=0.1, rows=0.2), 20),
    "camera": (models.CorrelatedPoissonGaussian(0.2, read=1, opponent=(2, 1, 1)), 60),
    "per channel": (models.parse("gaussian:sigma=2+poisson:gain=0.5+correlated:sigma=2"), 30),
}


def smoother(y):
    mean = local_mean(y, 2)
    return mean + (y - mean) * (1 - torch.exp(-((y - mean) ** 2) / (4 + 4 * mean.abs())))


@pytest.mark.parametrize("case", CASES)
def test_the_mean_of_sure_is_the_true_error(case):
    noise, peak = CASES[case]
    clean = (peak * RAMP * (1 - 0.5 * (RAMP[:, None] > 0.6))).expand(1500, 3, 24, 24)
    noisy = noise.sample(clean, torch.Generator().manual_seed(0))
    true = (smoother(noisy) - clean).square().mean((1, 2, 3))
    gap = surenet.sure(smoother, noisy, noise, seed=1) - true
    error = gap.std() / len(gap) ** 0.5
    assert error < 0.08 * true.mean()  # Otherwise the next line would prove little.
    assert gap.mean().abs() < 3 * error


def jacobian_trace(function, batch):
    jacobian = torch.autograd.functional.jacobian(function, batch, vectorize=False)
    return jacobian.reshape(batch.numel(), -1).trace()


@pytest.mark.parametrize(
    "transform", [("dwt", "haar"), ("dwt", "db3"), ("swt", "haar"), ("swt", "db2")]
)
@pytest.mark.parametrize("shape", [(1, 7, 10), (3, 4, 5), (2, 19)])
def test_the_exact_divergence_is_the_trace_of_the_jacobian(transform, shape):
    channels = 3 if shape[0] == 3 else 1
    shrinker = make_shrinker("bump", *transform, 2, len(shape) - 1, channels, context=False)
    model, noise = surenet.Denoiser(shrinker).double(), models.Gaussian(0.7)
    batch = torch.randn(1, *shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    expected = jacobian_trace(lambda x: model(x, noise), batch)
    torch.testing.assert_close(model.divergence(batch, noise)[0], expected)


def test_the_probed_divergence_is_the_trace_of_the_jacobian():
    torch.manual_seed(0)
    module = torch.nn.Sequential(
        torch.nn.Conv2d(1, 4, 3, padding=1), torch.nn.Tanh(), torch.nn.Conv2d(4, 1, 1)
    )
    batch = torch.randn(1, 1, 6, 6)
    expected = (module(batch) - batch).square().mean() - 1 + 2 * jacobian_trace(module, batch) / 36
    risks = surenet.sure(module, batch.expand(20_000, -1, -1, -1), 1.0, seed=0)
    assert abs(risks.mean() - expected) < 3 * risks.std() / len(risks) ** 0.5


@pytest.mark.parametrize("context", [False, True])
def test_the_gradient_of_sure_matches_finite_differences(context):
    model = surenet.Denoiser(make_shrinker("bump", levels=2, context=context)).double()
    batch = 2 * torch.randn(
        2, 1, 9, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )
    weights = model.shrinker.weights
    (gradient,) = torch.autograd.grad(surenet.sure(model, batch, 1.0, seed=0).sum(), weights)
    risks = []
    with torch.no_grad():
        for step in 1e-3, -2e-3:
            weights += step * gradient
            risks.append(surenet.sure(model, batch, 1.0, seed=0).sum())
    slope = (risks[0] - risks[1]) / 2e-3
    assert slope.item() == pytest.approx(gradient.square().sum().item(), rel=1e-5)
