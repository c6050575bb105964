"""Loading plugins: files that a user names, and packages with an entry point."""

import linecache
import os
import sys
import tokenize
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Self

from drg.errors import InputError

GROUP = "drg.plugins"
VARIABLE = "DRG_PLUGINS"
# A plugin may lie in a checkout of this project.
_OWN_PACKAGES = ("drg", "drgctl", "orchestrator", "workers")

_files: dict[str, "PluginFile"] = {}  # by module name


@dataclass(frozen=True)
class PluginFile:
    """A file with its source, so that it loads on a machine that does not have it."""

    path: str
    source: str = field(repr=False)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        file = Path(path).expanduser().resolve()
        try:
            with tokenize.open(file) as lines:
                return cls(str(file), lines.read())
        except OSError as error:
            raise InputError(f"the plugin {path} cannot be read: {error.strerror}") from None
        except (SyntaxError, UnicodeDecodeError):
            raise InputError(f"the plugin {path} is not UTF-8 text; save it as UTF-8") from None

    @property
    def module(self) -> str:
        """Files of one name take each other's place, as versions of one plugin."""
        return f"drg_plugin_{Path(self.path).stem}".replace(".", "_")

    def load(self) -> None:
        """Run the file, unless this very source was the last to run under its name."""
        if (last := _files.get(self.module)) and last.source == self.source:
            return
        _files[self.module] = self
        module = sys.modules[self.module] = ModuleType(self.module)
        module.__file__ = self.path
        # Tracebacks then show these lines, whatever is on this machine's disk.
        linecache.cache[self.path] = (0, None, self.source.splitlines(keepends=True), self.path)
        try:
            with _blaming(self.path):
                exec(compile(self.source, self.path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del _files[self.module], sys.modules[self.module]
            raise


def load_plugins(paths: Iterable[str | Path]) -> list[PluginFile]:
    """Run these files, which registers their components. An edited file is run again."""
    files: dict[str, PluginFile] = {}
    for file in map(PluginFile.read, [paths] if isinstance(paths, str | Path) else paths):
        if (other := files.setdefault(file.module, file)) != file:
            raise InputError(f"the plugins {other.path} and {file.path} share a name; rename one")
    for file in files.values():
        file.load()
    return list(files.values())


def discover() -> None:
    """Load the plugins that need no naming: installed ones, and those in DRG_PLUGINS."""
    _load_installed()
    load_plugins(filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)))


def loaded() -> list[PluginFile]:
    return list(_files.values())


def unload() -> None:
    """Forget the loaded files' components, and the modules that they imported from beside them."""
    while _files:
        name, file = _files.popitem()
        del sys.modules[name]
        for other, module in list(sys.modules.items()):
            beside = Path(file.path).parent.joinpath(*other.split("."))
            found = getattr(module, "__dict__", {}).get("__file__")
            if other.partition(".")[0] not in _OWN_PACKAGES and found in (
                f"{beside}.py",
                str(beside / "__init__.py"),
            ):
                del sys.modules[other]


def file_of(module: str) -> PluginFile | None:
    return _files.get(module)


@cache
def _load_installed() -> None:
    from importlib.metadata import entry_points  # slow to import

    for entry in entry_points(group=GROUP):
        with _blaming(entry.value):
            entry.load()


@contextmanager
def _blaming(plugin: str) -> Iterator[None]:
    """Show a plugin's own traceback. No report has been read while it loads."""
    try:
        yield
    except InputError as error:
        raise InputError(f"the plugin {plugin} cannot be loaded: {error}") from None
    except Exception as error:
        account = traceback.TracebackException.from_exception(error)
        ours = str(Path(__file__).parent)
        account.stack[:] = [f for f in account.stack if not f.filename.startswith((ours, "<"))]
        lines = "".join(account.format()).rstrip()
        raise InputError(f"the plugin {plugin} cannot be loaded:\n{lines}") from None
