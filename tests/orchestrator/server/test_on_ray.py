"""One detached server on a real Ray."""

import re
from pathlib import Path

import psutil

from orchestrator.store import open_store, queue
from tests.orchestrator.server.queueing import CANARY, grid, states, until
from tests.orchestrator.store.filling import drgctl, rows
from tests.orchestrator.sweep.driving import files_with, title, titled


def test_a_cancelled_training_is_killed_while_the_next_sweep_runs_and_logs():
    endless = grid("endless", train={"epochs": 100_000, "lr": 1e-6})
    options = ["--gpus=0", "--cpus-per-trial=1", "--no-dashboard", "--tensorboard=boards"]
    drgctl("", "submit", endless, grid("short", models=1), *options)
    with open_store() as store:
        [server] = [psutil.Process(one.pid) for one in queue.live_servers(store)]
    [worker] = until(lambda: titled(server.children(True), "ray::endless: train"), 180)
    drgctl("", "cancel", "endless")
    until(lambda: not title(worker), 20)
    family = [server, *server.children(True)]
    assert len(rows("", "wait")) == 3
    assert states("") == {"endless": "cancelled", "short": "finished"}
    until(lambda: not any(map(title, family)))

    [events] = Path("boards", "short").glob("train_*/events.*")
    assert re.search(rb"ray/tune/loss.*train/epochs", events.read_bytes(), re.DOTALL)
    assert not files_with("boards", CANARY)
    assert CANARY not in (log := Path("drg-runs/server.log").read_text())
    assert "Traceback" not in log
