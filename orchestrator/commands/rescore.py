"""drgctl rescore"""

import sys
from typing import Any

import click

from drg.errors import DrgError, InputError
from orchestrator import options
from orchestrator.output import note


@click.command()
@click.option("--sweep", metavar="NAME", help="Only this sweep. Default: all.")
@click.option("--metrics", metavar="NAMES", help="More metrics to add, separated by commas.")
@options.scoring_options
@options.plugin_option
@options.db_option
def command(sweep: str | None, metrics: str | None, db: str | None, **given: Any) -> None:
    """Fill in missing metrics, from the stored outputs.

    With --preset, score under that convention too. Only an edited plugin's scores are replaced.
    """
    from drg.data import FileOptions, read_reports
    from orchestrator.store import open_store, queries
    from orchestrator.sweep.scoring import ScoreStore, rescoring_jobs, score_here, started

    asked = {"meteor": given["meteor"]}
    if given["preset"] or given["cut_references"]:
        asked |= {"preset": given["preset"] or "default", "cut_references": given["cut_references"]}
    added = [name.strip() for name in (metrics or "").split(",") if name.strip()]
    with options.blaming_options(), open_store(db) as store:
        train = given["train"] and read_reports(given["train"], FileOptions(), "train")[0]
        scores = ScoreStore(store, train or ())
        sweeps = [queries.find_sweep(store, sweep)] if sweep else queries.all_sweeps(store)
        jobs = [job for each in sweeps for job in rescoring_jobs(store, each, asked, added)]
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
