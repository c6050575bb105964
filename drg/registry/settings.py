"""A group of settings that checks its own values and knows which of them matter."""

import math
import numbers
import operator
from collections.abc import Collection, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, Self, cast, get_args

from drg.errors import SettingError, suggest

type Value = str | int | float | bool | None

PRECISIONS = ("auto", "float32", "bfloat16", "float16")

KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
}
_BOUNDS = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}


def setting[T](
    default: T, *, choices: Collection[str] = (), off: bool = False, **bounds: float
) -> T:
    """Declare a setting, with its `choices` or the bounds at_least, above, at_most and below.

    `off` marks a default that does nothing, and so stays out of ids.
    """
    for side in bounds.keys() - _BOUNDS:
        raise TypeError(f"{side} is not a bound; {suggest(side, _BOUNDS)}")
    return field(default=default, metadata={"choices": choices, "off": off, "bounds": bounds})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Keys of one section of a grid. Errors name a setting as `section.key`."""

    section: ClassVar[str]

    def __post_init__(self) -> None:
        for spec in self.declared():
            object.__setattr__(self, spec.name, self._checked(spec, getattr(self, spec.name)))

    @classmethod
    def declared(cls) -> list[Field[Any]]:
        """The fields that are settings. Those outside the repr hold something derived."""
        return [spec for spec in fields(cls) if spec.repr]

    @classmethod
    def keys(cls) -> list[str]:
        return [spec.name for spec in cls.declared()]

    @classmethod
    def section_keys(cls) -> list[str]:
        """Every key that its section of a grid may have, those of components included."""
        return cls.keys()

    @classmethod
    def build(cls, given: Mapping[str, Any]) -> Self:
        """Like the constructor, but a misspelt key gets a suggestion."""
        cls.refuse_unknown(given, cls.keys())
        return cls(**given)

    @classmethod
    def refuse_unknown(cls, given: Collection[str], known: Collection[str]) -> None:
        for key in given:
            if key not in known:
                raise cls.error(key, f"is not a setting; {suggest(key, known)}")

    @classmethod
    def error(cls, key: str, problem: str) -> SettingError:
        return SettingError(f"{cls.section}.{key}", problem)

    def unused(self) -> dict[str, str]:
        """The settings that have no effect given the others, each with the reason."""
        return {}

    def refuse_unused(self, given: Collection[str]) -> None:
        for key, reason in self.unused().items():
            if key in given:
                raise self.error(key, f"has no effect: {reason}")

    def in_effect(self) -> dict[str, Any]:
        """The settings that apply, those that are switched off included."""
        unused = self.unused()
        names = (spec.name for spec in self.declared())
        return {name: getattr(self, name) for name in names if name not in unused}

    def resolved(self) -> dict[str, Value]:
        """The settings that have an effect. Equal results mean equal work."""
        off = {spec.name: spec.default for spec in self.declared() if spec.metadata.get("off")}
        return {k: value for k, value in self.in_effect().items() if off.get(k, ...) != value}

    def _checked(self, spec: Field[Any], value: Any) -> Value:
        kind, *nullable = get_args(spec.type) or (spec.type,)
        if value is None and nullable:
            return None
        if not _is_kind(value, kind):
            raise self.error(spec.name, f"must be {KINDS[kind]}, not {value!r}")
        if (choices := spec.metadata.get("choices")) and value not in choices:
            raise self.error(spec.name, f"cannot be {value!r}; {suggest(value, choices)}")
        bounds = spec.metadata.get("bounds", {})
        if not all(_BOUNDS[side](value, bound) for side, bound in bounds.items()):
            wanted = " and ".join(f"{side.replace('_', ' ')} {n}" for side, n in bounds.items())
            raise self.error(spec.name, f"must be {wanted}, not {value}")
        # 0, 0.0 and -0.0 must name the same work.
        return float(value) + 0.0 if kind is float else cast(Value, kind(value))


def _is_kind(value: object, kind: type) -> bool:
    if kind in (str, bool) or isinstance(value, bool):
        return kind in (str, bool) and isinstance(value, kind)
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        return False
    return kind is float or value == math.floor(value)
