"""The state from which an interrupted training goes on."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from drg.training.records import Progress
from drg.training.step import Stepper

# A save is skipped when it would take more than this share of the time since the last one.
_OVERHEAD = 0.05


@dataclass
class History:
    epochs: int = 0
    seconds: float = 0.0
    curve: list[Progress] = field(default_factory=list)
    paused: bool = False


class ResumeFile:
    """Weights and optimiser after an epoch. Random numbers are seeded afresh in each epoch."""

    def __init__(self, path: Path, on_save: Callable[[], None] | None = None) -> None:
        self.path = path
        self._on_save = on_save
        self._due = 0.0

    def save(self, stepper: Stepper, history: History, *, always: bool = False) -> None:
        started = time.monotonic()
        if started < self._due and not always:
            return
        tensors = {
            f"{index}.{name}": tensor.detach().contiguous()
            for index, parameter in enumerate(stepper.parameters)
            for name, tensor in {"weight": parameter, **stepper.state(parameter)}.items()
        }
        tensors |= {f"{index}.best": best.contiguous() for index, best in enumerate(stepper.best)}
        notes = {"history": asdict(history), "scaler": stepper.scaler.state_dict()}
        partial = self.path.with_name(f"{self.path.name}.partial")
        save_file(tensors, partial, {"notes": json.dumps(notes)})
        partial.replace(self.path)
        if self._on_save is not None:
            self._on_save()
        self._due = started + (time.monotonic() - started) / _OVERHEAD

    @torch.no_grad()
    def restore(self, stepper: Stepper) -> History:
        """A missing or damaged file means starting afresh, which ends at the same weights."""
        try:
            with safe_open(self.path, "pt", device=str(stepper.device)) as file:
                notes = json.loads(file.metadata()["notes"])
                # Cloned, since the file is mapped into memory and is about to be replaced.
                tensors = {key: file.get_tensor(key).clone() for key in list(file.keys())}
        except (FileNotFoundError, SafetensorError):
            return History()
        if "0.best" in tensors:
            stepper.best = [tensors.pop(f"{i}.best") for i in range(len(stepper.parameters))]
        for key, tensor in tensors.items():
            index, name = key.split(".")
            parameter = stepper.parameters[int(index)]
            if name == "weight":
                parameter.copy_(tensor)
            else:
                stepper.state(parameter)[name] = tensor
        if notes["scaler"]:
            stepper.scaler.load_state_dict(notes["scaler"])
        history = notes["history"]
        return History(**history | {"curve": [Progress(**point) for point in history["curve"]]})
