"""A component is a named part of an experiment. Its class holds its settings and its code."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform, get_args

from drg.errors import InputError, suggest
from drg.registry import plugins
from drg.registry.fingerprint import fingerprint
from drg.registry.plugins import PluginFile
from drg.registry.settings import KINDS, Settings, Value


class _Entry(NamedTuple):
    component: type[Any]
    module: object  # which tells a reloaded file's components from its earlier ones


_registered: dict[tuple[str, str], _Entry] = {}  # by kind and name


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Component(Settings):
    """`class Mine(Decoder, name="mine")` registers a decoder. Its fields are its settings."""

    kind: ClassVar[str]  # such as "decoder"
    home: ClassVar[str]  # the package whose import registers the built-in ones of this kind
    name: ClassVar[str]
    # Raise it when the same settings would give another result. A plugin's source is hashed too.
    version: ClassVar[int] = 1
    # What it runs on besides Python: "gpu" if it gains from one, or a program such as "java".
    needs: ClassVar[tuple[str, ...]] = ()
    _file: ClassVar[PluginFile | None]
    _source: ClassVar[str | None]

    def __init_subclass__(cls, name: str | None = None) -> None:
        cls.__annotations__ = inspect.get_annotations(cls, eval_str=True)
        if not cls.is_built_in():
            _check_fields(cls)
        _inherit_bounds(cls)
        dataclass(frozen=True, kw_only=True)(cls)
        cls._file = plugins.file_of(cls.__module__)
        # Read now, since the file may be edited while this process still runs the old code.
        cls._source = None if cls.is_built_in() else _source_of(cls)
        if name is not None:
            cls.name = name
            _register(cls)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A pickled component carries its plugin file, which thereby reaches every worker."""
        values = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        return _restore, (self._file, self.__module__, type(self).__qualname__, values)

    @classmethod
    def registered(cls) -> dict[str, type[Self]]:
        """The loaded components of this kind, by name."""
        import_module(cls.home)
        return {
            name: entry.component
            for (kind, name), entry in _registered.items()
            if kind == cls.kind and _is_live(entry)
        }

    @classmethod
    def find(cls, name: object, key: str) -> type[Self]:
        """The component of this kind that the setting `key` names."""
        if not isinstance(name, str):
            raise cls.error(key, f"must be text, not {name!r}")
        if not (name in (known := cls.registered()) and known[name].is_built_in()):
            plugins.discover()
        if name not in (known := cls.registered()):
            remedy = f"{suggest(name, known)} (a plugin's {cls.kind} needs --plugin FILE)"
            raise cls.error(key, f"cannot be {name!r}; {remedy}")
        return known[name]

    @classmethod
    def users(cls) -> dict[str, list[str]]:
        """For each setting that a component of this kind declares, the names of those that do."""
        found: dict[str, list[str]] = {}
        for name, component in cls.registered().items():
            for spec in component.declared():
                found.setdefault(spec.name, []).append(name)
        return found

    @classmethod
    def take(cls, given: Mapping[str, Any]) -> Self:
        """This component with those of a section's settings that it declares."""
        return cls(**{spec.name: given[spec.name] for spec in cls.declared() if spec.name in given})

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.partition(".")[0] == "drg"

    @classmethod
    def code(cls) -> dict[str, Value]:
        """What stands for the code in ids: the versions, and the hash of a plugin's source."""
        parts = [base for base in cls.__mro__ if issubclass(base, Component)]
        versions = [vars(base)["version"] - 1 for base in parts if "version" in vars(base)]
        hashes = [base._fingerprint() for base in parts if not base.is_built_in()]
        return {"version": 1 + sum(versions)} | ({"plugin": "+".join(hashes)} if hashes else {})

    @classmethod
    def _fingerprint(cls) -> str:
        if cls._source is None or cls.__module__ == "__main__":
            raise InputError(
                f"{cls.__name__} is defined in a script or a notebook, which workers cannot load; "
                "move it to a file of its own, and give that as a plugin"
            )
        if "_hash" not in vars(cls):
            module = sys.modules[cls.__module__]
            others = {
                entry.component.__name__
                for entry in _registered.values()
                if entry.module is module and entry.component is not cls
            }
            file = Path(cls._file.path if cls._file else inspect.getfile(module))
            cls._hash = fingerprint(cls.__module__, file, cls._source, cls.__name__, others)  # type: ignore[attr-defined]
        return str(vars(cls)["_hash"])


def plugin_packages() -> set[str]:
    """The top-level modules that hold the code of registered components, drg aside."""
    bases = {base for entry in _registered.values() for base in entry.component.__mro__}
    foreign = (base for base in bases if issubclass(base, Component) and not base.is_built_in())
    return {base.__module__.partition(".")[0] for base in foreign}


def _register(cls: type[Component]) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", cls.name):
        raise InputError(
            f"{cls.name!r} cannot name a {cls.kind}; use up to 40 lower-case letters, digits and _"
        )
    old = _registered.get((cls.kind, cls.name))
    # Running a notebook's cell again, or reloading a module, defines the same class anew.
    if old and _is_live(old) and _place(old.component) != _place(cls):
        owner = old.component._file.path if old.component._file else old.component.__module__
        raise InputError(f"{owner} already has a {cls.kind} named {cls.name}; choose another name")
    _registered[cls.kind, cls.name] = _Entry(cls, sys.modules.get(cls.__module__))


def _place(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def _is_live(entry: _Entry) -> bool:
    return sys.modules.get(entry.component.__module__) is entry.module


def _source_of(cls: type[Component]) -> str | None:
    try:
        return cls._file.source if cls._file else inspect.getsource(sys.modules[cls.__module__])
    except (KeyError, OSError, TypeError):
        return None


def _check_fields(cls: type[Component]) -> None:
    """A plugin's settings must be values that a grid can hold, each with a default."""
    if "__init__" in vars(cls):
        raise InputError(
            f"{cls.__name__} cannot have an __init__; declare its settings as fields, "
            "and make whatever else it needs in a functools.cached_property"
        )
    inherited = {spec.name for spec in cls.declared()}
    for key, kind in list(cls.__annotations__.items()):
        if ClassVar in (kind, getattr(kind, "__origin__", None)):
            continue
        default = vars(cls).get(key, MISSING)
        if key not in inherited and any(key in _names(base) for base in cls.__mro__[1:]):
            raise InputError(
                f"{cls.__name__}.{key} cannot be a setting; rename it, or drop its type"
            )
        if not set(get_args(kind) or [kind]) <= {*KINDS, type(None)} or default is MISSING:
            raise InputError(
                f"{cls.__name__}.{key} is a setting, so it needs a default and the type "
                "int, float, bool or str"
            )


def _inherit_bounds(cls: type[Component]) -> None:
    """A plain value for an inherited setting changes its default, and nothing else."""
    for spec in cls.declared():
        if not isinstance(value := vars(cls).get(spec.name, spec), Field):
            setattr(cls, spec.name, field(default=value, metadata=spec.metadata))
            cls.__annotations__[spec.name] = spec.type


def _names(base: type) -> set[str]:
    return {*vars(base), *inspect.get_annotations(base)}


def _restore(file: PluginFile | None, module: str, name: str, values: dict[str, Any]) -> Any:
    if file is not None:
        file.load()
    return resolve_name(f"{module}:{name}")(**values)
