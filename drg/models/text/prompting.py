"""From samples to what a prompted model reads: its template, its examples, and the turns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from drg.data.samples import Sample
from drg.decoding.session import Prompt
from drg.models import tokenization
from drg.models.limits import Capacity, max_tokens
from drg.models.neighbours import Examples
from drg.models.template import Template
from drg.models.text.turns import Turns
from drg.models.vocabulary import Vocabulary

if TYPE_CHECKING:
    from drg.models.families import TextFamily

_SEAM = 4  # tokens that a text may gain where it is joined to its neighbours


def capacity_of(settings: TextFamily, config: Any, vocabulary: Vocabulary) -> Capacity:
    """What is left for a source and a target, beside a prompt's own words."""
    if settings.template is None:
        around = sum(map(len, vocabulary.frame(config.is_encoder_decoder)))
    else:
        around = Prompter(settings, config, vocabulary).overhead
    return Capacity.of(config, around + settings.regions)


class Prompter:
    """A source that is too long is cut, never the prompt's own words."""

    def __init__(
        self,
        settings: TextFamily,
        config: Any,
        vocabulary: Vocabulary,
        examples: Examples | None = None,
        turns: Turns | None = None,
    ) -> None:
        self.settings = settings
        self.vocabulary = vocabulary
        self.examples = examples
        self.template = Template(settings.template or "")
        self.turns = turns = turns or Turns.of(vocabulary, config.is_encoder_decoder)
        # The vocabulary's own reads markers as text.
        self._tokenizer = Tokenizer.from_str(vocabulary.backend.to_str())
        added = self._tokenizer.get_added_tokens_decoder()
        markers = {index: token.content for index, token in added.items() if token.special}
        self._markers = re.compile(f"(?={'|'.join(map(re.escape, markers.values()))})(.)")
        closing = (index for index in self._ids([turns.closing])[0] if index in markers)
        self.end = next(closing, vocabulary.end)

        blank = self.template.fill([""] * len(self.template.names))
        own, shot = self._ids([self.framed(blank), blank + turns.reply + turns.between])
        seams = _SEAM * len(self.template.names)
        self.overhead = len(own) + seams
        source, target = settings.limits
        most = self.overhead + source + settings.shots * (len(shot) + seams + source + target)
        self.room = max_tokens(config) - (0 if config.is_encoder_decoder else target + 1)
        self.room -= settings.regions
        self.longest = min(most, self.room)
        self._stops_at_a_line = not (settings.tuned or turns.closing or config.is_encoder_decoder)

    def prompts(self, samples: Sequence[Sample]) -> tuple[list[Prompt], int]:
        """Also how many lost a part of their source, or examples that did not fit."""
        requests, cut = self.requests(samples)
        shots = self._shots(samples)
        prompts: list[Prompt] = [()] * len(samples)
        waiting = list(range(len(samples)))
        while waiting:
            texts = [self.framed("".join(shots[i]) + requests[i]) for i in waiting]
            for index, ids in zip(waiting, self._ids(texts), strict=True):
                prompts[index] = ids
            waiting = [i for i in waiting if shots[i] and len(prompts[i]) > self.longest]
            for index in waiting:
                del shots[index][0]
            cut.update(waiting)
        return prompts, len(cut)

    def requests(self, samples: Sequence[Sample]) -> tuple[list[str], set[int]]:
        """The template filled in for each sample, and the places of those that were cut."""
        blank, reads = [""] * len(self.template.names), self.settings.reads
        values = [self.template.values(sample) if reads.text else blank for sample in samples]
        lengths = iter(self.vocabulary.lengths([text for texts in values for text in texts]))
        cut, limit = set(), self.settings.limits.source
        for index, texts in enumerate(values):
            if sum(counts := [next(lengths) for _ in texts]) > limit:
                share = _fair_share(counts, limit)
                values[index] = [self._start(text, share) for text in texts]
                cut.add(index)
        return [self._as_text(self.template.fill(texts)) for texts in values], cut

    def framed(self, text: str) -> str:
        return self.turns.opening + text + self.turns.cue

    def targets(self, samples: Sequence[Sample]) -> tuple[list[list[int]], int]:
        """A cue may leave the space after it to the answer, which ends with the turn's marker."""
        texts = [" " * self._is_spaced + sample.target for sample in samples]
        targets, cut = self.vocabulary.encode_up_to(texts, self.settings.limits.target)
        return [[*target, self.end] for target in targets], cut

    @cached_property
    def ends(self) -> tuple[int, ...]:
        """A base model that was never tuned would go on to write the next example."""
        ends = [self.end, self.vocabulary.end]
        if self._stops_at_a_line:
            tokens = self._tokenizer.decode_batch([[i] for i in range(len(self.vocabulary))])
            ends += [index for index, token in enumerate(tokens) if "\n" in token]
        return tuple(dict.fromkeys(ends))

    @cached_property
    def _is_spaced(self) -> bool:
        # Some tokenizers put a space before every text by themselves.
        one, two = self._ids(["a", "a a"])
        return self.turns.reply == self.turns.cue + " " and one + one != two

    def _shots(self, samples: Sequence[Sample]) -> list[list[str]]:
        """Each sample's examples, written out, with the nearest last."""
        if self.examples is None:
            return [[] for _ in samples]
        nearest = self.examples.nearest(samples, self.settings.shots)
        shown = list(dict.fromkeys(example for some in nearest for example in some))
        limit, (_, reply, between, *_) = self.settings.limits.target, self.turns
        written = {
            example: request + reply + self._as_text(self._start(example.target, limit)) + between
            for example, request in zip(shown, self.requests(shown)[0], strict=True)
        }
        return [[written[example] for example in reversed(some)] for some in nearest]

    def _start(self, text: str, tokens: int) -> str:
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        return text if len(offsets) <= tokens else text[: offsets[tokens][0]]

    def _as_text(self, text: str) -> str:
        """A report that spells out a marker must not end its turn, so a space breaks it up."""
        return self._markers.sub(r"\1 ", text)

    def _ids(self, texts: Sequence[str]) -> list[Prompt]:
        return list(map(tuple, tokenization.encode(self._tokenizer, texts, markers=True)))


def _fair_share(lengths: Sequence[int], limit: int) -> int:
    """The length to cut the longest texts to, so that all fit the limit together."""
    waiting = sorted(lengths, reverse=True)
    while len(waiting) > 1 and waiting[-1] * len(waiting) <= limit:
        limit -= waiting.pop()
    return limit // len(waiting)
