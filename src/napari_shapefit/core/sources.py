"""The source files that a module depends on, for telling when its compiled code is out of date."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path


@cache
def source_digest(module: str, file: Path) -> str:
    """A digest of `module` in `file` and of all that it imports from its own top-level package."""
    top = module.partition(".")[0]
    root = file.absolute().parents[module.count(".") + (file.stem == "__init__")]
    digests: dict[str, bytes] = {}
    pending = [(module, file)]
    while pending:
        name, path = pending.pop()
        if name in digests:
            continue
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        digests[name], imports = _parsed(path.read_bytes(), package)
        for candidates in imports:
            if candidates[0].partition(".")[0] == top:
                found = [(each, at) for each in candidates if (at := _file_of(each, root))]
                pending += found[:1]
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@cache
def _file_of(module: str, root: Path) -> Path | None:
    base = root.joinpath(*module.split("."))
    return next((p for p in (base / "__init__.py", base.with_suffix(".py")) if p.is_file()), None)


@cache
def _parsed(source: bytes, package: str) -> tuple[bytes, list[tuple[str, ...]]]:
    return hashlib.sha256(source).digest(), list(
        dict.fromkeys(_imports(ast.parse(source), package))
    )


def _imports(node: ast.AST, package: str) -> Iterator[tuple[str, ...]]:
    """For each imported global, the modules that it may come from, the likelier first."""
    if isinstance(node, ast.Import):
        yield from ((alias.name,) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parent = resolve_name("." * node.level + (node.module or ""), package)
        yield from ((f"{parent}.{alias.name}", parent) for alias in node.names)
    elif not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, package)
