"""Adding the scores that stored outputs lack, without a sweep."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from drg.data import FileOptions, read_reports
from drg.errors import DrgError, InputError
from drg.metrics import EncodingCache, Metric, ScoreSettings
from drg.registry import discover
from orchestrator.output import note
from orchestrator.store import Store, files, queries
from orchestrator.store.scores import conventions
from orchestrator.store.slices import set_slices
from orchestrator.sweep.scoring import ScoreStore, started
from workers.failures import describe
from workers.jobs.score import Score


def rescore(
    store: Store,
    sweep: str | None,
    metrics: Sequence[str],
    *,
    preset: str | None,
    cut_references: bool,
    train: Path | None,
    meteor: bool,
) -> None:
    """Of one sweep, or else of all. `train` has the reports that `cut_references` needs."""
    asked: dict[str, Any] = {"meteor": meteor}
    if preset or cut_references:
        asked |= {"preset": preset or "default", "cut_references": cut_references}
    scores = ScoreStore(store, read_reports(train, FileOptions(), "train")[0] if train else ())
    sweeps = [queries.find_sweep(store, sweep)] if sweep else queries.all_sweeps(store)
    jobs = [job for each in sweeps for job in _jobs(store, each, asked, metrics)]
    lacking = scores.lacking(jobs)
    possible = list(filter(scores.can_run, lacking))
    # One metric after another, so that only one's model is in memory. The basic ones go first.
    possible.sort(key=lambda job: (job.after != job.trial_id, job.metrics[0].key))
    progress = click.progressbar(possible, file=sys.stderr, hidden=not sys.stderr.isatty())
    with started(possible, everywhere=True), progress:
        changed = score_here(scores, progress, files.encodings(store))
    trials = {job.trial_id for job in jobs}
    splits = {e.split_id for key in trials for e in queries.trial_evaluations(store, key).values()}
    for split_id in splits:
        set_slices(store, split_id)
    note(f"Added scores to {len(changed)} of {len(trials)} trials.")
    if scores.unavailable:
        raise DrgError(f"{', '.join(scores.unavailable)} could not be scored")
    if len(possible) < len(lacking):
        raise InputError("scores against cut references need the training reports; add --train")


def _jobs(
    store: Store, sweep: queries.Sweep, asked: Mapping[str, Any], added: Sequence[str]
) -> list[Score]:
    """The sweep's metrics and those `added`, under the convention asked for, or else every one."""
    discover()
    known = Metric.registered()
    names = [name for name in sweep.scoring.get("metrics", ()) if name in known]
    for name in set(sweep.scoring.get("metrics", ())).difference(names):
        note(f"The metric {name} of the sweep {sweep.name} is left as it is; it needs --plugin.")
    section = {k: sweep.scoring[k] for n in names for k in sweep.scoring.keys() & known[n].keys()}
    section["metrics"] = [*names, *added]
    own = sweep.scoring["preset"], sweep.scoring.get("cut_references", False)
    stored, wanted = conventions(store), dict[tuple[str, bool], list[str]]()
    for trial_id in queries.all_trials(store, sweep.name):
        for convention in [own] if "preset" in asked else {own, *stored.get(trial_id, ())}:
            wanted.setdefault(convention, []).append(trial_id)
    return [
        job
        for (preset, cut), ids in wanted.items()
        for job in Score.all_of(
            ids, ScoreSettings.build({**section, "preset": preset, "cut_references": cut, **asked})
        )
    ]


def score_here(
    scores: ScoreStore, jobs: Iterable[Score], cache: EncodingCache | None = None
) -> set[str]:
    """Run jobs one by one in this process. Returns the trials that gained scores."""
    changed = set()
    for metrics, alike in groupby(jobs, lambda job: job.metrics):
        for job in (job for job in alike if scores.lacking([job])):
            inputs = scores.inputs(job)
            try:
                result = replace(job, metrics=metrics).measure(inputs, cache)
            except Exception as error:
                raise DrgError(f"{job} failed: {describe(error)}") from None
            scores.save(job, result)
            changed |= set() if isinstance(result, str) else {job.trial_id}
        if "gpu" in metrics[0].needs:
            metrics[0].stop()
    return changed
