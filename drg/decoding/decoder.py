"""What a decoder is: a grid's `decode` section, and the rule that it writes by."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from drg.decoding.strategy import Strategy
from drg.errors import InputError
from drg.registry import PRECISIONS, Choice, setting

if TYPE_CHECKING:
    from torch import Tensor

    from drg.decoding.search import Processor, Rules, Search


class Decoder(Choice):
    """Writes the likeliest token. A decoder of your own overrides `edit`, `pick` or both."""

    kind = "decoder"
    home = "drg.decoding"
    section = "decode"
    default = "gs"
    needs: ClassVar[tuple[str, ...]] = ("gpu",)
    version = 1  # raising this one gives every decoder's trials new ids
    # Whether users are shown the candidates that were not chosen.
    shows_candidates: ClassVar[bool] = False

    trigram_penalty: float = setting(0.0, off=True, at_least=0)
    min_new_tokens: int = setting(0, off=True, at_least=0)
    max_new_tokens: int | None = setting(None, off=True, at_least=1, at_most=100_000)
    precision: str = setting("auto", choices=PRECISIONS)

    def edit(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """Change the log-probabilities [n, vocabulary] that follow token ids [n, length]."""
        return scores

    def processors(self, tokenizer: Any) -> list[Processor]:
        """The edits of each step, in order. Any transformers `LogitsProcessor` is one."""
        return [] if type(self).edit is Decoder.edit else [self.edit]

    def pick(self, candidates: list[str], source: str) -> int:
        """The index of the output to keep, in place of the decoder's own choice."""
        return 0

    @property
    def picks(self) -> bool:
        return type(self).pick is not Decoder.pick

    def picked(self, candidates: list[str], source: str) -> str:
        index = self.pick(list(candidates), source)
        if index not in range(len(candidates)):
            count = len(candidates)
            raise InputError(f"{self.name} must pick the index of one of its {count} candidates")
        return candidates[int(index)]

    @property
    def width(self) -> int:
        """The most branches that a sample can have."""
        return 1

    @property
    def probes(self) -> int:
        """How many tokens a row has the model try, before it keeps one."""
        return 0

    def strategy(self, search: Search) -> Strategy:
        return Strategy(search)

    def best(self, found: list[list[list[int]]], rules: Rules) -> list[int]:
        """For each sample's candidates, as token ids, the one to keep."""
        return [0] * len(found)


class NoDecoder(Decoder):
    """Stands for the `decode` section of a model that writes whole reports. No grid names it."""

    name = "direct"

    def unused(self) -> dict[str, str]:
        return dict.fromkeys(self.section_keys(), "the model writes whole reports, with no decoder")

    def in_effect(self) -> dict[str, Any]:
        return {self.kind: self.name}
