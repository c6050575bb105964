"""CLpCE as an ordinary transformers training loop: padded batches, SDPA and fused AdamW."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from drg.losses.contrastive import simcse


class PaddedLoop:
    def __init__(
        self, lm: Any, opening: int, beta: float, dtype: torch.dtype, *, compiled: bool = False
    ) -> None:
        self.lm = copy.deepcopy(lm).train()
        self.opening = opening
        self.beta = beta
        self.dtype = dtype
        self.body = (
            torch.compile(self.lm.base_model, dynamic=True) if compiled else self.lm.base_model
        )
        self.optimizer = torch.optim.AdamW(self.lm.parameters(), lr=5e-4, fused=True)

    def _pad(self, rows: Sequence[Sequence[int]], value: int) -> Tensor:
        padded = pad_sequence([torch.tensor(row) for row in rows], True, value)
        return padded.to(self.lm.device, non_blocking=True)

    def _hidden(self, tokens: Tensor) -> Tensor:
        # Padding on the right needs no mask, which lets SDPA use its fastest kernel.
        hidden: Tensor = self.body(tokens.clamp(min=0), use_cache=False).last_hidden_state
        return hidden

    def loss(self, prompts: Sequence[Sequence[int]], targets: Sequence[list[int]]) -> Tensor:
        pairs = list(zip(prompts, targets, strict=True))
        tokens = self._pad([[*prompt, *target[:-1]] for prompt, target in pairs], -1)
        labels = self._pad([[-100] * (len(prompt) - 1) + target for prompt, target in pairs], -100)
        views = 2 * [[self.opening, *target] for target in targets[: len(targets) // 2]]
        padded, kinds = self._pad(views, -1), self._pad([list(map(views.index, views))], 0)[0]
        with torch.autocast(tokens.device.type, self.dtype, self.dtype != torch.float32):
            logits = self.lm.lm_head(self._hidden(tokens))
            ce = functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
            hidden = self._hidden(padded)
        real = (padded >= 0)[..., None]
        cl = simcse((hidden.float() * real).sum(1) / real.sum(1), kinds)
        return (1 - self.beta) * ce + self.beta * cl

    def step(self, prompts: Sequence[Sequence[int]], targets: Sequence[list[int]]) -> None:
        self.loss(prompts, targets).backward()
        torch.nn.utils.clip_grad_norm_(self.lm.parameters(), 1.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
