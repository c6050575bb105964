"""References, processed once and then compared with any number of systems."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from drg.errors import DrgError, InputError
from drg.metrics.base import (
    Corpus,
    EncodingCache,
    Metric,
    Pairs,
    Statistics,
    UnavailableError,
    texts_of,
)
from drg.metrics.cider import is_defined
from drg.metrics.ngrams import Floats
from drg.metrics.settings import PRESETS, ScoreSettings
from drg.metrics.tokens import cut_like_r2gen, restore_unknown


class References:
    """One reference text per sample. `train` holds the training reports, for `cut_references`."""

    def __init__(
        self,
        texts: Iterable[str],
        settings: ScoreSettings | None = None,
        train: Iterable[str] | None = None,
    ) -> None:
        self.settings = settings or ScoreSettings()
        preset = PRESETS[self.settings.preset]
        texts = texts_of(texts, "references")
        tokens = list(map(lru_cache(None)(preset.tokenize), texts))
        if not any(tokens):
            raise InputError("there is nothing to score against: no reference has any text")
        if self.settings.cut_references and preset.cut:
            if train is None:
                raise self.settings.error("cut_references", "needs the training reports")
            known = map(preset.tokenize, texts_of(train, "training reports"))
            tokens = cut_like_r2gen(tokens, known, *preset.cut)
        self.corpus = Corpus(texts, tokens)
        content = "\n".join(map(" ".join, tokens)).encode(errors="surrogatepass")
        digest = hashlib.sha256(content).hexdigest()[:12]
        # Scores compare only when their signatures are equal.
        self.signature = f"{self.settings.convention}+refs:{digest}"

    def __len__(self) -> int:
        return len(self.corpus.tokens)

    @property
    def undefined(self) -> dict[str, str]:
        """The columns that no system can have a score in, each with the reason."""
        if is_defined(self.corpus.tokens):
            return {}
        return {"cider": "CIDEr weighs words by rarity, so it needs two different references"}

    def tokenize(self, hypothesis: str) -> list[str]:
        """An output's scoring tokens."""
        tokens = PRESETS[self.settings.preset].tokenize(hypothesis)
        return restore_unknown(tokens) if self.settings.cut_references else tokens

    def pair(self, hypotheses: Iterable[str], cache: EncodingCache | None = None) -> Pairs:
        texts = texts_of(hypotheses, "hypotheses")
        if len(texts) != len(self):
            raise InputError(
                f"the hypotheses number {len(texts)} and the references {len(self)}; "
                "give one of each for every sample"
            )
        tokens = {text: self.tokenize(text) for text in set(texts)}
        outputs = Corpus(texts, [tokens[text] for text in texts])
        preset = PRESETS[self.settings.preset]
        return Pairs(outputs, self.corpus, preset.sigma, preset.recall_weight, cache)

    def statistics(
        self,
        hypotheses: Iterable[str],
        metrics: Iterable[Metric] | None = None,
        cache: EncodingCache | None = None,
    ) -> Statistics:
        """Measure these metrics: by default, those of the settings that need nothing else."""
        pairs = self.pair(hypotheses, cache)
        if metrics is None:
            metrics = (metric for metric in self.settings.chosen if not metric.needs)
        return {metric.key: _measure(metric, pairs) for metric in metrics}

    def available(
        self, hypotheses: Iterable[str], cache: EncodingCache | None = None
    ) -> tuple[Statistics, dict[str, str]]:
        """Measure every metric that can run here, and give each missing column's reason."""
        pairs, statistics, missing = self.pair(hypotheses, cache), {}, self.undefined
        for metric in self.settings.chosen:
            metric.start()
        for metric in sorted(self.settings.chosen, key=lambda metric: bool(metric.needs)):
            try:
                statistics[metric.key] = _measure(metric, pairs)
            except UnavailableError as error:
                missing |= dict.fromkeys(metric.headings, str(error))
        return statistics, missing


def _measure(metric: Metric, pairs: Pairs) -> Floats:
    """A mistake in a plugin is named here, before it can become a stored score."""
    values = np.asarray(metric.measure(pairs), np.float64)
    if values.ndim != 2 or len(values) != len(pairs.references.texts):
        problem = f"must measure an array [samples, statistics], not one of {list(values.shape)}"
    elif not np.isfinite(values).all():
        problem = "gave a number that is not finite; return None for a sample that has no score"
    elif np.shape(metric.aggregate(values[:3])) != (len(values[:3]), len(metric.headings)):
        problem = f"must give one number for each of its columns: {', '.join(metric.headings)}"
    else:
        return values
    raise DrgError(f"the metric {metric.name} {problem}")
