"""Which journal a SQLite store keeps. The file remembers the mode."""

from pathlib import Path

from sqlalchemy import Connection

# Prefixes of the types of file system that several machines mount at once.
_SHARED = (
    *("nfs", "cifs", "smb", "afs", "9p", "fuse.", "ceph", "gluster"),
    *("lustre", "gpfs", "beegfs", "panfs", "wekafs", "gfs2", "ocfs2"),
)


def choose_journal(db: Connection, file: Path) -> None:
    """With a write-ahead log, readers never wait for a writer.

    Its index is shared through memory, though, so a second machine would corrupt the store.
    """
    db.exec_driver_sql("COMMIT")
    db.exec_driver_sql(f"PRAGMA journal_mode = {'DELETE' if _is_shared(file) else 'WAL'}")


def _is_shared(file: Path) -> bool:
    import psutil  # only a writer gets here

    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((mounts[folder] for folder in file.parents if folder in mounts), "")
    return kind.startswith(_SHARED)
