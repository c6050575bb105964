"""However a sweep is stopped, it leaves nothing running, and the next run ends as it would have."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.orchestrator.store.filling import rows
from tests.orchestrator.store.servers import namespace
from tests.orchestrator.sweep.driving import (
    GRID,
    Sweep,
    results,
    saved_epochs,
    title,
    titled,
    undisturbed,
    until,
    write_grid,
)


def stop(sweep, send, code):
    ray_folder = Path(title(titled(sweep.family(), "janitor.py")[0]).split()[-1])
    send()
    sweep.finish(code)
    until(lambda: not titled(sweep.family(), "janitor.py"))
    assert not ray_folder.exists()
    until(lambda: not sweep.left_behind(), seconds=10)
    return rows(str(sweep.folder / "drg-runs"), "status")[0]


def test_a_sweep_survives_sigkill_ctrl_c_and_sigterm(tmp_path):
    grid, runs = write_grid(tmp_path), tmp_path / "drg-runs"
    with Sweep(grid, "--no-dashboard") as sweep:
        sweep.until(lambda: max(saved_epochs(runs).values(), default=0) >= 10)
        status = stop(sweep, sweep.process.kill, -signal.SIGKILL)
    assert (status["running"], status["models_running"], status["models_queued"]) == (0, 0, 2)

    model, epochs = max(saved_epochs(runs).items(), key=lambda item: item[1])
    with Sweep(grid, "--no-dashboard") as sweep:
        sweep.until(lambda: saved_epochs(runs)[model] != epochs)
        assert saved_epochs(runs)[model] > epochs, "the training began again"
        # A terminal sends Ctrl-C to the whole process group.
        status = stop(sweep, lambda: os.killpg(sweep.process.pid, signal.SIGINT), 130)
    assert (status["running"], status["models_running"], status["failed"]) == (0, 0, 0)

    with Sweep(grid, "--no-dashboard") as sweep:
        sweep.until(lambda: titled(sweep.family(), "ray::canary: train"))
        assert stop(sweep, sweep.process.terminate, 130)["models_running"] == 0
    assert sweep.stderr.endswith("Interrupted.\n")

    with Sweep(grid, "--no-dashboard") as sweep:
        sweep.finish()
    assert results(runs) == undisturbed()
    assert not list(runs.glob("unfinished/*"))


def test_a_full_disk_and_a_lack_of_memory_fail_their_trainings_by_name(tmp_path):
    model = GRID["model"] | {"width": [32, 65_536]}  # the second has a matrix of 48 GiB
    grid, small = write_grid(tmp_path, model=model, train={"epochs": 1}), tmp_path / "small"
    small.mkdir()
    prefix = namespace("--mount", f"mount -t tmpfs -o size=16k tmpfs {small}")
    if not prefix:
        pytest.skip("needs the right to mount a file system")
    prefix += ["prlimit", f"--data={16 * 2**30}"]
    with Sweep(grid, "--no-dashboard", "--storage", small, prefix=prefix) as sweep:
        sweep.finish(1)
    assert re.search("Failed: train .* width=32: the disk is full", sweep.stderr)
    assert re.search("Failed: train .* width=65536: out of memory; lower", sweep.stderr)
    [status] = rows(str(tmp_path / "drg-runs"), "status")
    assert (status["models_done"], status["models_failed"], status["failed"]) == (0, 2, 4)
