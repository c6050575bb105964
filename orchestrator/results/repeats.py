"""Marking the token that a text repeats most."""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise

from drg.metrics import PRESETS


def mark_repeats(text: str, preset: str) -> str:
    """Put brackets around each use of the commonest scoring token, if it is repeated."""
    pieces = split_repeats(text, preset)
    return "".join(f"[{piece}]" if i % 2 else piece for i, piece in enumerate(pieces))


def split_repeats(text: str, preset: str) -> list[str]:
    """The text in pieces, every second one being a use of its most repeated scoring token."""
    counts = Counter(PRESETS[preset].tokenize(text))
    token, count = max(counts.items(), key=lambda item: item[1], default=("", 0))
    cuts = [
        word.start() + offset
        for word in (re.finditer(r"\S+", text) if count > 1 else ())
        for offset in _bounds(word[0], token, preset)
    ]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


@lru_cache(maxsize=1 << 16)
def _bounds(word: str, token: str, preset: str) -> tuple[int, ...]:
    """Where each use of `token` starts and ends. A word's tokens come in order, but normalised."""
    bounds: list[int] = []
    end = 0
    for each in PRESETS[preset].tokenize(word):
        if found := re.compile(re.escape(each), re.IGNORECASE).search(word, end):
            bounds += found.span() if each == token else ()
            end = found.end()
    return tuple(bounds)
