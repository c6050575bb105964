"""Ridge regression from a sample's inputs to its report's n-grams, length and findings."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from scipy import linalg

from drg.data.samples import Sample
from drg.metrics.labeller.rules import LABELS
from drg.models.direct import DirectModel
from drg.models.features import FeatureCache, required
from drg.models.features.preprocessing import Preprocessing
from drg.models.retrieval.editing import naming_sentences
from drg.models.retrieval.encoder import Encoder, Matrix
from drg.models.retrieval.selection import Expectation, Selector, presence
from drg.models.retrieval.wording import Wordings, commonest_keys

if TYPE_CHECKING:
    from drg.models.families import Retrieval


# These bound the time and memory of a training, but for two passes over the samples.
_LANDMARKS = 2560  # samples from which the kernel's components are found
_CANDIDATES = 4096  # reports that can be retrieved
_KEYS = 2**14  # occurrences of n-grams that are predicted
_CHUNK = 4096  # samples whose n-grams are in memory at once
_BATCH = 512  # samples that are answered at once

_OVERCALL = 1.5  # the odds of naming a label, as a multiple of those of its being present

_ARRAYS, _TEXTS = "model.safetensors", "reports.json"


@dataclass(frozen=True)
class Retriever(DirectModel):
    settings: Retrieval
    encoder: Encoder
    selector: Selector
    # [rank + 1, outputs], of which the last row is the intercept.
    to_keys: Matrix
    to_length: Matrix
    to_gains: Matrix  # in macro F1, for naming each label
    preprocessing: Preprocessing | None

    @classmethod
    def fit(
        cls, settings: Retrieval, samples: Sequence[Sample], features: FeatureCache | None
    ) -> Self:
        features = required(features, samples) if settings.vision else None
        views = min(settings.views, max(len(sample.images) for sample in samples))
        landmarks, text = _spread(samples, _LANDMARKS), settings.reads.text
        encoder = Encoder.fit(landmarks, features, views=views, text=text, rank=settings.rank)
        codes = _with_intercept(encoder(samples, features))
        targets = [sample.target for sample in samples]
        reports = _candidates(targets)
        keys = commonest_keys(reports, _KEYS)

        inverse = _inverse(codes, settings.ridge)
        sums, lengths = np.zeros((len(keys), codes.shape[1]), np.float32), []
        for first in range(0, len(samples), _CHUNK):
            wordings = Wordings.of(targets[first : first + _CHUNK], keys)
            sums += wordings.keys.T @ codes[first : first + _CHUNK]
            lengths.append(wordings.lengths.astype(np.float32))
        to_length = inverse @ (codes.T @ np.concatenate(lengths))

        sentences, to_gains = [], np.zeros((codes.shape[1], len(LABELS)), np.float32)
        if settings.findings_weight:
            sentences, to_gains = naming_sentences(reports), _gains(codes, settings.ridge, targets)
        selector = Selector(reports, sentences, keys)
        preprocessing = features.preprocessing if features else None
        return cls(
            settings, encoder, selector, inverse @ sums.T, to_length, to_gains, preprocessing
        )

    def write(self, samples: Sequence[Sample], features: FeatureCache | None) -> list[str]:
        features = required(features, samples) if self.settings.vision else None
        outputs = []
        for first in range(0, len(samples), _BATCH):
            codes = _with_intercept(self.encoder(samples[first : first + _BATCH], features))
            chances, lengths = (codes @ self.to_keys).clip(0, 1), (codes @ self.to_length).clip(1)
            gains = self.settings.findings_weight * codes @ self.to_gains
            outputs += self.selector(list(map(Expectation, chances, lengths, gains)))
        return outputs

    @property
    def size(self) -> int:
        return sum(array.size for array in self._arrays().values())

    def feature_cache(self, folder: Path) -> FeatureCache:
        return self.settings.feature_cache(folder, self.encoder.views, self.preprocessing)

    def save(self, folder: Path) -> None:
        save_file({k: np.ascontiguousarray(v) for k, v in self._arrays().items()}, folder / _ARRAYS)
        texts = {
            "reports": self.selector.reports,
            "sentences": self.selector.sentences,
            "terms": self.encoder.terms,
            "views": self.encoder.views,
            "preprocessing": self.preprocessing and asdict(self.preprocessing),
        }
        (folder / _TEXTS).write_text(json.dumps(texts, indent=0), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, settings: Retrieval) -> Self:
        arrays, texts = load_file(folder / _ARRAYS), json.loads((folder / _TEXTS).read_bytes())
        maps = (arrays[name] for name in ("idf", "of_images", "of_text", "offset"))
        return cls(
            settings,
            Encoder(texts["views"], texts["terms"], *maps),
            Selector(texts["reports"], texts["sentences"], arrays["keys"]),
            arrays["to_keys"],
            arrays["to_length"],
            arrays["to_gains"],
            texts["preprocessing"] and Preprocessing(**texts["preprocessing"]),
        )

    def _arrays(self) -> dict[str, NDArray[np.generic]]:
        parts = vars(self) | vars(self.encoder) | {"keys": self.selector.keys}
        return {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}


def _spread[T](items: Sequence[T], most: int) -> list[T]:
    """All of them, or as many at even steps."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items)), dtype=int)]


def _candidates(targets: Sequence[str]) -> list[str]:
    """Reports that recur take up to half of the places, and the others are spread over the rest."""
    ranked = Counter(targets).most_common()
    usual = [text for text, count in ranked[: _CANDIDATES // 2] if count > 1]
    return usual + _spread([text for text, _ in ranked[len(usual) :]], _CANDIDATES - len(usual))


def _with_intercept(codes: Matrix) -> Matrix:
    return np.column_stack([codes, np.ones(len(codes), np.float32)])


def _inverse(codes: Matrix, ridge: float) -> Matrix:
    """Of ridge regression's normal equations. The intercept goes without a penalty."""
    penalty = np.diag([*[ridge] * (codes.shape[1] - 1), 0])
    inverse: Matrix = linalg.pinvh(codes.T @ codes + penalty).astype(np.float32)
    return inverse


def _gains(codes: Matrix, ridge: float, targets: Sequence[str]) -> Matrix:
    """The weights that predict what naming each label adds to macro F1.

    Naming a label raises its F1 if its probability exceeds a threshold, and the more so the rarer
    it is. Each threshold comes from predictions that leave their own sample out.
    """
    # Inputs say more of the findings than of the wording, so these are shrunk less.
    labels, inverse = presence(targets).astype(np.float32), _inverse(codes, ridge / 2)
    weights = inverse @ (codes.T @ labels)
    leverage = np.einsum("ij,ij->i", codes @ inverse, codes)[:, None].clip(max=0.999)
    held_out = labels - (labels - codes @ weights) / (1 - leverage)
    weights[-1] -= list(map(_threshold, held_out.T, labels.T))
    frequency = labels.mean(0)
    gains: Matrix = weights * (frequency > 0) / (len(LABELS) * frequency.clip(1e-9))
    return gains


def _threshold(predicted: Matrix, present: Matrix) -> float:
    """Uncertain predictions have their best F1 when a label is named a little too often."""
    odds = _OVERCALL * present.sum()
    return float(np.quantile(predicted, 1 - odds / (odds + (1 - present).sum())))
