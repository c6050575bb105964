"""A job knows its id, the jobs that it needs, where it runs, and how."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from drg.data import Dataset
    from drg.training.records import Progress
    from workers.storage import Location


WORKERS = "workers"
DRIVER = "driver"


@dataclass(frozen=True)
class Resources:
    # Ray's workers hold the GPUs. Any other name is a thread of the driver, which needs no Ray.
    pool: str = WORKERS
    # Whether it takes several slots' cores, where its kind has too few jobs to fill them.
    wide: bool = False
    # What it keeps in a worker's memory, so that jobs which keep the same follow one another.
    keeps: str | None = None


class Count(NamedTuple):
    """The progress of a job that has no loss."""

    step: int
    steps: int


@dataclass(frozen=True)
class Workspace:
    """What all jobs of one sweep share."""

    data: Dataset = field(repr=False)
    storage: Location  # the store's own folder


class Memory:
    """Holds the last thing that was loaded, for the next job."""

    def __init__(self) -> None:
        self._held: dict[Hashable, Any] = {}

    def get[T](self, key: Hashable, load: Callable[[], T]) -> T:
        if key not in self._held:
            self.clear()
            self._held[key] = load()
        held: T = self._held[key]
        return held

    def clear(self) -> None:
        self._held.clear()


@dataclass(frozen=True)
class Context:
    """What a job is given by the process that runs it."""

    workspace: Workspace
    report: Callable[[Progress | Count], None]
    memory: Memory = field(default_factory=Memory)


@dataclass(frozen=True)
class Job[Inputs, Result](ABC):
    """It holds settings alone. `inputs` are what its needs have left in the store."""

    kind: ClassVar[str]
    plural: ClassVar[str]  # what the progress line counts it as
    id: str

    @property
    def needs(self) -> tuple[str, ...]:
        """The ids of the jobs that must finish first."""
        return ()

    @property
    def resources(self) -> Resources:
        return Resources()

    @property
    def config(self) -> dict[str, Any]:
        """Its settings by section, as Tune's loggers show them."""
        return {}

    @abstractmethod
    def run(self, context: Context, inputs: Inputs) -> Result: ...

    def __str__(self) -> str:
        return f"{self.kind} {self.id[:8]}"


AnyJob = Job[Any, Any]
