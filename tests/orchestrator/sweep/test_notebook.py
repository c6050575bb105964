"""One Python process that runs several sweeps, each on a Ray of its own."""

import subprocess
import sys

from tests.orchestrator.sweep.driving import query, write_grid

PLUGIN = """
import os
from drg.metrics import Metric


class Process(Metric, name="process"):
    needs = ("gpu",)

    def score(self, hypothesis, reference):
        return os.getpid()
"""
NOTEBOOK = """
import json, os, pathlib
from drg.registry import load_plugins
from orchestrator.sweep.run import run_grid

grid = json.loads(pathlib.Path("grid.yaml").read_text())
options = {"db": "store.db", "gpus": 0, "dashboard": False}
assert not run_grid(grid, **options).unfinished
load_plugins(["mine.py"])
os.remove("mine.py")  # as on a node that shares no folder with the driver
grid["score"]["metrics"] = ["process"]
assert not run_grid(grid, **options).unfinished
print(os.getpid())
"""


def test_a_second_sweep_takes_a_plugin_to_workers_that_lack_its_file(tmp_path):
    write_grid(tmp_path, train={"epochs": 1}, decode={"max_new_tokens": 4})
    (tmp_path / "mine.py").write_text(PLUGIN)
    driver = int(subprocess.check_output([sys.executable, "-c", NOTEBOOK], cwd=tmp_path))
    scored = query(tmp_path / "store.db", "SELECT value FROM metrics WHERE metric = 'process'")
    assert len(scored) == 6
    assert {"value": driver} not in scored
