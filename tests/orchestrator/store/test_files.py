"""Stores that share a storage never touch each other's files."""

import shutil

import pytest

from orchestrator.store import files, open_store, queries
from orchestrator.store.records import NewModel, NewSweep
from orchestrator.store.sweep_writer import SweepWriter
from tests.orchestrator.store.filling import SCORING, TRAINED, drgctl, model, trial
from tests.orchestrator.store.servers import postgres
from tests.workers.s3 import s3
from workers.checkpoints import publish
from workers.storage import Location

__all__ = ["s3"]

MODEL = model()


@pytest.fixture(params=["folder", "s3"])
def storage(request, tmp_path):
    if request.param == "s3":
        return Location.parse(request.getfixturevalue("s3")) / tmp_path.name
    return Location(str(tmp_path / "shared"))


def train(db, storage, name="one", of=MODEL, into=None):
    """Returns the store's folder and the new checkpoint."""
    with open_store(db, create=True) as store, SweepWriter(store) as writer:
        writer.plan(NewSweep(name, "", SCORING, [of], [trial(of)]))
        folder = into or files.open_folder(store, storage)
        with folder.staging() as staging:
            (staging / "model").mkdir()
            (staging / "model" / "config.json").write_text("{}")
            checkpoint = publish(staging / "model", folder, of.id)
        where = {"checkpoint": checkpoint.location.uri, "weights": checkpoint.weights}
        writer.finish_model(of.id, **where, result=TRAINED, environment={})
    return folder, checkpoint


@pytest.mark.parametrize(
    ("names", "shared"),
    [
        (["a/store.db", "b/store.db"], "shared"),
        (["a/store.db", "b/store.db"], "a"),
        (["a/store.db", "a/other.db"], "a"),
    ],
)
def test_a_store_starts_and_deletes_without_harm_to_another(tmp_path, names, shared):
    first, second = (str(tmp_path / name) for name in names)
    storage = Location(str(tmp_path / shared))
    folder, kept = train(first, storage)
    state = folder / "unfinished" / ("1" * 16) / "state"
    state.write(b"epoch 3")
    _, gone = train(second, storage)
    drgctl(second, "delete", "one", "--yes")
    assert (kept.is_intact(), state.exists(), gone.location.exists()) == (True, True, False)


def test_a_copy_leaves_the_files_of_its_original_and_takes_its_own(tmp_path, storage):
    original = str(tmp_path / "a" / "store.db")
    _, checkpoint = train(original, storage)
    deleted, swept = (str(shutil.copytree(tmp_path / "a", tmp_path / name)) for name in "bc")
    assert "another store may use" in drgctl(deleted, "delete", "one", "--yes").stderr
    assert checkpoint.is_intact()

    with open_store(swept) as store:
        files.copy_borrowed(store, [MODEL.id], storage)
        own = files.checkpoint_of(queries.all_models(store)[MODEL.id])
    drgctl(str(shutil.move(tmp_path / "a", tmp_path / "moved")), "delete", "one", "--yes")
    assert (checkpoint.is_intact(), own.is_intact()) == (False, True)


def test_a_copy_of_a_database_is_another_store(storage):
    server = postgres()
    original = server.new_database()
    _, checkpoint = train(original, storage)
    drgctl(server.new_database(original.rpartition("/")[2]), "delete", "one", "--yes")
    assert checkpoint.is_intact()
    drgctl(original, "delete", "one", "--yes")
    assert not checkpoint.location.exists()


def test_a_checkpoint_from_before_stores_had_folders_is_used_and_kept(db, storage):
    _, checkpoint = train(db, storage, into=storage)
    with open_store(db) as store:
        files.copy_borrowed(store, [MODEL.id], storage)
        assert files.checkpoint_of(queries.all_models(store)[MODEL.id]) == checkpoint
    drgctl(db, "delete", "one", "--yes")
    assert checkpoint.is_intact()


def test_features_go_with_the_last_sweep_of_their_backbone(db, storage):
    for name, revision in (("one", "a" * 40), ("two", "a" * 40), ("three", "b" * 40)):
        of = NewModel(name, {"model": {"revision": revision}, "train": {}})
        folder, _ = train(db, storage, name, of)
        (folder / "features" / f"{revision[:16]}-v1" / "image.npy").write(b"")
    left = []
    for name in ("one", "two", "three"):
        drgctl(db, "delete", name, "--yes")
        left.append("".join(sorted(entry[0] for entry in (folder / "features").entries())))
    assert left == ["ab", "b", ""]
    assert not (folder / "models").entries()


def test_a_projects_own_folders_beside_the_store_are_left_alone(tmp_path):
    mine = [Location(str(tmp_path / name / "mine.txt")) for name in ("features", "unfinished")]
    for file in mine:
        file.write(b"notes")
    train(str(tmp_path), None)
    drgctl(str(tmp_path), "delete", "one", "--yes")
    assert [file.exists() for file in mine] == [True, True]
