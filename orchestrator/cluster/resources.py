"""How many trials run at once, and what each of them gets."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

from drg.errors import InputError

# Past these, more CPU workers only cost memory, and more cores no longer help to feed a GPU.
_MOST_CPU_SLOTS = 16
_BYTES_PER_CPU_SLOT = 3 * 2**30
_MOST_CPUS_PER_GPU = 4


@dataclass(frozen=True)
class ResourceOptions:
    """What the user asked for. None leaves the choice to the sweep."""

    address: str | None = None
    gpus: int | None = None
    gpus_per_trial: float | None = None
    cpus_per_trial: float | None = None
    dashboard: bool = True
    tensorboard: str | None = None  # a folder

    def __post_init__(self) -> None:
        gpus, cpus = self.gpus_per_trial, self.cpus_per_trial
        if gpus and not 0.01 <= gpus <= 1:
            raise InputError("--gpus-per-trial must be 0, or from 0.01 to 1: a trial uses one GPU")
        if cpus is not None and not (0.01 <= cpus < 1 or (cpus >= 1 and cpus % 1 == 0)):
            raise InputError("--cpus-per-trial must be a whole number, or a fraction of one")
        if self.gpus is not None and (self.gpus_per_trial or 0) > self.gpus:
            raise InputError(
                f"each trial asks for {self.gpus_per_trial:g} GPU, but --gpus is {self.gpus}"
            )
        if self.gpus and self.gpus_per_trial == 0:
            raise InputError(f"--gpus {self.gpus} has no effect with --gpus-per-trial 0")


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float


@dataclass(frozen=True)
class Allocation:
    """Every trial makes the same request of Ray, since only then does Tune reuse its actors."""

    cpus: float
    gpus: float
    # Trials out at once, if not as many as fit. Those that wait make an autoscaler add nodes.
    fixed_slots: int | None = None
    has_machine: bool = False  # to itself, so that it may use the cores of empty slots

    @property
    def threads(self) -> int:
        """Of one slot."""
        return max(1, int(self.cpus))

    def width(self, peers: int) -> int:
        """The slots that each of so many jobs takes, if they are too few to fill them."""
        return max(1, (self.fixed_slots or 1) // peers) if self.has_machine else 1

    def slots(self, nodes: Sequence[Node]) -> int:
        return self.fixed_slots or max(1, sum(self.slots_on(node) for node in nodes))

    def slots_on(self, node: Node) -> int:
        slots = _fit(self.cpus, node.cpus)
        if self.gpus:
            # A share cannot straddle two devices.
            slots = min(slots, int(node.gpus) * _fit(self.gpus, 1))
        return slots

    def __str__(self) -> str:
        return (f"{self.gpus:g} GPU and " if self.gpus else "") + f"{self.cpus:g} CPU"


def this_machine(options: ResourceOptions) -> Node:
    """The cores and the GPUs that a local sweep may use."""
    from ray._private.utils import get_num_cpus

    cpus = get_num_cpus()  # knows a container's quota, but not a scheduler's affinity mask
    if hasattr(os, "sched_getaffinity"):
        cpus = min(cpus, len(os.sched_getaffinity(0)))
    if 0 in (options.gpus, options.gpus_per_trial):
        return Node(cpus, 0)
    from torch import cuda

    present = cuda.device_count()
    if (options.gpus or 0) > present:
        raise InputError(
            f"--gpus asks for {options.gpus} GPU, but PyTorch sees {present} on this machine; "
            "check CUDA_VISIBLE_DEVICES and that PyTorch is a CUDA build, or ask for fewer"
        )
    return Node(cpus, options.gpus or present)


def allocate(
    options: ResourceOptions, nodes: Sequence[Node], *, models: int, trials: int
) -> Allocation:
    """Share out the nodes for a grid of this size.

    The sizes are the whole grid's, whatever is left to run: the number of threads changes the
    last bits of a result, and a resumed sweep must end as an undisturbed one would.
    """
    gpus = options.gpus_per_trial
    if gpus is None:
        wanted = any(node.gpus for node in nodes) if options.gpus is None else options.gpus > 0
        gpus = float(wanted)
    if gpus:
        per_gpu = _fit(gpus, 1)
        shares = [node.cpus / (node.gpus * per_gpu) for node in nodes if node.gpus and node.cpus]
        share = min([*shares, _MOST_CPUS_PER_GPU]) if shares else 1
        # Ray takes whole CPUs, or a fraction of one.
        cpus = options.cpus_per_trial or int(share) or math.floor(share * 100) / 100
        limit = options.gpus if options.address else None
        return Allocation(cpus, gpus, limit and limit * per_gpu)
    if options.cpus_per_trial:
        return Allocation(options.cpus_per_trial, 0)
    cores = [int(node.cpus) for node in nodes if node.cpus >= 1] or [1]
    if options.address:
        return Allocation(max(1, min(*cores, sum(cores) // models)), 0)
    room = max(1, psutil.virtual_memory().total // _BYTES_PER_CPU_SLOT)
    slots = min(cores[0], trials, room, _MOST_CPU_SLOTS)
    return Allocation(cores[0] // slots, 0, slots, has_machine=True)


def shortfall(allocation: Allocation, nodes: Sequence[Node]) -> str | None:
    """Why no trial can run on these nodes, if none can."""
    if any(allocation.slots_on(node) for node in nodes):
        return None
    best = max(nodes, key=lambda node: (node.gpus, node.cpus))
    return (
        f"each trial asks for {allocation}, "
        f"but the largest machine has {best.gpus:g} GPU and {best.cpus:g} CPU"
    )


def _fit(part: float, whole: float) -> int:
    return math.floor(whole / part + 1e-9)
