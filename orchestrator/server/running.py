"""One submitted sweep in a server: a thread that runs it as `drgctl sweep` would."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

from drg.errors import DrgError, InputError
from drg.registry import PluginFile
from orchestrator.output import LOG, note
from orchestrator.server.frozen import thaw
from orchestrator.store import Store
from orchestrator.store.queue import Submission
from orchestrator.sweep.dispatch import Dispatcher
from orchestrator.sweep.naming import check_names
from orchestrator.sweep.run import Workers, run_sweep
from workers.failures import describe
from workers.storage import Location

# A sweep may be what kills its servers, as by filling the memory.
MOST_DEATHS = 3


class RunningSweep(threading.Thread):
    def __init__(
        self,
        submission: Submission,
        plugins: Sequence[PluginFile],
        store: Store,
        workers: Workers,
        storage: Location | None,
    ) -> None:
        super().__init__(daemon=True)
        self.submission = submission
        self.messages: deque[str] = deque()  # that the store does not have yet
        self.work: Dispatcher | None = None  # once it is planned
        self.outcome: dict[str, Any] | None = None  # which a stopped sweep never gets
        self.stopped = False
        self._plugins = plugins
        self._store = store
        self._workers = workers
        self._storage = storage

    @property
    def is_planning(self) -> bool:
        """Its first round, or perhaps another, as after a search."""
        return not (self.stopped or self.outcome) and (not self.work or self.work.has_ended)

    def stop(self) -> None:
        self.stopped = True
        if self.work:
            self.work.abort(DrgError("it was stopped"))

    def run(self) -> None:
        LOG.set(self.messages.append)
        try:
            self.outcome = {"unfinished": self._sweep()}
            note("Ended.")
        except BaseException as error:  # a plugin may even call exit()
            if not self.stopped:
                self.outcome = outcome_of(error)
            note("Stopped." if self.stopped else f"Error: {describe(error)}")

    def _sweep(self) -> int:
        if (deaths := self.submission.deaths) >= MOST_DEATHS:
            raise DrgError(f"{deaths} servers have died running it; submit it again to go on")
        if deaths:
            note("Its last server has died. Going on from what is stored.")
        for plugin in self._plugins:
            plugin.load()
        plan = thaw(self.submission.request, self._store)
        check_names([plan], self._store)
        return run_sweep(plan, self._store, self._workers, self._storage, self._watch).unfinished

    def _watch(self, work: Dispatcher) -> None:
        self.work = work
        if self.stopped:
            self.stop()


def outcome_of(error: BaseException) -> dict[str, Any]:
    return {"error": describe(error), "bad_input": isinstance(error, InputError)}
