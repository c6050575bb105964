"""From what is predicted of a reference to the report that does best against it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from drg.metrics.labeller.rules import label_all
from drg.metrics.ngrams import Floats, Hashes
from drg.models.retrieval import editing
from drg.models.retrieval.wording import Wordings

_FINALISTS = 12  # reports that are edited, from each of two rankings
_MOST_ADDED = 5  # findings


class Expectation(NamedTuple):
    """What is predicted of one sample's reference."""

    chances: NDArray[np.float32]  # that it has each key
    length: float
    gains: Floats  # in BLEU, for naming each label


def presence(reports: Sequence[str]) -> NDArray[np.bool_]:
    """[reports, 14]. Uncertain counts as present, as it does in F1."""
    present: NDArray[np.bool_] = np.abs(label_all(reports)) == 1
    return present


class Selector:
    def __init__(self, reports: list[str], sentences: list[str], keys: Hashes) -> None:
        """Without `sentences` to name findings by, a report is never edited."""
        self.reports, self.sentences, self.keys = reports, sentences, keys
        self._reports, self._sentences = Wordings.of(reports, keys), Wordings.of(sentences, keys)
        self._labels = presence(reports).astype(np.float32) if sentences else None
        self._read = list(map(editing.read, sentences))

    def __call__(self, expectations: Sequence[Expectation]) -> list[str]:
        drafts = [self._drafts(one) for one in expectations]
        # Samples share many drafts, so each is tokenised and labelled once.
        distinct = dict.fromkeys(text for texts in drafts for text in texts)
        numbers = {text: number for number, text in enumerate(distinct)}
        if self._labels is None:
            return [texts[0] for texts in drafts]
        wordings, labels = Wordings.of(list(distinct), self.keys), presence(list(distinct))
        outputs = []
        for texts, (chances, length, gains) in zip(drafts, expectations, strict=True):
            rows = [numbers[text] for text in texts]
            merit = wordings[rows].expected_bleu(chances, length) + labels[rows] @ gains
            outputs.append(texts[merit.argmax()])
        return outputs

    def _drafts(self, expected: Expectation) -> list[str]:
        """The best reports as they are, and with none, one or more of the likely findings added."""
        bleu = self._reports.expected_bleu(expected.chances, expected.length)
        if self._labels is None:
            return [self.reports[bleu.argmax()]]
        rankings = bleu + self._labels @ expected.gains, bleu
        best = (row for merit in rankings for row in np.argsort(-merit, kind="stable")[:_FINALISTS])
        reports = [self.reports[row] for row in dict.fromkeys(best)]
        gains = expected.gains[: editing.NO_FINDING]
        likely = [label for label in np.argsort(-gains).tolist() if gains[label] > 0]
        added, allowed = self._naming(likely, expected), frozenset(likely)
        edits = (
            editing.edit(report, added[:count], allowed)
            for report in reports
            for count in range(len(added) + 1)
        )
        texts = (" ".join(sentence.text for sentence in edited) for edited in edits if edited)
        return list(dict.fromkeys([*reports, *texts]))

    def _naming(self, labels: list[int], expected: Expectation) -> list[editing.Sentence]:
        """For each label, the sentence with the fewest unlikely words that names no other."""
        if not labels:
            return []
        misses = (self._sentences.totals - self._sentences.matches(expected.chances)).sum(1)
        allowed = frozenset(labels)
        ranked = [self._read[row] for row in np.argsort(misses, kind="stable")]
        fitting = [sentence for sentence in ranked if sentence.names <= allowed]
        found = (next((one for one in fitting if label in one.names), None) for label in labels)
        return list(dict.fromkeys(filter(None, found)))[:_MOST_ADDED]
