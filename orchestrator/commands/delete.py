"""drgctl delete"""

import click

from orchestrator import options
from orchestrator.output import for_terminal, note


@click.command()
@click.argument("sweep")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@options.db_option
def command(sweep: str, yes: bool, db: str | None) -> None:
    """Delete a sweep, and whatever only it has used."""
    from orchestrator.store import files, open_store, queue
    from orchestrator.store.deleting import delete_sweep
    from orchestrator.store.status import overview
    from workers.storage import Location

    with open_store(db) as store:
        overview(store, sweep)  # which refuses an unknown name
        if not yes:
            question = f"Delete the sweep {sweep} from {store.name}, with its outputs and models?"
            click.confirm(for_terminal(question), abort=True, err=True)
        queue.forget(store, sweep)
        deleted = delete_sweep(store, sweep)
        stored = filter(None, deleted.checkpoints.values())
        left = files.remove_checkpoints(store, (Location(store.locate(one)) for one in stored))
        files.remove_unused(store)
    note(f"Deleted {sweep}, with {deleted.trials} trials and {len(deleted.checkpoints)} models.")
    for backup in store.folder.glob(f"{store.file.name}.*.backup") if store.file else ():
        note(f"The backup {backup} may still hold its reports.")
    for location in left:
        note(f"Left the checkpoint {location}, which another store may use.")
