"""Settings under flat names: which of them vary, and choosing trials by them.

They come as the store holds them, so a plugin's settings are known without the plugin.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from drg import registry
from drg.decoding import Decoder
from drg.errors import InputError, suggest
from drg.metrics.utility import CIDER
from drg.models.families import Family
from drg.registry import Value
from drg.settings import TrainSettings

type Settings = Mapping[str, Value]
type Where = Mapping[str, Sequence[Value]]  # the values that each setting may have

SEEDS = ("seed", "decode_seed")
_SECTIONS = ("model", "train", "decode")
_BUILT_IN = [
    (section.section, key)
    for section in (Family, TrainSettings, Decoder)
    for key in section.section_keys()
]
_GROUPS: list[type[registry.Settings]] = [
    *Family.registered().values(),
    TrainSettings,
    *Decoder.registered().values(),
]
# Its default is not stored either, but unlike a bonus of 0 it is untrue of other decoders.
_UTILITY: dict[Value, Settings] = {
    name: {"utility": CIDER}
    for name, decoder in Decoder.registered().items()
    if "utility" in decoder.keys()  # noqa: SIM118
}
# As a rule these follow from the model, whose name says the same more readably.
_IMPLIED = ("revision", "backbone_revision", "max_source_tokens", "max_target_tokens")
_OFF: dict[tuple[str, str], Any] = {
    (group.section, spec.name): spec.default
    for group in _GROUPS
    for spec in group.declared()
    if spec.metadata.get("off") and spec.name != "utility"
}


def _flat_names(added: Iterable[tuple[str, str]] = ()) -> dict[tuple[str, str], str]:
    """`train.seed` is `seed`; a later section's key of the same name becomes `decode_seed`."""
    names: dict[tuple[str, str], str] = {}
    for section, key in [*_BUILT_IN, *sorted(added, key=lambda k: (_SECTIONS.index(k[0]), k[1]))]:
        names.setdefault((section, key), f"{section}_{key}" if key in names.values() else key)
    return names


NAMES = list(_flat_names().values())


def flatten(
    trials: Sequence[Mapping[str, Settings]], *, with_defaults: bool = True
) -> list[Settings]:
    """Each trial's sections as one mapping. A setting that does not apply is absent."""
    stored = {s: set().union(*(trial.get(s, ()) for trial in trials)) for s in _SECTIONS}
    names = _flat_names((s, key) for s in stored for key in stored[s])
    # These are stored only when they are on. A plugin's loss is off at the weight 0.
    off = _OFF | {(s, key): 0.0 for s, key in names if s == "train" and key.endswith("_loss")}
    defaults = {s: {names[key]: off[key] for key in off if key[0] == s} for s in _SECTIONS}

    def filled(trial: Mapping[str, Settings]) -> dict[str, Value]:
        # Retrieval has only a model's settings, and a consensus or a baseline not even those.
        sections = trial if trial.get("train") else ["model"] if trial.get("model") else []
        found = {name: value for s in sections for name, value in defaults[s].items()}
        found |= _UTILITY.get(trial.get("decode", {}).get("decoder"), {})
        return found if with_defaults else {}

    return [
        filled(trial) | {names[s, key]: value for s in trial for key, value in trial[s].items()}
        for trial in trials
    ]


def all_names(trials: Iterable[Settings]) -> list[str]:
    """The built-in settings in the order of a grid, and then those that plugins have added."""
    return list(dict.fromkeys(chain(NAMES, sorted(set().union(*trials)))))


def varying(trials: Collection[Settings]) -> list[str]:
    """The settings that tell trials apart."""
    names = all_names(trials)
    several = (n for n in names if len({each[n] for each in trials if n in each}) > 1)
    varied = [name for name in several if name not in _IMPLIED]

    def count(chosen: list[str]) -> int:
        return len({tuple(map(each.get, chosen)) for each in trials})

    # Two trials may differ only in a setting that one of them lacks.
    told_apart, distinct = count(varied), count(names)
    for name in names:
        if told_apart < distinct and (more := count([*varied, name])) > told_apart:
            varied, told_apart = [*varied, name], more
    return sorted(varied, key=names.index)


def setting_names(given: Iterable[str], trials: Iterable[Settings]) -> list[str]:
    """The flat names of settings that were typed flat, or as `section.key`."""
    known = all_names(trials)
    names = []
    for typed in map(str.strip, given):
        section, _, key = typed.rpartition(".")
        readings = [f"{section}_{key}", key] if section in _SECTIONS else [typed]
        if not (found := [name for name in readings if name in known]):
            raise InputError(f"{typed} is not a setting; {suggest(key, known)}")
        names.append(found[0])
    return names


def sort_key(settings: Settings, names: Iterable[str]) -> tuple[object, ...]:
    """Numbers come first, then texts, and a missing setting last."""
    values = map(settings.get, names)
    return tuple((value is None, isinstance(value, str), value) for value in values)


def spell(value: Value) -> str:
    return "" if value is None else str(value)


def parse_where(conditions: Iterable[str]) -> Where:
    """Each is like `beta=0.6`, `decoder=cs,dcs` or `decoder=dcs,rho=0.1`."""
    where: dict[str, list[Value]] = {}
    for condition in conditions:
        if "=" not in condition.split(",")[0]:
            raise InputError(f"{condition} is not a condition; write it like beta=0.6")
        for part in condition.split(","):
            name, named, value = part.rpartition("=")
            if named:
                values = where.setdefault(name.strip(), [])
            values.append(value.strip())
    return where


def spell_where(where: Where) -> str:
    return " and ".join(f"{name}={','.join(map(str, values))}" for name, values in where.items())


def matching(trials: Collection[Settings], where: Where) -> list[bool]:
    """Whether each trial has one of the values of every setting. At least one must."""
    wanted: dict[str, list[Value]] = {}
    for name, values in zip(setting_names(where, trials), where.values(), strict=True):
        wanted.setdefault(name, []).extend(chain.from_iterable(map(_readings, values)))
    found = [all(each.get(name) in values for name, values in wanted.items()) for each in trials]
    if any(found):
        return found
    spelt = {name: dict.fromkeys(spell(each.get(name)) for each in trials) for name in wanted}
    known = (f"{name} is {' or '.join(filter(None, spelt[name])) or 'never set'}" for name in spelt)
    raise InputError(f"no finished trial has those settings; here {', and '.join(known)}")


def _readings(value: Value) -> list[Value]:
    if not isinstance(value, str):
        return [value]
    with suppress(ValueError):
        return [value, int(value) if value.isdigit() else float(value)]
    words = {"none": None, "": None, "true": True, "false": False}
    return [value, words.get(value.lower(), value)]
