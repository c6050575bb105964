"""A trial's settings under short names, and choosing trials by them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Self, TypeAlias

from drg.errors import InputError, suggest
from drg.settings import DecodeSettings, ModelSettings, TrainSettings, Value
from orchestrator.store.entries import Entry

Settings: TypeAlias = Mapping[str, Value]

_SECTIONS = (ModelSettings, TrainSettings, DecodeSettings)
SEEDS = ("seed", "decode_seed")


def _short_names() -> dict[str, str]:
    """`train.seed` is `seed`; a later section's key of the same name becomes `decode_seed`."""
    names: dict[str, str] = {}
    for section in _SECTIONS:
        for key in section.keys():  # noqa: SIM118
            taken = key in names.values()
            names[f"{section.section}.{key}"] = f"{section.section}_{key}" if taken else key
    return names


_SHORT = _short_names()
NAMES = list(_SHORT.values())
# Settings that are stored only when they are on.
_OFF = {
    _SHORT[f"{section.section}.{spec.name}"]: spec.default
    for section in _SECTIONS
    for spec in fields(section)
    if spec.metadata["off"]
}


@lru_cache(maxsize=1 << 16)
def settings_of(entry: Entry) -> Settings:
    """A setting that does not apply is absent. Baselines have only a `decoder`."""
    sections = {**(entry.model_settings or {}), "decode": entry.decode_settings}
    given = {
        _SHORT.get(f"{section}.{key}", key): value
        for section, values in sections.items()
        for key, value in values.items()
    }
    return {**_OFF, **given} if entry.model_id else given  # type: ignore[dict-item]


def varying(trials: Collection[Settings]) -> list[str]:
    """The settings that have several values among the trials that they apply to."""
    names = [name for name in NAMES if len({each[name] for each in trials if name in each}) > 1]
    if {"pretrained", "backbone"} & set(names):  # these say the same more readably
        return [name for name in names if name != "revision"]
    return names


def setting_name(given: str) -> str:
    name = _SHORT.get(given.strip(), given.strip())
    if name not in NAMES:
        raise InputError(f"{name} is not a setting; {suggest(name, NAMES)}")
    return name


def setting_names(lists: Iterable[str]) -> list[str]:
    """Read options that may be repeated, or hold names between commas."""
    return [setting_name(name) for names in lists for name in names.split(",")]


def spell(value: Value) -> str:
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Filter:
    """Trials must match every setting named, in one of its values."""

    wanted: Mapping[str, Sequence[Value]]

    @classmethod
    def parse(cls, conditions: Iterable[str]) -> Self:
        """Each is like `beta=0.6`, `decoder=cs,dcs` or `decoder=dcs,rho=0.1`."""
        wanted: dict[str, list[Value]] = {}
        for condition in conditions:
            if "=" not in condition.split(",")[0]:
                raise InputError(f"{condition} is not a condition; write it like beta=0.6")
            for part in condition.split(","):
                name, named, value = part.rpartition("=")
                if named:
                    values = wanted.setdefault(setting_name(name), [])
                values.extend(_readings(value.strip()))
        return cls(wanted)

    def matches(self, entry: Entry) -> bool:
        return all(settings_of(entry).get(name) in values for name, values in self.wanted.items())

    def unmatched(self, entries: Collection[Entry]) -> InputError:
        """The error for a filter that leaves nothing."""
        known = []
        for name in self.wanted:
            values = dict.fromkeys(spell(settings_of(entry).get(name)) for entry in entries)
            known.append(f"{name} is {' or '.join(filter(None, values)) or 'never set'}")
        return InputError(f"no finished trial has those settings; here {', and '.join(known)}")


def _readings(text: str) -> list[Value]:
    with suppress(ValueError):
        return [text, int(text) if text.isdigit() else float(text)]
    return [text, {"none": None, "": None, "true": True, "false": False}.get(text.lower(), text)]
