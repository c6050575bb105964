"""Cross-entropy for a recurrent network, with scheduled sampling (Bengio et al., 2015)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drg.decoding.ancestral import draw_tokens
from drg.decoding.session import Prompt
from drg.decoding.workspace import round_up
from drg.hardware import upload
from drg.models.image.network import Network
from drg.models.image.unroll import unrolled
from drg.models.kernels import IGNORED, cross_entropy
from drg.training.stage import Batch, Sizes


def own_share(epoch: int) -> float:
    """How often the network reads its own draw in place of the true previous token."""
    return min(max(0.05 * ((epoch - 6) // 5), 0), 0.5)


class TeacherForcing:
    parts: tuple[str, ...] = ("ce",)
    capturable = True
    costs = np.array([1, 0.01, 10])

    def __init__(
        self,
        network: Network,
        maps: Callable[[Sequence[Prompt]], Tensor],
        prompts: Sequence[Prompt],
        targets: Sequence[list[int]],
        opening: int,
    ) -> None:
        self.network = network
        self.maps = maps
        self.prompts = prompts
        self.targets = targets
        self.opening = opening
        self.device = network.head.weight.device

    def __len__(self) -> int:
        return len(self.targets)

    def sizes(self, indices: Sequence[int], epoch: int) -> Sizes:
        """Steps, rows, and whether the network draws tokens."""
        longest = max(len(self.targets[index]) for index in indices)
        return np.array([longest, len(indices), own_share(epoch) > 0])

    def batch(self, indices: Sequence[int], epoch: int, sizes: Sizes | None = None) -> Batch:
        indices = sorted(indices, key=lambda index: -len(self.targets[index]))
        targets = [self.targets[index] for index in indices]
        steps, rows, sampling = map(int, self.sizes(indices, epoch) if sizes is None else sizes)
        live = _live_rows([*map(len, targets)]) if sizes is None else (rows,) * steps
        indices += indices[:1] * (rows - len(indices))  # rows of padding, without labels
        labels = np.full((steps, rows), IGNORED)
        for row, target in enumerate(targets):
            labels[: len(target), row] = target
        arrays: dict[str, Any] = {
            "maps": self.maps([self.prompts[index] for index in indices]),
            "tokens": np.vstack([np.full(rows, self.opening), labels[:-1].clip(0)]),
            "labels": np.concatenate(
                [step[:count] for step, count in zip(labels, live, strict=True)]
            ),
            "own": torch.rand(labels.shape) < own_share(epoch),
        }
        return Batch(upload(arrays, self.device), (live, bool(sampling)))

    def loss(self, batch: Batch) -> Tensor:
        tensors, (live, sampling) = batch.tensors, batch.layout
        network = unrolled(self.network)
        memory = network.encode(tensors["maps"])
        state = network.start(memory)
        truths = network.words(tensors["tokens"]).unbind()
        outputs: list[Tensor] = []
        for step, rows in enumerate(live):
            if rows < len(state[0]):
                memory, state = tuple(x[:rows] for x in memory), tuple(x[:rows] for x in state)
            word = truths[step][:rows]
            if sampling and outputs:
                with torch.no_grad():
                    drawn = draw_tokens(network.logits(outputs[-1][:rows]).softmax(1))
                word = torch.where(tensors["own"][step, :rows, None], network.words(drawn), word)
            hidden, state = network.step(word[:, None], memory, state)
            outputs.append(hidden[:, 0])
        loss = cross_entropy(network.logits(torch.cat(outputs)), tensors["labels"])
        return loss.expand(2)


def _live_rows(lengths: list[int]) -> tuple[int, ...]:
    """How many rows each step runs, rounded since every new shape costs the CPU a kernel."""
    rows = len(lengths)
    counts = (sum(length > step for length in lengths) for step in range(lengths[0]))
    return tuple(min(rows, round_up(count, -(-rows // 8))) for count in counts)
