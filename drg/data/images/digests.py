"""The digests of image files that were decoded before, so that none is checked twice."""

import hashlib
import re
import time
from contextlib import suppress
from pathlib import Path

from drg.cache import cache_folder

# Raise it when the same file would get another digest, or be refused.
_VERSION = 1
_RECORD = re.compile(rb"([0-9a-f]{32}):([0-9a-f]{64})\n")


class DigestCache:
    """Lines of `key:digest` in 256 files, to which any number of processes may append.

    It holds no file name and no pixel. A line that is lost or torn costs one more decoding.
    """

    def __init__(self) -> None:
        self._folder = cache_folder() / f"image-digests-v{_VERSION}"
        self._shards: dict[str, dict[bytes, bytes]] = {}

    def get(self, key: str) -> str | None:
        shard = key[:2]
        if shard not in self._shards:
            self._shards[shard] = {}
            with suppress(OSError):
                self._shards[shard] = dict(_RECORD.findall((self._folder / shard).read_bytes()))
        return self._shards[shard].get(key.encode(), b"").decode() or None

    def add(self, key: str, digest: str) -> None:
        with suppress(OSError):  # a home may be read-only
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (self._folder / key[:2]).open("ab") as file:
                file.write(f"{key}:{digest}\n".encode())


def key_of(path: Path) -> str | None:
    """A name for a file that any write changes. None if it is missing, or too new to tell."""
    try:
        status = path.stat()
    except OSError:
        return None
    # A second write within one tick of the file system's clock leaves the times as they are.
    tick = 0.02 if status.st_mtime_ns % 10**9 else 2
    if abs(time.time() - status.st_mtime) < tick:
        return None
    state = str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:32]
