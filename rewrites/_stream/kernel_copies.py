"""Copies of executables, for the rewrites that change a kernel which other dispatches may still need as it was."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from analyses.kernels import Kernel
from dfx import Facts, Plan
from dfx.ir import Symbol


class KernelCopier:
    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._plan = plan
        self._names = {op.symbol for op in facts.program.module.regions[0][0].ops}

    def copy(self, kernel: Kernel, suffix: str) -> tuple[Symbol, Mapping[Any, Any]]:
        """The entry point of a new copy, and the copy of each op and value of the executable."""
        while f"{kernel.executable.symbol}{suffix}" in self._names:
            suffix += "_"
        path = tuple(f"{op.symbol}{suffix}" for op in (kernel.executable, kernel.export))
        self._names.add(path[0])
        copies = self._plan.clone(kernel.executable)
        for op, name in zip((kernel.executable, kernel.export, kernel.function), (*path, path[1]), strict=True):
            self._plan.set_attribute(copies[op], "sym_name", name)
        self._plan.set_attribute(copies[kernel.export], "function_ref", Symbol(path[1:]))
        return Symbol(path), copies
