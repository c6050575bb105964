"""Training and decoding tiny models on a GPU, with graphs and without, against the CPU."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from drg import checkpoint, graphs
from drg.data import DataSettings, Sample, load
from drg.doctor.checks import Check
from drg.errors import first_line
from drg.generator import Generator
from drg.hardware import avoid_triton
from drg.settings import Recipe
from drg.training.run import train

_FAMILIES = ("gpt2", "bart")
_DECODERS = ("gs", "beam", "dcs")
_MODEL = {"layers": 1, "width": 32, "heads": 2, "vocab_size": 400}
_TRAIN = {"epochs": 6, "batch_size": 16, "lr": 3e-3}
# Devices draw and round differently. Without either, their losses can be compared step by step.
_EXACT = {"dropout": 0}, {"precision": "float32"}
_USUAL = {"dropout": 0.1}, {"optimizer": "muon", "beta": 0.3, "masking": 0.15, "source_loss": 0.3}
_LOSS_TOLERANCE = 0.02
_LEAST_AGREEMENT = 0.9  # a near tie may fall either way
_REMEDY = "run with --gpus 0 meanwhile, try another build of PyTorch, and report this output"


@dataclass(frozen=True)
class _Results:
    exact: list[float]  # losses
    usual: list[float]
    outputs: list[str]


def prove(
    devices: Sequence[torch.device], backend: Callable[[], graphs.Backend] | None = None
) -> Iterator[Check]:
    """Two checks for each device and family. A `backend` stands in for CUDA graphs."""
    avoid_triton()
    samples = load(DataSettings.build({"format": "synthetic"})).train[:72]
    for family in _FAMILIES:
        with TemporaryDirectory() as scratch:
            task = _Task(family, samples, Path(scratch))
            expected = task.run(torch.device("cpu"), None, "reference")
            for device in devices:
                for way, chosen in (("eager", graphs.Eager), ("graphed", backend)):
                    name = f"{family} on {device}, {way}"
                    try:
                        yield _compare(name, task.run(device, chosen, way), expected)
                    except Exception as error:
                        detail = f"{type(error).__name__}: {first_line(error)}"
                        yield Check(name, "problem", detail, _REMEDY)
    for failure in graphs.failures():
        yield Check("CUDA graphs", "warning", failure, "report this output")


@dataclass(frozen=True)
class _Task:
    family: str
    samples: Sequence[Sample]
    folder: Path

    def run(
        self, device: torch.device, backend: Callable[[], graphs.Backend] | None, name: str
    ) -> _Results:
        """Every run decodes the weights of the one named reference, which must be the first."""
        with ExitStack() as stack:
            stack.enter_context(torch.cuda.device(device.index if device.type == "cuda" else -1))
            if backend is not None:
                stack.enter_context(graphs.using(backend))
            curves = []
            for kind, (model, settings) in (("exact", _EXACT), ("usual", _USUAL)):
                recipe = Recipe.build({"family": self.family} | _MODEL | model, _TRAIN | settings)
                result = train(recipe, self.samples, self.folder / name / kind, device=device)
                curves.append([point.loss for point in result.curve])
            (network,), defaults = checkpoint.load(self.folder / "reference" / "exact")
            generator = Generator([network.to(device)], defaults)
            sources = [sample.source for sample in self.samples[:16]]
            options = {"precision": "float32", "max_new_tokens": 20}
            outputs = [generator.generate(sources, decoder=one, **options) for one in _DECODERS]
        return _Results(curves[0], curves[1], [text for texts in outputs for text in texts])


def _compare(name: str, found: _Results, expected: _Results) -> Check:
    exact = np.abs(np.divide(found.exact, expected.exact) - 1).max()
    usual = abs(np.mean(found.usual[-10:]) / np.mean(expected.usual[-10:]) - 1)
    same = sum(a == b for a, b in zip(found.outputs, expected.outputs, strict=True))
    detail = (
        f"losses within {exact:.2%} of the CPU's in float32, and {usual:.1%} with dropout and "
        f"Muon; {same} of {len(found.outputs)} outputs the same"
    )
    close = exact <= _LOSS_TOLERANCE and usual <= 5 * _LOSS_TOLERANCE
    if close and same >= _LEAST_AGREEMENT * len(found.outputs):
        return Check(name, "ok", detail)
    return Check(name, "problem", detail, _REMEDY)
