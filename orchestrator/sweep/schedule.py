"""Which job runs next: one whose needs are met, and if possible whose model is loaded."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from workers.jobs.base import AnyJob


class Schedule:
    def __init__(self, jobs: Iterable[AnyJob]) -> None:
        """A need that is not among the jobs counts as met."""
        self.open = {job.id: job for job in jobs}  # those that have neither finished nor failed
        self.open_in = Counter(job.resources.pool for job in self.open.values())
        self._waiting = {job.id: self.open.keys() & job.needs for job in self.open.values()}
        self._followers: dict[str, list[AnyJob]] = defaultdict(list)
        # By pool, and then by what the jobs keep loaded.
        self._ready: dict[str, dict[str | None, deque[AnyJob]]] = defaultdict(dict)
        for job in self.open.values():
            for need in self._waiting[job.id]:
                self._followers[need].append(job)
            self._release(job)

    def peek(self, pool: str, loaded: str | None = None, slots: int = 1) -> AnyJob | None:
        """The best job for a worker that has `loaded` at hand."""
        queues = self._ready[pool]
        # The last trainings go first: decodes can fill the other slots, but not the reverse.
        last_wave = 0 < len(queues.get(None, ())) < slots
        queue = (not last_wave and queues.get(loaded)) or queues.get(None)
        return (queue or max(queues.values(), key=len))[0] if queues else None

    def count_ready(self, pool: str) -> int:
        return sum(map(len, self._ready[pool].values()))

    def take(self, job: AnyJob) -> None:
        """Remove from its queue the job that `peek` gave."""
        queues, keeps = self._ready[job.resources.pool], job.resources.keeps
        queues[keeps].popleft()
        if not queues[keeps]:
            del queues[keeps]

    def put_back(self, job: AnyJob, *, first: bool = False) -> None:
        queue = self._ready[job.resources.pool].setdefault(job.resources.keeps, deque())
        (queue.appendleft if first else queue.append)(job)

    def finish(self, job: AnyJob) -> None:
        for follower in self._close(job):
            self._waiting[follower.id].discard(job.id)
            self._release(follower)

    def fail(self, job: AnyJob) -> list[AnyJob]:
        """Close the job and all that wait for it, and return those."""
        dropped = []
        for follower in self._close(job):
            if follower.id in self.open:
                dropped += [follower, *self.fail(follower)]
        return dropped

    def _close(self, job: AnyJob) -> list[AnyJob]:
        del self.open[job.id]
        self.open_in[job.resources.pool] -= 1
        return [one for one in self._followers.pop(job.id, []) if one.id in self.open]

    def _release(self, job: AnyJob) -> None:
        if not self._waiting[job.id]:
            self.put_back(job)
