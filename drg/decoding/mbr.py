"""Minimum Bayes risk: draw many outputs, and keep the one that agrees best with the others."""

import numpy as np
from torch import Tensor

from drg.decoding.sampling import Sampling, token_at
from drg.decoding.search import Rules
from drg.metrics.repetition import max_trr
from drg.settings import DecodeSettings

_PAIRS = 2**14  # scored at once, which keeps the work within the CPU's cache


class Mbr(Sampling):
    @classmethod
    def width(cls, settings: DecodeSettings) -> int:
        return settings.draws

    def choose(self, scores: Tensor) -> Tensor:
        weights = scores.softmax(1)
        floor = weights.amax(1, keepdim=True).clamp_(max=self.settings.cutoff)
        return token_at(weights.masked_fill_(weights < floor, 0), self.numbers())

    @classmethod
    def best(cls, found: list[list[list[int]]], rules: Rules) -> list[int]:
        size = max(1, _PAIRS // rules.settings.draws**2)
        parts = (found[first : first + size] for first in range(0, len(found), size))
        return [choice for part in parts for choice in _most_useful(part, rules)]


def _most_useful(found: list[list[list[int]]], rules: Rules) -> list[int]:
    settings, draws = rules.settings, rules.settings.draws
    outputs = [output for branches in found for output in branches]
    own = np.arange(len(outputs))[:, None]
    others = own - own % draws + (own + np.arange(1, draws)) % draws
    agreement = rules.cider.score(outputs, outputs, others).mean(1)
    repetition = np.array([max_trr(output) or 0.0 for output in outputs])
    length = np.array([len(output) for output in outputs])
    # Outputs that share nothing are still told apart by the other terms.
    merit = np.log(agreement + 1e-9) + settings.length_bonus * length
    merit -= settings.repetition_weight * repetition
    choices: list[int] = merit.reshape(-1, draws).argmax(1).tolist()
    return choices
