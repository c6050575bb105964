"""Servers as real processes, on SQLite and PostgreSQL."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from orchestrator.store import open_store, queue
from tests.orchestrator.server import rayless
from tests.orchestrator.server.queueing import grid, journal, states, submit, until
from tests.orchestrator.store.filling import drgctl

pytestmark = pytest.mark.usefixtures("no_ray")


def servers(db):
    with open_store(db) as store:
        return [psutil.Process(server.pid) for server in queue.live_servers(store)]


def each_job_ended_once(count):
    ended = [job for _, _, job, _ in journal("end")]
    return len(ended) == len(set(ended)) == count


def test_after_a_kill_wait_starts_the_next_server_which_goes_on(db):
    Path("hold-a-decode").touch()
    assert "Nothing is serving" in submit(db, grid("a"))
    assert "Started a server" in drgctl(db, "submit", grid("a")).stderr
    assert "Started" not in drgctl(db, "submit", grid("b")).stderr
    [first] = servers(db)
    assert os.getsid(first.pid) == first.pid, "a closed terminal must not reach it"
    assert db not in " ".join(first.cmdline())
    until(lambda: [line[:2] for line in journal("start")].count(("a", "decode")) == 2)
    first.kill()
    until(lambda: states(db)["a"] == "queued")
    Path("hold-a-decode").unlink()
    assert drgctl(db, "wait").stdout.count("nearest") == 2
    assert each_job_ended_once(8)
    assert "Its last server has died" in drgctl(db, "logs", "a").stdout
    until(lambda: not servers(db))


def test_two_servers_share_a_queue_and_one_takes_over_from_the_other(db):
    submit(db, *(grid(name, models=6) for name in "abc"))
    for name in "abc":
        Path(f"hold-{name}-train").touch()
    command = [*rayless.COMMAND, "serve", "--until-empty"]
    both = [subprocess.Popen(command, env=os.environ | {"DRG_DB": db}) for _ in range(2)]
    until(lambda: len(journal("start")) == 4)
    assert len({(sweep, pid) for sweep, _, _, pid in journal("start")}) == 2
    assert states(db) == {"a": "running", "b": "running", "c": "queued"}
    both[0].send_signal(signal.SIGTERM)
    assert both[0].wait(30) == 130
    for name in "abc":
        Path(f"hold-{name}-train").unlink()
    assert both[1].wait(60) == 0
    assert states(db) == dict.fromkeys("abc", "finished")
    assert each_job_ended_once(36)
    with open_store(db) as store:
        assert not any(one.deaths for one in queue.all_submissions(store))
