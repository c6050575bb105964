"""CIDEr-D: the metric, the reinforcement reward and the reranking utility."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import load_file, save_file

from drg.metrics.base import Metric, Pairs, mean_statistics, ratio
from drg.metrics.ngrams import Floats, Ngrams, Overlap, find


class Cider:
    """CIDEr-D over token ids, with document frequencies fixed from `corpus`."""

    def __init__(self, corpus: Sequence[Sequence[int]] | Ngrams, sigma: float = 6.0) -> None:
        ngrams = corpus if isinstance(corpus, Ngrams) else Ngrams.of(corpus)
        self._grams, frequencies = ngrams.document_frequencies
        self._unseen_idf = np.log(len(ngrams))
        self._idf = self._unseen_idf - np.log(frequencies)
        self._sigma = sigma

    def save(self, path: Path) -> None:
        # An n-gram of one text weighs what an unseen one does, so no trace of it is kept.
        shared = self._idf < self._unseen_idf
        weights = {"idf": self._idf[shared], "unseen_idf": np.array([self._unseen_idf])}
        save_file({"grams": self._grams[shared], **weights}, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, cider = load_file(path), cls([()])
        cider._grams, cider._idf = arrays["grams"], arrays["idf"]
        cider._unseen_idf = arrays["unseen_idf"][0]
        return cider

    def score(
        self,
        hypotheses: Sequence[Sequence[int]],
        references: Sequence[Sequence[int]],
        partners: ArrayLike | None = None,
    ) -> Floats:
        """Score hypothesis i against `references[partners[i]]`, by default against reference i.

        The result has the shape of `partners`: [hypotheses], or [hypotheses, k] for k scores each.
        """
        rows = np.asarray(range(len(references)) if partners is None else partners, np.intp)
        if len(rows) != len(hypotheses):
            raise ValueError("every hypothesis needs a reference")
        outputs = Ngrams.of(hypotheses)
        targets = outputs if references is hypotheses else Ngrams.of(references)
        overlap = Overlap(outputs, targets, rows[:, None] if rows.ndim == 1 else rows)
        return self.score_overlap(overlap).reshape(rows.shape)

    def score_overlap(self, overlap: Overlap) -> Floats:
        """[hypotheses, k]"""
        outputs, targets, partners = overlap.hypotheses, overlap.references, overlap.partners
        _, output_norms = self._weigh(outputs)
        idf, target_norms = self._weigh(targets)
        products = overlap.sum(overlap.clipped * (targets.count * idf**2)[overlap.in_reference])
        cosines = ratio(products, output_norms[:, None] * target_norms[partners])
        # The standard implementation measures length in bigrams.
        gap = outputs.totals[:, 1, None] - targets.totals[partners, 1]
        scores: Floats = 10 * cosines.mean(-1) * np.exp(-(gap**2) / (2 * self._sigma**2))
        return scores

    def _weigh(self, ngrams: Ngrams) -> tuple[Floats, Floats]:
        """Each entry's inverse document frequency, and each row's TF-IDF norms."""
        idf = np.full(len(ngrams.gram), self._unseen_idf)
        seen, places = find(self._grams, ngrams.gram)
        idf[seen] = self._idf[places]
        return idf, np.sqrt(ngrams.sum((ngrams.count * idf) ** 2))


# No n-gram is in this corpus, so all weigh the same.
UNWEIGHTED = Cider([(), ()])


def is_defined(references: list[list[str]]) -> bool:
    """An n-gram that every reference holds weighs nothing, so equal references score nothing."""
    return any(tokens != references[0] for tokens in references)


class CiderD(Metric, name="cider"):
    def measure(self, pairs: Pairs) -> Floats:
        if not is_defined(pairs.references.tokens):
            return mean_statistics([np.nan] * len(pairs.references.tokens))
        cider = Cider(pairs.references.ngrams, pairs.sigma)
        return mean_statistics(cider.score_overlap(pairs.overlap))
