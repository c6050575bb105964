"""Drawing from the model's own distribution, for reinforcement learning."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from drg.decoding.engine import search_batch
from drg.decoding.sampling import token_at
from drg.decoding.search import Rules, Search, Strategy
from drg.decoding.session import Predictor, Prompt
from drg.decoding.workspace import Workspace
from drg.settings import DecodeSettings


def draw_tokens(probabilities: Tensor) -> Tensor:
    """One token a row. Unlike `multinomial`, this takes one random number a row and never waits."""
    return token_at(probabilities, torch.rand_like(probabilities[:, :1]))


class _Ancestral(Strategy):
    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.log_probs = search.table(value=0)

    def choose(self, scores: Tensor) -> Tensor:
        rows, tokens = self.search.rows, draw_tokens(scores.detach().exp())
        gained = scores.gather(1, tokens[:, None])[:, 0].masked_fill(self.search.ended[rows], 0)
        self.log_probs.index_add_(0, rows, gained)
        return tokens


@cache
def _ancestral(count: int) -> type[_Ancestral]:
    class Ancestral(_Ancestral):
        @classmethod
        def width(cls, settings: DecodeSettings) -> int:
            return count

    return Ancestral


def draw(
    predictor: Predictor,
    prompts: Sequence[Prompt],
    rules: Rules,
    count: int,
    workspace: Workspace | None = None,
) -> tuple[list[list[int]], Tensor]:
    """`count` outputs for each prompt in turn, in one batch, and their log-probabilities.

    An output keeps its end marker, if it reached one.
    """
    order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
    ordered = [prompts[index] for index in order]
    strategy = search_batch(predictor, ordered, rules, _ancestral(count), workspace)
    branches = strategy.candidates()
    places = sorted(range(len(order)), key=order.__getitem__)
    outputs = [rules.closed(output) for place in places for output in branches[place]]
    return outputs, strategy.log_probs.view(-1, count)[places].flatten()
