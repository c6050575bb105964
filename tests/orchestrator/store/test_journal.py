from types import SimpleNamespace

import psutil
import pytest

from orchestrator.store import open_store


def journal(file):
    with open_store(str(file), create=True) as store:
        return store.read(lambda db: db.exec_driver_sql("PRAGMA journal_mode").scalar())


@pytest.mark.parametrize(
    ("kind", "mode"), [("nfs4", "delete"), ("lustre", "delete"), ("xfs", "wal")]
)
def test_a_store_on_a_shared_file_system_keeps_no_write_ahead_log(
    tmp_path, monkeypatch, kind, mode
):
    assert journal(tmp_path / "moved.db") == "wal"
    mounts = [SimpleNamespace(mountpoint=p, fstype=t) for p, t in (("/", "nfs"), (tmp_path, kind))]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    assert journal(tmp_path / "new.db") == journal(tmp_path / "moved.db") == mode
