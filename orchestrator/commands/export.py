"""drgctl export"""

from pathlib import Path

import click

from orchestrator import options
from orchestrator.output import note


@click.command()
@click.argument("trial")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "--merge",
    is_flag=True,
    help="Include the pretrained weights, with any LoRA adapter added to them.",
)
@options.sweep_option
@options.plugin_option
@options.db_option
def command(trial: str, folder: Path, merge: bool, sweep: str | None, db: str | None) -> None:
    """Copy a trial's model and decoder settings into a folder.

    TRIAL is the start of an id, `best`, or settings. FOLDER must be new or empty. In Python,
    drg.load(FOLDER).generate(inputs) then decodes as the trial did.
    """
    from orchestrator.results.trained import find_trained
    from orchestrator.store import open_store

    with open_store(db) as store:
        find_trained(store, trial, sweep).export(folder, merge=merge)
    note(f"Wrote {folder}. Load it in Python with: drg.load({str(folder)!r})")
