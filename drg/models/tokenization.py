"""Learning and extending tokenizers. Importing this loads neither torch nor transformers."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from drg.data.samples import Sample

MARKERS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
_CHUNK = 4096  # texts; an encoding is far larger than its ids
_PRIVATE_USE = 0xF0000  # the first of 65,534 code points that mean nothing


def texts_of(samples: Iterable[Sample], *, sources: bool = True) -> list[str]:
    """What a vocabulary must cover."""
    return [text for s in samples for text in ((s.source, s.target) if sources else (s.target,))]


def learn(texts: Sequence[str], size: int) -> Tokenizer:
    """Whole tokens for desensitised integers; else byte-level BPE, which loses no word."""
    markers = list(MARKERS.values())
    if all("".join(text.split()).isdigit() for text in texts):
        tokenizer = Tokenizer(models.WordLevel(unk_token=MARKERS["unk_token"]))
        # Markers are words of this vocabulary, which no text may reach.
        tokenizer.normalizer = normalizers.Replace("[", "(")
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        trainer: Any = trainers.WordLevelTrainer(
            vocab_size=2**31, special_tokens=markers, show_progress=False
        )
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=2,
            special_tokens=markers,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def encode(
    tokenizer: Tokenizer, texts: Sequence[str], *, markers: bool = False
) -> Iterator[list[int]]:
    """Each text's ids. Unless `markers` are wanted, a text that spells one out is only text."""
    tokenizer.encode_special_tokens = not markers
    for first in range(0, len(texts), _CHUNK):
        chunk = list(texts[first : first + _CHUNK])
        for encoding in tokenizer.encode_batch_fast(chunk, add_special_tokens=False):
            yield encoding.ids


def lengths(tokenizer: Tokenizer, texts: Sequence[str]) -> list[int]:
    distinct = list(dict.fromkeys(texts))
    length = dict(zip(distinct, map(len, encode(tokenizer, distinct)), strict=True))
    return [length[text] for text in texts]


def with_characters(tokenizer: Tokenizer, texts: Iterable[str]) -> tuple[Tokenizer, list[str]]:
    """A tokenizer that keeps every character of the texts, and those that the given one loses.

    Known tokens keep their ids. transformers' `add_tokens` would not do: it ends a word at each
    new token, so that "µm" comes back as "µ m".
    """
    words = sorted({word for text in texts for word in text.split()})
    spec = json.loads(tokenizer.to_str())
    model = spec["model"]
    by_word = model["type"] == "WordLevel"  # its smallest unit is the word
    rewritten = [c for c in _characters(words) if not by_word and _is_rewritten(tokenizer, c)]
    if rewritten:
        spec["normalizer"] = _sparing(spec["normalizer"], rewritten)
        tokenizer = Tokenizer.from_str(json.dumps(spec))
    unknown = model.get("unk_id", tokenizer.token_to_id(model.get("unk_token") or ""))

    def failing(probes: list[str]) -> list[str]:
        pairs = zip(probes, encode(tokenizer, probes), strict=True)
        return [probe for probe, ids in pairs if unknown in ids]

    lacking = failing(words)
    units = {_normalised(tokenizer, word) for word in lacking}
    if not by_word:
        # Alone and inside a word, which some tokenizers spell with different tokens.
        lacking = [probe[0] for probe in failing([f"{c} {c * 3}" for c in _characters(lacking)])]
        units = {part for c in lacking for part in _normalised(tokenizer, c)}
    if lacking:
        _append(spec, units)
        tokenizer = Tokenizer.from_str(json.dumps(spec))
    return tokenizer, sorted({*rewritten, *lacking})


def _characters(words: Iterable[str]) -> list[str]:
    return sorted(filter(str.isprintable, set().union(*words)))


def _normalised(tokenizer: Tokenizer, text: str) -> str:
    normalizer = tokenizer.normalizer
    return str(normalizer.normalize_str(text) if normalizer else text).strip(" ▁")


def _is_rewritten(tokenizer: Tokenizer, character: str) -> bool:
    """As T5 turns "²" into "2". Lower-casing is meant, and BERT lets no stand-in through."""
    stand_in = chr(_PRIVATE_USE)
    kept = _normalised(tokenizer, character) in (character, character.lower(), "")
    return not kept and _normalised(tokenizer, stand_in) == stand_in


def _sparing(normalizer: dict[str, Any], characters: Sequence[str]) -> dict[str, Any]:
    """The normalizer, with these characters swapped for stand-ins while it runs."""

    def swap(old: str, new: str) -> dict[str, Any]:
        return {"type": "Replace", "pattern": {"String": old}, "content": new}

    pairs = [(c, chr(_PRIVATE_USE + number)) for number, c in enumerate(characters)]
    hide, restore = [swap(a, b) for a, b in pairs], [swap(b, a) for a, b in pairs]
    return {"type": "Sequence", "normalizers": [*hide, normalizer, *restore]}


def _append(spec: dict[str, Any], units: Iterable[str]) -> None:
    model = spec["model"]
    vocabulary = model["vocab"]
    prefixes = {"", model.get("continuing_subword_prefix") or ""}
    suffixes = {"", model.get("end_of_word_suffix") or ""}
    # Tokens that were added before follow the model's own, and must keep their places.
    earlier = sorted(spec["added_tokens"], key=lambda token: token["id"])
    tokens = [token["content"] for token in earlier]
    tokens += sorted(a + unit + b for unit in units for a in prefixes for b in suffixes)
    known = dict(vocabulary)
    new = [token for token in tokens if token not in known]
    if model["type"] == "Unigram":
        rarest = min(known.values())
        vocabulary += [[token, rarest] for token in new]
    else:
        first = max(known.values()) + 1
        vocabulary.update({token: first + number for number, token in enumerate(new)})
