"""The best few tokens of each row."""

import numpy as np
import torch
from torch import Tensor

from drg import graphs

FEW = 8


def _in_numpy(scores: Tensor) -> bool:
    """numpy's argmax is vectorised, and on the CPU torch's argmax and topk are not."""
    return scores.is_cpu and not graphs.static(scores.device)


def best(scores: Tensor) -> Tensor:
    return torch.from_numpy(scores.numpy().argmax(1)) if _in_numpy(scores) else scores.argmax(1)


def top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k highest scores of each row and their tokens, best first."""
    k = min(k, scores.size(1))
    if k > FEW or not _in_numpy(scores):
        values, tokens = scores.topk(k)
        return values, tokens
    array = scores.numpy()
    rows = np.arange(len(array))
    found = np.empty((k, len(array)), np.int64)
    held = np.empty((k, len(array)), array.dtype)
    for rank in range(k):
        array.argmax(1, out=found[rank])
        held[rank] = array[rows, found[rank]]
        array[rows, found[rank]] = -np.inf
    # Worst first, since a row that ran out of tokens names one of them twice.
    for rank in reversed(range(k)):
        array[rows, found[rank]] = held[rank]
    return torch.from_numpy(held.T.copy()), torch.from_numpy(found.T.copy())
