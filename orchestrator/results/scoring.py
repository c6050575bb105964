"""Filling in the scores that stored outputs lack."""

from collections.abc import Sequence
from typing import Any, Self

from drg.baselines import shuffled
from drg.metrics import METRICS, References, ScoreSettings, UnavailableError, health
from orchestrator.store import Store, queries, writing
from orchestrator.store.measured import stored_scores
from orchestrator.store.queries import Evaluation, Sweep
from orchestrator.store.records import Scores, SplitResult, TrialResult
from orchestrator.store.scores import save_scores


class Scorer:
    """Scores stored outputs, with one Java process for all. Use it from one thread at a time.

    `train` holds the training reports, which `cut_references` needs. When Java fails, the other
    metrics go on, and `meteor_error` says why METEOR is missing.
    """

    def __init__(self, store: Store, train: Sequence[str] | None = None) -> None:
        self.meteor_error: UnavailableError | None = None
        self._store = store
        self._train = train
        self._references: dict[tuple[str, str], References] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End Java. Any thread may call this."""
        METRICS["meteor"].stop()

    def warm_up(self) -> None:
        """Start Java now, so that it is ready for the first trial."""
        if self.meteor_error is None:
            METRICS["meteor"].start()

    def lacking(self, trial_id: str, settings: ScoreSettings) -> dict[Evaluation, set[str]]:
        """The metrics that each of a trial's splits has not been scored with."""
        stored = stored_scores(self._store, trial_id)
        lacking = {}
        for split, evaluation in queries.trial_evaluations(self._store, trial_id).items():
            signature = self.references(evaluation.split_id, settings).signature
            present = (score.metrics for score in stored[split] if score.signature == signature)
            if names := {metric.key for metric in settings.chosen}.difference(*present):
                lacking[evaluation] = names
        return lacking

    def complete(self, trial_id: str, settings: ScoreSettings) -> bool:
        """Add whatever the trial lacks under these settings. True if there was anything."""
        added = False
        for evaluation, names in self.lacking(trial_id, settings).items():
            references = self.references(evaluation.split_id, settings)
            outputs = queries.stored_outputs(self._store, evaluation.id)
            if "meteor" in names:
                self.warm_up()
            if names - {"meteor"}:
                self._add_fast_metrics(evaluation, references, outputs)
                added = True
            if "meteor" in names:
                added |= self._add_meteor(evaluation, references, outputs)
        return added

    def shuffle(self, trial_id: str, parent_id: str, settings: ScoreSettings) -> None:
        """Finish a shuffled trial: its parent's outputs, each given to another patient."""
        splits = {}
        for split, evaluation in queries.trial_evaluations(self._store, parent_id).items():
            outputs = shuffled(
                queries.stored_outputs(self._store, evaluation.id),
                queries.split_samples(self._store, evaluation.split_id),
            )
            scores = Scores.of(self.references(evaluation.split_id, settings), outputs)
            splits[split] = SplitResult(evaluation.split_id, outputs, scores)
        if splits:
            writing.finish_trial(self._store, trial_id, TrialResult(splits))

    def references(self, split_id: str, settings: ScoreSettings) -> References:
        key = (split_id, settings.convention)
        if key not in self._references:
            texts = [sample.target for sample in queries.split_samples(self._store, split_id)]
            self._references[key] = References(texts, settings, self._train)
        return self._references[key]

    def _add_fast_metrics(self, to: Evaluation, references: References, outputs: list[str]) -> None:
        scores = Scores.of(references, outputs)
        save_scores(self._store, {to: scores})

    def _add_meteor(self, to: Evaluation, references: References, outputs: list[str]) -> bool:
        if self.meteor_error:
            return False
        try:
            statistics = references.statistics(outputs, [METRICS["meteor"]])
        except UnavailableError as error:
            self.meteor_error = error
            return False
        scores = Scores(
            references.signature, references.settings, statistics, health(references, outputs)
        )
        save_scores(self._store, {to: scores})
        return True


def incomplete(store: Store, trial_id: str, sweep: Sweep, *, meteor: bool) -> list[ScoreSettings]:
    """Of the sweep's scoring settings and the trial's stored ones, those that lack a metric."""

    def settings(scoring: dict[str, Any]) -> ScoreSettings:
        cut = scoring.get("cut_references", False)
        return ScoreSettings(preset=scoring["preset"], cut_references=cut, meteor=meteor)

    found = []
    for scores in stored_scores(store, trial_id).values():
        present = {settings(sweep.scoring): frozenset[str]()}
        present |= {settings(score.scoring): score.metrics for score in scores}
        found += [
            each for each, names in present.items() if not names >= {m.key for m in each.chosen}
        ]
    return list(dict.fromkeys(found))
