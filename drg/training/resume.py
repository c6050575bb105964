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
_LONGEST_GAP = 300  # seconds between saves, after which one is made within an epoch


@dataclass
class History:
    epochs: int = 0
    seconds: float = 0.0
    curve: list[Progress] = field(default_factory=list)
    paused: bool = False

    @property
    def steps(self) -> int:
        return self.curve[-1].step if self.curve else 0


class ResumeFile:
    """Weights, optimiser and random numbers, after an epoch or at a point of a long one's curve."""

    def __init__(self, path: Path, on_save: Callable[[], None] | None = None) -> None:
        self.path = path
        self._on_save = on_save
        self._due = 0.0
        self._saved = time.monotonic()

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() - self._saved >= _LONGEST_GAP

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
        tensors["random.cpu"] = torch.get_rng_state()
        if stepper.device.type == "cuda":
            tensors["random.cuda"] = torch.cuda.get_rng_state(stepper.device)
        notes = {"history": asdict(history), "scaler": stepper.scaler.state_dict()}
        partial = self.path.with_name(f"{self.path.name}.partial")
        save_file(tensors, partial, {"notes": json.dumps(notes)})
        partial.replace(self.path)
        if self._on_save is not None:
            self._on_save()
        self._saved = time.monotonic()
        self._due = started + (self._saved - started) / _OVERHEAD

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
        if (state := tensors.pop("random.cpu", None)) is not None:
            torch.set_rng_state(state.cpu())
        if (
            state := tensors.pop("random.cuda", None)
        ) is not None and stepper.device.type == "cuda":
            torch.cuda.set_rng_state(state.cpu(), stepper.device)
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
