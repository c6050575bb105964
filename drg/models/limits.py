"""How many tokens of a source and of a target a model takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from drg.data.samples import Sample

if TYPE_CHECKING:
    from drg.models.families import Family
    from drg.models.vocabulary import Vocabulary


MOST_TOKENS = 100_000
_UNLIMITED = 2**31
_HEADROOM = 1.25  # for sources to come that are longer than any in training


class Limits(NamedTuple):
    source: int
    target: int


# The papers' limits. Those that are fitted to the data are never lower.
TEXT_LIMITS, IMAGE_LIMITS = Limits(230, 80), Limits(230, 114)


def max_tokens(config: Any) -> int:
    """The longest sequence for which every token attends to all earlier ones, alike."""
    config = config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [
        getattr(config, name, None)
        for name in ("max_position_embeddings", "sliding_window", "attention_chunk_size")
    ]
    if rope.get("rope_type") == "longrope":
        limits.append(rope["original_max_position_embeddings"])
    return min((limit for limit in limits if limit), default=_UNLIMITED)


class Capacity(NamedTuple):
    """The tokens that a network can attend to, less the markers. One from scratch fits any."""

    source: int = MOST_TOKENS
    target: int = MOST_TOKENS
    both: int = _UNLIMITED

    @classmethod
    def of(cls, config: Any, around: int) -> Self:
        """For a model that reads so many tokens `around` each source."""
        positions = max_tokens(config)
        source = positions - around
        if config.is_encoder_decoder:
            # A target follows up to two markers, and ends with one.
            return cls(min(source, MOST_TOKENS), min(positions - 3, MOST_TOKENS))
        return cls(both=source - 1)


def fitted[F: Family](
    settings: F, vocabulary: Vocabulary, samples: Sequence[Sample], capacity: Capacity
) -> F:
    """`with_limits` for training samples. A side whose limit is given is not counted."""
    counts_sources = settings.max_source_tokens is None and settings.reads.text
    sources = [sample.source for sample in samples if counts_sources]
    targets = [sample.target for sample in samples if settings.max_target_tokens is None]
    return with_limits(settings, vocabulary.lengths(sources), vocabulary.lengths(targets), capacity)


def with_limits[F: Family](
    settings: F, sources: Sequence[int], targets: Sequence[int], capacity: Capacity
) -> F:
    """Fill in the limits that were not given, so that texts of these lengths fit if they can."""
    given, least = (settings.max_source_tokens, settings.max_target_tokens), settings.limits
    longest = max(sources, default=1) or 1, max(targets, default=1) or 1
    roomy = least.source if longest[0] <= least.source else int(_HEADROOM * longest[0])
    ample = roomy, max(longest[1], least.target)
    fixed = [limit or 1 for limit in given]
    excess = max(fixed[0] - capacity.source, fixed[1] - capacity.target, sum(fixed) - capacity.both)
    if excess > 0:
        raise settings.error(
            "max_source_tokens",
            f"and max_target_tokens exceed what {settings.weights} can attend to; "
            f"lower them by {excess}, or leave them out",
        )
    limits = fixed
    # First what the texts need, and then what is good to have.
    for wanted in (longest, ample):
        more = [0 if given[i] else min(wanted[i], capacity[i]) - limits[i] for i in range(2)]
        more = _share(capacity.both - sum(limits), *more)
        limits = [limit + extra for limit, extra in zip(limits, more, strict=True)]
    source = limits[0] if settings.reads.text else None
    return replace(settings, max_source_tokens=source, max_target_tokens=limits[1])


def _share(room: int, source: int, target: int) -> list[int]:
    """Each side gets what it asks for, up to half of the room and what the other leaves."""
    target = min(target, max(room // 2, room - source))
    return [min(source, room - target), target]
