"""drgctl with a loop in place of Ray Tune, and jobs that take no time. All else is real.

Jobs of a sweep wait while the working folder has a file `hold-SWEEP-KIND`, and `journal` gets a
line when one starts or ends.
"""

import os
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.scheduling import StandIn
from drg.errors import InputError
from orchestrator.cli import main
from orchestrator.cluster.connection import Connection
from orchestrator.cluster.resources import Allocation, Node
from orchestrator.server import detached, serving

COMMAND = [sys.executable, "-m", "tests.orchestrator.server.rayless"]


@contextmanager
def connect(options, _):
    if options.gpus:
        raise InputError("there is no GPU")
    yield Connection(Allocation(1, 0), lambda: [Node(2, 0)], Path(), "http://127.0.0.1:8265")


def run_trials(slots, _):
    def record(event, key):
        share, job = slots.out[key]
        with Path("journal").open("a") as journal:
            print(event, share.sweep, job.kind, job.id, os.getpid(), file=journal)

    while slots.wait_for_job():
        running = {}
        while not slots.idle:
            while work := slots.assign(key := uuid.uuid4().hex):
                running[key] = work
                slots.started(key)
                record("start", key)
            for key, (share, job) in list(slots.out.items()):
                if key in slots.abandoned():
                    slots.freed(key, "killed")
                elif not Path(f"hold-{share.sweep}-{job.kind}").exists():
                    slots.answered(key, StandIn().run(running[key], share.work.workspace, None))
                    record("end", key)
                    slots.freed(key)
            time.sleep(0.005)


def install(patch):
    patch.setitem(sys.modules, "orchestrator.sweep.tuner", SimpleNamespace(run_trials=run_trials))
    patch.setattr(serving, "connect", connect)
    patch.setattr(serving, "_SECONDS_BETWEEN_LOOKS", 0.02)
    patch.setattr(detached, "COMMAND", COMMAND)


if __name__ == "__main__":
    install(pytest.MonkeyPatch())
    main()
