"""Checkpoints in storage: named by their weights, and whole or else absent."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from drg.errors import DrgError
from drg.hub import folder_digest
from workers.storage import Location

# Written last, with the size of every other file. Without it there is no checkpoint.
_SEAL = ".complete"


class DamagedCheckpointError(DrgError):
    def __init__(self, location: object) -> None:
        super().__init__(location)

    def __str__(self) -> str:
        return f"the checkpoint {self.args[0]} is missing or damaged; run its sweep to rebuild it"


@dataclass(frozen=True)
class Checkpoint:
    location: Location
    weights: str  # their hash

    def is_intact(self) -> bool:
        """A quick check, which reads the weights only if they were touched after sealing."""
        files = self.location.entries()
        seal = files.pop(_SEAL, None)
        if seal is None:
            return False
        try:
            sizes = json.loads((self.location / _SEAL).read())
            if any(name not in files or files[name].size != size for name, size in sizes.items()):
                return False
            if any(file.is_file and file.mtime_ns > seal.mtime_ns for file in files.values()):
                with fetch(self.location, self.weights):
                    pass
        except ValueError, DamagedCheckpointError:
            return False
        return True


def publish(folder: Path, storage: Location, model_id: str) -> Checkpoint:
    """Move a staged folder into storage."""
    weights = folder_digest(folder)
    location = storage / "models" / f"{model_id}-{weights[:8]}"
    checkpoint = Checkpoint(location, weights)
    if checkpoint.is_intact():
        return checkpoint
    files = sorted(folder.iterdir())
    (folder / _SEAL).write_text(json.dumps({file.name: file.stat().st_size for file in files}))
    location.remove()
    if location.local:
        for file in folder.iterdir():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        location.parent.create()
        folder.chmod(0o700)
        folder.rename(location.local)
    else:
        for file in [*files, folder / _SEAL]:
            (location / file.name).upload(file)
    return checkpoint


def copy(checkpoint: Checkpoint, storage: Location, model_id: str) -> Checkpoint:
    with fetch(checkpoint.location, checkpoint.weights) as folder, storage.staging() as staging:
        staged = shutil.copytree(folder, staging / "copy", ignore=shutil.ignore_patterns(_SEAL))
        return publish(staged, storage, model_id)


@contextmanager
def fetch(location: Location, weights: str) -> Iterator[Path]:
    """A local folder that is proven to hold these weights."""
    with ExitStack() as stack:
        if not location.exists():
            raise DamagedCheckpointError(location)
        folder = location.local
        if folder is None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            location.download(folder)
        if folder_digest(folder) != weights:
            # So that the quick check fails too, and the next sweep rebuilds it.
            with suppress(OSError):  # on a read-only mount
                (location / _SEAL).remove()
            raise DamagedCheckpointError(location)
        yield folder
