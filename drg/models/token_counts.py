"""A data set's lengths in a model's tokens. They are remembered, so a rerun tokenises nothing."""

import hashlib
import json
from contextlib import suppress
from typing import NamedTuple

import tokenizers

from drg.cache import cache_folder
from drg.data import Dataset
from drg.models import tokenization
from drg.models.families import Family, ImageFamily, TextFamily, Transformer
from drg.models.limits import Capacity

# Raise it when the same data and model would give other counts.
_VERSION = 3


class TokenCounts(NamedTuple):
    sources: dict[str, list[int]]  # lengths, by split
    targets: list[int]  # lengths, in training
    added: int  # characters that a pretrained vocabulary lacked
    size: int  # of the vocabulary
    capacity: Capacity


def vocabulary_key(settings: Family) -> tuple[object, ...]:
    """Pinned settings with equal keys have the same counts."""
    if isinstance(settings, Transformer | ImageFamily):
        return settings.vocab_size, settings.reads.text
    assert isinstance(settings, TextFamily)
    prompt = settings.reads.text, settings.template, settings.regions
    return settings.weights, settings.revision, settings.learns_characters, *prompt


def count_tokens(settings: Family, data: Dataset) -> TokenCounts:
    key = json.dumps([tokenizers.__version__, vocabulary_key(settings), data.digests])
    path = cache_folder() / f"token-counts-v{_VERSION}" / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError, ValueError):
        sources, targets, added, size, capacity = json.loads(path.read_bytes())
        return TokenCounts(sources, targets, added, size, Capacity(*capacity))
    counts = _count(settings, data)
    with suppress(OSError):  # a home may be read-only
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(json.dumps(counts), encoding="utf-8")
    return counts


def _count(settings: Family, data: Dataset) -> TokenCounts:
    texts = tokenization.texts_of(data.train, sources=settings.reads.text)
    capacity, added = Capacity(), list[str]()
    if isinstance(settings, Transformer | ImageFamily):
        tokenizer = tokenization.learn(texts, settings.vocab_size)
    else:
        assert isinstance(settings, TextFamily)
        # These load torch, which takes seconds.
        from drg.models.text.prompting import capacity_of
        from drg.models.vocabulary import Vocabulary
        from drg.pretrained import load_config

        config = load_config(str(settings.weights), settings.revision)
        vocabulary = Vocabulary.load(str(settings.weights), settings.revision)
        tokenizer, added = tokenization.with_characters(vocabulary.backend, texts)
        tokenizer = tokenizer if settings.learns_characters else vocabulary.backend
        capacity = capacity_of(settings, config, vocabulary)
    splits = {"train": data.train, **data.splits} if settings.reads.text else {}
    sources = {
        name: tokenization.lengths(tokenizer, [sample.source for sample in split])
        for name, split in splits.items()
    }
    targets = tokenization.lengths(tokenizer, [sample.target for sample in data.train])
    return TokenCounts(sources, targets, len(added), tokenizer.get_vocab_size(), capacity)
