"""Making a retrieved report name the findings that are predicted, and no others."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from drg.metrics.labeller.rules import ABSENT, LABELS, label_all

NO_FINDING = LABELS.index("No Finding")

_BETWEEN = re.compile(r"(?<=[.!?])(?<!\b\d\.)(?<!\bvs\.)\s+|(?<=[a-z]\.)(?=[A-Z])")
_PER_LABEL = 64  # sentences that are kept to name a finding
_LUNGS = ("Lung Opacity", "Lung Lesion", "Edema", "Consolidation", "Pneumonia", "Atelectasis")
# What a sentence without findings rules out, though it does not name it.
_IMPLIED = {
    r"\bclear\b|\bno .*(airspace|air space|infiltrat)": _LUNGS,
    r"cardio.?mediastin": ("Cardiomegaly",),
    r"\b(bon[ey]s?|osseous|skeletal)\b": ("Fracture",),
    r"\bno (acute|active) (cardiop|pulm|dis|find|abn|proc)|\bnormal (chest|exam)": LABELS[:-2],
}


class Sentence(NamedTuple):
    text: str
    names: frozenset[int]  # the labels that it calls present or uncertain
    denies: frozenset[int]
    is_normal: bool  # it names no disease, not even one that has no label


def split(report: str) -> list[str]:
    return _BETWEEN.split(report)


@lru_cache(maxsize=1 << 16)
def read(text: str) -> Sentence:
    (labels,) = label_all([text])
    names = frozenset(np.flatnonzero(np.abs(labels[:NO_FINDING]) == 1).tolist())
    denies, is_normal = set(np.flatnonzero(labels == ABSENT).tolist()), labels[NO_FINDING] == 1
    for pattern, implied in _IMPLIED.items():
        if re.search(pattern, text, re.IGNORECASE):
            denies.update(map(LABELS.index, implied))
    return Sentence(text, names, frozenset(denies - names), bool(is_normal))


def naming_sentences(reports: Iterable[str]) -> list[str]:
    """For each label, the commonest and then the shortest whole sentences that name it."""
    counts = Counter(text for report in reports for text in split(report) if text.endswith("."))
    ranked = [read(text) for text in sorted(counts, key=lambda text: (-counts[text], len(text)))]
    by_label = ([s.text for s in ranked if label in s.names] for label in range(NO_FINDING))
    return list(dict.fromkeys(text for texts in by_label for text in texts[:_PER_LABEL]))


def edit(report: str, added: Sequence[Sentence], allowed: frozenset[int]) -> list[Sentence]:
    """The report without the findings that are not allowed, and with those of `added`.

    A new sentence takes the place of those that it contradicts, or else goes last.
    """
    sentences = [one for one in map(read, split(report)) if one.names <= allowed]
    for new in added:
        if new.names <= named(sentences):
            continue
        clash = [bool(new.names & old.denies or old.names & new.denies) for old in sentences]
        place = clash.index(True) if any(clash) else len(sentences)
        sentences = [old for old, drop in zip(sentences, clash, strict=True) if not drop]
        sentences.insert(place, new)
    return sentences


def named(sentences: Sequence[Sentence]) -> frozenset[int]:
    return frozenset().union(*(sentence.names for sentence in sentences))
