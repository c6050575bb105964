"""A whole data set, named by its content."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from drg.data.rows import in_bulk
from drg.data.samples import SPLITS, Sample
from drg.data.slices import Slices
from drg.data.splitting import input_of


@dataclass(frozen=True)
class Dataset:
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    test: tuple[Sample, ...]
    left_out: dict[str, int]  # by reason
    unlabelled: tuple[Sample, ...] = ()  # further sources, for denoising
    # The format and the columns that were read, keyed like a grid's `data` section.
    columns: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    # Neither of these is in `digests`, so adding one renames no work.
    external: Mapping[str, tuple[Sample, ...]] = field(default_factory=dict)  # other test sets
    slices: Mapping[str, Slices] = field(default_factory=dict)  # by split or external set
    asked: str | None = None  # the external set that stands in for `splits`

    @property
    def splits(self) -> dict[str, tuple[Sample, ...]]:
        """The splits that a trial writes its outputs for, all at once."""
        if self.asked:
            return {self.asked: self.external[self.asked]}
        return {name: getattr(self, name) for name in ("val", "test") if getattr(self, name)}

    @property
    def scored(self) -> dict[str, tuple[Sample, ...]]:
        """Validation, the test split and the external sets."""
        return replace(self, asked=None).splits | dict(self.external)

    def asking(self, external: str) -> Self:
        return replace(self, asked=external)

    @cached_property
    def external_digests(self) -> dict[str, str]:
        return {name: _digest(samples, named=True) for name, samples in self.external.items()}

    @property
    def has_images(self) -> bool:
        return bool(self.train[0].images)

    @property
    def has_sources(self) -> bool:
        return any(sample.source for sample in self.train)

    @cached_property
    def digests(self) -> dict[str, str]:
        """Ids and groups cannot change weights, so the training split's digest leaves them out."""
        return {name: _digest(getattr(self, name), named=name != "train") for name in SPLITS}

    @cached_property
    def unlabelled_digest(self) -> str:
        return _digest(self.unlabelled, named=False)

    def seen(self, samples: Iterable[Sample]) -> list[bool]:
        """Whether each sample's input is also a training input."""
        return [input_of(sample) in self._training_inputs for sample in samples]

    def describe(self) -> str:
        """What was read and chosen, in a few lines for the user."""
        splits = {"train": self.train, **self.scored, "unlabelled": self.unlabelled}
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in splits.items() if split)
        left_out = "".join(f" Left out {n:,}: {reason}." for reason, n in self.left_out.items())
        lines = [f"Data ({self.columns.get('format')}): {sizes}.{left_out}"]
        read = (f"{k} from {' + '.join(v)}" for k, v in self.columns.items() if k != "format")
        if columns := ", ".join(read):
            lines.append(f"Read {columns}.")
        lines += self.notes
        counts = {name: sum(self.seen(split)) for name, split in self.scored.items()}
        if seen := [f"{n:,} of {len(splits[k]):,} {k}" for k, n in counts.items() if n]:
            lines.append(f"Also in the training split, under other ids: {', '.join(seen)} inputs.")
        return "\n".join(lines)

    @cached_property
    def _training_inputs(self) -> set[object]:
        return set(map(input_of, self.train))


@in_bulk()
def _digest(samples: Sequence[Sample], *, named: bool) -> str:
    content = [
        (s.source, s.target, [image.digest for image in s.images], named and (s.id, s.group))
        for s in samples
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
