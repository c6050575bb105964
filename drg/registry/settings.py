"""A group of settings that checks its own values and knows which of them matter."""

import math
import numbers
import operator
from collections.abc import Collection, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, cast, get_args

from drg.errors import SettingError, suggest

Value: TypeAlias = str | int | float | bool | None
T = TypeVar("T")

PRECISIONS = ("auto", "float32", "bfloat16", "float16")

_BOUNDS = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}
_KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
}


def setting(default: T, *, choices: Collection[str] = (), off: bool = False, **bounds: float) -> T:
    """Declare a field. `off` marks a default that does nothing, and so stays out of ids."""
    metadata = {"choices": choices, "off": off, "bounds": bounds}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Keys of one section of a grid. Errors name a setting as `section.key`."""

    section: ClassVar[str]

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, self._checked(spec, getattr(self, spec.name)))

    @classmethod
    def keys(cls) -> list[str]:
        return [spec.name for spec in fields(cls)]

    @classmethod
    def build(cls, given: Mapping[str, Any]) -> Self:
        """Like the constructor, but a misspelt key gets a suggestion."""
        known = cls.keys()
        for key in given:
            if key not in known:
                raise cls.error(key, f"is not a setting; {suggest(key, known)}")
        return cls(**given)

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

    def resolved(self) -> dict[str, Value]:
        """The settings that have an effect. Equal results mean equal work."""
        unused = self.unused()
        return {
            spec.name: value
            for spec in fields(self)
            if spec.name not in unused
            and ((value := getattr(self, spec.name)) != spec.default or not spec.metadata["off"])
        }

    def _checked(self, spec: Field[Any], value: Any) -> Value:
        kind, *nullable = get_args(spec.type) or (spec.type,)
        if value is None and nullable:
            return None
        if not _is_kind(value, kind):
            raise self.error(spec.name, f"must be {_KINDS[kind]}, not {value!r}")
        if (choices := spec.metadata["choices"]) and value not in choices:
            raise self.error(spec.name, f"cannot be {value!r}; {suggest(value, choices)}")
        bounds = spec.metadata["bounds"]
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
