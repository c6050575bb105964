"""Runs specs, one after another, keeping the last model loaded."""

import gc
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from drg.baselines import nearest_reports
from drg.data.samples import Sample
from drg.errors import DrgError
from drg.models.features import FeatureCache
from drg.training.records import Progress
from workers import checkpoints, probe
from workers.checkpoints import Checkpoint
from workers.features import open_features
from workers.specs import (
    Backbone,
    Decoded,
    DecodeSpec,
    FeaturesSpec,
    Result,
    Spec,
    Trained,
    TrainSpec,
    by_split,
    joined,
)
from workers.storage import Location

if TYPE_CHECKING:
    from drg.generator import Generator

# Each process's CUDA context takes some of the device's memory, outside PyTorch's count.
_USABLE_SHARE = 0.9


@dataclass
class Worker:
    """Made by the driver, which never imports the models, and copied to every actor."""

    train: Sequence[Sample] = field(repr=False)
    evaluation: Mapping[str, Sequence[Sample]] = field(repr=False)
    storage: Location
    unfinished: Location  # where trainings keep what they need to resume
    gpus: float = 0
    version: str | None = None  # the driver's, on a cluster
    unlabelled: Sequence[Sample] = field(default=(), repr=False)
    _ready: bool = False
    _caches: dict[Backbone, FeatureCache] = field(default_factory=dict)
    _loaded: "tuple[Checkpoint, Generator] | None" = None

    def run(self, spec: Spec, on_progress: Callable[[Progress], None]) -> Result:
        if not self._ready:
            self._set_up()
        import torch

        torch.set_num_threads(spec.threads)
        if isinstance(spec, DecodeSpec):
            return self._decode(spec)
        self._unload()
        if isinstance(spec, TrainSpec):
            return self._train(spec, on_progress)
        return self._find_neighbours(spec)

    def _set_up(self) -> None:
        # A node may have joined since the cluster was checked.
        if self.version and (found := probe.version()) != self.version:
            raise DrgError(f"the node has drgctl {found}, but the driver has {self.version}")
        if not self.gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        import torch

        from drg.hardware import keep_freed_memory

        keep_freed_memory()
        if self.gpus and not torch.cuda.is_available():
            raise DrgError("the node's PyTorch cannot use its GPU; install a CUDA build")
        if 0 < self.gpus < 1:
            torch.cuda.set_per_process_memory_fraction(self.gpus * _USABLE_SHARE)
        self._ready = True

    def _train(self, spec: TrainSpec, on_progress: Callable[[Progress], None]) -> Trained:
        from drg.hardware import describe
        from drg.training.run import combine, train

        unfinished = self.unfinished / spec.model_id
        saved = unfinished / "state"
        with unfinished.staging() as staging, ExitStack() as stack:

            def fetch(part: Checkpoint) -> Path:
                return stack.enter_context(checkpoints.fetch(part.location, part.weights))

            state, folder = staging / "state", staging / "checkpoint"
            if saved.exists():
                saved.download(state)
            if spec.members:
                training = combine(spec.recipe, [*map(fetch, spec.members)], folder)
            else:
                training = train(
                    spec.recipe,
                    self.train,
                    folder,
                    validation=self.evaluation.get("val", ()),
                    unlabelled=self.unlabelled,
                    base=fetch(spec.base) if spec.base else None,
                    state=state,
                    features=self._features(spec.backbone),
                    on_progress=on_progress,
                    on_state=lambda: saved.upload(state),
                )
            checkpoint = checkpoints.publish(folder, self.storage, spec.model_id)
        return Trained(checkpoint, training, describe())

    def _decode(self, spec: DecodeSpec) -> Decoded:
        from drg.hardware import describe

        generator = self._generator(spec.checkpoint)
        generation = generator.run(
            joined(self.evaluation), spec.settings, self._features(spec.backbone)
        )
        return Decoded(
            by_split(self.evaluation, generation.outputs),
            by_split(self.evaluation, generation.candidates) if generation.candidates else {},
            spec.checkpoint.weights,
            generation.seconds,
            {"precision": generation.precision, "truncated": generation.truncated},
            describe(),
        )

    def _find_neighbours(self, spec: FeaturesSpec) -> Decoded:
        """Compute the features, and the baseline that needs nothing else."""
        outputs = nearest_reports(
            self.train, joined(self.evaluation), self._features(spec.backbone)
        )
        return Decoded(by_split(self.evaluation, outputs))

    def _features(self, backbone: Backbone | None) -> FeatureCache | None:
        if backbone is None:
            return None
        if backbone not in self._caches:
            samples = [*self.train, *joined(self.evaluation)]
            self._caches[backbone] = open_features(self.storage, backbone, samples)
        return self._caches[backbone]

    def _generator(self, checkpoint: Checkpoint) -> "Generator":
        from drg.generator import load

        if self._loaded is None or self._loaded[0] != checkpoint:
            self._unload()
            with checkpoints.fetch(checkpoint.location, checkpoint.weights) as folder:
                self._loaded = checkpoint, load(folder)
        return self._loaded[1]

    def _unload(self) -> None:
        import torch

        self._loaded = None
        if self.gpus:
            gc.collect()
            torch.cuda.empty_cache()
