"""Muon (Jordan et al., 2024): momentum, made orthogonal, for the hidden layers' matrices.

Unlike torch's, this one batches equal shapes, can be held in a CUDA graph, and does not need
bfloat16 hardware.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from drg.hardware import dtype_of

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5


def hidden_matrices(model: nn.Module) -> list[Tensor]:
    """The weights of the linear layers, but for the output layer, which a network calls `head`.

    That layer and the embeddings learn row by row, which suits AdamW better.
    """
    heads = [
        m.get_output_embeddings() if isinstance(m, PreTrainedModel) else getattr(m, "head", None)
        for m in model.modules()
    ]
    layers = [module for module in model.modules() if isinstance(module, nn.Linear | Conv1D)]
    return [layer.weight for layer in layers if layer not in heads and layer.weight.requires_grad]


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Sequence[Tensor], lr: Tensor, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": same} for same in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})
        for matrix in matrices:
            self.state[matrix]["momentum"] = torch.zeros_like(matrix)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if not (matrices := [matrix for matrix in group["params"] if matrix.grad is not None]):
                continue
            gradients = [matrix.grad for matrix in matrices]
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
            # As large as AdamW's updates, so that one rate and one decay serve both.
            size = 0.2 * max(ahead.shape[1:]) ** 0.5
            updates = _orthogonal(ahead).to(ahead.dtype).mul_(size * group["lr"])
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(matrices, updates.unbind())


def _orthogonal(x: Tensor) -> Tensor:
    """Newton-Schulz iterations, which bring every singular value of each matrix near 1."""
    norms = x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = (x / norms).to(dtype_of("auto", x.device))
    wide = x.size(1) <= x.size(2)
    a, b, c = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT if wide else x.mT @ x
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, *((factor, x) if wide else (x, factor)), beta=a)
    return x
