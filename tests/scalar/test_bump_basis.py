import subprocess
import sys

import pytest
import torch

from surenet.scalar.bump_basis import blend_windows, bump_windows


def random(*shape):
    return torch.rand(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("count", [1, 2, 7])
def test_windows_are_the_cosine_lobes_and_sum_to_one(count):
    position = torch.cat([random(200) * (count + 3) - 2, torch.arange(count)])
    distance = position.clamp(0, count - 1)[:, None] - torch.arange(count)
    lobes = torch.cos(distance * torch.pi / 2) ** 2 * (distance.abs() < 1)
    torch.testing.assert_close(bump_windows(position, count), lobes)
    torch.testing.assert_close(lobes.sum(-1), torch.ones_like(position))


def test_blending_equals_the_weighted_sum():
    position, weights = random(2, 3, 40) * 7 - 1, random(5)
    expected = (bump_windows(position, 5) * weights).sum(-1)
    torch.testing.assert_close(blend_windows(position, weights), expected)


def test_blending_is_differentiable_in_both_arguments():
    inputs = ((random(2, 6) * 6 - 1).requires_grad_(), random(5).requires_grad_())
    assert torch.autograd.gradcheck(blend_windows, inputs)
    assert torch.autograd.gradgradcheck(blend_windows, inputs)


def test_nan_passes_through():
    assert blend_windows(torch.tensor([torch.nan]), torch.ones(3)).isnan().all()


def test_import_leaves_scipy_out():
    code = "import sys, surenet.scalar.bump_basis; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
