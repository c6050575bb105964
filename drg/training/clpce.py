"""CLpCE (Zhang et al., 2024): cross-entropy and SimCSE, weighted by β, in one forward pass."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from drg.decoding.session import Prompt
from drg.errors import InputError
from drg.hardware import upload
from drg.models.kernels import IGNORED, cross_entropy
from drg.models.text.base import TextTrunk
from drg.models.text.likelihood import inputs_of, membership, predictions
from drg.models.text.packing import SIZE_COSTS, Indices, Shape, Stream, lengths_of, padded, spans
from drg.models.vocabulary import Vocabulary
from drg.settings import TrainSettings
from drg.training.stage import Batch, Sizes
from drg.training.terms import Predictions, Term

TEMPERATURE = 0.05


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
        terms: Mapping[str, Term] | None = None,
    ) -> None:
        """Each of `terms` is added to the loss, and logged under its name."""
        if trunk.sees_ahead:
            settings.require_masking()
        self.trunk = trunk.train()
        self.prompts = prompts
        self.targets = targets
        self.vocabulary = vocabulary
        self.settings = settings
        self.terms = {name: term for name, term in (terms or {}).items() if term.weight}
        share = 1 - settings.beta
        weights = {"ce": share, "source": share * settings.source_loss, "cl": settings.beta}
        if taken := self.terms.keys() & {*weights, "validation"}:
            raise InputError(f"a loss cannot be named {min(taken)}, which the curve has already")
        weights |= {name: term.weight for name, term in self.terms.items()}
        self.weights = {name: weight for name, weight in weights.items() if weight}
        self.parts = tuple(self.weights)
        self.capturable = trunk.capturable and not self.terms
        self.costs = np.concatenate([_COUNT_COSTS, *[SIZE_COSTS] * (1 + trunk.sees_ahead)])
        self._predicts = "ce" in self.parts or bool(self.terms)
        self._lengths = lengths_of(prompts), lengths_of(targets)

    def __len__(self) -> int:
        return len(self.targets)

    def _roles(self, indices: Sequence[int]) -> tuple[list[int], list[int]]:
        """The samples whose targets are predicted, and those that get two contrastive views."""
        # Batches are shuffled, so their first half is a random one.
        viewed = indices[: max(1, len(indices) // 2)] if "cl" in self.parts else []
        return list(indices) if self._predicts else [], list(viewed)

    def sizes(self, indices: Sequence[int], epoch: int) -> Sizes:
        paired, viewed = self._roles(indices)
        prompts, targets = (lengths[paired] for lengths in self._lengths)
        views = self._lengths[1][2 * viewed]
        _, stacks = self.trunk.arrange(
            np.concatenate([prompts, np.ones_like(views)]), np.concatenate([targets - 1, views])
        )
        sources = (prompts - 1).sum() if "source" in self.parts else 0
        if self.trunk.sees_ahead:
            # Masks are drawn later. Less than one batch in a billion has more than this.
            expected = sources * self.settings.masking
            sources = min(sources, math.ceil(expected + 6 * math.sqrt(expected) + 8))
        counts = _Counts(targets.sum(), sources, (1 + views).sum(), len(viewed))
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
        stream = self.trunk.pack(prompts + openings, inputs_of(targets) + views, shapes)
        arrays: dict[str, NDArray[Any]] = dict(stream.arrays)
        masked = self._masked(stream.arrays["tokens"])
        arrays["tokens"] = np.where(masked, self.vocabulary.mask, stream.arrays["tokens"])
        wanted = []
        if targets:
            predictors, arrays["labels"] = predictions(stream, targets, counts.labels)
            wanted.append(predictors)
        if self.terms:
            lengths = lengths_of(targets)
            arrays["target_mask"] = np.arange(lengths.max()) < lengths[:, None]
        if "source" in self.parts:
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
        return Batch(upload(arrays, self.trunk.device), stream.layout)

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
        return places[masked[places]] if self.trunk.sees_ahead else places

    def loss(self, batch: Batch) -> Tensor:
        tensors = batch.tensors
        hidden = self.trunk.run_packed(tensors, batch.layout, tensors["wanted"])
        counts = [len(tensors.get(name, ())) for name in ("labels", "source_labels")]
        targets, sources, views = hidden.split([*counts, len(hidden) - sum(counts)])
        parts = {}
        if self._predicts:
            logits = self.trunk.logits(targets)
            parts = self._terms(targets, logits, tensors)
            if "ce" in self.parts:
                parts["ce"] = cross_entropy(logits, tensors["labels"])
        if "source" in self.parts:
            parts["source"] = cross_entropy(self.trunk.logits(sources), tensors["source_labels"])
        if "cl" in self.parts:
            with torch.autocast(hidden.device.type, enabled=False):
                parts["cl"] = simcse(tensors["pooling"] @ views.float(), tensors["kinds"])
        weighted = [weight * parts[name] for name, weight in self.weights.items()]
        return torch.stack([sum(weighted[1:], weighted[0]), *(parts[name] for name in self.parts)])

    def _terms(
        self, hidden: Tensor, logits: Tensor, tensors: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        if not self.terms:
            return {}
        mask = tensors["target_mask"]
        count = int(mask.sum())

        def by_sample(packed: Tensor, padding: int) -> Tensor:
            rows = packed.new_full((*mask.shape, *packed.shape[1:]), padding)
            return rows.index_put_((mask,), packed[:count])

        labels = by_sample(tensors["labels"], IGNORED)
        given = Predictions(by_sample(hidden.float(), 0), by_sample(logits, 0), labels)
        with torch.autocast(mask.device.type, enabled=False):
            values = {name: term.loss(given) for name, term in self.terms.items()}
        for name, value in values.items():
            if not isinstance(value, Tensor) or value.ndim:
                raise InputError(f"the loss {name} must return a scalar tensor, such as a mean")
        return values


def _pooling(texts: list[list[int]], rows: int, columns: int) -> dict[str, NDArray[Any]]:
    """The matrix that averages each view's tokens, with `rows` for each of a text's two views."""
    lengths = np.tile(padded(1 + lengths_of(texts), rows, 0), 2)
    pooling = membership(lengths, columns) / lengths.clip(1)[:, None].astype(np.float32)
    kinds = padded(np.array([texts.index(text) for text in texts]), rows, IGNORED)
    return {"pooling": pooling, "kinds": np.tile(kinds, 2)}


def simcse(vectors: Tensor, kinds: Tensor) -> Tensor:
    """Each vector must pick its twin, half the rows away.

    Equal kinds are equal texts, and a negative kind is padding.
    """
    rows = torch.arange(len(vectors), device=vectors.device)
    twins = (rows + len(rows) // 2) % len(rows)
    unit = functional.normalize(vectors, dim=1)
    # Neither the vector itself nor another copy of its text is a negative.
    barred = ((kinds[:, None] == kinds) | (kinds < 0)) & (twins[:, None] != rows)
    similarity = (unit @ unit.T / TEMPERATURE).masked_fill(barred, -math.inf)
    return functional.cross_entropy(similarity, twins.masked_fill(kinds < 0, IGNORED))
