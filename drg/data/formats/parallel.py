"""Parallel text: a file of sources and a file of targets, paired line by line."""

from itertools import zip_longest
from pathlib import Path

from drg.data.files import read_text
from drg.data.formats.base import Format
from drg.data.parsing import is_tabbed, plain_lines
from drg.data.rows import Row
from drg.data.settings import IMAGES
from drg.errors import InputError


class Parallel(Format, name="parallel"):
    """A path is a folder with the two files, or the start of their names: `train` for train.src."""

    without = IMAGES
    needs_path = False

    source: str | None = None
    target: str | None = None
    encoding: str = "utf-8"

    def exists(self, path: Path) -> bool:
        return path.parent.is_dir()

    def read(self, path: Path) -> list[Row]:
        first, second = self._locate(path, "source"), self._locate(path, "target")
        if first.samefile(second):
            raise self.error("target", "is also the source; name another file")
        sources, targets = self._lines(first), self._lines(second)
        # Only blank lines at the end may be in one file alone.
        if any([*sources[len(targets) :], *targets[len(sources) :]]):
            raise InputError(
                f"{first} has {len(sources):,} lines and {second} has {len(targets):,}; "
                "give each text one line, with no line break inside it"
            )
        pairs = enumerate(zip_longest(sources, targets, fillvalue=""), 1)
        return [Row(str(line), *pair, place=f"line {line}") for line, pair in pairs if any(pair)]

    def _locate(self, path: Path, key: str) -> Path:
        if not (name := getattr(self, key)):
            example = "{format: parallel, source: findings.tok, target: impressions.tok}"
            raise self.error(key, f"is missing; name both files, as in {example}")
        file = path / name if path.is_dir() else Path(f"{path}.{name.lstrip('.')}")
        if not file.is_file():
            raise self.error(key, f"names nothing: looked for {file}")
        return file

    def _lines(self, path: Path) -> list[str]:
        lines = plain_lines(path, read_text(path, self.encoding))
        if is_tabbed(lines):
            raise InputError(f"{path} has tabs between cells; read it with the table format")
        return [line.strip() for line in lines]
