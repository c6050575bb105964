"""A sample's images and text as a few hundred numbers: a linear kernel's leading components."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from drg.data.samples import Sample
from drg.metrics.tokens import tokenize
from drg.models.features import FeatureCache

Matrix = NDArray[np.float32]

_TERMS = 8192  # the commonest words and pairs
_CHUNK = 256  # studies whose features are in memory at once


def _terms(text: str) -> list[str]:
    """Words, signs and their pairs; and the ending as written, which may be a field of its own."""
    tokens, words = tokenize(text), text.split()
    endings = [f"{' '.join(words[-count:])}\n" for count in (1, 2, 3)]
    return [*tokens, *map(" ".join, pairwise(tokens)), *endings]


@dataclass(frozen=True)
class Encoder:
    """An affine map of the images' features and of the text's TF-IDF. Either may have no rows."""

    views: int
    terms: list[str]
    idf: Matrix
    of_images: Matrix  # [features, rank]
    of_text: Matrix  # [terms, rank]
    offset: Matrix

    @classmethod
    def fit(
        cls,
        samples: Sequence[Sample],
        features: FeatureCache | None,
        *,
        views: int,
        text: bool,
        rank: int,
    ) -> Self:
        """The cost is cubic in the samples, so a large training split gives a part of its own."""
        count = len(samples)
        images = _images(samples, features, views)
        centre = images.mean(0)
        images -= centre
        # Unit variance, and then unit length on average, as TF-IDF has.
        spread = np.sqrt(np.einsum("ij,ij->j", images, images) / count)
        scale = 1 / (np.maximum(spread, 1e-4) * np.float32(max(1, images.shape[1]) ** 0.5))
        images *= scale
        terms, idf, words = [], np.zeros(0, np.float32), sparse.csr_array((count, 0), dtype="f4")
        if text:
            tfidf = TfidfVectorizer(analyzer=_terms, max_features=_TERMS)
            tfidf.fit(sample.source for sample in samples)
            # Its root, since common terms are those whose effect can be learnt.
            terms, idf = tfidf.get_feature_names_out().tolist(), np.sqrt(tfidf.idf_, dtype="f4")
            words = _words(samples, terms, idf)

        kernel = images @ images.T + (words @ words.T).toarray()
        kernel -= kernel.mean(0)
        kernel -= kernel.mean(1, keepdims=True)
        values, vectors = linalg.eigh(kernel, overwrite_a=True, driver="evd")
        # Equal inputs leave components that hold only rounding errors.
        kept = np.flatnonzero(values > 1e-5 * max(1, values[-1]))[-rank:]
        mixing = vectors[:, kept] / np.sqrt(values[kept])
        of_images, of_text = scale[:, None] * (images.T @ mixing), words.T @ mixing
        offset = -(centre @ of_images + words.mean(0) @ of_text)
        return cls(views, terms, idf, of_images, of_text, offset.astype(np.float32))

    def __call__(self, samples: Sequence[Sample], features: FeatureCache | None) -> Matrix:
        parts = (samples[first : first + _CHUNK] for first in range(0, len(samples), _CHUNK))
        codes = np.concatenate([_images(p, features, self.views) @ self.of_images for p in parts])
        if self.terms:
            codes += _words(samples, self.terms, self.idf) @ self.of_text
        return codes + self.offset


def _words(samples: Sequence[Sample], terms: list[str], idf: Matrix) -> Any:
    counter = CountVectorizer(analyzer=_terms, vocabulary=terms, dtype=np.float32)
    counts = counter.transform(sample.source for sample in samples)
    return sparse.csr_array(normalize(counts.multiply(idf).tocsr()))


def _images(samples: Sequence[Sample], features: FeatureCache | None, views: int) -> Matrix:
    if features is None:
        return np.zeros((len(samples), 0), np.float32)
    return features.coarse(samples, views).reshape(len(samples), -1)
