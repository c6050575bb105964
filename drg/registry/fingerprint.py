"""A hash of the source that a plugin's class depends on, for the ids of its work."""

import ast
import hashlib
from collections.abc import Collection, Iterable, Iterator
from importlib.util import resolve_name
from pathlib import Path

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def fingerprint(module: str, file: Path, source: str, name: str, others: Collection[str]) -> str:
    """Hash a module and the author's modules that it imports, less what only `others` use.

    So an edit to a decoder spares a loss in the same file. Comments and layout do not count.
    """
    statements = _parse(source).body
    theirs = _reached(statements, [one for one in statements if _binds(one) & set(others)])
    rest = [one for one in statements if one not in theirs or name in _binds(one)]
    used = _reached(statements, rest)
    kept = [one for one in statements if one in used]
    code = [*kept, *_own_imports(module, file, kept, {file})]
    return hashlib.sha256("\n".join(map(ast.unparse, code)).encode()).hexdigest()[:12]


def _parse(source: str | bytes) -> ast.Module:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            del node.body[0]
    return tree


def _binds(statement: ast.stmt) -> set[str]:
    """The names that a statement defines, if that is all it does."""
    match statement:
        case ast.FunctionDef(decorator_list=[]) | ast.ClassDef(decorator_list=[]):
            return {statement.name}
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return {name}
        case ast.Import(names) | ast.ImportFrom(names=names):
            return {(alias.asname or alias.name).partition(".")[0] for alias in names}
    return set()


def _reached(statements: list[ast.stmt], roots: Iterable[ast.stmt]) -> set[ast.stmt]:
    """The roots, and the statements that define a name which any of those uses."""
    found, pending = set(), list(roots)
    while pending:
        if (statement := pending.pop()) not in found:
            found.add(statement)
            names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
            pending += [one for one in statements if _binds(one) & names]
    return found


def _own_imports(
    module: str, file: Path, statements: list[ast.stmt], seen: set[Path]
) -> Iterator[ast.Module]:
    """The code of the modules that these statements import from the same package or folder."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    root = file.parents[len(package.split(".")) if package else 0]
    for name in _import_names(statements, package):
        top = name.partition(".")[0]
        # Among installed packages, the neighbours are other people's.
        if top == "drg" or (root.name.endswith("-packages") and top != module.partition(".")[0]):
            continue
        path = root.joinpath(*name.split("."))
        for other in (path.with_suffix(".py"), path / "__init__.py"):
            if other.is_file() and other not in seen:
                seen.add(other)
                yield (tree := _parse(other.read_bytes()))
                yield from _own_imports(name, other, tree.body, seen)


def _import_names(statements: list[ast.stmt], package: str) -> Iterator[str]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
