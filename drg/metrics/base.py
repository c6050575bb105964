"""What a metric is, and what it is given."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drg.errors import DrgError, InputError
from drg.metrics.ngrams import Floats, Ngrams, Overlap
from drg.registry import Component

# By a metric's key, [samples, k] arrays whose sums over any set of samples decide its scores.
type Statistics = dict[str, Floats]


@dataclass(frozen=True)
class Corpus:
    """Texts as they were written, and their scoring tokens."""

    texts: list[str]
    tokens: list[list[str]]

    @cached_property
    def ngrams(self) -> Ngrams:
        ids = {token: _token_id(token) for token in set(chain.from_iterable(self.tokens))}
        return Ngrams(map(ids.__getitem__, chain.from_iterable(self.tokens)), map(len, self.tokens))


def texts_of(texts: Iterable[str], what: str) -> list[str]:
    if isinstance(texts, str | dict):
        raise InputError(f"the {what} must be a list of texts, not one {type(texts).__name__}")
    listed = list(texts)
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise InputError(
                f"the {what} must be one text for each sample, "
                f"but item {index} is of type {type(text).__name__}"
            )
    return listed


def _token_id(token: str) -> int:
    digest = hashlib.blake2b(token.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


class EncodingCache(Protocol):
    """Keeps what a model has made of each text, by the identity of that encoder."""

    def read(self, encoder: str, texts: Sequence[str]) -> dict[str, NDArray[Any]]: ...
    def write(self, encoder: str, encodings: Mapping[str, NDArray[Any]]) -> None: ...


@dataclass(frozen=True)
class Pairs:
    """One system's outputs beside their references."""

    hypotheses: Corpus
    references: Corpus
    sigma: float  # of CIDEr's length penalty
    recall_weight: float  # ROUGE-L's β
    cache: EncodingCache | None = None

    @cached_property
    def overlap(self) -> Overlap:
        own_reference = np.arange(len(self.references.tokens))[:, None]
        return Overlap(self.hypotheses.ngrams, self.references.ngrams, own_reference)

    def texts(self) -> list[tuple[str, str]]:
        return list(zip(self.hypotheses.texts, self.references.texts, strict=True))

    def tokens(self) -> "zip[tuple[list[str], list[str]]]":
        return zip(self.hypotheses.tokens, self.references.tokens, strict=True)

    def joined_tokens(self) -> list[tuple[str, str]]:
        return [(" ".join(output), " ".join(reference)) for output, reference in self.tokens()]


def mean_statistics(scores: ArrayLike) -> Floats:
    """Statistics for scores that are averaged over samples. NaN or None marks a missing one."""
    values = np.asarray(scores, dtype=np.float64)
    present = ~np.isnan(values)
    return np.column_stack([np.where(present, values, 0), present])


def means(sums: Floats) -> Floats:
    """Aggregate `mean_statistics`: NaN where no sample has a score."""
    totals, counts = np.split(sums, 2, axis=-1)
    return ratio(totals, counts, undefined=np.nan)


def ratio(above: ArrayLike, below: ArrayLike, undefined: float = 0.0) -> Floats:
    result = np.full(np.shape(above), undefined)
    np.divide(above, below, out=result, where=np.not_equal(below, 0))
    return result


class UnavailableError(DrgError):
    """A metric cannot run here, for the reason given. The other metrics go on."""


class Metric(Component):
    """Define `score` for a mean over samples, or else `measure` and `aggregate`."""

    kind = "metric"
    home = "drg.models.metrics"  # which imports this package, and adds those that run a model
    section = "score"
    columns: ClassVar[tuple[str, ...]] = ()  # if it gives more than one score
    lower_is_better: ClassVar[bool] = False

    def score(self, hypothesis: str, reference: str) -> float | None:
        """One sample's score, from its texts as they were written. None if it has none."""
        raise NotImplementedError(f"the metric {self.name} needs a score or a measure method")

    def measure(self, pairs: Pairs) -> Floats:
        """[samples, k] statistics, whose sums over any set of samples decide its scores."""
        texts = pairs.texts()
        scores = {pair: self.score(*pair) for pair in dict.fromkeys(texts)}
        return mean_statistics(np.array([scores[pair] for pair in texts], np.float64))

    def aggregate(self, sums: Floats) -> Floats:
        """[..., k] sums to [..., columns] scores: a sample's, a corpus's or a resample's."""
        return means(sums)

    def start(self) -> None:
        """Begin a slow start-up, such as Java's, without waiting for it."""

    def stop(self) -> None:
        """Give up what `start` or `measure` holds on to."""

    @property
    def changed(self) -> dict[str, object]:
        """The settings that are not at their defaults, which tell its variants apart."""
        values = ((spec, getattr(self, spec.name)) for spec in self.declared())
        return {spec.name: value for spec, value in values if value != spec.default}

    @property
    def headings(self) -> list[str]:
        """This variant's columns, such as `negation_window_5`."""
        suffix = "".join(f"_{key}_{value}" for key, value in self.changed.items())
        return [f"{name}{suffix}".lower().replace("-", "_") for name in self.columns or [self.name]]

    @property
    def key(self) -> str:
        """What its statistics are stored under. A plain mean's can be read without its code."""
        if self.is_built_in() and not self.changed:
            return self.name
        if len(self.headings) == 1 and type(self).aggregate is Metric.aggregate:
            return self.headings[0]
        return self.name + json.dumps(self.changed)

    @property
    def revision(self) -> str:
        """Stored scores of another revision are stale. A built-in metric's first is "1"."""
        return "+".join(map(str, self.code().values()))
