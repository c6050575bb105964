"""Scoring a model on validation samples while it trains."""

from collections.abc import Callable, Sequence

import torch

from drg.data.samples import Sample
from drg.decoding import Greedy
from drg.decoding.batches import decode_all
from drg.metrics.cider import Cider
from drg.models.base import ReportModel
from drg.models.features import FeatureCache


def greedy_cider(
    model: ReportModel, samples: Sequence[Sample], features: FeatureCache | None, dtype: torch.dtype
) -> Callable[[], float]:
    """A function that gives the present weights' CIDEr-D, over the model's own tokens."""
    prompts, _ = model.prompts(samples, features)
    targets = [target[:-1] for target in model.targets(samples)[0]]
    cider, rules = Cider(targets), model.rules(Greedy())

    def validate() -> float:
        outputs = decode_all(model.predictor(dtype), prompts, rules)
        return float(cider.score([output.tokens for output in outputs], targets).mean())

    return validate
