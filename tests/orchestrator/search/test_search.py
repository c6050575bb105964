"""Whole searches in this process, with a thread in place of Ray's workers."""

import shutil
from dataclasses import replace
from itertools import count

import pytest

import drgctl as api
from orchestrator.cluster.environment import EVERYWHERE, LOOPBACK, variables
from orchestrator.grid import load_grid
from orchestrator.store.searches import Tried
from orchestrator.sweep.dispatch import Dispatcher
from tests.orchestrator.store.filling import drgctl, rows
from tests.orchestrator.store.servers import postgres
from tests.orchestrator.sweep.driving import GRID, query, write_grid
from tests.orchestrator.sweep.test_run import on_workers as on_workers
from tests.orchestrator.sweep.test_run import sweep
from workers.jobs.base import WORKERS, Context
from workers.jobs.decode import Decode

with variables(EVERYWHERE | LOOPBACK):  # Ray reads them as it is imported
    from orchestrator.search.algorithms import suggestions, survives

TRAIN = {"epochs": 3, "batch_size": 8, "lr": {"log_uniform": [1e-4, 3e-2]}, "precision": "float32"}
DECODE = {"max_new_tokens": 6}
DECODER = """
from drg.decoding import Greedy


class Mine(Greedy, name="mine"):
    level: int = 1
"""


def searching(folder, trials, train=TRAIN, decode=DECODE, **more):
    data = GRID["data"] | {"limit": {"train": 40}}
    search = {"trials": trials, "finalists": 1} | more.pop("search", {})
    score = {"meteor": False, "metric": "rouge_l"}
    sections = {"data": data, "train": train, "decode": decode, "search": search, "score": score}
    return write_grid(folder, **sections | more)


def trial(number, *scores, loss=1.0, **more):
    return Tried("id", number, {}, {}, rungs=[(score, loss) for score in scores], **more)


@pytest.mark.parametrize(("sign", "kept"), [(1, [4.5, 5.5, 6.5]), (-1, [0.5, 1.5, 2.5])])
def test_the_best_third_passes_a_rung(sign, kept):
    others = [trial(n, 9 - n, n) for n in range(1, 7)] + [trial(7, 100)]
    scores = [n + 0.5 for n in range(7)]
    assert [x for x in scores if survives(trial(8, 0, x), others, 2, sign)] == kept
    assert survives(trial(8, -1), [], 2, sign)
    tied = [trial(1, 1e-9, loss=2), trial(2, 0, loss=3)]
    assert [survives(trial(3, 0, loss=x), tied, 2, sign) for x in (1, 4)] == [True, False]


@pytest.mark.parametrize(("sign", "best"), [(1, 3e-2), (-1, 1e-4)])
def test_suggestions_follow_the_scores(tmp_path, sign, best):
    space = load_grid(searching(tmp_path, 30)).space
    tried = [
        replace(trial(n, state="done", score=lr), point={"train.lr": lr})
        for n, lr in enumerate(1e-4 * 300 ** (i / 20) for i in range(20))
    ]
    rates = sorted(next(suggestions(space, tried, n, sign))["train.lr"] for n in range(21, 26))
    assert 1 / 4 < rates[2] / best < 4


def test_a_search_tests_only_its_finalists_resumes_and_grows(tmp_path, on_workers, monkeypatch):
    decoded, generate = [], Decode.generate
    monkeypatch.setattr(Decode, "generate", lambda *a: decoded.append(len(a[3])) or generate(*a))
    grid = searching(tmp_path, 6, train=TRAIN | {"seed": [0, 1]})
    assert "log_uniform from 0.0001 to 0.03" in drgctl("", "sweep", "--dry-run").stdout
    sweep(grid)
    tried = rows("", "search")
    done = [one for one in tried if one["state"] == "done"]
    assert {(one["state"], one["epochs_run"]) for one in tried} == {("done", 3), ("stopped", 1)}
    board = [row for row in rows("", "leaderboard", "--split", "val") if row["model_id"]]
    best = max(done, key=lambda one: one["score"])
    assert [one for one in tried if one["trial_id"]] == [best]
    assert sorted(row["seed"] for row in board) == [0, 1]
    assert (
        query("", "SELECT number FROM settings WHERE setting = 'lr'")
        == [{"number": best["lr"]}] * 2
    )
    assert best["score"] in [pytest.approx(row["rouge_l"]) for row in board]
    assert decoded[:-2] == [board[0]["n"]] * len(done)
    assert not list((tmp_path / "drg-runs" / "unfinished").iterdir())
    [status] = rows("", "status")
    assert (status["state"], status["search_stopped"]) == ("finished", 6 - len(done))
    assert list(api.search()["lr"]) == [one["lr"] for one in tried]
    drgctl("", "report")
    assert "A stopped trial has the score" in (tmp_path / "report.html").read_text()
    assert "All are stored" in sweep(grid)
    assert len(on_workers) == 1

    # The same search, begun smaller and then cut off after each few turns, ends alike.
    db, finish, turns = postgres().new_schema(), Dispatcher.finish, count(1)

    def cut_off(self, job, result):
        if job.kind == "search" and next(turns) % 3 == 0:
            raise KeyboardInterrupt
        finish(self, job, result)

    drgctl(db, "sweep", "--grid", searching(tmp_path, 2, train=TRAIN | {"seed": [0, 1]}))
    monkeypatch.setattr(Dispatcher, "finish", cut_off)
    grid = searching(tmp_path, 6, train=TRAIN | {"seed": [0, 1]})
    drgctl(db, "sweep", "--grid", grid, exit_code=130)
    assert rows(db, "status")[0]["state"] == "stopped"
    monkeypatch.setattr(Dispatcher, "finish", finish)
    drgctl(db, "sweep", "--grid", grid)
    assert rows(db, "search") == tried
    for view, order in (("search_trials", "number"), ("validation", "model_id, epoch, metric")):
        ours, theirs = (query(one, f"SELECT * FROM {view} ORDER BY {order}") for one in ("", db))
        assert ours and all(pytest.approx(row) in theirs for row in ours)


def test_trials_that_share_a_model_wait_for_it_and_train_it_once(tmp_path, plugin, monkeypatch):
    ran = []

    def two_slots(self, pool):
        """Takes as many jobs as it can before it runs any."""
        while self.has_open(pool):
            for job in [job for _ in range(2) if (job := self.take(pool))]:
                turn = self.inputs(job)
                ran.append(turn.job.kind if job.kind == "search" else "finalist")
                self.finish(job, job.run(Context(self.workspace, lambda _: None), turn))

    serve = Dispatcher.serve
    monkeypatch.setattr(
        Dispatcher, "serve", lambda d, p: (two_slots if p == WORKERS else serve)(d, p)
    )
    plugin(DECODER)
    decode = DECODE | {"decoder": "mine", "level": {"uniform": [1, 7]}}
    sweep(grid := searching(tmp_path, 8, train={"epochs": 1}, decode=decode))
    assert ran == ["train", *["decode"] * 7, "finalist"]
    *tried, spare = sorted(rows("", "search"), key=lambda one: one["level"] or 8)
    assert [one["level"] for one in tried] == [1, 2, 3, 4, 5, 6, 7]
    assert (spare["state"], spare["reason"]) == ("stopped", "no new settings were left to try")
    shutil.rmtree(tmp_path / "drg-runs" / "models")
    assert "To run: 1 training and 1 trial" in sweep(grid)


def test_a_diverged_trial_is_stopped_and_a_failed_one_is_run_again(tmp_path, on_workers):
    train = TRAIN | {"lr": [1e30, 1e-2]}
    grid = searching(tmp_path, 2, train=train, search={"rungs": 0})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Decode, "generate", lambda *_: 1 / 0)
        assert "no finalists" in sweep(grid, exit_code=1)
    assert {one["lr"]: one["state"] for one in rows("", "search")} == {
        1e30: "stopped",
        1e-2: "failed",
    }
    assert "ZeroDivisionError" in drgctl("", "status").stdout
    assert rows("", "status")[0]["state"] == "failed"
    sweep(grid)
    assert on_workers[1] == ["search", "decode"]
    sweep(write_grid(tmp_path / "other", name="other", train={"epochs": 1}, decode=DECODE))
    drgctl("", "delete", "other", "--yes")
    assert len(rows("", "search")) == 2
    drgctl("", "delete", "canary", "--yes")
    assert query("", "SELECT id FROM models") == []
    assert not list((tmp_path / "drg-runs" / "models").iterdir())
