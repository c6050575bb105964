"""CLpCE (Zhang et al., 2024): cross-entropy and SimCSE, weighted by β, in one forward pass."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drg.decoding.session import Prompt
from drg.errors import InputError
from drg.losses import Contrastive, Predictions, SourceLoss
from drg.losses.contrastive import Views
from drg.models.kernels import IGNORED, cross_entropy
from drg.models.text.base import TextTrunk
from drg.models.text.likelihood import inputs_of, membership, predictions
from drg.models.text.packing import SIZE_COSTS, Indices, Shape, Stream, lengths_of, padded, spans
from drg.models.text.plain import PlainTrunk
from drg.models.vocabulary import Vocabulary
from drg.settings import TrainSettings
from drg.training.pieces import Splitter
from drg.training.records import TOKEN_CIDER, VALIDATION
from drg.training.stage import Batch, Sizes


class _Counts(NamedTuple):
    """The sizes of a batch beside those of its streams. None leaves one to the batch."""

    labels: int | None = None
    source_labels: int | None = None
    pooled: int | None = None  # tokens of the contrastive views
    texts: int | None = None  # targets that have such views


_COUNT_COSTS = (0.1, 0.1, 0.0, 0.0)  # in tokens: a label costs a pass of the output layer


class Clpce:
    def __init__(
        self,
        trunk: TextTrunk,
        prompts: Sequence[Prompt],
        targets: Sequence[list[int]],
        vocabulary: Vocabulary,
        settings: TrainSettings,
    ) -> None:
        if trunk.sees_ahead:
            settings.require_masking()
            if isinstance(trunk, PlainTrunk) and settings.weight(SourceLoss):
                raise settings.error("source_loss", f"cannot read the encoder of {trunk.name}")
        self.trunk = trunk.train()
        if settings.recompute:
            trunk.recompute()
        self._splitter = Splitter(trunk, settings.recompute)
        self.prompts = prompts
        self.targets = targets
        self.vocabulary = vocabulary
        self.settings = settings
        self.losses = settings.losses
        for name in (loss.name for loss in self.losses):
            if name in ("ce", TOKEN_CIDER) or name.startswith(VALIDATION):
                raise InputError(f"a loss cannot be named {name}, which the curve keeps for itself")
        # β takes its share from the cross-entropy, the source's included.
        share = 1 - settings.weight(Contrastive)
        weights = {"ce": share}
        for loss in sorted(self.losses, key=lambda loss: loss.reads):
            weights[loss.name] = loss.weight * (share if loss.reads == "sources" else 1)
        self.weights = {name: weight for name, weight in weights.items() if weight}
        self.parts = tuple(self.weights)
        self._reads = {loss.reads for loss in self.losses if loss.name in self.parts}
        self.capturable = trunk.capturable and not ("targets" in self._reads or settings.recompute)
        self.costs = np.concatenate([_COUNT_COSTS, *[SIZE_COSTS] * (1 + trunk.sees_ahead)])
        self._predicts = "ce" in self.parts or "targets" in self._reads
        self._lengths = lengths_of(prompts), lengths_of(targets)

    def __len__(self) -> int:
        return len(self.targets)

    def _roles(self, indices: Sequence[int]) -> tuple[list[int], list[int]]:
        """The samples whose targets are predicted, and those that get two contrastive views."""
        # Batches are shuffled, so their first half is a random one.
        viewed = indices[: max(1, len(indices) // 2)] if "views" in self._reads else []
        return list(indices) if self._predicts else [], list(viewed)

    def sizes(self, indices: Sequence[int], epoch: int) -> Sizes:
        paired, viewed = self._roles(indices)
        prompts, targets = (lengths[paired] for lengths in self._lengths)
        views = self._lengths[1][2 * viewed]
        _, stacks = self.trunk.arrange(
            np.concatenate([prompts, np.ones_like(views)]), np.concatenate([targets - 1, views])
        )
        sources = (prompts - 1).sum() if "sources" in self._reads else 0
        if self.trunk.sees_ahead:
            # Masks are drawn later. Less than one batch in a billion has more than this.
            expected = sources * self.settings.masking
            sources = min(sources, math.ceil(expected + 6 * math.sqrt(expected) + 8))
        counts = _Counts(int(targets.sum()), int(sources), int((1 + views).sum()), len(viewed))
        return np.concatenate([np.array(counts), *map(Shape.sizes, stacks)])

    def batch(self, indices: Sequence[int], epoch: int, sizes: Sizes | None = None) -> Batch:
        counts, shapes = _Counts(), []
        if sizes is not None:
            own, stacks = np.split(sizes, [len(counts)])
            counts = _Counts(*own.tolist())
            shapes = [Shape.of(stack) for stack in stacks.reshape(-1, len(SIZE_COSTS))]
        paired, viewed = self._roles(indices)
        prompts = [self.prompts[i] for i in paired]
        targets = [self.targets[i] for i in paired]
        views = 2 * [self.targets[i] for i in viewed]
        openings = [(self.vocabulary.opening,)] * len(views)
        pairs = prompts + openings, inputs_of(targets) + views
        stream = self.trunk.pack(*pairs, shapes)
        arrays: dict[str, NDArray[Any]] = dict(stream.arrays)
        masked = self._masked(stream.arrays["tokens"])
        arrays["tokens"] = np.where(masked, self.vocabulary.mask, stream.arrays["tokens"])
        wanted = []
        if targets:
            predictors, arrays["labels"] = predictions(stream, targets, counts.labels)
            wanted.append(predictors)
        if "targets" in self._reads:
            lengths = lengths_of(targets)
            arrays["target_mask"] = np.arange(lengths.max()) < lengths[:, None]
        if "sources" in self._reads:
            places = self._source_places(stream, prompts, masked)[: counts.source_labels]
            predictors = places if self.trunk.sees_ahead else places - 1
            wanted.append(stream.padded(predictors, counts.source_labels))
            labels = stream.arrays["tokens"][places]
            arrays["source_labels"] = padded(labels, len(wanted[-1]), IGNORED)
        if views:
            places = spans(stream.firsts[len(prompts) :], 1 + lengths_of(views))
            wanted.append(stream.padded(places, counts.pooled))
            arrays |= _pooling(views[: len(viewed)], counts.texts or len(viewed), len(wanted[-1]))
        arrays["wanted"] = np.concatenate(wanted)
        return self._splitter.batch(*pairs, stream, arrays)

    def _masked(self, tokens: Indices) -> NDArray[np.bool_]:
        if not self.settings.masking:
            return np.zeros(len(tokens), np.bool_)
        drawn: NDArray[np.bool_] = torch.rand(len(tokens)).numpy() < self.settings.masking
        return drawn & ~np.isin(tokens, (self.vocabulary.opening, self.vocabulary.end))

    def _source_places(
        self, stream: Stream, prompts: Sequence[Prompt], masked: NDArray[np.bool_]
    ) -> Indices:
        """A causal model predicts each next token of a source, and an encoder the masked ones."""
        places = spans(stream.starts[: len(prompts)] + 1, lengths_of(prompts) - 1)
        places = places[stream.arrays["tokens"][places] >= 0]  # a region is no word
        return places[masked[places]] if self.trunk.sees_ahead else places

    def loss(self, batch: Batch) -> Tensor:
        tensors = batch.tensors
        hidden = self._splitter.hidden(batch)
        counts = [len(tensors.get(name, ())) for name in ("labels", "source_labels")]
        targets, sources, views = hidden.split([*counts, len(hidden) - sum(counts)])
        given: dict[str, Predictions | Views] = {}
        parts = {}
        if self._predicts:
            logits = self.trunk.rounded_logits(targets)
            if "targets" in self._reads:
                given["targets"] = _by_sample(self.trunk.states(targets), logits.float(), tensors)
            parts["ce"] = cross_entropy(logits, tensors["labels"])
        if "sources" in self._reads:
            row = sources, self.trunk.rounded_logits(sources), tensors["source_labels"]
            given["sources"] = Predictions(*(tensor[None] for tensor in row))
        with torch.autocast(hidden.device.type, enabled=False):
            if "views" in self._reads:
                given["views"] = Views(
                    tensors["pooling"] @ self.trunk.states(views).float(), tensors["kinds"]
                )
            for loss in (loss for loss in self.losses if loss.name in self.parts):
                part = parts[loss.name] = loss(given[loss.reads])
                if not isinstance(part, Tensor) or part.ndim:
                    raise InputError(f"the loss {loss.name} must return a scalar tensor")
        weighted = [weight * parts[name] for name, weight in self.weights.items()]
        return torch.stack([sum(weighted[1:], weighted[0]), *(parts[name] for name in self.parts)])


def _by_sample(hidden: Tensor, logits: Tensor, tensors: Mapping[str, Tensor]) -> Predictions:
    mask = tensors["target_mask"]
    count = int(mask.sum())

    def rows(packed: Tensor, padding: int) -> Tensor:
        empty = packed.new_full((*mask.shape, *packed.shape[1:]), padding)
        return empty.index_put_((mask,), packed[:count])

    return Predictions(rows(hidden.float(), 0), rows(logits, 0), rows(tensors["labels"], IGNORED))


def _pooling(texts: list[list[int]], rows: int, columns: int) -> dict[str, NDArray[Any]]:
    """The matrix that averages each view's tokens, with `rows` for each of a text's two views."""
    lengths = np.tile(padded(1 + lengths_of(texts), rows, 0), 2)
    pooling = membership(lengths, columns) / lengths.clip(1)[:, None].astype(np.float32)
    kinds = padded(np.array([texts.index(text) for text in texts]), rows, IGNORED)
    return {"pooling": pooling, "kinds": np.tile(kinds, 2)}
