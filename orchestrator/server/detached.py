"""Starting a server that outlives its terminal, for a user who has none."""

import os
import subprocess
import sys
import threading
import time

from drg.errors import DrgError
from drg.registry import plugins
from orchestrator.output import note
from orchestrator.server import receipts
from orchestrator.store import Store, queue
from orchestrator.store.address import make_private

COMMAND = [sys.executable, "-P", "-m", "orchestrator"]


def ensure_server(store: Store, db: str | None) -> bool:
    """False if sweeps are waiting that no server takes, and that are not ours to start one for."""
    servers = queue.live_servers(store)
    waiting = [
        one.request
        for one in queue.all_submissions(store, only_open=True)
        if not any(server.takes(one.request.submitter) for server in servers)
    ]
    for receipt in map(receipts.read, reversed(waiting)):
        if receipt and receipt.server:
            _start(store, db, **receipt.server)
            return True
    return not waiting


def _start(store: Store, db: str | None, options: dict[str, object], devices: str | None) -> None:
    command = [*COMMAND, "serve", "--detached"]
    for key, value in options.items():
        flag = key.replace("_", "-")
        if isinstance(value, bool):
            command.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            command.append(f"--{flag}={value}")
    # Each sweep brings its own plugins. A command line would show a password to other users.
    changes = {plugins.VARIABLE: None, "DRG_DB": db, "CUDA_VISIBLE_DEVICES": devices}
    environment = {k: value for k, value in (os.environ | changes).items() if value is not None}
    make_private(store.folder)
    (path := store.folder / "server.log").touch(mode=0o600)
    with path.open("a") as log:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    # A notebook lives on, and must collect its child.
    threading.Thread(target=process.wait, daemon=True).start()
    while process.returncode is None:
        if any(server.pid == process.pid for server in queue.live_servers(store)):
            note(f"Started a server (process {process.pid}), which ends when the queue is empty.")
            return
        time.sleep(0.1)
    if process.returncode:
        raise DrgError(f"the server did not start; {path} says why")
