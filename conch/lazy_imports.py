"""Imports an SDK's parts as they are used.

A provider's SDK has about a thousand types, of which a chat needs a few dozen, and MCP's brings a web server.
"""

import ast
import importlib
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_INDEXES = re.compile(r"(anthropic|openai)\.types(\..*)?|mcp(\.client|\.server)?")


class LazyIndexes:
    """A finder for `sys.meta_path`. It changes when a module is run, never what is in it."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if _INDEXES.fullmatch(name) else None
        if spec and spec.origin and spec.submodule_search_locations:
            spec.loader = _IndexLoader(name, spec.origin)
        return spec


class _IndexLoader(SourceFileLoader):
    """For a package whose `__init__.py` only re-exports. Any other is run as usual."""

    def exec_module(self, module: ModuleType) -> None:
        sources: dict[str, tuple[str, str]] = {}
        for statement in ast.parse(self.get_data(self.path)).body:
            match statement:
                case ast.ImportFrom(module=source, names=names, level=level) if names[0].name != "*":
                    sources |= {one.asname or one.name: ("." * level + (source or ""), one.name) for one in names}
                case ast.Assign(targets=[ast.Name("__all__")], value=ast.List() as listed):
                    vars(module)["__all__"] = ast.literal_eval(listed)
                case ast.Expr(ast.Constant()):  # the docstring
                    pass
                case _:
                    return super().exec_module(module)

        def find(name: str) -> object:
            if name not in sources:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            source, original = sources[name]
            if source == ".":
                return importlib.import_module(f".{original}", module.__name__)
            return getattr(importlib.import_module(source, module.__name__), original)

        vars(module)["__getattr__"] = find
        return None


def install() -> None:
    if not any(isinstance(finder, LazyIndexes) for finder in sys.meta_path):
        sys.meta_path.insert(0, LazyIndexes())
