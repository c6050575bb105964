"""Scoring stored outputs: the store's side of a Score job, in a sweep and in `rescore`."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from drg.metrics import Metric, References, ScoreSettings
from orchestrator.output import note
from orchestrator.store import Store, queries
from orchestrator.store.scores import save_scores, stored_revisions
from orchestrator.store.sweep_writer import Claim
from workers.jobs.base import WORKERS
from workers.jobs.score import Score, Scores, Texts, prepare

# A server's sweeps share what a metric starts, so only the last of them may stop it.
_users: Counter[type[Metric]] = Counter()
_counting = threading.Lock()


class ScoreStore:
    """`train` holds the training reports, for `cut_references`."""

    def __init__(self, store: Store, train: Iterable[str] = ()) -> None:
        self.unavailable: dict[str, str] = {}  # by metric, why it cannot run here
        self._store = store
        self._train = tuple(train)
        self._texts: dict[str, tuple[str, ...]] = {}

    def references(self, split_id: str, settings: ScoreSettings) -> References:
        texts = self._of_split(split_id, settings, ())
        return prepare(texts.references, settings, texts.train)

    def lacking(self, jobs: Sequence[Score]) -> list[Score]:
        """The jobs that have something to add, less those whose metric cannot run."""
        stored = stored_revisions(self._store, jobs[0].trial_id if len(jobs) == 1 else None)
        return [
            job
            for job in jobs
            if any(
                self._lacks(job, key, had) for (_, key), had in stored.get(job.trial_id, {}).items()
            )
        ]

    def can_run(self, job: Score) -> bool:
        return bool(self._train) or not job.settings.cut_references

    def claim(self, job: Score) -> Claim:
        """Two sweeps may both score a trial. That is harmless, and too rare to prevent."""
        return Claim.OURS if self.lacking([job]) else Claim.DONE

    def inputs(self, job: Score) -> dict[tuple[int, str], Texts]:
        stored = stored_revisions(self._store, job.trial_id).get(job.trial_id, {})
        return {
            (one.id, one.split_id): self._of_split(
                one.split_id, job.settings, queries.stored_outputs(self._store, one.id)
            )
            for one in queries.trial_evaluations(self._store, job.trial_id).values()
            if self._lacks(job, one.split_id, stored.get((one.split, one.split_id), {}))
        }

    def save(self, job: Score, result: dict[tuple[int, str], Scores] | str) -> None:
        if not isinstance(result, str):
            save_scores(self._store, result)
        elif (key := job.metrics[0].key) not in self.unavailable:
            self.unavailable[key] = result
            note(f"No {key} score: {result}. The next run fills it in.")

    def fail(self, job: Score, message: str) -> None:
        """The score is still lacking, which is all that the next run needs to know."""

    def _lacks(self, job: Score, split_id: str, present: Mapping[tuple[str, str], str]) -> bool:
        if self.can_run(job):
            signature = self.references(split_id, job.settings).signature
        else:  # the references cannot be cut, so a stored score of this convention must do
            same = (s for s, _ in present if s and s.startswith(f"{job.settings.convention}+"))
            signature = next(same, "")
        metrics = (metric for metric in job.metrics if metric.key not in self.unavailable)
        return any(present.get((signature, m.key)) != m.revision for m in metrics)

    def _of_split(self, split_id: str, settings: ScoreSettings, outputs: Sequence[str]) -> Texts:
        if split_id not in self._texts:
            samples = queries.split_samples(self._store, split_id)
            self._texts[split_id] = tuple(sample.target for sample in samples)
        train = self._train if settings.cut_references else None
        return Texts(outputs, self._texts[split_id], train)


@contextmanager
def started(jobs: Iterable[Score], *, everywhere: bool = False) -> Iterator[None]:
    """Start the metrics that run in this process now, since Java takes as long as Ray does."""
    here = (job for job in jobs if everywhere or job.resources.pool != WORKERS)
    with ExitStack() as stack:
        for metric in dict.fromkeys(metric for job in here for metric in job.metrics):
            with _counting:
                metric.start()
                _users[type(metric)] += 1
            stack.callback(_stop, metric)
        yield


def _stop(metric: Metric) -> None:
    with _counting:
        _users[type(metric)] -= 1
        if not _users[type(metric)]:
            metric.stop()
