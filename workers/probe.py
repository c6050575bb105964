"""What a node has, to be compared with the driver's before any work is sent to it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import drg
from drg.doctor.checks import check_gpus
from drg.doctor.machine import Machine
from workers.storage import Location


@dataclass(frozen=True)
class Findings:
    version: str
    storage_error: str | None
    missing: list[Path]
    gpu_error: str | None


def version() -> str:
    """The release, and a hash of the code that trials run: checkouts differ within a release."""
    digest = hashlib.sha256()
    for package in (Path(drg.__file__).parent, Path(__file__).parent):
        for source in sorted(package.rglob("*.py")):
            digest.update(source.read_text(encoding="utf-8").encode())
    return f"{drg.__version__}+{digest.hexdigest()[:8]}"


def probe(marker: Location, paths: Sequence[Path], gpus: bool) -> Findings:
    """Look for the driver's marker in storage, write beside it, and look for these paths."""
    error = None
    try:
        if marker.entries():
            (marker / "reply").write(b"")
        else:
            error = "a file that the driver wrote there is not visible"
    except OSError as problem:
        error = str(problem)
    missing = [path for path in paths if not path.exists()]
    checks = check_gpus(Machine.read()) if gpus else ()
    faults = (f"{check.detail}; {check.remedy}" for check in checks if check.failed)
    return Findings(version(), error, missing, next(faults, None))
