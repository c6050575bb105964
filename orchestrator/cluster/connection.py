"""A Ray that is ready for trials: a private local one, or a cluster that has been checked."""

import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from drg.errors import InputError
from orchestrator.cluster.environment import EVERYWHERE, variables
from orchestrator.cluster.local import local_ray, sandbox
from orchestrator.cluster.resources import (
    Allocation,
    Node,
    ResourceOptions,
    allocate,
    shortfall,
    this_machine,
)
from orchestrator.output import note
from workers.storage import Location


@dataclass(frozen=True)
class Workload:
    models: int
    trials: int
    storage: Location
    paths: Sequence[Path]  # that workers must be able to read
    patient: bool = False  # whether it waits for a cluster's nodes, however long that takes


@dataclass(frozen=True)
class Connection:
    allocation: Allocation
    nodes: Callable[[], Sequence[Node]]
    scratch: Path  # private, and deleted afterwards
    dashboard: str | None = None  # its URL
    token_file: str | None = None
    # Raises unless the workers can read these paths.
    check_paths: Callable[[Sequence[Path]], None] = lambda _: None

    def count_slots(self) -> int:
        return self.allocation.slots(self.nodes())


@contextmanager
def connect(options: ResourceOptions, workload: Workload) -> Iterator[Connection]:
    # Ray hands its environment to every worker, and writes some of it to its logs.
    secrets = dict.fromkeys(os.environ.keys() & {"DRG_DB"}, "")
    with variables(secrets), ExitStack() as stack:
        # Ray prints its warnings to stdout, which is for results. Its own logs have them too.
        stack.enter_context(redirect_stdout(stack.enter_context(Path(os.devnull).open("w"))))
        on_sigterm = signal.getsignal(signal.SIGTERM)
        if options.address:
            connection = _join(stack, options.address, options, workload)
        else:
            connection = _start(stack, options, workload)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray puts in its own
        slots = connection.count_slots()
        note(f"Running {slots} at a time, each with {connection.allocation}.")
        yield connection


def _start(stack: ExitStack, options: ResourceOptions, workload: Workload) -> Connection:
    box = stack.enter_context(sandbox())
    machine = this_machine(options)
    allocation = allocate(options, [machine], models=workload.models, trials=workload.trials)
    if problem := shortfall(allocation, [machine]):
        raise InputError(f"{problem}; lower --gpus-per-trial or --cpus-per-trial")
    if allocation.gpus:
        from drg.doctor import require_gpus

        require_gpus()
    note("Starting Ray on this machine's loopback interface.")
    dashboard = stack.enter_context(
        local_ray(box, cpus=int(machine.cpus), gpus=int(machine.gpus), dashboard=options.dashboard)
    )
    if url := dashboard and f"http://{dashboard}":
        note(f"Dashboard: {url} (for its token: cat {box.token_file})")
    return Connection(allocation, lambda: [machine], box.folder, url, str(box.token_file))


def _join(
    stack: ExitStack, address: str, options: ResourceOptions, workload: Workload
) -> Connection:
    stack.enter_context(variables(EVERYWHERE))
    from orchestrator.cluster import joined

    dashboard = stack.enter_context(joined.joined_ray(address))
    if url := dashboard and f"http://{dashboard}":
        note(f"Dashboard: {url} (it takes the cluster's token)")
    allocation = allocate(
        options, joined.live_nodes(), models=workload.models, trials=workload.trials
    )
    joined.wait_for_room(allocation, workload.patient)
    check = partial(joined.check_nodes, allocation, workload.storage)
    check(workload.paths)
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="drg"))
    return Connection(allocation, joined.live_nodes, Path(scratch), url, check_paths=check)
