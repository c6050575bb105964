"""Small grids, and what the queue did with them."""

import json
import time
from pathlib import Path

from tests.orchestrator.store.filling import drgctl, rows

CANARY = "zebracanary"


def grid(name, models=2, **sections):
    """Each name has its own data, so that no two sweeps share a job."""
    lines = [f"{CANARY} {name} {n} mm,{CANARY} {name} nodule {n % 3}" for n in range(30)]
    Path(f"{name}.csv").write_text("\n".join(["source,target", *lines]))
    content = {
        "data": {"path": f"{name}.csv"},
        "model": {"layers": 1, "width": 16, "heads": 2, "vocab_size": 300},
        "train": {"seed": list(range(models)), "epochs": 1},
        "decode": {"max_new_tokens": 4},
        "score": {"meteor": False},
    }
    Path(f"{name}.yaml").write_text(json.dumps(content | sections))
    return f"--grid={name}.yaml"


def submit(db, *arguments, exit_code=0):
    return drgctl(db, "submit", "--no-serve", *arguments, exit_code=exit_code).stderr


def states(db):
    return {row["sweep"]: row["state"] for row in rows(db, "status")}


def journal(event):
    """The sweep, kind, job id and server's process of each job that has started, or ended."""
    lines = Path("journal").read_text().splitlines() if Path("journal").exists() else []
    return [tuple(line.split()[1:]) for line in lines if line.startswith(event)]


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return value
