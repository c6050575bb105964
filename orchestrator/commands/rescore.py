"""drgctl rescore"""

import sys
from typing import Any

import click

from drg.errors import DrgError, InputError
from orchestrator import options
from orchestrator.output import note


@click.command()
@click.option("--sweep", metavar="NAME", help="Only this sweep. Default: all.")
@options.scoring_options
@options.db_option
def command(sweep: str | None, db: str | None, **given: Any) -> None:
    """Fill in missing metrics, from the stored outputs.

    With --preset, score under that convention too. No stored score is changed.
    """
    from drg.data import FileOptions, read_reports
    from drg.metrics import ScoreSettings
    from orchestrator.results.scoring import Scorer, incomplete
    from orchestrator.store import open_store, queries

    with options.blaming_options(), open_store(db) as store:
        train = given["train"] and read_reports(given["train"], FileOptions(), "train")[0]
        sweeps = [queries.find_sweep(store, sweep)] if sweep else queries.all_sweeps(store)
        trials = {key: each for each in sweeps for key in queries.all_trials(store, each.name)}
        if given["preset"] or given["cut_references"]:
            asked = {key: given[key] for key in ("cut_references", "meteor")}
            settings = ScoreSettings(preset=given["preset"] or "default", **asked)
            jobs = [(key, settings) for key in trials]
        else:
            jobs = [
                (key, settings)
                for key, owner in trials.items()
                for settings in incomplete(store, key, owner, meteor=given["meteor"])
            ]
        possible = [job for job in jobs if train or not job[1].cut_references]
        progress = click.progressbar(possible, file=sys.stderr, hidden=not sys.stderr.isatty())
        with Scorer(store, train) as scorer, progress:
            changed = {key for key, settings in progress if scorer.complete(key, settings)}
    note(f"Added scores to {len(changed)} of {len(trials)} trials.")
    if scorer.meteor_error:
        raise DrgError(str(scorer.meteor_error))
    if len(possible) < len(jobs):
        raise InputError("scores against cut references need the training reports; add --train")
