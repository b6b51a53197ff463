"""The Muon optimiser (Jordan et al., 2024). torch's version rejects convolution weights, and is slow on most CPUs."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from scanmend.inference.training.precision import has_bfloat16

_MOMENTUM = 0.93
_ADAM_UPDATE_RMS = 0.2
"""Typical root mean square of an Adam update. Matching it lets both optimisers share one learning rate."""
_NEWTON_SCHULZ_STEPS = 5
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
"""Coefficients of the Newton-Schulz polynomial. It is steep at 0, so small singular values converge quickly."""


class Muon(torch.optim.Optimizer):
    """Updates each weight matrix along its orthogonalised Nesterov momentum. Convolution kernels are flattened."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        by_shape = defaultdict(list)  # weights of equal shape are updated as a batch, to launch fewer GPU kernels
        for weight in weights:
            by_shape[weight.shape].append(weight)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": 0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the weights from their gradients. `closure` is ignored."""
        for group in self.param_groups:
            weights = group["params"]
            gradients = torch.stack([torch.zeros_like(w) if w.grad is None else w.grad for w in weights]).flatten(2)
            state = self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            state["momentum"].lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalise(gradients.lerp_(state["momentum"], _MOMENTUM))
            updates *= -group["lr"] * _ADAM_UPDATE_RMS * max(updates.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates.reshape(-1, *weights[0].shape), strict=True):
                torch.add(update, weight, alpha=1 - group["lr"] * group["weight_decay"], out=weight)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Return N x R x C `matrices` with the same singular vectors, and all singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    if has_bfloat16(x.device):
        x = x.bfloat16()
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
    return x.float()
