"""Imports an SDK's types as they are used. Each SDK has about a thousand, and a chat needs a few dozen."""

import ast
import importlib
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_TYPES = re.compile(r"(anthropic|openai)\.types(\.|$)")


class LazyTypes:
    """A finder for `sys.meta_path`. It changes when a module is run, never what is in it."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if _TYPES.match(name) else None
        if spec and spec.origin and spec.submodule_search_locations:
            spec.loader = _IndexLoader(name, spec.origin)
        return spec


class _IndexLoader(SourceFileLoader):
    """For a package whose `__init__.py` only re-exports. Any other is run as usual."""

    def exec_module(self, module: ModuleType) -> None:
        statements = ast.parse(self.get_data(self.path)).body
        imports = [one for one in statements if isinstance(one, ast.ImportFrom) and one.module]
        sources = {alias.asname or alias.name: (one, alias.name) for one in imports for alias in one.names}
        if len(imports) < len(statements) or "*" in sources:
            super().exec_module(module)
            return

        def find(name: str) -> object:
            if name not in sources:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            statement, original = sources[name]
            source = importlib.import_module(f"{'.' * statement.level}{statement.module}", module.__name__)
            return getattr(source, original)

        vars(module)["__getattr__"] = find


def install() -> None:
    if not any(isinstance(finder, LazyTypes) for finder in sys.meta_path):
        sys.meta_path.insert(0, LazyTypes())
