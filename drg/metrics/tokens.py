"""The tokens that every metric sees."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}"
_TOKEN = (
    rf"(?V1)[{_CJK}]"
    rf"|(?:[[\p{{L}}\p{{M}}\p{{N}}]--[{_CJK}]]|(?<=\d)\.(?=\d))+"
    r"|[^\s\p{Cc}\p{Cf}]"
)
_R2GEN_PUNCTUATION = str.maketrans("", "", ".,?;*!%^&_+():<=>@[]{}\"'/\\")
_UNKNOWN = "<unk>"


def tokenize(text: str) -> list[str]:
    """Lowercase words and numbers, single Chinese or Japanese characters, and single signs."""
    tokens: list[str] = []
    for word in text.split():
        tokens += _split_word(word)
    return tokens


@lru_cache(maxsize=1 << 16)  # reports reuse a few thousand words
def _split_word(word: str) -> tuple[str, ...]:
    import regex

    return tuple(regex.findall(_TOKEN, unicodedata.normalize("NFKC", word).lower()))


def tokenize_r2gen(text: str) -> list[str]:
    """R2Gen's cleaning, quirks included: published scores depend on them."""
    text = re.sub(r"\s+", " ", text)
    if not text.strip():
        return []
    text = re.sub(r"\.+", ".", text).replace("1. ", "")
    for lead in (". ", " "):
        for number in "2345":
            text = text.replace(f"{lead}{number}. ", ". ")
    sentences = text.strip().lower().split(". ")
    return " ".join(f"{sentence.translate(_R2GEN_PUNCTUATION)} ." for sentence in sentences).split()


def tokenize_rouge(text: str) -> list[str]:
    """rouge-score's tokens: runs of a to z and digits, without punctuation."""
    from rouge_score import tokenize as rouge

    return list(rouge.tokenize(text, None))


def tokenize_rouge_stemmed(text: str) -> list[str]:
    return list(map(_porter_stem, tokenize_rouge(text)))


@lru_cache(maxsize=1 << 16)
def _porter_stem(token: str) -> str:
    from rouge_score.tokenizers import DefaultTokenizer  # nltk is slow to import

    return "".join(DefaultTokenizer(use_stemmer=True).tokenize(token))


def cut_like_r2gen(
    references: Iterable[list[str]], train: Iterable[list[str]], min_count: int, max_tokens: int
) -> list[list[str]]:
    """References as R2Gen scores them: cut short, with words rare in training unknown."""
    counts = Counter(chain.from_iterable(train))
    return [
        [token if counts[token] >= min_count else _UNKNOWN for token in tokens[:max_tokens]]
        for tokens in references
    ]


def restore_unknown(tokens: list[str]) -> list[str]:
    """Give back the brackets that cleaning takes from an R2Gen model's `<unk>`."""
    return [_UNKNOWN if token == "unk" else token for token in tokens]
