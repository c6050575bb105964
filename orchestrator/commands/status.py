"""drgctl status"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from drg.training.records import spell_figures
from orchestrator import options
from orchestrator.output import DATA_STYLES, Cell, note, print_caption, print_records

if TYPE_CHECKING:
    from orchestrator.store.queue import Server
    from orchestrator.store.status import SweepStatus

REFRESH_SECONDS = 1.0


@click.command()
@click.option("--sweep", metavar="NAME", help="Show only this sweep.")
@click.option("--watch", is_flag=True, help="Keep showing changes, until a running sweep ends.")
@options.format_option
@options.db_option
def command(sweep: str | None, watch: bool, style: str, db: str | None) -> None:
    """Show the queue, and each sweep's queued, running, done and failed work."""
    from orchestrator.store import open_store, queue
    from orchestrator.store.status import overview

    with open_store(db) as store:
        shown, was_live = None, False
        while True:
            found, servers = overview(store, sweep), queue.live_servers(store)
            if (found, servers) != shown:
                if watch:
                    click.clear()  # only on a terminal
                shown = found, servers
                _print(found, servers, style)
            live = any(status.state in ("queued", "running") for status in found)
            if not watch or (was_live and not live):
                return
            was_live = live
            time.sleep(REFRESH_SECONDS)


def _print(found: list[SweepStatus], servers: list[Server], style: str) -> None:
    print_records([_row(status, style) for status in found], style)
    details = [line for status in found for line in _details(status)]
    details += map(_describe, servers)
    if not servers and any(status.state == "queued" for status in found):
        details.append("Nothing is serving. `drgctl serve` goes on with the queue.")
    if details:
        print_caption(details, style)
    if not found:
        note("The store has no sweeps yet.")
    print(end="", flush=True)


def _describe(server: Server) -> str:
    token = f" (for its token: cat {server.token_file})" if server.token_file else ""
    dashboard = f" Dashboard: {server.dashboard}{token}" if server.dashboard else ""
    return f"Server: process {server.pid} of {server.owner}.{dashboard}"


def _row(status: SweepStatus, style: str) -> dict[str, Any]:
    row = status.counts()
    if style in DATA_STYLES:
        return row
    shown = {key: row[key] for key in ("sweep", "state", "queued", "running", "done", "failed")}
    shown["models trained"] = Cell(f"{row['models_done']}/{len(status.models)}", True)
    queued = ("priority", "submitted_by", "submitted") if status.submission else ()
    return shown | {key.replace("_", " "): row[key] for key in queued}


def _details(status: SweepStatus) -> Iterator[str]:
    if status.submission and "error" in status.submission.outcome:
        yield from f"{status.name} failed: {status.submission.problem}".splitlines()
    if counts := Counter(trial.state for trial in status.search):
        states = ", ".join(f"{count} {state}" for state, count in counts.items())
        yield f"{status.name}: search trials: {states}"
    for model in status.models:
        if model.state == "running":
            where = ""
            if point := model.progress:
                figures = spell_figures(
                    {k: x for k, x in point.items() if not k.startswith("step")}
                )
                where = f", step {point['step']:,} of {point['steps']:,}, {figures}".rstrip(", ")
            yield f"{status.name}: model {model.id[:8]} is training{where}"
    for kind, items in status.by_kind().items():
        failed = defaultdict(list)
        for item in items:
            if item.state == "failed":
                failed[item.error or ""].append(item.id)
        for error, (first, *rest) in failed.items():
            others = f" and {len(rest)} more" if rest else ""
            which = f"{kind.replace('_', ' ')} {first[:8]}{others}"
            yield from f"{status.name}: {which} failed: {error}".splitlines()
