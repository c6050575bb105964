"""The BLEU that a text can expect against a reference that is known only by its likely n-grams.

BLEU counts a match for the k-th occurrence of an n-gram if the reference has it k times. So a
text's expected matches are a sum of probabilities, one for each such occurrence, and no text has
to be compared with any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from drg.metrics.base import Corpus
from drg.metrics.bleu import Bleu
from drg.metrics.ngrams import ORDERS, Floats, Hashes, Indices, Ngrams, find
from drg.metrics.tokens import tokenize

_SMOOTHING = 0.1  # added to the matches and the total of each order


def _occurrences(texts: Sequence[str]) -> tuple[Ngrams, Hashes, NDArray[np.integer]]:
    """The texts' n-grams, and a key and a slot for every single occurrence."""
    ngrams = Corpus(list(texts), list(map(tokenize, texts))).ngrams
    count = ngrams.count
    earlier = np.arange(count.sum()) - np.repeat(count.cumsum() - count, count)
    return ngrams, ngrams.gram.repeat(count) + earlier.astype(np.uint64), ngrams.slot.repeat(count)


def commonest_keys(texts: Sequence[str], limit: int) -> Hashes:
    """Those of the occurrences that the most texts have, sorted."""
    keys, counts = np.unique(_occurrences(texts)[1], return_counts=True)
    return np.sort(keys[np.argsort(-counts, kind="stable")[:limit]])


@dataclass(frozen=True)
class Wordings:
    """Texts, as the keys that they have."""

    by_order: sparse.csr_array  # [texts × orders, keys]
    totals: Indices  # [texts, orders]

    @classmethod
    def of(cls, texts: Sequence[str], keys: Hashes) -> Self:
        ngrams, own, slots = _occurrences(texts)
        found, columns = find(keys, own)
        cells = np.ones(len(found), np.float32), (slots[found], columns)
        return cls(sparse.csr_array(cells, (len(texts) * ORDERS, len(keys))), ngrams.totals)

    @property
    def lengths(self) -> Indices:
        return self.totals[:, 0]

    @property
    def keys(self) -> sparse.csr_array:
        """[texts, keys]"""
        by_order = self.by_order
        cells = by_order.data, by_order.indices, by_order.indptr[::ORDERS]
        return sparse.csr_array(cells, (len(self.totals), by_order.shape[1]))

    def __getitem__(self, rows: Sequence[int] | Indices) -> "Wordings":
        slots = np.asarray(rows)[:, None] * ORDERS + np.arange(ORDERS)
        return Wordings(self.by_order[slots.ravel()], self.totals[rows])

    def matches(self, chances: NDArray[np.float32]) -> NDArray[np.float32]:
        """[texts, orders], given the chance that the reference has each key."""
        matches: NDArray[np.float32] = (self.by_order @ chances).reshape(-1, ORDERS)
        return matches

    def expected_bleu(self, chances: NDArray[np.float32], length: float) -> Floats:
        """The BLEU-4 of each text's expected matches, against a reference of this length."""
        counts = self.matches(chances) + _SMOOTHING, self.totals + _SMOOTHING
        return Bleu().aggregate(np.column_stack([*counts, np.full(len(self.totals), length)]))[
            :, -1
        ]
