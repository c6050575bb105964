"""Scores and stores outputs on threads of its own, so that no worker ever waits for it."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self

from drg.baselines import constant_report, nearest_reports
from drg.metrics import References
from orchestrator.output import note
from orchestrator.results.scoring import Scorer
from orchestrator.store.records import Scores, SplitResult, TrialResult
from orchestrator.store.sweep_writer import SweepWriter
from orchestrator.sweep.missing import Missing
from orchestrator.sweep.plan import Plan
from workers.failures import describe
from workers.specs import Decoded, by_split, joined


class Scorekeeper:
    """A trial lands with its fast metrics from one thread. METEOR follows from another."""

    def __init__(self, plan: Plan, writer: SweepWriter) -> None:
        self._plan = plan
        self._writer = writer
        self._settings = plan.grid.score
        self._scorer = Scorer(writer.store, [sample.target for sample in plan.data.train])
        self._fast = ThreadPoolExecutor(1, "scores")
        self._slow = ThreadPoolExecutor(1, "meteor")
        self._splits: dict[str, tuple[str, References]] = {}
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        # Tune's loop gives up the interpreter many times a step, and must get it back promptly.
        self._switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(0.0005)
        return self

    def __exit__(self, *_: object) -> None:
        self._slow.shutdown(wait=False, cancel_futures=True)
        self._fast.shutdown(cancel_futures=True)
        self._scorer.close()
        self._slow.shutdown()
        self._scorer.close()  # in case the last task had only just started Java
        sys.setswitchinterval(self._switch_interval)

    def warm_up(self) -> None:
        if self._settings.meteor:
            self._submit(self._slow, self._scorer.warm_up)

    def begin(self, missing: Missing) -> None:
        """Store the plan, and start on what needs no worker: text baselines and missing scores."""
        self._writer.plan(self._plan.record(self._writer.store))
        self._submit(self._fast, self._prepare)
        to_run = {*missing.trials, *missing.baselines}
        for key, baseline in self._plan.baselines.items():
            if key in to_run and baseline.backbone is None:
                self._submit(self._fast, partial(self._run_baseline, key, baseline.name))
        for key in [*self._plan.baselines, *self._plan.trials]:
            if key not in to_run:
                self.complete(key)

    def add(self, trial_id: str, decoded: Decoded) -> None:
        self._submit(self._fast, partial(self._record, trial_id, decoded))

    def complete(self, trial_id: str) -> None:
        """Give a stored trial the scores that it lacks under this grid's `score` section."""
        self._submit(self._slow, partial(self._complete, trial_id))

    def check(self) -> None:
        """Raise what went wrong on the threads, such as a store that takes no more rows."""
        if self._error:
            raise self._error

    def flush(self) -> None:
        """Wait until every trial that was added is in the store."""
        self._fast.submit(lambda: None).result()
        self.check()

    def wait(self) -> None:
        """Wait for METEOR too."""
        self.flush()
        last = self._slow.submit(lambda: None)
        try:
            last.result(timeout=3)
        except TimeoutError:
            note("Waiting for the last scores.")
            last.result()
        self.check()
        if self._scorer.meteor_error:
            note(f"METEOR is left empty: {self._scorer.meteor_error}. The next run fills it in.")

    def _prepare(self) -> None:
        for name, samples in self._plan.data.splits.items():
            split_id = self._writer.add_split(samples, self._plan.data.seen(samples))
            references = self._scorer.references(split_id, self._settings)
            self._splits[name] = split_id, references
            for column, reason in references.undefined.items():
                note(f"The {name} split gets no {column} score: {reason}.")

    def _run_baseline(self, trial_id: str, name: str) -> None:
        data = self._plan.data
        samples = joined(data.splits)
        self._writer.start_trial(trial_id)
        try:
            if name == "constant":
                outputs = [constant_report(data.train, data.val, self._settings)] * len(samples)
            else:
                outputs = nearest_reports(data.train, samples)
        except Exception as error:
            note(f"Failed: the {name} baseline: {describe(error)}")
            self._writer.fail_trial(trial_id, describe(error))
        else:
            self._record(trial_id, Decoded(by_split(data.splits, outputs)))

    def _record(self, trial_id: str, decoded: Decoded) -> None:
        splits = {}
        for name, (split_id, references) in self._splits.items():
            outputs = decoded.outputs[name]
            scores = Scores.of(references, outputs)
            splits[name] = SplitResult(split_id, outputs, scores, decoded.candidates.get(name))
        self._writer.finish_trial(
            trial_id,
            TrialResult(
                splits, decoded.weights, decoded.seconds, decoded.details, decoded.environment
            ),
        )
        self.complete(trial_id)

    def _complete(self, trial_id: str) -> None:
        self._scorer.complete(trial_id, self._settings)
        if shuffled_id := self._plan.shuffled.get(trial_id):
            if self._writer.start_trial(shuffled_id):
                self._scorer.shuffle(shuffled_id, trial_id, self._settings)
            self._scorer.complete(shuffled_id, self._settings)

    def _submit(self, thread: ThreadPoolExecutor, work: Callable[[], None]) -> None:
        def unless_broken() -> None:
            try:
                if self._error is None:
                    work()
            except Exception as error:
                self._error = self._error or error

        thread.submit(unless_broken)
