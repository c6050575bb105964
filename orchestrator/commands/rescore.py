"""drgctl rescore"""

from typing import Any

import click

from orchestrator import options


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
    from orchestrator.store import open_store
    from orchestrator.sweep.rescoring import rescore

    with options.blaming_options(), open_store(db) as store:
        rescore(store, sweep, (metrics or "").replace(",", " ").split(), **given)
