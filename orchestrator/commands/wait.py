"""drgctl wait"""

import click

from orchestrator import options
from orchestrator.cli import INTERRUPTED
from orchestrator.output import note


@click.command()
@click.argument("sweep", required=False)
@options.format_option
@options.db_option
def command(sweep: str | None, style: str, db: str | None) -> None:
    """Wait for a submitted sweep, or for the whole queue, and print the leaderboards."""
    from orchestrator.results.display import print_leaderboard
    from orchestrator.server import following
    from orchestrator.store import open_store

    with open_store(db) as store:
        ended = following.wait(store, db, sweep)
        for number, name in enumerate(following.with_results(ended)):
            note("\n" * bool(number) + f"Sweep {name}:")
            print_leaderboard(store, name, style)
            print(end="", flush=True)
    for one in ended:
        if one.state == "cancelled":
            note(f"{one.request.sweep} was cancelled.")
    following.raise_failures(ended)
    if not ended:
        note("The queue is empty.")
    elif sweep and ended[0].state == "cancelled":
        click.get_current_context().exit(INTERRUPTED)
