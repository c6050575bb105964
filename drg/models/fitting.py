"""What a data set decides of a model, worked out before training so that a plan can name it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from drg.data import Dataset
from drg.errors import suggest
from drg.hub import CHAT_TEMPLATE
from drg.models.families import Bart, DirectFamily, Family, Pretrained, TextFamily, TopDown, XLinear
from drg.models.features.preprocessing import Preprocessing
from drg.models.limits import with_limits
from drg.models.template import WHOLE, Template
from drg.models.token_counts import TokenCounts, count_tokens, vocabulary_key


@dataclass(frozen=True)
class Fit:
    settings: Family  # with its token limits filled in
    identity: list[str]  # what else decides the weights; empty for most models
    notes: list[str]  # for the user: limits that were raised, and texts that are still cut
    tokens: int  # in its vocabulary

    def identity_with(self, optimizer: str) -> list[str]:
        """`identity`, and a mark where the shapes of Muon's matrices do not tell their roles.

        Stored models without the mark had their matrices chosen by shape. These have other weights.
        """
        family = self.settings
        ambiguous = isinstance(family, XLinear)  # its norms' gains have two dimensions
        if isinstance(family, Bart | TopDown):
            # A hidden layer that is as wide as the vocabulary looks like the output layer.
            narrow = [family.width // 2] if isinstance(family, TopDown) else []
            ambiguous = self.tokens in (family.width, 4 * family.width, *narrow)
        return self.identity + ["matrices by role"] * (optimizer == "muon" and ambiguous)


def fit_to_data(models: Iterable[Family], data: Dataset) -> dict[Family, Fit]:
    """For pinned settings. Training fills in the same limits by itself."""
    counted: dict[object, TokenCounts] = {}
    fits = {}
    for asked in dict.fromkeys(models):
        settings = asked.given(data.train)
        vision = settings.vision
        feeding = Preprocessing.of(vision.name, vision.revision).identity() if vision else []
        if isinstance(settings, DirectFamily):
            fits[asked] = Fit(settings, feeding, [], 0)
            continue
        prompt_identity = _prompt_identity(settings, data)
        if (key := vocabulary_key(settings)) not in counted:
            counted[key] = count_tokens(settings, data)
        tokens = counted[key]
        sources = tokens.sources.get("train", [])
        fitted = with_limits(settings, sources, tokens.targets, tokens.capacity)
        identity = ["added characters"] if tokens.added and _learns_characters(settings) else []
        identity += prompt_identity + feeding
        fits[asked] = Fit(fitted, identity, _notes(settings, fitted, tokens), tokens.size)
    return fits


def _learns_characters(settings: Family) -> bool:
    return isinstance(settings, TextFamily) and settings.learns_characters


def _prompt_identity(settings: Family, data: Dataset) -> list[str]:
    """What a prompt is made from that neither the data's digests nor the revision cover."""
    if settings.template is None:
        return []
    template, columns = Template(settings.template), data.columns.get("source", ())
    for name in template.lacking(columns):
        problem = f"names {{{name}}}, which is not a column of data.source; add it there"
        raise settings.error("prompt", f"{problem}, or {suggest(name, [WHOLE, *columns])}")
    chat = Path(settings.weights or "", CHAT_TEMPLATE)
    parts = [
        settings.weights and chat.is_file() and chat.read_text(encoding="utf-8"),
        [sample.columns for sample in data.train if {*template.names} - {WHOLE}],
        # Patients decide which examples are shown.
        [sample.group for sample in data.train if getattr(settings, "shots", 0)],
    ]
    return [hashlib.sha256(json.dumps(parts).encode()).hexdigest()]


def features_identity(backbone: str, revision: str, views: int, data: Dataset) -> list[str]:
    """What decides the studies' pooled features, beside the images."""
    samples = (*data.train, *data.val, *data.test)
    one_view = views == 1 and any(sample.images[1:] for sample in samples)
    return [revision, *Preprocessing.of(backbone, revision).identity(), *["one view"] * one_view]


def _notes(given: Family, fitted: Family, tokens: TokenCounts) -> list[str]:
    name, notes = given.weights if isinstance(given, Pretrained) else given.name, []
    if tokens.added and _learns_characters(given):
        notes.append(f"{name}: characters added to its vocabulary: {tokens.added:,}.")
    elif tokens.added:
        problem = f"characters that it can neither read nor write: {tokens.added:,}"
        notes.append(f"{name}: {problem}; only tuning all its weights adds them.")
    sides = {"source": tokens.sources, "target": {"train": tokens.targets}}
    for side, splits in sides.items():
        setting, limit = f"max_{side}_tokens", getattr(fitted.limits, side)
        if limit > getattr(given.limits, side):
            notes.append(f"{name}: model.{setting} is {limit:,}, to fit the training data.")
        cuts = [
            f"{count:,} of {len(lengths):,} {split}"
            for split, lengths in splits.items()
            if (count := sum(length > limit for length in lengths))
        ]
        if cuts:
            capacity = tokens.capacity
            full = limit >= getattr(capacity, side) or sum(fitted.limits) >= capacity.both
            why = "the model can attend to no more" if full else f"model.{setting} sets the limit"
            notes.append(f"{name}: {', '.join(cuts)} {side}s are cut to {limit:,} tokens; {why}.")
    return notes
