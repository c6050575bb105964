"""Checking a data set's image files before any work starts."""

import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from joblib import cpu_count
from tqdm import tqdm

from drg.data.images.digests import DigestCache, key_of
from drg.data.images.files import read
from drg.data.samples import Image
from drg.errors import InputError

_NAMED = 5  # bad files in one message
_QUIET_SECONDS = 1  # before progress is shown


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """A thread for each core that a container's quota or a scheduler's mask leaves us."""
    pool = ThreadPoolExecutor(cpu_count())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for every file


def inspect_all(paths: Iterable[Path]) -> list[Image]:
    """Name each file by its content, having checked that it can be decoded."""
    listed, cache = list(paths), DigestCache()
    keys = {path: key_of(path) for path in dict.fromkeys(listed)}
    digests = {path: digest for path, key in keys.items() if key and (digest := cache.get(key))}
    unknown = [path for path in keys if path not in digests]
    faults = []
    with thread_pool() as pool, _progress(len(unknown)) as progress:
        for path, found in zip(unknown, pool.map(_digest_or_fault, unknown), strict=True):
            progress.update()
            if isinstance(found, InputError):
                faults.append(str(found))
                continue
            digests[path] = found
            if key := keys[path]:
                cache.add(key, found)
    if faults:
        more = [f"and {len(faults) - _NAMED} more"] if len(faults) > _NAMED else []
        lines = "\n  ".join(faults[:_NAMED] + more)
        raise InputError(f"replace these images, or leave their samples out:\n  {lines}")
    return [Image(path, digests[path]) for path in listed]


def _digest_or_fault(path: Path) -> str | InputError:
    try:
        return read(path)[1]
    except InputError as error:
        return InputError(str(error))  # without the traceback, which holds the file's bytes


def _progress(total: int) -> tqdm:
    return tqdm(
        desc="Checking new images",
        total=total,
        unit=" images",
        delay=_QUIET_SECONDS,
        mininterval=0.2 if sys.stderr.isatty() else 5,
    )
