"""The settings that tell a grid's cells apart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from drg.registry import Settings
from drg.settings import DecodeSettings, TrainSettings, Value

# A decoder's seed and precision must not hide the training's.
_SHARED = set(TrainSettings.keys()) & set(DecodeSettings.keys())
_RENAMED = {("decode", name): f"decode_{name}" for name in _SHARED}


def differences(items: Mapping[str, Sequence[Settings]]) -> dict[str, dict[str, Value]]:
    """Of each item's settings, those that have another value in some other item."""
    values = defaultdict(set)
    for section in set(chain.from_iterable(items.values())):
        for name, value in section.in_effect().items():
            values[section.section, name].add(value)
    return {
        key: {
            _RENAMED.get((section.section, name), name): value
            for section in sections
            for name, value in section.in_effect().items()
            if len(values[section.section, name]) > 1 and name != "revision" and value is not None
        }
        for key, sections in items.items()
    }
