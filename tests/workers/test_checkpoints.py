import os
import stat

import pytest

from drg.errors import InputError
from workers.checkpoints import Checkpoint, DamagedCheckpointError, fetch, publish
from workers.storage import Location


@pytest.fixture(params=["folder", "s3"])
def storage(request, tmp_path):
    if request.param == "s3":
        return Location.parse(request.getfixturevalue("s3")) / tmp_path.name
    return Location.parse(str(tmp_path / "new" / "runs"))


def published(storage, content=b"weights"):
    with (storage / "unfinished").staging() as staging:
        folder = staging / "checkpoint"
        folder.mkdir()
        (folder / "config.json").write_text("{}")
        (folder / "model.safetensors").write_bytes(content)
        checkpoint = publish(folder, storage, "abc")
    return checkpoint.location, checkpoint.weights


def is_intact(location, weights):
    return Checkpoint(location, weights).is_intact()


def test_a_published_checkpoint_comes_back(storage):
    location, weights = published(storage)
    assert is_intact(location, weights)
    with fetch(location, weights) as folder:
        assert (folder / "model.safetensors").read_bytes() == b"weights"
    assert published(storage) == (location, weights)


def test_other_weights_of_one_model_never_overwrite_the_first(storage):
    first, second = published(storage), published(storage, b"another")
    assert first[0] != second[0]
    assert is_intact(*first)
    assert is_intact(*second)


@pytest.mark.parametrize(
    "damage",
    [
        lambda location: location.remove(),
        lambda location: (location / "config.json").remove(),
        lambda location: (location / ".complete").remove(),
        lambda location: (location / ".complete").write(b'{"conf'),
        lambda location: (location / "model.safetensors").write(b"weig"),
    ],
    ids=["deleted", "file deleted", "never sealed", "seal cut short", "weights cut short"],
)
def test_damage_is_noticed_and_publishing_again_repairs_it(storage, damage):
    location, weights = published(storage)
    damage(location)
    assert not is_intact(location, weights)
    published(storage)
    assert is_intact(location, weights)


def test_changed_bytes_are_never_loaded_and_mark_the_checkpoint(storage):
    location, weights = published(storage)
    (location / "model.safetensors").write(b"weighty")
    with pytest.raises(DamagedCheckpointError, match="run its sweep"), fetch(location, weights):
        pass
    assert not is_intact(location, weights)


@pytest.mark.parametrize(("content", "intact"), [(b"weights", True), (b"weighty", False)])
def test_a_file_touched_after_sealing_is_read_again(tmp_path, content, intact):
    location, weights = published(Location(str(tmp_path)))
    (location.local / "model.safetensors").write_bytes(content)
    os.utime(location.local / ".complete", (0, 0))
    assert is_intact(location, weights) is intact


def test_an_upload_keeps_its_content_when_the_source_is_replaced(storage, tmp_path):
    with storage.staging() as staging:
        (staging / "state").write_text("epoch 1")
        (storage / "state").upload(staging / "state")
        (staging / "next").write_text("epoch 2")
        (staging / "next").replace(staging / "state")
    (storage / "state").download(tmp_path / "copy")
    assert (tmp_path / "copy").read_text() == "epoch 1"


def test_new_folders_are_private(tmp_path):
    published(Location.parse(str(tmp_path / "new" / "runs")))
    folders = [path for path in tmp_path.rglob("*") if path.is_dir()]
    assert len(folders) == 5
    assert {stat.S_IMODE(path.stat().st_mode) for path in folders} == {0o700}


@pytest.mark.parametrize("uri", ["s3://key:hunter2@bucket/runs", "ftp://me:hunter2@host/runs"])
def test_a_uri_with_a_secret_is_refused_without_repeating_it(uri):
    with pytest.raises(InputError) as refusal:
        Location.parse(uri)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("option", ["role_arn", "secret_key", "request_timeout"])
def test_an_s3_option_that_cannot_work_is_refused_by_name(option, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with pytest.raises(InputError, match=option) as refusal:
        Location.parse(f"s3://runs?region=us-east-1&endpoint_override=127.0.0.1:1&{option}=hunter2")
    assert "hunter2" not in str(refusal.value)
