"""Whether this machine can run drg, and what to do where it cannot."""

from collections.abc import Iterator
from pathlib import Path

from drg.doctor.checks import Check, check_gpus, check_machine, require_gpus
from drg.doctor.machine import Machine

__all__ = ["Check", "examine", "require_gpus"]


def examine(folder: Path) -> Iterator[Check]:
    """Every check, the quick ones first. `folder` is where runs will be kept."""
    machine = Machine.read()
    gpus = list(check_gpus(machine))
    yield from gpus
    yield from check_machine(folder)
    if machine.usable and not any(check.failed for check in gpus):
        import torch

        from drg.doctor.proof import prove

        yield from prove([torch.device("cuda", index) for index in range(len(machine.usable))])
