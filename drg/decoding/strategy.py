"""How a decoder extends the rows of one batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from drg.decoding.lazy import ranking

if TYPE_CHECKING:
    from torch import Tensor

    from drg.decoding.search import Search


class Strategy:
    """One decoder at work on one batch.

    On a GPU, `hidden` and `choose` are captured in a CUDA graph, under the rules of `drg.graphs`.
    """

    # Without this, `choose` gets logits in place of log-probabilities, which saves a softmax.
    normalised: ClassVar[bool] = False

    def __init__(self, search: Search) -> None:
        self.search = search
        self.decoder = search.rules.decoder

    def hidden(self) -> Tensor:
        """The rows' last hidden states, at any step but the first."""
        search, before = self.search, self.search.step - 1
        latest = search.tokens[search.rows, before][:, None].clamp_(min=0)
        return search.session.extend(search.paths(before), latest)[:, 0]

    def choose(self, scores: Tensor) -> Tensor:
        """The next token of each row, given scores [rows, vocabulary]."""
        return ranking.best(scores)

    def goes_on(self, step: int) -> bool:
        """Between steps: leave out the rows that are done, and say whether any is not."""
        return self.search.narrow(~self.search.ended)

    def candidates(self) -> list[list[list[int]]]:
        """At the end: each sample's outputs."""
        return self.search.branches()

    def unsettled(self) -> list[int]:
        """At the end: the samples to decode again, since static steps were not enough for them."""
        return []
