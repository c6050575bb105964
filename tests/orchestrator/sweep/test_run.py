"""Whole sweeps in this process, with a thread in place of Ray's workers."""

import json
import shutil
from contextlib import contextmanager

import pytest

import drg
from drg.errors import InputError
from orchestrator.store import open_store
from orchestrator.sweep import run
from orchestrator.sweep.run import run_grid
from tests.orchestrator.store.filling import drgctl, rows
from tests.orchestrator.sweep.driving import CANARY, GRID, query, results, write_grid
from workers.jobs.base import WORKERS

QUICK = {"train": {"epochs": 1}, "decode": {"decoder": ["gs", "ns"], "max_new_tokens": 4}}
METRIC = """
from drg.metrics import Metric, UnavailableError


class Mine(Metric, name="mine"):
    needs = {needs}

    def score(self, hypothesis, reference):
        {body}
"""


@pytest.fixture(autouse=True)
def on_workers(monkeypatch, tmp_path):
    """The kinds of the jobs that were sent to workers, in a list for each start of Ray."""
    starts = []

    @contextmanager
    def thread(*_):
        def serve(_, dispatcher):
            def noted(job):
                if job.resources.pool == WORKERS:
                    starts[-1].append(job.kind)
                return inputs(job)

            inputs, dispatcher.inputs = dispatcher.inputs, noted
            dispatcher.serve(WORKERS)

        starts.append([])
        yield serve

    monkeypatch.setattr(run, "ray_workers", thread)
    monkeypatch.chdir(tmp_path)
    return starts


def sweep(*grids, exit_code=0):
    return drgctl("", "sweep", *(f"--grid={grid}" for grid in grids), exit_code=exit_code).stderr


def with_metric(plugin, tmp_path, body, needs=()):
    plugin(METRIC.format(body=body, needs=needs))
    return write_grid(tmp_path, **QUICK, score={"meteor": False, "metrics": ["mine"]})


def values(metric):
    found = query("", f"SELECT value FROM metrics WHERE metric = '{metric}'")
    return [row["value"] for row in found]


def test_two_grids_both_run_and_a_rerun_needs_no_workers(tmp_path, on_workers):
    grids = [write_grid(tmp_path / name, name=name, **QUICK) for name in "ab"]
    sweep(*grids)
    assert [(s["sweep"], s["state"]) for s in rows("", "status")] == [
        ("b", "finished"),
        ("a", "finished"),
    ]
    sweep(write_grid(tmp_path / "a", name="a", **QUICK, score={"preset": "gaiic", "meteor": False}))
    assert len(values("gaiic")) == 8
    assert on_workers == [["train", "decode", "decode"]]


def test_another_file_with_other_data_cannot_take_a_name(tmp_path):
    other = {**QUICK, "data": GRID["data"] | {"seed": 1}}
    chest, knee = write_grid(tmp_path / "chest", **QUICK), write_grid(tmp_path / "knee", **other)
    assert "are both named canary" in sweep(chest, knee, exit_code=2)
    sweep(chest)
    before = rows("", "leaderboard")
    assert f"on other data, from {chest}" in sweep(knee, exit_code=2)
    drgctl("", "sweep", "--grid", knee, "--dry-run", exit_code=2)
    assert rows("", "leaderboard") == before
    # The same data may come from another file, and the same file may have other data.
    assert "drops" not in sweep(write_grid(tmp_path / "knee", **QUICK))
    assert "drops 2 of the trials" in sweep(write_grid(tmp_path / "knee", **other))


def test_a_sweep_of_the_first_format_keeps_its_name_too(tmp_path):
    sweep(write_grid(tmp_path, **QUICK))
    with open_store() as store:
        store.write(lambda db: db.exec_driver_sql("UPDATE sweeps SET file = NULL, data_id = NULL"))
    synthetic = {"format": "synthetic", "limit": {"train": 20}}
    assert "on other data" in sweep(write_grid(tmp_path, data=synthetic), exit_code=2)
    resplit = write_grid(tmp_path, data=GRID["data"] | {"seed": 1})
    assert "drops 2 " in drgctl("", "sweep", "--grid", resplit, "--dry-run").stderr


def test_a_failed_stage_fails_all_that_is_made_from_it(tmp_path):
    train = {"lr": 1e30, "epochs": 3, "precision": "float32", "scst_epochs": 1, "ensemble": 2}
    assert sweep(write_grid(tmp_path, train=train), exit_code=1).count("Failed: ") == 2
    [status] = rows("", "status")
    assert (status["state"], status["models_failed"], status["failed"]) == ("failed", 5, 2)


def test_a_workers_warning_is_told_once(tmp_path, monkeypatch):
    monkeypatch.setattr("drg.hardware.describe", lambda: {"warning": "no graph was captured"})
    assert sweep(write_grid(tmp_path, **QUICK)).count("no graph was captured") == 1


def test_an_ensemble_reuses_a_stored_member(tmp_path):
    train = GRID["train"] | {"beta": 0}
    sweep(write_grid(tmp_path, train=train, decode={}))
    said = sweep(write_grid(tmp_path, train=train | {"ensemble": 2}, decode={"decoder": "mbr"}))
    assert "3 trainings and 1 trial. To run: 2 trainings and 1 trial" in said
    [row] = [row for row in rows("", "leaderboard") if row["decoder"] == "mbr"]
    assert row["rouge_l"] > 0.8
    drgctl("", "report")
    assert "Training, by part of the loss" in (tmp_path / "report.html").read_text()
    drgctl("", "export", row["trial_id"], tmp_path / "model")
    assert len(drg.load(tmp_path / "model").members) == 2


@pytest.mark.parametrize("same_weights", [True, False])
def test_a_rebuilt_model_is_decoded_again_only_if_it_differs(tmp_path, on_workers, same_weights):
    sweep(grid := write_grid(tmp_path, **QUICK))
    before = results(""), values("cider")
    shutil.rmtree(tmp_path / "drg-runs" / "models")
    with open_store() as store, store.engine.begin() as db:
        for table in () if same_weights else ("models", "trials"):
            # As if the model had first been trained on a GPU.
            db.exec_driver_sql(f"UPDATE {table} SET weights = 'gpu' WHERE weights IS NOT NULL")
    sweep(grid)
    assert on_workers[1] == ["train"] + ["decode"] * (0 if same_weights else 2)
    assert (results(""), sorted(values("cider"))) == (before[0], sorted(before[1]))


def test_a_mapping_runs_like_a_file(tmp_path, on_workers):
    grid = json.loads(write_grid(tmp_path, **QUICK).read_text())
    grid["data"]["path"] = tmp_path / "reports.csv"
    assert run_grid(grid) == run_grid(tmp_path / "grid.yaml") == run.Outcome("canary", 0)
    assert len(on_workers) == 1
    with pytest.raises(InputError, match=r"^grid: train\.epoch is not a setting"):
        run_grid(grid | {"train": {"epoch": 1}})


def test_an_edited_metric_is_scored_again_and_nothing_else_runs(plugin, tmp_path, on_workers):
    sweep(with_metric(plugin, tmp_path, "return 1"))
    assert values("mine") == [1] * 8
    assert "] scores" not in sweep(with_metric(plugin, tmp_path, "return 1  # a comment"))
    assert "] scores 4/4\n" in sweep(with_metric(plugin, tmp_path, "return 2"))
    assert (values("mine"), len(on_workers)) == ([2] * 8, 1)
    with_metric(plugin, tmp_path, "return 3")
    assert "to 4 of 4 trials" in drgctl("", "rescore", "--no-meteor").stderr
    assert values("mine") == [3] * 8


def test_rescore_adds_a_metric_to_stored_outputs(plugin, tmp_path):
    sweep(write_grid(tmp_path, **QUICK))
    with_metric(plugin, tmp_path, "return 5")
    drgctl("", "rescore", "--no-meteor", "--metrics", "mine")
    assert values("mine") == [5] * 8


def test_a_failing_metric_shows_its_code_but_no_report_and_loses_no_trial(plugin, tmp_path):
    grid = with_metric(plugin, tmp_path, 'raise RuntimeError(f"cannot read {reference}")')
    said = sweep(grid, exit_code=1)
    assert said.count('mine.py", line 9, in score') == said.count("cannot read {reference}") == 1
    assert CANARY not in said
    assert len(values("cider")) == 8
    said = drgctl("", "rescore", "--no-meteor", exit_code=1).stderr
    assert 'mine.py", line 9' in said and CANARY not in said
    grid = with_metric(plugin, tmp_path, "return lenght(reference)")
    assert "NameError in a plugin: name 'lenght' is not defined" in sweep(grid, exit_code=1)


def test_a_metric_that_cannot_run_here_is_left_for_the_next_run(plugin, tmp_path):
    grid = with_metric(plugin, tmp_path, 'raise UnavailableError("no perl")', needs=("perl",))
    assert sweep(grid).count("No mine score: no perl") == 1
    assert (values("mine"), len(values("cider"))) == ([], 8)


def test_only_a_metric_that_needs_a_gpu_goes_to_workers(plugin, tmp_path, on_workers):
    sweep(with_metric(plugin, tmp_path, "return 1", needs=("gpu",)))
    assert on_workers[0].count("score") == 4
    assert values("mine") == [1] * 8


def test_outputs_whose_scores_were_cut_off_are_scored_by_the_next_run(tmp_path, on_workers):
    sweep(grid := write_grid(tmp_path, **QUICK))
    before = rows("", "leaderboard")
    with open_store() as store:
        store.write(lambda db: db.exec_driver_sql("DELETE FROM scores"))
    assert rows("", "status")[0]["state"] == "stopped"
    sweep(grid)
    assert (rows("", "leaderboard"), len(on_workers)) == (before, 1)
