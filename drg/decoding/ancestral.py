"""Drawing from the model's own distribution, for reinforcement learning."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from drg.decoding.decoder import Decoder
from drg.decoding.engine import search_batch
from drg.decoding.sampling import token_at
from drg.decoding.search import Rules, Search
from drg.decoding.session import Predictor, Prompt
from drg.decoding.strategy import Strategy
from drg.decoding.workspace import Workspace


def draw_tokens(probabilities: Tensor) -> Tensor:
    """One token a row. Unlike `multinomial`, this takes one random number a row and never waits."""
    return token_at(probabilities, torch.rand_like(probabilities[:, :1]))


class _Ancestral(Strategy):
    normalised = True

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.log_probs = search.table(value=0)

    def choose(self, scores: Tensor) -> Tensor:
        rows, tokens = self.search.rows, draw_tokens(scores.detach().exp())
        gained = scores.gather(1, tokens[:, None])[:, 0].masked_fill(self.search.ended[rows], 0)
        self.log_probs.index_add_(0, rows, gained)
        return tokens


class _Draws(Decoder):
    count: int = 1

    @property
    def width(self) -> int:
        return self.count

    def strategy(self, search: Search) -> Strategy:
        return _Ancestral(search)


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
    drawing = replace(rules, decoder=_Draws.take(rules.decoder.in_effect() | {"count": count}))
    strategy = search_batch(predictor, ordered, drawing, workspace)
    assert isinstance(strategy, _Ancestral)
    branches = strategy.candidates()
    places = sorted(range(len(order)), key=order.__getitem__)
    outputs = [rules.closed(output) for place in places for output in branches[place]]
    return outputs, strategy.log_probs.view(-1, count)[places].flatten()
