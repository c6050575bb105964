import resource
import subprocess
import sys
import threading
import time
import traceback

import pytest

from orchestrator.store import StoreError, database, open_store, queries
from orchestrator.store.records import NewSweep
from orchestrator.store.sweep_writer import SweepWriter
from tests.orchestrator.store.filling import (
    SCORING,
    SPLITS,
    drgctl,
    model,
    result,
    rows,
    trial,
)
from tests.orchestrator.store.servers import postgres

MODEL = model()
TRIALS = [trial(MODEL, "dcs", rho=rho / 100) for rho in range(12)]
PLAN = NewSweep("one", "", SCORING, [MODEL], TRIALS)
OUTPUTS = dict.fromkeys(SPLITS, ["canary"] * 40)

# Each waits for the others' imports, so that all three meet a store that does not exist yet.
RACER = """
import sys
import alembic.command
from orchestrator.store import open_store
from tests.orchestrator.store.filling import fill, rows
from tests.orchestrator.store.test_faults import MODEL, TRIALS

db, name = sys.argv[1:]
print(flush=True)
sys.stdin.readline()
with open_store(db, create=True) as store:
    if name == "reader":
        while [row["state"] for row in rows(db, "status")] != ["finished"] * 2:
            assert all(row["cider"] > 0 for row in rows(db, "leaderboard"))
    else:
        fill(store, name, [MODEL], [(t, 0.5) for t in (TRIALS[:8] if name == "a" else TRIALS[4:])])
"""


def test_two_sweeps_and_a_reader_share_a_new_store(db, pytestconfig):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    racers = [
        subprocess.Popen(
            [sys.executable, "-c", RACER, db, name], cwd=pytestconfig.rootpath, **pipes
        )
        for name in ("a", "b", "reader")
    ]
    try:
        for racer in racers:
            racer.stdout.readline()
        for racer in racers:
            racer.stdin.write(b"\n")
            racer.stdin.flush()
        for racer in racers:
            errors = racer.communicate(timeout=120)[1]
            assert racer.returncode == 0, errors.decode()
    finally:
        for racer in racers:
            racer.kill()
    assert [len(rows(db, "leaderboard", "--sweep", name)) for name in "ab"] == [8, 8]
    assert rows(db, "sql", "SELECT COUNT(*) AS n FROM sample_results") == [{"n": 12 * 80}]


def test_a_crash_of_the_server_inside_a_transaction_is_survived(monkeypatch):
    server = postgres()
    db = server.new_database()
    restart = threading.Timer(0.3, server.start)

    def crash_first(*arguments):
        monkeypatch.undo()
        server.crash()
        restart.start()
        database.insert_many(*arguments)

    with open_store(db, create=True) as store, SweepWriter(store) as writer:
        writer.plan(PLAN)
        finished = result(writer, OUTPUTS)
        writer.finish_trial(TRIALS[0].id, finished)
        monkeypatch.setattr("orchestrator.store.scores.insert_many", crash_first)
        writer.finish_trial(TRIALS[1].id, finished)
    restart.join()
    assert rows(db, "sql", "SELECT COUNT(*) AS n FROM sample_results") == [{"n": 160}]


def test_a_frozen_writer_loses_its_turn_and_tries_again(monkeypatch):
    pauses = [0, 0.5]

    def work(connection):
        time.sleep(pauses.pop())
        return connection.exec_driver_sql("SELECT 1").scalar()

    with open_store(postgres().new_database(), create=True) as store:
        monkeypatch.setattr(database, "_TAKE_TURN", database._TAKE_TURN.replace("60s", "400ms"))
        assert (store.write(work), pauses) == (1, [])


def test_a_server_that_stays_away_is_named_without_its_password(monkeypatch, capsys):
    monkeypatch.setattr(database, "PATIENCE", 1.5)
    server = postgres()
    with open_store(server.new_database(), create=True) as store:
        server.crash()
        try:
            with pytest.raises(
                StoreError, match=f"postgresql://drg@127.0.0.1:{server.port}"
            ) as info:
                queries.all_sweeps(store)
        finally:
            server.start()
    said = capsys.readouterr().err
    assert "Waiting" in said
    assert server.password not in said + "".join(traceback.format_exception(info.value))


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://drg:hunter2@{host}/postgres",
        "postgresql://drg@{host}/postgres?password=hunter2",
        "postgresql://drg:a@hunter2@{host}/postgres",
        "postgresql://drg:a@b/hunter2@{host}/postgres",
        "postgresql://drg:hunter2/postgres",
        "postgresql:/drg:hunter2@{host}/postgres",
        "drg:hunter2@{host}/postgres",
        "mysql://drg:hunter2@{host}/postgres",
        "user=drg password=hunter2",
    ],
)
def test_a_wrong_address_never_shows_its_password(form):
    said = drgctl(form.format(host=f"127.0.0.1:{postgres().port}"), "status", exit_code=2).output
    assert "--db" in said
    assert "hunter2" not in said


def test_an_error_quotes_no_text(store):
    insert = "INSERT INTO samples (split_id, position, source) VALUES ('x', 0, 'canary')"
    with pytest.raises(StoreError, match=r"(?i)null") as info:
        store.write(lambda connection: connection.exec_driver_sql(insert))
    assert "canary" not in str(info.value)
    assert info.value.__suppress_context__


def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    db = str(tmp_path / "store.db")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with open_store(db, create=True) as store, SweepWriter(store) as writer:
        writer.plan(PLAN)
        finished = result(writer, OUTPUTS)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
        try:
            with pytest.raises(StoreError, match=r"disk is full.*free space"):
                for each in TRIALS:
                    writer.finish_trial(each.id, finished)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        stored = len(queries.finished_trials(store))
        assert 0 < stored < len(TRIALS)
        assert rows(db, "sql", "SELECT COUNT(*) AS n FROM sample_results") == [{"n": stored * 80}]
        for each in TRIALS:
            writer.finish_trial(each.id, finished)
    assert len(rows(db, "leaderboard")) == len(TRIALS)
    assert rows(db, "sql", "PRAGMA integrity_check") == [{"integrity_check": "ok"}]
