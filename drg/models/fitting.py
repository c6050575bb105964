"""What a data set decides of a model, worked out before training so that a plan can name it.

Only a pretrained text model makes this load transformers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from drg.data import Dataset
from drg.models import tokenization
from drg.models.image.preprocessing import Preprocessing
from drg.models.limits import Capacity, with_limits
from drg.settings import ModelSettings


@dataclass(frozen=True)
class Fit:
    settings: ModelSettings  # with its token limits filled in
    identity: list[str]  # what else decides the weights; empty for most models
    notes: list[str]  # for the user: limits that were raised, and texts that are still cut


@dataclass(frozen=True)
class _Tokens:
    """The data, as one tokenizer sees it."""

    sources: dict[str, list[int]]  # lengths, by split
    targets: list[int]  # lengths, in training
    capacity: Capacity
    added: Sequence[str]  # characters that the tokenizer lacked


def fit_to_data(models: Iterable[ModelSettings], data: Dataset) -> dict[ModelSettings, Fit]:
    """For pinned settings. Training fills in the same limits by itself."""
    counted: dict[object, _Tokens] = {}
    fits = {}
    for settings in dict.fromkeys(models):
        tokenizer = settings.revision if settings.pretrained else settings.vocab_size
        key = settings.pretrained, tokenizer, settings.reads_images
        if key not in counted:
            counted[key] = _count(settings, data)
        tokens = counted[key]
        fitted = with_limits(settings, tokens.sources["train"], tokens.targets, tokens.capacity)
        identity = ["added characters"] if tokens.added else []
        if settings.reads_images:
            identity += Preprocessing.of(settings.backbone, str(settings.revision)).identity()
        fits[settings] = Fit(fitted, identity, _notes(settings, fitted, tokens))
    return fits


def features_identity(backbone: str, revision: str, views: int, data: Dataset) -> list[str]:
    """What decides the studies' pooled features, beside the images."""
    samples = (*data.train, *data.val, *data.test)
    one_view = views == 1 and any(sample.images[1:] for sample in samples)
    return [revision, *Preprocessing.of(backbone, revision).identity(), *["one view"] * one_view]


def _count(settings: ModelSettings, data: Dataset) -> _Tokens:
    texts = tokenization.texts_of(data.train, sources=not settings.reads_images)
    capacity, added = Capacity(), list[str]()
    if settings.pretrained is None:
        tokenizer = tokenization.learn(texts, settings.vocab_size)
    else:
        from drg.models.pretrained import load_config
        from drg.models.vocabulary import Vocabulary

        config = load_config(settings.pretrained, settings.revision)
        vocabulary = Vocabulary.load(settings.pretrained, settings.revision)
        tokenizer, added = tokenization.with_characters(vocabulary.backend, texts)
        capacity = Capacity.of(config, vocabulary)

    splits = {"train": data.train, **data.splits}
    sources = {
        name: tokenization.lengths(
            tokenizer, [s.source for s in split if not settings.reads_images]
        )
        for name, split in splits.items()
    }
    targets = tokenization.lengths(tokenizer, [sample.target for sample in data.train])
    return _Tokens(sources, targets, capacity, added)


def _notes(given: ModelSettings, fitted: ModelSettings, tokens: _Tokens) -> list[str]:
    name, notes = given.pretrained or given.family, []
    if tokens.added:
        notes.append(f"{name}: characters added to its vocabulary: {len(tokens.added):,}.")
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
