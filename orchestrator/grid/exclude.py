"""The `exclude` list: a rule drops the cells that have all of its settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from drg.errors import suggest
from drg.registry import Settings
from orchestrator.grid.document import Document, Key

type Values = Mapping[str, Mapping[str, Any]]  # by section, then by name
type Rule = dict[tuple[str, str], list[Any]]  # a section and a name, to the values dropped


class Exclusions:
    def __init__(self, document: Document, sections: Mapping[str, type[Settings]]) -> None:
        self._document = document
        self._names = {name: section.section_keys() for name, section in sections.items()}
        self._rules = [
            dict(self._conditions(("exclude", index), given))
            for index, given in enumerate(document.content.get("exclude") or [])
        ]
        self._idle = set(range(len(self._rules)))

    def matching(self, settings: Values) -> set[int]:
        """The rules whose conditions on these sections all hold."""
        return {
            index
            for index, rule in enumerate(self._rules)
            if all(
                name in settings[section] and settings[section][name] in values
                for (section, name), values in rule.items()
                if section in settings
            )
        }

    def drops(self, rules: set[int]) -> bool:
        """Whether any rule matched a cell, noting that those rules have a use."""
        self._idle -= rules
        return bool(rules)

    def drops_all(self, settings: Values) -> bool:
        """Whether every cell with these sections is dropped, whatever its other sections."""
        others: Values = {name: {} for name in self._names}
        return self.drops(self.matching({**others, **settings}))

    def refuse_idle(self) -> None:
        if self._idle:
            problem = "this rule of exclude matches no cell; correct its values, or remove it"
            raise self._document.error(("exclude", min(self._idle)), problem)

    def _conditions(
        self, key: Key, given: Mapping[str, Any], prefix: str = ""
    ) -> Iterator[tuple[tuple[str, str], list[Any]]]:
        for name, value in given.items():
            if isinstance(value, dict) and not prefix:
                yield from self._conditions((*key, name), value, f"{name}.")
            else:
                setting = self._setting((*key, name), prefix + name)
                yield setting, value if isinstance(value, list) else [value]

    def _setting(self, key: Key, written: str) -> tuple[str, str]:
        """Resolve `train.beta`, or plain `beta` where only one section has it."""
        known = {f"{s}.{name}": (s, name) for s, names in self._names.items() for name in names}
        found = [full for full, (_, name) in known.items() if written in (full, name)]
        if len(found) == 1:
            return known[found[0]]
        if found:
            problem = f"is in several sections; write {' or '.join(found)}"
        else:
            names = known if "." in written else dict.fromkeys(name for _, name in known.values())
            problem = f"is not a setting; {suggest(written, names)}"
        raise self._document.error(key, f"{written} under exclude {problem}")
