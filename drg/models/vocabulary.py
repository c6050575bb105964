"""Text to token ids and back, with the markers that frame a sample."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from drg.errors import InputError
from drg.models import tokenization
from drg.pretrained import loading, source_options

# Stands between source and target when a tokenizer has only an end-of-text marker.
_CUE = "\n\nImpression:\n"


class Vocabulary:
    """A sample is `opening source cue target end`."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.backend: Tokenizer = tokenizer.backend_tokenizer
        self.backend.no_padding()
        self.backend.no_truncation()
        self.opening: int = tokenizer.cls_token_id
        self.end: int = tokenizer.sep_token_id
        self.cue = [self.end]
        if self.opening is None or self.end is None:
            self.end = tokenizer.eos_token_id
            self.opening = self.end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
            self.cue = self.encode([_CUE])[0]
        if self.end is None:
            raise InputError(f"the tokenizer of {tokenizer.name_or_path} has no end-of-text token")
        self.padding: int | None = tokenizer.pad_token_id
        stand_ins = (tokenizer.mask_token_id, tokenizer.unk_token_id, self.end)
        self.mask: int = next(token for token in stand_ins if token is not None)

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Self:
        backend = tokenization.learn(texts, size)
        return cls(PreTrainedTokenizerFast(tokenizer_object=backend, **tokenization.MARKERS))

    @classmethod
    def load(cls, name: str | Path, revision: str | None = None) -> Self:
        with loading(name):
            tokenizer = AutoTokenizer.from_pretrained(name, **source_options(name, revision))
        # transformers builds an all but empty tokenizer for a folder that has none.
        if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{name} has no tokenizer; save one with it, as tokenizer.json")
        return cls(tokenizer)

    def covering(self, texts: Sequence[str]) -> Self:
        """This vocabulary, with any characters of the texts that it lacks."""
        backend, added = tokenization.with_characters(self.backend, texts)
        if not added:
            return self
        # The generic class, since a model's own would rebuild the stock tokenizer on loading.
        kept = self.tokenizer.special_tokens_map | {"chat_template": self.tokenizer.chat_template}
        return type(self)(PreTrainedTokenizerFast(tokenizer_object=backend, **kept))

    def frame(self, encoder: bool) -> tuple[list[int], list[int]]:
        """What a model reads before and after a source. T5's encoder has no opening marker."""
        if not encoder:
            return [self.opening], self.cue
        before = [] if self.opening == self.end else [self.opening]
        return before, self.cue if self.cue == [self.end] else [*self.cue, self.end]

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.backend.to_str() == other.backend.to_str()

    def __len__(self) -> int:
        return self.backend.get_vocab_size()

    def banned(self, outputs: int) -> tuple[int, ...]:
        """Which of a model's outputs are not text: markers but the closing one, and spare rows."""
        added = self.backend.get_added_tokens_decoder()
        markers = [index for index, token in added.items() if token.special and index != self.end]
        return tuple(i for i in [*markers, *range(len(self), outputs)] if i < outputs)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return list(tokenization.encode(self.backend, texts))

    def lengths(self, texts: Sequence[str]) -> list[int]:
        return tokenization.lengths(self.backend, texts)

    def encode_up_to(self, texts: Sequence[str], limit: int) -> tuple[list[list[int]], int]:
        """Each text's first `limit` ids, and how many texts were cut."""
        encoded = self.encode(texts)
        cut = [ids for ids in encoded if len(ids) > limit]
        for ids in cut:
            del ids[limit:]
        return encoded, len(cut)

    def decode(self, sequences: list[list[int]]) -> list[str]:
        return [text.strip() for text in self.backend.decode_batch(sequences)]
