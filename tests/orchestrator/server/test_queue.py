"""The queue's rules, with its server in this process."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import drgctl as functions
from drg.errors import DrgError
from drg.registry import plugins
from orchestrator.server import receipts
from orchestrator.store import open_store
from tests.orchestrator.server.queueing import CANARY, grid, journal, states, submit, until
from tests.orchestrator.store.filling import drgctl, rows

pytestmark = pytest.mark.usefixtures("no_ray")

DB = "drg-runs"
METRIC = """
from pathlib import Path
from drg.metrics import Metric

Path("loaded").touch()


class Mine(Metric, name="mine"):
    def score(self, hypothesis, reference):
        return {}
"""
SCORE = {"meteor": False, "metrics": ["mine"]}


def serve(*options):
    return drgctl(DB, "serve", "--until-empty", *options).stderr


@contextmanager
def serving(*holds):
    """A server on a thread. These jobs are held until the block ends."""
    for hold in holds:
        Path(f"hold-{hold}").touch()
    with ThreadPoolExecutor(1) as thread:
        server = thread.submit(functions.serve, until_empty=True)
        try:
            yield
        finally:
            for hold in holds:
                Path(f"hold-{hold}").unlink(missing_ok=True)
    server.result()


def change(statement):
    with open_store() as store:
        store.write(lambda db: db.exec_driver_sql(statement))


def mine(sweep):
    return {row["mine"] for row in rows(DB, "leaderboard", "--sweep", sweep)}


def test_sweeps_run_by_priority_and_then_age():
    submit(DB, grid("a"), grid("b"))
    submit(DB, grid("c"), "--priority=5")
    queued = rows(DB, "status")
    assert [(row["sweep"], row["state"], row["queued"]) for row in queued] == [
        (name, "queued", 4) for name in "cab"
    ]
    assert queued[0]["submitted_by"] == receipts.this_user()
    assert "Nothing is serving" in drgctl(DB, "status").stdout
    serve()
    assert list(dict.fromkeys(sweep for sweep, *_ in journal("start"))) == ["c", "a", "b"]
    assert states(DB) == dict.fromkeys("abc", "finished")
    assert set(functions.wait().index.get_level_values("sweep")) == set("abc")
    assert rows(DB, "wait", "a") == rows(DB, "leaderboard", "--sweep", "a")
    assert not list(Path("state").rglob("submitted/*"))


def test_the_next_sweep_takes_only_the_slots_that_the_first_leaves_idle():
    submit(DB, grid("a", models=1), grid("b"))
    with serving("a-train"):
        until(lambda: functions.status("b").state[0] == "finished")
        assert functions.status("a").dashboard[0] == "http://127.0.0.1:8265"
    assert [sweep for sweep, *_ in journal("end")] == [*"bbbb", *"aa"]


def test_an_urgent_sweep_gets_the_next_free_slot_and_a_later_one_waits():
    submit(DB, grid("long", models=6), grid("later"))
    with serving("long-train", "urgent-train"):
        until(lambda: len(journal("start")) == 2)
        grid("urgent")
        functions.submit("urgent.yaml", priority=1)
        until(lambda: "urgent" in set(functions.sweeps().sweep))
        assert functions.status("later").state[0] == "queued"
        Path("hold-long-train").unlink()
        until(lambda: [sweep for sweep, *_ in journal("start")].count("urgent") == 2)
        assert len(journal("end")) < 12


def test_cancelling_keeps_finished_work_and_spares_the_other_sweeps():
    submit(DB, grid("a", models=1), grid("b"), grid("c"))
    assert "Cancelled c" in drgctl(DB, "cancel").stderr
    with serving("a-decode"):
        until(lambda: ("a", "decode") in [line[:2] for line in journal("start")])
        functions.cancel("a")
    assert states(DB) == {"a": "cancelled", "b": "finished", "c": "cancelled"}
    assert "a was cancelled" in drgctl(DB, "wait").stderr
    drgctl(DB, "wait", "a", exit_code=130)
    with pytest.raises(DrgError, match="cancelled"):
        functions.wait("a")
    submit(DB, "--grid=a.yaml")
    serve()
    assert [kind for sweep, kind, *_ in journal("end") if sweep == "a"] == ["train", "decode"]


def test_an_edited_grid_runs_as_submitted_and_changed_data_fails_its_sweep_alone():
    submit(DB, grid("changed"), grid("gone"), grid("edited"))
    grid("edited", models=5)
    Path("changed.csv").write_text(Path("changed.csv").read_text().replace("nodule", "mass"))
    Path("gone.csv").unlink()
    said = serve()
    assert states(DB) == {"changed": "failed", "gone": "failed", "edited": "finished"}
    assert [line[:2] for line in journal("end")].count(("edited", "train")) == 2
    problem = "its data has changed since it was submitted (splits: train, val, test)"
    assert problem in drgctl(DB, "wait", "changed", exit_code=2).stderr
    assert problem in drgctl(DB, "status").stdout
    assert problem in drgctl(DB, "logs", "changed").stdout
    assert len(json.loads(drgctl(DB, "wait", "--format=json", exit_code=2).stdout)) == 4
    assert "trials 2/2" in functions.logs("edited") and "changed" not in functions.logs("edited")
    assert CANARY not in said


def test_a_name_is_queued_once_and_only_its_own_file_may_replace_it():
    submit(DB, grid("a"), grid("b"))
    assert "a is queued already" in submit(DB, "--grid=a.yaml", "--priority=-1")
    assert "takes the place" in submit(DB, grid("b", models=1))
    other = grid("other")
    Path("other.yaml").write_text(
        json.dumps(json.loads(Path("other.yaml").read_text()) | {"name": "a"})
    )
    assert "already has a sweep named a" in submit(DB, grid("c"), other, exit_code=2)
    assert [(row["sweep"], row["queued"]) for row in rows(DB, "status")] == [("b", 3), ("a", 4)]
    assert len(list(Path("state").rglob("submitted/*"))) == 2
    assert "did you mean" in drgctl(DB, "cancel", "aa", exit_code=2).stderr
    assert "cancel` it first" in drgctl(DB, "delete", "a", "--yes", exit_code=2).stderr
    drgctl(DB, "cancel", "a")
    drgctl(DB, "delete", "a", "--yes")
    assert states(DB) == {"b": "queued"}


def test_a_mapping_is_read_from_the_folder_that_it_was_submitted_in(monkeypatch, tmp_path):
    grid("a")
    name = functions.submit(json.loads(Path("a.yaml").read_text()), serve=False)
    monkeypatch.chdir(tmp_path / "state")
    functions.serve(until_empty=True, db=tmp_path / DB)
    assert len(functions.wait(name, db=tmp_path / DB)) == 4


def test_two_sweeps_keep_their_own_versions_of_one_plugin(plugin):
    for version, name in enumerate("ab", 1):
        plugin(METRIC.format(version))
        submit(DB, grid(name, score=SCORE))
    Path("mine.py").unlink()
    plugins.unload()
    serve()
    assert (mine("a"), mine("b")) == ({1}, {2})
    assert b"class Mine" not in Path(DB, "store.db").read_bytes()


@pytest.mark.parametrize("whose", ["a colleague's", "rewritten in the store"])
def test_no_plugin_runs_unless_its_request_is_the_server_users_own(plugin, monkeypatch, whose):
    plugin(METRIC.format(1))
    with monkeypatch.context() as patch:
        if whose == "a colleague's":
            patch.setenv("XDG_STATE_HOME", str(Path("colleague").resolve()))
        submit(DB, grid("a", score=SCORE))
    if whose != "a colleague's":
        change("UPDATE submissions SET grid = grid || ' '")
    plugins.unload()
    Path("loaded").unlink()
    serve("--detached")
    assert states(DB) == {"a": "queued"}
    serve()
    assert "needs --plugin" in drgctl(DB, "wait", exit_code=2).stderr
    assert not Path("loaded").exists()


@pytest.mark.parametrize(("version", "state"), [(1, "finished"), (2, "failed")])
def test_a_servers_plugin_serves_a_colleague_who_had_the_same(plugin, monkeypatch, version, state):
    plugin(METRIC.format(1))
    with monkeypatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(Path("colleague").resolve()))
        submit(DB, grid("a", score=SCORE))
    plugin(METRIC.format(version))
    serve()
    assert states(DB) == {"a": state}


def test_a_module_beside_a_plugin_is_read_again_for_the_next_sweep(plugin, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    for value in ("1", "1 + 1"):
        Path("beside.py").write_text(f"VALUE = {value}")
        plugin("import beside\n" + METRIC.format("beside.VALUE"))
        submit(DB, grid("a", score=SCORE))
        serve()
        plugins.unload()
    assert mine("a") == {2}


def test_a_sweep_that_has_killed_three_servers_fails_and_the_next_runs():
    submit(DB, grid("a"), grid("b"))
    change("UPDATE submissions SET server_id = 'dead', deaths = 2 WHERE sweep = 'a'")
    serve()
    assert "3 servers have died" in drgctl(DB, "wait", exit_code=1).stderr
    assert states(DB) == {"a": "failed", "b": "finished"}


def test_a_detached_server_that_cannot_start_says_so_through_its_sweeps():
    submit(DB, grid("a"))
    drgctl(DB, "serve", "--gpus=1", exit_code=2)
    assert states(DB) == {"a": "queued"}
    drgctl(DB, "serve", "--gpus=1", "--detached", exit_code=2)
    assert "a: there is no GPU" in drgctl(DB, "wait", exit_code=2).stderr
