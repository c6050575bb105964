"""Edits to a step's scores, which every decoder then chooses from."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from drg.decoding.search import Search
from drg.errors import InputError


def penalise_trigrams(scores: Tensor, tokens: Tensor, count: Tensor, penalty: float) -> None:
    """Lower each token's score by `penalty` for every earlier use of the trigram it would end.

    The outputs are the first `count` [1] of `tokens`.
    """
    if tokens.size(1) > 2:
        places = torch.arange(tokens.size(1), device=tokens.device)
        before, last = tokens.index_select(1, (count + places[:2] - 2).clamp_(min=0)).split(1, 1)
        same = (tokens[:, :-2] == before) & (tokens[:, 1:-1] == last) & (places[2:] < count)
        scores.scatter_add_(1, tokens[:, 2:].clamp(min=0), same.to(scores.dtype) * -penalty)


def process(search: Search, scores: Tensor) -> None:
    """Apply the processors to unfinished outputs, one length at a time, so that none is padded."""
    outputs = search.tokens[search.rows, : search.reach - 1].tolist()
    rows = zip(search.sample.tolist(), search.ended[search.rows].tolist(), outputs, strict=True)
    by_length: dict[int, dict[int, list[int]]] = defaultdict(dict)
    for place, (sample, ended, output) in enumerate(rows):
        if not ended:
            lead = search.session.leads[sample]
            by_length[len(lead)][place] = [*lead, *output]
    for group in by_length.values():
        ids = torch.tensor(list(group.values()), device=scores.device)
        edited = scores[list(group)]
        for processor in search.rules.processors:
            shape, edited = edited.shape, processor(ids, edited)
            name = getattr(processor, "__name__", type(processor).__name__)
            if not isinstance(edited, Tensor) or edited.shape != shape:
                found = list(edited.shape) if isinstance(edited, Tensor) else type(edited).__name__
                problem = f"must return scores of the shape that it is given, {list(shape)}"
                raise InputError(f"{name} {problem}, and not {found}")
            if not edited.amax(1).isfinite().all():
                raise InputError(f"{name} must leave a row some token, and no NaN or +inf")
        scores[list(group)] = edited.to(scores.dtype)
    # A processor cannot bring back what is not text.
    scores[:, list(search.rules.banned)] = -math.inf
