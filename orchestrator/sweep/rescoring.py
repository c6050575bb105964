"""Adding the scores that stored outputs lack, without a sweep."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from drg.data import FileOptions, read_reports
from drg.errors import DrgError, InputError
from orchestrator.output import note
from orchestrator.store import Store, queries
from orchestrator.sweep.scoring import ScoreStore, rescoring_jobs, score_here, started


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
    jobs = [job for each in sweeps for job in rescoring_jobs(store, each, asked, metrics)]
    lacking = scores.lacking(jobs)
    possible = list(filter(scores.can_run, lacking))
    progress = click.progressbar(possible, file=sys.stderr, hidden=not sys.stderr.isatty())
    with started(possible, everywhere=True), progress:
        changed = score_here(scores, progress)
    note(f"Added scores to {len(changed)} of {len({job.trial_id for job in jobs})} trials.")
    if scores.unavailable:
        raise DrgError(f"{', '.join(scores.unavailable)} could not be scored")
    if len(possible) < len(lacking):
        raise InputError("scores against cut references need the training reports; add --train")
