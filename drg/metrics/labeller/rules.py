"""From a report's sentences to its labels, with negation and uncertainty."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

import numpy as np

from drg.metrics.labeller import phrases
from drg.metrics.ngrams import Floats

# In CheXbert's order.
LABELS = (*phrases.STRUCTURES, *phrases.MENTIONS, "No Finding")
PRESENT, ABSENT, UNCERTAIN = 1.0, 0.0, -1.0

# Of several mentions, the strongest decides.
_STRENGTH = {ABSENT: 0, UNCERTAIN: 1, PRESENT: 2}
_SENTENCE_END = re.compile(r"(?<!\bvs)[.;!?](?!\d)|\n\s*\n")
_ASIDE = re.compile(r",| with | and the ")
_WORD = re.compile(r"[a-z]+|,")


def label_all(reports: Iterable[str]) -> Floats:
    """[reports, 14]: 1 present, 0 absent, −1 uncertain, NaN not mentioned."""
    return np.array(list(map(cache(_label), reports))).reshape(-1, len(LABELS))


def _label(report: str) -> list[float]:
    found: dict[str, float] = {}
    for sentence in _SENTENCE_END.split(report.lower()):
        for name, state in _mentions(sentence.strip()):
            found[name] = max(state, found.get(name, state), key=_STRENGTH.__getitem__)
    # As in CheXpert, a device is no disease. An empty report says nothing at all.
    diseases = (state for name, state in found.items() if name != "Support Devices")
    normal = bool(report.strip()) and not any(diseases)
    return [*(found.get(name, math.nan) for name in LABELS[:-1]), PRESENT if normal else math.nan]


@lru_cache(maxsize=1 << 16)  # reports share most of their sentences
def _mentions(sentence: str) -> tuple[tuple[str, float], ...]:
    stems = " ".join(map(_stem, _WORD.findall(sentence)))
    for misleading in (phrases.FALSE_NEGATIONS, phrases.LOOK_ALIKES):
        stems = _pattern(misleading).sub("_", stems)
    stems = _pattern(phrases.GRANULOMA).sub("granuloma", stems)
    parts = _pattern(phrases.CLAUSE_ENDS).split(stems)
    clauses = (_pattern(phrases.HYPOTHETICAL).split(part)[0].strip() for part in parts)
    return tuple(found for clause in clauses for found in (*_findings(clause), *_sizes(clause)))


def _findings(clause: str) -> Iterator[tuple[str, float]]:
    for name, phrase in (*phrases.MENTIONS.items(), ("Other", phrases.OTHER)):
        for match in _pattern(phrase).finditer(clause):
            yield name, _state(clause[: match.start()], clause[match.end() :])


def _state(before: str, after: str) -> float:
    # "Is no longer seen" denies what precedes it, and nothing that follows.
    for end in (phrases.SCOPE_ENDS, phrases.NEGATION_AFTER):
        before = _pattern(end).split(before)[-1]
    if _has(phrases.NEGATION_BEFORE, before):
        return ABSENT
    after = _pattern(phrases.SCOPE_ENDS).split(after)[0].strip()
    if _has(phrases.UNCERTAINTY_BEFORE, before) or _has(phrases.UNCERTAINTY_AFTER, after):
        return UNCERTAIN
    return ABSENT if _has(phrases.NEGATION_AFTER, after) else PRESENT


def _sizes(clause: str) -> Iterator[tuple[str, float]]:
    clause = _pattern(phrases.NOT_STRUCTURES).sub("_", clause)
    for name, phrase in phrases.STRUCTURES.items():
        for match in _pattern(phrase).finditer(clause):
            if (state := _size(clause, match)) is not None:
                yield name, state


def _size(clause: str, structure: re.Match[str]) -> float | None:
    """By the nearest word about size. One beyond a comma or a "with" is further."""

    def distance(word: re.Match[str]) -> tuple[int, int]:
        first, last = sorted([word.start(), structure.start()])
        return len(_ASIDE.findall(clause, first, last)), last - first

    kinds = (phrases.BORDERLINE, phrases.LARGE, phrases.NORMAL, phrases.UNCHANGED)
    words = [(kind, word) for kind in kinds for word in _pattern(kind).finditer(clause)]
    if not words:
        return None
    kind, word = min(
        words, key=lambda w: (distance(w[1])[0], w[0] == phrases.UNCHANGED, distance(w[1])[1])
    )
    if kind == phrases.LARGE:
        return _state(clause[: word.start()], clause[word.end() :])
    # As in CheXpert, what is only called stable may have been large.
    return ABSENT if kind == phrases.NORMAL else UNCERTAIN


def _has(phrase: str, text: str) -> bool:
    return _pattern(phrase).search(text) is not None


@cache
def _pattern(phrase: str) -> re.Pattern[str]:
    stems = re.sub(r"(?<![\\\w])[a-z]{3,}", lambda word: _stem(word[0]), phrase)
    stems = re.sub(r"\((?!\?)", "(?:", stems).replace("~", r"(?:\S+ ){0,6}?")
    return re.compile(rf"(?<!\S)(?:{stems})(?!\S)")


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    from nltk.stem.snowball import EnglishStemmer  # slow to import

    return str(EnglishStemmer().stem(word))
