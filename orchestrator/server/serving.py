"""The server: one Ray, on which Tune runs the jobs of whichever sweeps are at the queue's head."""

import os
import sys
import textwrap
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from drg.registry import PluginFile, plugins
from orchestrator.cluster.connection import Connection, Workload, connect
from orchestrator.cluster.environment import variables
from orchestrator.cluster.resources import ResourceOptions, allocate
from orchestrator.output import note
from orchestrator.server import receipts
from orchestrator.server.running import MOST_DEATHS, RunningSweep, outcome_of
from orchestrator.store import Store, files, open_store, queue
from orchestrator.store.queue import Request, Submission
from orchestrator.store.sweep_writer import SweepWriter
from orchestrator.sweep.dispatch import Dispatcher
from orchestrator.sweep.plan import Plan
from orchestrator.sweep.run import RunJobs
from orchestrator.sweep.slots import Share, Slots
from workers.jobs.base import WORKERS, Workspace
from workers.storage import Location

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_TO_STOP = 5


def serve(
    db: str | None,
    until_empty: bool = False,
    detached: bool = False,
    storage: str | os.PathLike[str] | None = None,
    **resources: Any,
) -> None:
    options = ResourceOptions(**resources)
    location = Location.parse(os.fspath(storage)) if storage else None
    plugins.discover()
    with ExitStack() as stack:
        # Its own plugins stay as they are now, however their files are edited.
        stack.enter_context(variables({plugins.VARIABLE: ""}))
        for file in plugins.loaded():  # a notebook gets them back, in place of the last sweep's
            stack.callback(file.load)
        stack.callback(plugins.unload)
        store = stack.enter_context(open_store(db, create=True))
        driver = stack.enter_context(SweepWriter(store))
        record = queue.Server(driver.id, receipts.this_user(), detached, os.getpid())
        if not queue.register(store, record):
            return
        server = Server(store, record, options, location, until_empty or detached)
        try:
            folder = files.open_folder(store, location)
            # Every sweep's trials must ask Ray for the same, or Tune could not share its actors.
            workload = Workload(
                sys.maxsize, sys.maxsize, folder, [], patient=not server.until_empty
            )
            connection = stack.enter_context(connect(options, workload))
        except Exception as error:
            if detached:  # no one reads its messages, and `wait` would only start another
                server.fail_all(error)
            raise
        record = replace(record, dashboard=connection.dashboard, token_file=connection.token_file)
        queue.register(store, record)
        note(f"Serving the queue of {store.name}.")
        server.run(connection)
        note("The queue is empty.")


class Server:
    """Tune has the calling thread. Another tends the queue, and each sweep has its own."""

    def __init__(
        self,
        store: Store,
        record: queue.Server,
        options: ResourceOptions,
        storage: Location | None,
        until_empty: bool,
    ) -> None:
        self.until_empty = until_empty
        self._store = store
        self._record = record
        self._options = options
        self._storage = storage
        self._own_plugins = self._loaded = plugins.loaded()
        self._sweeps: dict[str, RunningSweep] = {}  # by name
        self._ending = threading.Event()

    def run(self, connection: Connection) -> None:
        from orchestrator.sweep.tuner import run_trials  # Ray reads its settings as it is imported

        self._slots = Slots(connection, self._rank, self._expects_more)
        with ThreadPoolExecutor(1) as thread:
            tending = thread.submit(self._tend)
            try:
                while not tending.done():
                    run_trials(self._slots, self._options)
                    time.sleep(0.05)
            except KeyboardInterrupt:
                # A stop that was asked for is not counted against the sweeps, as a death is.
                self._ending.set()
                tending.result()
                deadline = time.monotonic() + _SECONDS_TO_STOP
                for sweep in list(self._sweeps.values()):
                    sweep.join(deadline - time.monotonic())
                    self._release(sweep)
                raise
            finally:
                self._ending.set()
        tending.result()

    def fail_all(self, error: Exception) -> None:
        for one in queue.all_submissions(self._store, only_open=True):
            if self._takes(one.request) and queue.take(
                self._store, one.request.id, self._record.id
            ):
                queue.release(self._store, one.request.id, self._record.id, outcome_of(error))
                receipts.remove(one.request)

    def _tend(self) -> None:
        try:
            while not self._ending.wait(_SECONDS_BETWEEN_LOOKS):
                found = queue.all_submissions(self._store, only_open=True)
                self._follow({s.request.id: s for s in found if s.server_id == self._record.id})
                busy = {one.request.sweep for one in found if one.server_id} | self._sweeps.keys()
                mine = [one for one in found if self._takes(one.request)]
                if waiting := [one for one in mine if one.request.sweep not in busy]:
                    self._start(min(waiting, key=lambda one: one.rank))
                done = self.until_empty and not (mine or self._sweeps)
                if done and queue.retire(self._store, self._record.id, self._takes):
                    return
        finally:
            for sweep in self._sweeps.values():
                sweep.stop()

    def _follow(self, held: dict[str, Submission]) -> None:
        for sweep in list(self._sweeps.values()):
            if not sweep.is_alive():
                self._release(sweep)
                continue
            self._save_log(sweep)
            if now := held.get(sweep.submission.request.id):
                sweep.submission = now  # its priority may have changed
            else:  # it was cancelled, or this server was taken for dead
                sweep.stop()

    def _start(self, first: Submission) -> None:
        """Unless it must wait."""
        receipt = receipts.read(first.request)
        wanted: list[PluginFile] = (receipt and receipt.plugins) or self._own_plugins
        if not self._sweeps:
            if self._slots.has_workers:  # which have the last sweep's plugins
                return
            plugins.unload()
            self._loaded = wanted
        elif wanted != self._loaded or not self._has_room(first):
            return  # a process can hold only one version of a plugin
        if queue.take(self._store, first.request.id, self._record.id):
            sweep = RunningSweep(first, wanted, self._store, self._workers, self._storage)
            self._sweeps[first.request.sweep] = sweep
            sweep.start()

    def _has_room(self, first: Submission) -> bool:
        """A sweep is planned when those before it have no more than one round of jobs ready."""
        sweeps = self._sweeps.values()
        # Its last try is alone, so that no sweep fails for another's fault.
        if max(first.deaths, *(one.submission.deaths for one in sweeps)) >= MOST_DEATHS - 1:
            return False
        ahead = [one.work for one in sweeps if one.work and one.submission.rank < first.rank]
        ready = sum(work.count_ready(WORKERS) for work in ahead)
        planning = any(one.is_planning for one in sweeps)
        return not planning and max(ready, len(ahead)) <= self._slots.count

    def _takes(self, request: Request) -> bool:
        return not self._record.detached or receipts.read(request) is not None

    def _release(self, sweep: RunningSweep) -> None:
        request = sweep.submission.request
        self._save_log(sweep)
        queue.release(self._store, request.id, self._record.id, sweep.outcome)
        if sweep.outcome:
            receipts.remove(request)
        del self._sweeps[request.sweep]

    def _save_log(self, sweep: RunningSweep) -> None:
        request = sweep.submission.request
        if messages := [sweep.messages.popleft() for _ in range(len(sweep.messages))]:
            queue.add_log(self._store, request.id, messages)
            note(textwrap.indent("\n".join(messages), f"{request.sweep}: "))

    def _rank(self, share: Share) -> tuple[int, ...]:
        return sweep.submission.rank if (sweep := self._sweeps.get(share.sweep)) else ()

    def _expects_more(self) -> bool:
        sweeps = list(self._sweeps.values())
        return any(s.is_planning or (s.work and s.work.expects_work(WORKERS)) for s in sweeps)

    @contextmanager
    def _workers(self, plan: Plan, _: Workspace) -> Iterator[RunJobs]:
        connection = self._slots.connection
        if paths := plan.worker_paths():
            connection.check_paths(paths)
        each = connection.allocation
        if each.has_machine:  # the threads that `sweep` gives, and so the same last bits
            models, trials = plan.size
            each = allocate(self._options, connection.nodes(), models=models, trials=trials)

        def run(plan: Plan, work: Dispatcher) -> None:
            with self._slots.serving(Share(plan, work, each)):
                work.wait(WORKERS)

        yield run
