"""A grid's `prompt`: text with the names of columns in braces. Filling it in runs nothing."""

from collections.abc import Sequence
from string import Formatter

from drg.data.names import plain
from drg.data.samples import Sample
from drg.errors import InputError

WHOLE = "source"  # stands for all of the source's columns, joined


class Template:
    def __init__(self, text: str) -> None:
        """Raises ValueError for braces that hold anything but a name."""
        parsed = list(Formatter().parse(text))
        if any(name == "" or spec or conversion for _, name, spec, conversion in parsed):
            raise ValueError("braces must hold a name alone")
        self._pieces = [(literal, name is not None) for literal, name, *_ in parsed]
        self.names = [name for _, name, *_ in parsed if name is not None]

    def lacking(self, columns: Sequence[str]) -> list[str]:
        """The names that a source made of these columns cannot fill."""
        known = {WHOLE, *map(plain, columns)}
        return [name for name in self.names if plain(name) not in known]

    def values(self, sample: Sample) -> list[str]:
        """The sample's text for each of `names`."""
        if not sample.columns and len({plain(name) for name in self.names} - {WHOLE}) <= 1:
            return [sample.source] * len(self.names)
        if lacking := self.lacking([name for name, _ in sample.columns]):
            raise InputError(f"the prompt reads the column {lacking[0]}, which the input lacks")
        texts = {plain(name): text for name, text in sample.columns} | {WHOLE: sample.source}
        return [texts[plain(name)] for name in self.names]

    def fill(self, values: Sequence[str]) -> str:
        rest = iter(values)
        return "".join(text + (next(rest) if named else "") for text, named in self._pieces).strip()
