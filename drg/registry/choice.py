"""A section of a grid that is one component: `decode` is a decoder, and `model` a family."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from drg.registry import plugins
from drg.registry.component import Component
from drg.registry.settings import Value


class Choice(Component):
    """The key named after the kind picks the component, which takes the keys it declares."""

    default: ClassVar[str]  # the name to take when that key is not given

    @classmethod
    def section_keys(cls) -> list[str]:
        return [cls.kind, *cls.users()]

    @classmethod
    def build(cls, given: Mapping[str, Any]) -> Self:
        """Keys of the kind's other components are ignored, as when a grid lists several."""
        chosen = cls.find(given.get(cls.kind, cls.default), cls.kind)
        if given.keys() - cls.section_keys():
            plugins.discover()
        cls.refuse_unknown(given, cls.section_keys())
        return chosen.take(given)

    def unused(self) -> dict[str, str]:
        own = set(self.keys())
        return {
            key: f"it applies only to {self.kind} {' or '.join(names)}"
            for key, names in self.users().items()
            if key not in own
        }

    def in_effect(self) -> dict[str, Any]:
        return {self.kind: self.name, **super().in_effect()}

    def identity(self) -> dict[str, Value]:
        """What decides this component's result, beside its inputs."""
        return self.code() | self.resolved()
