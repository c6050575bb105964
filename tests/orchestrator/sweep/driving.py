"""Running `drgctl sweep` as a real process, on reports that carry a canary word."""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import pytest
import torch
from safetensors import safe_open

import drg
from drg.hub import folder_digest
from drg.training.run import train
from orchestrator.grid import load_grid
from orchestrator.sweep.plan import make_plan
from tests.orchestrator.store.filling import rows

CANARY = "zebracanary"
GRID = {
    "name": "canary",
    "data": {"path": "reports.csv"},
    "model": {"layers": 1, "width": 32, "heads": 2, "vocab_size": 300},
    "train": {"beta": [0, 0.6], "epochs": 60, "lr": 0.01, "precision": "float32"},
    "decode": {"decoder": ["dcs", "ns"], "rho": 0.1, "max_new_tokens": 12},
    "score": {"meteor": False},
}


def write_grid(folder, **sections):
    folder.mkdir(exist_ok=True)
    lines = [
        f"{CANARY} {n} mm {side} {kind},{side} {kind} {CANARY}"
        for n in range(15)
        for side in ("left", "right")
        for kind in ("nodule", "effusion", "mass", "scar")
    ]
    (folder / "reports.csv").write_text("\n".join(["source,target", *lines]))
    (folder / "grid.yaml").write_text(json.dumps(GRID | sections))
    return folder / "grid.yaml"


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


class Sweep:
    """It uses one thread a trial, so that its results are the same on any number of cores."""

    def __init__(self, grid, *options, prefix=(), env=None):
        self.folder = grid.parent
        self._out, self._err = tempfile.TemporaryFile("a+"), tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._seen = set()
        command = [sys.executable, "-m", "orchestrator", "sweep", "--grid", grid.name]
        if not any(str(option).startswith("--gpus=") for option in options):
            command.append("--gpus=0")
        self.process = psutil.Popen(
            [*prefix, *command, "--cpus-per-trial=1", "--format=json", *map(str, options)],
            cwd=self.folder,
            env=os.environ | {"DRG_DB": ""} | (env or {}),
            stdout=self._out,
            stderr=self._err,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.left_behind():
            if "janitor.py" in title(process):
                process.resume()  # it ends by itself, having deleted Ray's folder
                continue
            print("still running:", title(process)[:80])
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self.stdout, self.stderr = self.output(self._out), self.log()
        print(self.stderr)  # pytest shows it when a test fails
        self._out.close()
        self._err.close()

    def output(self, file):
        return os.pread(file.fileno(), 2**24, 0).decode()

    def log(self):
        return self.output(self._err)

    def until(self, condition):
        def met():
            self.family()
            running = self.process.poll() is None
            value = condition()
            assert value or running, self.log()
            return value

        return until(met)

    def finish(self, code=0):
        self.until(lambda: self.process.poll() is not None)
        assert self.process.returncode == code, self.log()
        assert "Traceback" not in self.log()
        return self.output(self._out)

    def family(self):
        """Every process that the sweep has been seen to start."""
        with suppress(psutil.NoSuchProcess):
            self._seen.update([psutil.Process(self.process.pid), *self.process.children(True)])
        return self._seen

    def left_behind(self):
        return [process for process in self.family() if title(process)]


def title(process):
    """Empty once the process has ended."""
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline()) if process.is_running() else ""
    return ""


def titled(processes, text):
    return [process for process in processes if text in title(process)]


def saved_epochs(storage):
    """How far each unfinished training's resume state has come."""
    epochs = {}
    for path in storage.glob("unfinished/*/state"):
        with suppress(FileNotFoundError), safe_open(path, "np") as state:
            epochs[path.parent.name] = json.loads(state.metadata()["notes"])["history"]["epochs"]
    return epochs


def files_with(folder, text):
    found = []
    for path in Path(folder).rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and text.encode() in path.read_bytes():
                found.append(path)
    return found


def query(db, sql):
    return rows(str(db), "sql", sql)


def results(db):
    """By trial: the hash of its weights, and its test outputs."""
    outputs = "SELECT o.hypothesis, t.id, t.weights FROM outputs o, evaluations e, trials t"
    joins = "o.evaluation_id = e.id AND e.trial_id = t.id AND e.split = 'test' AND t.kind = 'model'"
    found = {}
    for row in query(db, f"{outputs} WHERE {joins} ORDER BY o.position"):
        found.setdefault(row["id"], (row["weights"], []))[1].append(row["hypothesis"])
    return found


@cache
def undisturbed():
    """What `results` must be for GRID: the same work through `drg` alone."""
    threads, expected = torch.get_num_threads(), {}
    with tempfile.TemporaryDirectory() as name:
        plan = make_plan(load_grid(write_grid(Path(name))))
        torch.set_num_threads(1)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: False)
            for key, model in plan.models.items():
                train(model.recipe, plan.data.train, Path(name, key))
            for key, trial in plan.trials.items():
                folder = Path(name, trial.model.id)
                outputs = drg.load(folder).run(plan.data.test, trial.settings).outputs
                expected[key] = (folder_digest(folder), outputs)
        torch.set_num_threads(threads)
    return expected
