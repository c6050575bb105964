import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

from sqlalchemy import update

from drg.training.records import Progress
from orchestrator.commands import status
from orchestrator.store import liveness
from orchestrator.store.records import NewSweep
from orchestrator.store.schema import drivers
from orchestrator.store.sweep_writer import Claim, SweepWriter
from tests.orchestrator.store.filling import SCORING, drgctl, fill, model, rows, trial

MODELS = [model(), model(beta=0.5)]
TRIALS = [trial(each, decoder) for each in MODELS for decoder in ("gs", "cs")]
PLAN = NewSweep("one", "", SCORING, MODELS, TRIALS)


def counts(db):
    (row,) = rows(db, "status")
    return row["state"], [row[state] for state in ("queued", "running", "done", "failed")]


def test_every_state_is_counted_and_a_rerun_queues_the_failed(db, store):
    fill(store, "one", MODELS[:1], [(TRIALS[0], 0.5)])
    assert counts(db) == ("finished", [0, 0, 1, 0])
    with SweepWriter(store) as writer:
        writer.plan(PLAN)
        writer.claim(TRIALS[1].id)
        assert counts(db) == ("running", [2, 1, 1, 0])
        writer.release(TRIALS[1].id, "out of memory")
        for lost in (MODELS[1], *TRIALS[2:]):
            writer.release(lost.id, "the loss became NaN")
    assert counts(db) == ("failed", [0, 0, 1, 3])
    errors = rows(db, "status")[0]["errors"]
    assert {"model_id": MODELS[1].id, "error": "the loss became NaN"} in errors
    assert f"trial {TRIALS[1].id[:8]} failed: out of memory" in drgctl(db, "status").stdout
    with SweepWriter(store) as writer:
        writer.plan(PLAN)
    assert counts(db) == ("stopped", [3, 0, 1, 0])


def test_work_has_one_live_owner(store):
    with SweepWriter(store) as second:
        with SweepWriter(store) as first:
            first.plan(PLAN)
            claims = [writer.claim(MODELS[0].id) for writer in (first, first, second)]
            assert claims == [Claim.OURS, Claim.OURS, Claim.ELSEWHERE]
        assert second.claim(MODELS[0].id) is Claim.OURS


DRIVER = """
import sys
from orchestrator.store import open_store
from orchestrator.store.sweep_writer import SweepWriter
from tests.orchestrator.store.test_status import PLAN

with open_store(sys.argv[1]) as store, SweepWriter(store) as writer:
    writer.plan(PLAN)
    writer.claim(PLAN.trials[0].id)
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_driver_is_not_running(db, store, pytestconfig):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": pytestconfig.rootpath}
    with subprocess.Popen([sys.executable, "-c", DRIVER, db], **pipes) as driver:
        driver.stdout.readline()
        assert counts(db) == ("running", [3, 1, 0, 0])
        driver.kill()
    assert counts(db) == ("stopped", [4, 0, 0, 0])


def test_a_driver_elsewhere_runs_until_it_falls_silent(db, store, monkeypatch):
    monkeypatch.setattr(liveness, "HEARTBEAT_SECONDS", 600)
    with SweepWriter(store) as writer:
        writer.plan(PLAN)
        store.write(lambda c: c.execute(update(drivers).values(machine="other", pid=2**30)))
        assert counts(db)[0] == "running"
        long_ago = datetime.now(UTC) - 2 * liveness.SILENCE
        store.write(lambda c: c.execute(update(drivers).values(heartbeat_at=long_ago)))
        assert counts(db)[0] == "stopped"


def test_watch_shows_progress_until_the_sweep_ends(db, store, monkeypatch):
    monkeypatch.setattr(liveness, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(status, "REFRESH_SECONDS", 0.02)
    writer = SweepWriter(store).__enter__()
    writer.plan(PLAN)
    writer.claim(MODELS[0].id)
    writer.report(MODELS[0].id, Progress(30, 1200, 1, 2.5, {}))
    while "step 30 of 1,200, loss 2.500" not in drgctl(db, "status").stdout:
        time.sleep(0.02)
    show = status._print

    def show_then_end(*arguments):
        show(*arguments)
        threading.Thread(target=writer.__exit__, args=[None] * 3).start()

    monkeypatch.setattr(status, "_print", show_then_end)
    first, last = [x for x in drgctl(db, "status", "--watch").stdout.splitlines() if "0/2" in x]
    assert (first.split()[1], last.split()[1]) == ("running", "stopped")
