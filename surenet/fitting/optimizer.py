"""Muon for the hidden convolutions and Adam for the rest, as one optimiser."""

from collections import defaultdict

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_ADAM_SHARE = 0.25  # Adam's rate beside Muon's, in a model that has both.


class Optimizer:
    """Muon steps along the nearest orthogonal matrix to each convolution's momentum.

    torch's own Muon takes 2-D weights only, one at a time. Here convolutions of one shape go
    together, and the iteration runs on their small Gram matrices, which is several times cheaper.

    References:
        Jordan et al., "Muon: an optimizer for hidden layers in neural networks", 2024.
    """

    def __init__(
        self, model: nn.Module, weight_decay: float = 0.0, adam_momentum: float = 0.9
    ) -> None:
        self.weight_decay = weight_decay
        self.groups: dict[str, list[Tensor]] = defaultdict(list)
        others = []
        for parameter in model.parameters():
            if not parameter.requires_grad:
                continue
            if is_hidden_convolution(parameter):
                self.groups["x".join(map(str, parameter.shape))].append(parameter)
            else:
                others.append(parameter)
        self.momenta = {
            name: torch.stack([torch.zeros_like(_rows(weight)) for weight in group])
            for name, group in self.groups.items()
        }
        self.adam = torch.optim.Adam([{"params": others}], betas=(adam_momentum, 0.99), fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move along the gradients, then clear them."""
        self.adam.param_groups[0]["lr"] = rate * (_ADAM_SHARE if self.groups else 1)
        self.adam.step()
        self.adam.zero_grad()
        for name, group in self.groups.items():
            gradients = torch.stack(
                [_rows(torch.zeros_like(w) if w.grad is None else w.grad) for w in group]
            )
            momenta = self.momenta[name].lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalised(gradients.lerp_(momenta, _MOMENTUM))
            for weight, update in zip(group, updates, strict=True):
                if weight.grad is None:  # A layer that this batch did not use.
                    continue
                stored = weight.permute(0, 2, 3, 1)
                stored.mul_(1 - rate * self.weight_decay).sub_(
                    update.view(stored.shape), alpha=rate
                )
                weight.grad = None

    def state_tensors(self) -> dict[str, Tensor]:
        tensors = {f"muon.{name}": momenta for name, momenta in self.momenta.items()}
        for index, state in self.adam.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{key}": value for key, value in state.items()}
        return tensors

    def load_state_tensors(self, tensors: dict[str, Tensor]) -> None:
        saved = self.adam.state_dict()
        parameters = self.adam.param_groups[0]["params"]
        for name, value in tensors.items():
            kind, index, *key = name.split(".")
            if kind == "muon":
                self.momenta[index].copy_(value)
            else:
                # The fused step pairs elements by their place in memory, so layouts must agree.
                like = parameters[int(index)]
                laid_out = value if key == ["step"] else torch.empty_like(like).copy_(value)
                saved["state"].setdefault(int(index), {})[key[0]] = laid_out
        self.adam.load_state_dict(saved)


def is_hidden_convolution(weight: Tensor) -> bool:
    return weight.ndim == 4 and min(weight.shape[:2]) >= 16


def _rows(weight: Tensor) -> Tensor:
    return weight.detach().permute(0, 2, 3, 1).flatten(1)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps ``X <- (a + b G + c G^2) X``, where ``G = X X^T``."""
    a, b, c = 3.4445, -4.775, 2.0315
    gram = matrices @ matrices.mT
    size = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + torch.finfo(gram.dtype).tiny
    gram = gram / size
    identity = torch.eye(gram.shape[1], device=gram.device)
    product = identity * size.rsqrt()
    for remaining in reversed(range(5)):
        factor = torch.baddbmm(a * identity + b * gram, gram, gram, alpha=c)
        product = factor @ product
        if remaining:
            gram = factor @ gram @ factor
    return product @ matrices
