"""A store encodes each distinct text once, keeps that private, and deletes it."""

import numpy as np
import pytest

from drg.metrics import ScoreSettings
from drg.models.metrics.bertscore import BertScore
from tests.orchestrator.store.filling import SPLITS, drgctl, fill, model, rows, trial
from workers.jobs.base import WORKERS, Context, Workspace
from workers.jobs.score import Score, Texts
from workers.storage import Location

MODEL = model()
REFERENCES = [sample.target for split in SPLITS.values() for sample in split]


@pytest.fixture
def encoded(monkeypatch):
    """Every text that BERTScore's network is asked for."""
    asked = []

    class Network:
        identity = "stand-in"

        def encode(self, texts):
            asked.extend(texts)
            return [np.full((3, 1), 30_000 + len(text), np.int16) for text in texts]

    monkeypatch.setattr(BertScore, "load", lambda self: Network())
    return asked


def files(store):
    return [path for path in store.folder.glob("encodings/*/*/*") if path.is_file()]


def test_rescoring_encodes_a_text_once_until_it_is_deleted(store, db, encoded):
    fill(store, "one", [MODEL], [(trial(MODEL), ["same"] * 40), (trial(MODEL, "ns"), 1.0)])
    drgctl(db, "rescore", "--metrics", "bertscore", "--no-meteor")
    assert sorted(encoded) == sorted(["same", *REFERENCES])
    assert all(row["bertscore_low"] <= row["bertscore"] for row in rows(db, "leaderboard"))
    assert len(files(store)) == len(encoded)
    assert not files(store)[0].parents[2].stat().st_mode & 0o077
    assert not any(b"same" in path.read_bytes() for path in files(store))

    encoded.clear()
    fill(store, "two", [MODEL], [(trial(MODEL, "cs"), ["same", "new"] * 20)])
    drgctl(db, "rescore", "--metrics", "bertscore", "--no-meteor")
    assert encoded == ["new"]

    drgctl(db, "delete", "one", "--yes")
    assert not files(store)


def test_workers_share_encodings_and_replace_a_damaged_one(tmp_path, encoded):
    job = Score.all_of(["a"], ScoreSettings.build({"metrics": "bertscore"}))[-1]
    assert job.resources.pool == WORKERS

    def run():
        context = Context(Workspace(None, Location(str(tmp_path))), print)
        return job.run(context, {0: Texts(["x", "x"], ("yy", "zzz"), None)})[0].statistics

    first = run()
    damaged = next(tmp_path.glob("encodings/*/*/*"))
    damaged.write_bytes(damaged.read_bytes()[:-6] + bytes(6))
    assert (run()["bertscore"] == first["bertscore"]).all()
    assert len(encoded) == 4
