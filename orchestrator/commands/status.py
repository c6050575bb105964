"""drgctl status"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from drg.training.records import spell_figures
from orchestrator import options
from orchestrator.output import DATA_STYLES, Cell, note, print_caption, print_records

if TYPE_CHECKING:
    from orchestrator.store.status import SweepStatus

REFRESH_SECONDS = 1.0


@click.command()
@click.option("--sweep", metavar="NAME", help="Show only this sweep.")
@click.option("--watch", is_flag=True, help="Keep showing changes, until a running sweep ends.")
@options.format_option
@options.db_option
def command(sweep: str | None, watch: bool, style: str, db: str | None) -> None:
    """Show each sweep's queued, running, done and failed work."""
    from orchestrator.store import open_store, queries
    from orchestrator.store.status import statuses

    with open_store(db) as store:
        if sweep:
            queries.find_sweep(store, sweep)
        shown, was_live = None, False
        while True:
            found = [status for status in statuses(store) if sweep in (None, status.name)]
            if found != shown:
                if watch:
                    click.clear()  # only on a terminal
                _print(shown := found, style)
            live = any(status.live for status in found)
            if not watch or (was_live and not live):
                return
            was_live = live
            time.sleep(REFRESH_SECONDS)


def _print(found: list[SweepStatus], style: str) -> None:
    print_records([_row(status, style) for status in found], style)
    if details := [line for status in found for line in _details(status)]:
        print_caption(details, style)
    if not found:
        note("The store has no sweeps yet.")
    print(end="", flush=True)


def _row(status: SweepStatus, style: str) -> dict[str, Any]:
    row = status.counts()
    if style in DATA_STYLES:
        return row
    shown = {key: row[key] for key in ("sweep", "state", "queued", "running", "done", "failed")}
    return shown | {"models trained": Cell(f"{row['models_done']}/{len(status.models)}", True)}


def _details(status: SweepStatus) -> Iterator[str]:
    for model in status.models:
        if model.state == "running":
            where = ""
            if point := model.progress:
                figures = spell_figures(
                    {k: x for k, x in point.items() if not k.startswith("step")}
                )
                where = f", step {point['step']:,} of {point['steps']:,}, {figures}".rstrip(", ")
            yield f"{status.name}: model {model.id[:8]} is training{where}"
    for kind, items in (("model", status.models), ("trial", status.trials)):
        failed = defaultdict(list)
        for item in items:
            if item.state == "failed":
                failed[item.error or ""].append(item.id)
        for error, (first, *rest) in failed.items():
            others = f" and {len(rest)} more" if rest else ""
            yield from f"{status.name}: {kind} {first[:8]}{others} failed: {error}".splitlines()
