"""A submitter's private proof that a request is theirs, with what the store must never hold.

Anyone who can write to the store can forge a request, so code and a server's options are kept
here, in the user's home, under a hash of the whole request.
"""

import getpass
import hashlib
import json
import os
import socket
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from drg.registry import PluginFile
from orchestrator.store.address import make_private
from orchestrator.store.queue import Request


@dataclass(frozen=True)
class Receipt:
    plugins: list[PluginFile]
    server: dict[str, Any] | None  # the options of one to start, if it is ours to start


def this_user() -> str:
    try:
        name = getpass.getuser()
    except OSError:  # a container's user may have no name
        name = str(os.getuid())
    return f"{name}@{socket.gethostname()}"


def write(request: Request, receipt: Receipt) -> None:
    make_private((path := _path(request)).parent)
    path.touch(mode=0o600)
    path.write_text(json.dumps(asdict(receipt)))


def read(request: Request) -> Receipt | None:
    """None unless this user submitted exactly this, from this machine."""
    if request.submitter != this_user():
        return None
    try:
        saved = json.loads(_path(request).read_text())
    except FileNotFoundError:
        return None
    return Receipt([PluginFile(**file) for file in saved["plugins"]], saved["server"])


def remove(request: Request) -> None:
    _path(request).unlink(missing_ok=True)


def _path(request: Request) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    name = hashlib.sha256(json.dumps(asdict(request), sort_keys=True).encode()).hexdigest()
    return state / "drgctl" / "submitted" / name
