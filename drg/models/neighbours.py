"""Finding the training samples whose sources are most like a text."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from drg.data.samples import Sample
from drg.data.splitting import normalised
from drg.errors import InputError
from drg.metrics import tokenize

_CELLS = 2**24  # similarities in memory at once


def similarities(asked: Any, known: Any) -> Iterator[NDArray[np.float32]]:
    """The products of `asked` [n, size] and `known` [size, m], some rows at a time."""
    from sklearn.utils.extmath import safe_sparse_dot

    rows = max(1, _CELLS // known.shape[1])
    for first in range(0, asked.shape[0], rows):
        yield safe_sparse_dot(asked[first : first + rows], known, dense_output=True)


class SourceIndex:
    """Cosines of TF-IDF vectors, over words and pairs of words."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self._vectorizer = TfidfVectorizer(
            tokenizer=tokenize, token_pattern=None, ngram_range=(1, 2), dtype=np.float32
        )
        self._known = self._vectorizer.fit_transform(sample.source for sample in samples).T.tocsr()

    def similarities(self, samples: Sequence[Sample]) -> Iterator[NDArray[np.float32]]:
        return similarities(self._vectorizer.transform(s.source for s in samples), self._known)


class Examples:
    """The training pairs that a model is shown. Of a patient's id they keep only a hash."""

    FILE = "examples.json"

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples

    @classmethod
    def of(cls, train: Sequence[Sample]) -> Self:
        return cls([replace(sample, id="", group=_patient(sample), images=()) for sample in train])

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            rows = json.loads((folder / cls.FILE).read_bytes())
            return cls(
                [
                    Sample("", source, target, group, columns=tuple(map(tuple, named)))
                    for source, target, group, named in rows
                ]
            )
        except (OSError, ValueError, TypeError):
            raise InputError(f"{folder} is not a whole checkpoint: restore {cls.FILE}") from None

    def save(self, folder: Path) -> None:
        rows = [(s.source, s.target, s.group, s.columns) for s in self.samples]
        (folder / self.FILE).write_text(json.dumps(rows), encoding="utf-8")

    def nearest(self, samples: Sequence[Sample], count: int) -> list[list[Sample]]:
        """For each sample, the nearest first. None has its source, or is of its patient."""
        if not samples:
            return []
        found = []
        rows = (row for block in self._index.similarities(samples) for row in block)
        for sample, row in zip(samples, rows, strict=True):
            for key in _keys(sample, _patient(sample)):
                row[self._sharing.get(key, [])] = -1
            least = max(0, np.partition(row, -min(count, len(row)))[-min(count, len(row))])
            (close,) = (row >= least).nonzero()
            ranked = close[(-row[close]).argsort(kind="stable")[:count]]
            found.append([self.samples[index] for index in ranked])
        return found

    @cached_property
    def _index(self) -> SourceIndex:
        return SourceIndex(self.samples)

    @cached_property
    def _sharing(self) -> dict[tuple[str, str], list[int]]:
        sharing: dict[tuple[str, str], list[int]] = {}
        for index, sample in enumerate(self.samples):
            for key in _keys(sample, sample.group):
                sharing.setdefault(key, []).append(index)
        return sharing


def _patient(sample: Sample) -> str | None:
    return sample.group and hashlib.sha256(sample.group.encode()).hexdigest()[:16]


def _keys(sample: Sample, patient: str | None) -> list[tuple[str, str]]:
    return [("source", normalised(sample.source)), *([("patient", patient)] if patient else [])]
