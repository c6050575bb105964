"""A YAML 1.2 file as plain values, with the line of every key. Nothing in it is ever run."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from drg.errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_ALIASES = 1_000
MAX_VALUES = 100_000  # with every alias written out

type Key = tuple[Hashable, ...]  # mapping keys and list positions, from the top

_CORE = "tag:yaml.org,2002:"
# What editors and web pages put in, and YAML cannot read.
_STRAYS = {
    "\t": "a tab; indent with spaces",
    "\u00a0": "a non-breaking space; type an ordinary space",
    "\u3000": "a full-width space; type an ordinary space",
    "\u200b": "an invisible zero-width space; type the line again",
    "\uff1a": "a full-width colon; type an ordinary colon",
    "\uff0c": "a full-width comma; type an ordinary comma",
    "```": "a Markdown code fence; delete it",
    "\u201c": "curly quotes; type straight quotes",
    "\u2018": "curly quotes; type straight quotes",
}


@dataclass
class Document:
    path: Path
    text: str = ""
    content: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    is_file: bool = True

    def error(self, key: Key, message: str) -> InputError:
        """Point at the key's line, or else at that of the nearest key around it."""
        while key and key not in self.lines:
            key = key[:-1]
        return self.error_at(self.lines[key] if key else None, message)

    def error_at(self, line: int | None, message: str) -> InputError:
        if line is None or not self.is_file:
            return InputError(f"{self.path}: {message}")
        written = "".join(self.text.split("\n")[line - 1 : line]).partition("#")[0]
        hint = next((f" (the line has {v})" for c, v in _STRAYS.items() if c in written), "")
        return InputError(f"{self.path}, line {line}: {message}{hint}")


def read_document(source: Path | Mapping[str, Any] | Document) -> Document:
    """A mapping is read as a file named `grid` in the working folder would be."""
    if isinstance(source, Document):  # with its text, as it was when it was submitted
        document = source
    elif isinstance(source, Path):
        document = Document(source)
        document.text = _read_text(document)
    else:
        text = json.dumps(source, default=_plain, ensure_ascii=False, indent=2)
        document = Document(Path("grid"), text, is_file=False)
    try:
        _check_shape(document)
        yaml = YAML(typ="safe", pure=True)
        if (root := yaml.compose(document.text)) is not None:
            document.content = _Builder(document, yaml).build(root, ())
    except MarkedYAMLError as error:
        # An unclosed bracket or quote is found far from where it was opened.
        start = error.context_mark
        context = f", {error.context} from line {start.line + 1}" if start else ""
        problem = f"this is not valid YAML: {error.problem}{context}; check its spaces and brackets"
        raise document.error_at(error.problem_mark.line + 1, problem) from None
    except ReaderError as error:
        line = document.text.count("\n", 0, error.position) + 1
        raise document.error_at(line, "has a control character; save the file as UTF-8") from None
    return document


def _plain(value: Any) -> Any:
    """What a notebook may well put in a grid."""
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise InputError(f"a grid holds plain values, not a {type(value).__name__}")


def _read_text(document: Document) -> str:
    try:
        with document.path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise document.error((), "no such file; `drgctl init` writes a starter grid") from None
    except OSError as error:
        raise document.error((), f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise document.error((), "is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_BYTES:
        raise document.error((), f"is over {MAX_BYTES // 1024} KiB, the limit for a grid")
    return text


def _check_shape(document: Document) -> None:
    """Apply the limits to the stream of events, before anything recurses over it."""
    depth = aliases = 0
    for event in YAML(typ="safe", pure=True).parse(document.text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        aliases += isinstance(event, AliasEvent)
        line = event.start_mark.line + 1
        if depth > MAX_DEPTH:
            raise document.error_at(line, f"is nested over {MAX_DEPTH} levels deep; flatten it")
        if aliases > MAX_ALIASES:
            raise document.error_at(line, f"has over {MAX_ALIASES:,} aliases; use lists as axes")


class _Builder:
    def __init__(self, document: Document, yaml: YAML) -> None:
        self._document = document
        self._yaml = yaml
        self._values = 0

    def build(self, node: Node, key: Key, depth: int = 0) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            raise self._error(
                node,
                f"its aliases expand to over {MAX_VALUES:,} values or {MAX_DEPTH} levels; "
                "use lists as axes",
            )
        kind = str(node.tag).removeprefix(_CORE)
        if isinstance(node, MappingNode) and kind == "map":
            return self._mapping(node, key, depth + 1)
        if isinstance(node, SequenceNode) and kind == "seq":
            for index, item in enumerate(node.value):
                self._document.lines[*key, index] = item.start_mark.line + 1
            return [self.build(item, (*key, i), depth + 1) for i, item in enumerate(node.value)]
        if isinstance(node, ScalarNode) and kind in ("str", "timestamp", "value"):
            return node.value
        if isinstance(node, ScalarNode) and kind in ("null", "bool", "int", "float"):
            try:
                return self._yaml.constructor.construct_object(node)
            except ValueError, LookupError:
                raise self._error(node, f"has a value that is not a usable {kind}") from None
        raise self._error(node, f"has the tag {node.tag}, but a grid holds plain values; remove it")

    def _mapping(self, node: MappingNode, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        given: dict[str, Any] = {}
        # Merges (`<<: *defaults`) go first, so that the mapping's own keys win, lines included.
        for name, value in sorted(node.value, key=lambda pair: not _is_merge(pair[0])):
            if _is_merge(name):
                for part in reversed(value.value) if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(part, MappingNode):
                        raise self._error(name, "<< must be followed by a mapping or its alias")
                    merged |= self.build(part, key, depth)
            elif not isinstance(name, ScalarNode):
                raise self._error(name, "has a key that is a list or a mapping; use a plain name")
            elif name.value in given:
                first = self._document.lines[*key, name.value]
                problem = f"{dotted((*key, name.value))} is given twice, first on line {first}"
                raise self._error(name, f"{problem}; keep one, or list the values as [a, b]")
            else:
                self._document.lines[*key, name.value] = name.start_mark.line + 1
                given[name.value] = self.build(value, (*key, name.value), depth)
        return merged | given

    def _error(self, node: Node, message: str) -> InputError:
        return self._document.error_at(node.start_mark.line + 1, message)


def _is_merge(node: Node) -> bool:
    return str(node.tag) == f"{_CORE}merge"


def dotted(key: Key) -> str:
    """`train.beta`, whichever of the section's mappings it is in."""
    return ".".join(part for part in key if isinstance(part, str))
