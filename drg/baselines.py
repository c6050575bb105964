"""What a model must beat before its score means anything."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drg.data import Sample
from drg.metrics import LOWER_IS_BETTER, References, ScoreSettings, corpus_scores
from drg.metrics.cider import Cider, CiderD
from drg.models.families import Retrieval
from drg.models.features import FeatureCache
from drg.models.neighbours import SourceIndex, similarities

# Raise it when the same data would give other baselines.
BASELINES_VERSION = 1

_CANDIDATES = 600  # reports that are ranked roughly
_FINALISTS = 25  # from each ranking, which are then scored in full
_JUDGES = 500  # references


def constant_report(train: Sequence[Sample], val: Sequence[Sample], scoring: ScoreSettings) -> str:
    """The training report that does best as the only output, on validation or else training."""
    rng = random.Random(0)
    texts = [sample.target for sample in train]
    judges = [sample.target for sample in val] or texts
    references = References(rng.sample(judges, min(len(judges), _JUDGES)), scoring, texts)
    commonest = [text for text, _ in Counter(texts).most_common(_CANDIDATES)]
    ids: dict[str, int] = {}
    candidates, targets = (
        [[ids.setdefault(token, len(ids)) for token in tokens] for tokens in side]
        for side in (map(references.tokenize, commonest), references.corpus.tokens)
    )
    partners = np.tile(np.arange(len(targets))[:100], (len(candidates), 1))
    # Without its length penalty CIDEr favours the long reports that BLEU and ROUGE like.
    finalists = commonest[:_FINALISTS]
    for sigma in (6.0, np.inf):
        rough = Cider(targets, sigma).score(candidates, targets, partners).mean(1)
        finalists += [commonest[index] for index in (-rough).argsort(kind="stable")[:_FINALISTS]]

    # Java or a GPU would be slow, and the least repetitive report is no baseline.
    metric, column = scoring.ranking, scoring.metric
    if metric.needs or column in LOWER_IS_BETTER:
        metric, column = CiderD(), "cider"
    sign = -1 if metric.lower_is_better else 1

    def merit(text: str) -> float:
        statistics = references.statistics([text] * len(references), [metric])
        return sign * (corpus_scores(statistics)[column] or 0.0)

    return max(dict.fromkeys(finalists), key=merit)


def nearest_reports(
    train: Sequence[Sample], samples: Sequence[Sample], features: FeatureCache | None = None
) -> list[str]:
    """The report of the most similar training input: by TF-IDF, or by mean image features."""
    from sklearn.preprocessing import normalize

    if features is None:
        blocks = SourceIndex(train).similarities(samples)
    else:
        known = features.pooled(train)
        centre = known.mean(0)  # all chests look alike; what matters is how they differ
        blocks = similarities(features.pooled(samples) - centre, normalize(known - centre).T)
    return [train[index].target for block in blocks for index in block.argmax(1)]


def text_only_reports(train: Sequence[Sample], samples: Sequence[Sample]) -> list[str]:
    """What retrieval makes of the text beside the images, with its default settings."""
    return Retrieval().fit(train, None).write(samples, None)


def with_shuffled_images(samples: Sequence[Sample]) -> list[Sample]:
    """Each keeps its text, and gets another patient's images."""
    donors = zip(samples, shuffled(samples, samples), strict=True)
    return [replace(sample, images=donor.images) for sample, donor in donors]


def shuffled[T](outputs: Sequence[T], samples: Sequence[Sample]) -> list[T]:
    """Give each output to another patient, as far as there are others."""
    patients: dict[str, list[int]] = {}
    for index, sample in enumerate(samples):
        patients.setdefault(sample.group or f"\0{index}", []).append(index)
    blocks = random.Random(0).sample(list(patients.values()), len(patients))
    order = [index for block in blocks for index in block]
    shift = max(map(len, blocks))
    donors = dict(zip(order, order[shift:] + order[:shift], strict=True))
    return [outputs[donors[index]] for index in range(len(samples))]
