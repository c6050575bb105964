"""Writing reports with a trained model."""

import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import torch

from drg import checkpoint
from drg.checkpoint import export as export
from drg.data.images import inspect_all
from drg.data.rows import named
from drg.data.samples import BOTH, Reads, Sample
from drg.decoding import Decoder
from drg.decoding.batches import decode_all
from drg.decoding.ensemble import EnsemblePredictor
from drg.decoding.session import Predictor
from drg.decoding.workspace import Workspace
from drg.errors import InputError
from drg.hardware import default_device, dtype_of, precision_of
from drg.models.base import ReportModel
from drg.models.direct import DirectModel
from drg.models.features import FeatureCache

_KEPT_BYTES = 2**26  # of decoding memory, between calls


@dataclass(frozen=True)
class Generation:
    outputs: list[str]
    candidates: list[list[str]] | None  # DCS's branches, oldest first, or those picked from
    truncated: int  # sources that were longer than the model reads
    precision: str
    seconds: float


class BaseGenerator(ABC):
    def __init__(self, model: ReportModel | DirectModel, defaults: Decoder) -> None:
        self.model = model
        self.defaults = defaults
        self._one_cache = Lock()  # an image model reads the cache of its latest call

    def generate(self, inputs: Iterable[Any], **settings: Any) -> list[str]:
        """One report for each input: a text, or a study's image paths with the frontal view first.

        For a model that reads both, an input is `{"images": paths, "source": text}`.
        In place of a text, a mapping gives the columns that a prompt names.
        `settings` are those of a grid's `decode` section.
        """
        chosen = self.model.settings.decoder(self.defaults.resolved() | settings)
        chosen.refuse_unused(settings)
        if isinstance(inputs, str | Path):
            raise InputError("generate takes a list of inputs; wrap a single one in [ ]")
        generation = self.run(_samples(inputs, self.model.settings.reads), chosen)
        if generation.truncated:
            limit = self.model.settings.limits.source
            message = f"{generation.truncated:,} of the inputs were cut to {limit:,} tokens"
            warnings.warn(message, stacklevel=2)
        return generation.outputs

    def run(
        self,
        samples: Sequence[Sample],
        decoder: Decoder,
        features: FeatureCache | None = None,
    ) -> Generation:
        model = self.model
        if features is None and model.settings.vision:
            with TemporaryDirectory() as folder:
                cache = model.feature_cache(Path(folder))
                cache.ensure(samples)
                with self._one_cache:
                    return self.run(samples, decoder, cache)
        return self._write(samples, decoder, features)

    @abstractmethod
    def _write(
        self, samples: Sequence[Sample], decoder: Decoder, features: FeatureCache | None
    ) -> Generation: ...


class DirectGenerator(BaseGenerator):
    """For a model that writes whole reports by itself."""

    model: DirectModel

    def _write(
        self, samples: Sequence[Sample], decoder: Decoder, features: FeatureCache | None
    ) -> Generation:
        started = time.perf_counter()
        outputs = self.model.write(samples, features)
        return Generation(outputs, None, 0, "float32", time.perf_counter() - started)


class Generator(BaseGenerator):
    """For a network, or an ensemble of them, which writes token by token."""

    model: ReportModel

    def __init__(self, members: Sequence[ReportModel], defaults: Decoder) -> None:
        super().__init__(members[0], defaults)
        self.members = [member.eval() for member in members]
        self._predictors: dict[torch.dtype, Predictor] = {}
        self._workspaces: SimpleQueue[Workspace] = SimpleQueue()

    def _write(
        self, samples: Sequence[Sample], decoder: Decoder, features: FeatureCache | None
    ) -> Generation:
        model, started = self.model, time.perf_counter()
        dtype = dtype_of(decoder.precision, model.device)
        rules = model.rules(decoder)
        # An image model learns here where its features are, so every member is asked.
        (prompts, truncated), *_ = (member.prompts(samples, features) for member in self.members)
        if dtype not in self._predictors:
            predictors = [member.predictor(dtype) for member in self.members]
            self._predictors[dtype] = (
                EnsemblePredictor(predictors) if predictors[1:] else predictors[0]
            )
        with self._workspace() as workspace:
            decoded = decode_all(self._predictors[dtype], prompts, rules, workspace)
        outputs = model.vocabulary.decode([output.tokens for output in decoded])
        candidates = None
        if decoder.shows_candidates or decoder.picks:
            texts = iter(model.vocabulary.decode([b for one in decoded for b in one.branches]))
            candidates = [[next(texts) for _ in output.branches] for output in decoded]
            if decoder.picks:
                outputs = list(map(decoder.picked, candidates, (s.source for s in samples)))
        seconds = time.perf_counter() - started
        return Generation(outputs, candidates, truncated, precision_of(dtype), seconds)

    @contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        """One that no other thread has. Small requests find the last one's graphs in it."""
        try:
            workspace = self._workspaces.get_nowait()
        except Empty:
            workspace = Workspace(self.model.device)
        yield workspace
        if workspace.bytes <= _KEPT_BYTES:
            self._workspaces.put(workspace)


def _samples(inputs: Iterable[Any], reads: Reads) -> list[Sample]:
    parts = [_parts(one, number, reads) for number, one in enumerate(inputs)]
    images = iter(inspect_all(Path(path) for _, paths in parts for path in paths))
    return [
        Sample(
            str(number),
            " ".join(filter(None, texts.values())),
            "",
            images=tuple(islice(images, len(paths))),
            columns=named(list(texts), texts.values()),
        )
        for number, (texts, paths) in enumerate(parts)
    ]


def _parts(given: Any, number: int, reads: Reads) -> tuple[dict[str, str], list[Any]]:
    """An input's texts by column, and its images' paths."""
    text, paths = (given, []) if reads.text else ("", given)
    if reads == BOTH:
        if not (isinstance(given, Mapping) and {"images", "source"} <= given.keys()):
            wanted = '{"images": paths, "source": text}'
            raise InputError(f"this model reads {reads}, so input {number} must be {wanted}")
        text, paths = given["source"], given["images"]
    texts = dict(text) if isinstance(text, Mapping) else {"source": text}
    for one in texts.values():
        if not isinstance(one, str):
            raise InputError(f"input {number} is a {type(one).__name__}, not text")
    return texts, [paths] if isinstance(paths, str | Path) else list(paths)


def load(name: str | Path, *, pretrained: str | Path | None = None) -> BaseGenerator:
    """Load a checkpoint folder, or a text model by folder or hub name, onto the best device.

    `pretrained` is the folder of the weights that an adapter was trained on, if they have moved.
    """
    if direct := checkpoint.load_direct(name):
        return DirectGenerator(direct, direct.settings.decoder({}))
    members, defaults = checkpoint.load(name, str(pretrained) if pretrained else None)
    return Generator([member.to(default_device()) for member in members], defaults)
