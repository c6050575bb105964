"""Consensus: of the outputs of a grid's other trials, the one that agrees best with the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import field
from itertools import islice, product
from typing import TYPE_CHECKING

import numpy as np

from drg.decoding.decoder import Decoder
from drg.decoding.strategy import Strategy
from drg.metrics import Cider, tokenize
from drg.metrics.ngrams import Floats
from drg.metrics.utility import CIDER, Utility
from drg.registry import Value, setting

if TYPE_CHECKING:
    from drg.decoding.search import Search

_SAMPLES = 256  # whose pairs are scored at once


class Consensus(Decoder, name="consensus"):
    needs = ()

    utility: str = setting(CIDER, off=True)
    scorer: Utility | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "scorer", Utility.of(self, "utility", self.scorer))

    def identity(self) -> dict[str, Value]:
        return super().identity() | {
            "revision": self.scorer.metric.revision if self.scorer else None
        }

    def unused(self) -> dict[str, str]:
        return super().unused() | dict.fromkeys(Decoder.keys(), "consensus writes no tokens")

    def strategy(self, search: Search) -> Strategy:
        raise self.error("decoder", "consensus picks among a grid's trials, so it needs a sweep")

    def agreed(self, votes: Sequence[Sequence[str]], train: Sequence[str]) -> list[str]:
        """Each sample's best vote, and of equals the first. CIDEr weighs words by `train`."""
        utility, chosen = self.scorer or _cider(train), []
        for first in range(0, len(votes), _SAMPLES):
            tallies = list(map(Counter, votes[first : first + _SAMPLES]))
            pairs = [pair for tally in tallies for pair in product(tally, repeat=2)]
            scores = iter(utility(*zip(*pairs, strict=True)))
            for tally in tallies:
                table = np.array(list(islice(scores, len(tally) ** 2))).reshape(len(tally), -1)
                # A vote is no evidence for itself.
                merit = table @ list(tally.values()) - table.diagonal()
                chosen.append(list(tally)[merit.round(9).argmax()])
        return chosen


def _cider(train: Sequence[str]) -> Callable[[Sequence[str], Sequence[str]], Floats]:
    ids: dict[str, int] = {}

    def encode(texts: Sequence[str]) -> list[list[int]]:
        known = {
            t: [ids.setdefault(word, len(ids)) for word in tokenize(t)]
            for t in dict.fromkeys(texts)
        }
        return [known[text] for text in texts]

    cider = Cider(encode(train))
    return lambda hypotheses, references: cider.score(encode(hypotheses), encode(references))
