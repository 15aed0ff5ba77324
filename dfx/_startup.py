"""Loads MLIR's bindings faster. This changes them for the whole process, so only the command line uses it."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

_lean = False
_keep_numpy = True


def lean(*, keep_numpy: bool) -> None:
    """Have the bindings, once they are needed, load without the parts that dfx does not use.

    Ops then come without their generated Python classes. numpy can be imported either way; `keep_numpy` says whether
    the bindings get it too, for building attributes from arrays.
    """
    global _lean, _keep_numpy
    _lean, _keep_numpy = True, keep_numpy


def import_bindings() -> Any:
    """The module `iree.compiler.ir`."""
    if not _lean or "iree.compiler" in sys.modules:
        return import_module("iree.compiler.ir")
    _defer_compiler_tools()
    stand_ins: dict[str, Any] = {"logging": _SilentLogging("logging")}
    if not _keep_numpy:
        stand_ins["numpy"] = None  # makes the import fail, which the bindings allow for
    stand_ins = {name: module for name, module in stand_ins.items() if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        ir = import_module("iree.compiler.ir")
    finally:
        for name in stand_ins:
            del sys.modules[name]
    ir._globals.dialect_search_modules = []
    return ir


def _defer_compiler_tools() -> None:
    """Enter the package `iree.compiler` without running its body, which loads every tool, until a name is looked up."""
    parent = import_module("iree")
    spec = PathFinder.find_spec("iree.compiler", parent.__path__)
    if spec is None or spec.submodule_search_locations is None:
        return
    package = ModuleType(spec.name)

    def complete(name: str) -> Any:
        if name.startswith("_") or spec.loader is None:
            raise AttributeError(name)
        del package.__dict__["__getattr__"]
        spec.loader.exec_module(package)
        return getattr(package, name)

    package.__dict__.update(
        __spec__=spec,
        __file__=spec.origin,
        __package__=spec.name,
        __path__=spec.submodule_search_locations,
        __getattr__=complete,
    )
    sys.modules[spec.name] = parent.__dict__["compiler"] = package


class _SilentLogging(ModuleType):
    """All that the bindings use of `logging`, which takes as long to import as they do."""

    def getLogger(self, name: str) -> _SilentLogging:
        return self

    def debug(self, *arguments: object) -> None:
        pass

    def warning(self, message: str, **options: object) -> None:
        print(message, file=sys.stderr)
