"""The state of one aggregate in a plan: its groups so far, and their totals."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace

from dfx.datalog._checking.clauses import Fold
from dfx.datalog._core.library import C
from dfx.datalog._core.plans import Plan
from dfx.datalog._core.tables import Table, pack_formats
from dfx.datalog._evaluation.operations import Site, operation_for
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import sort_formats
from dfx.datalog._operators import EXISTS, SELECTORS


class Aggregation:
    def __init__(self, runtime: Runtime, fold: Fold, outer_count: int) -> None:
        self._runtime, self._fold = runtime, fold
        self.groups = Table(runtime.engine, outer_count)
        self.depends_on_order = bool(fold.initial or (fold.target and fold.target.base == "float"))
        """Whether the values must be combined in the same order in every run."""
        self._struct = C.Fold(groups=self.groups.address, needs_only_one=fold.operator is EXISTS)
        self.address = ctypes.addressof(self._struct)
        self.state = SimpleNamespace(address=self.address)
        """For the body's last step to point to. This object keeps the body alive, and not the reverse."""
        if fold.target and fold.operator.name == "mean":
            self._struct.is_mean, self._struct.kind = True, runtime.codecs[fold.target.base].kind
        elif fold.target:
            result, target = runtime.bases[fold.result.base], runtime.bases[fold.target.base]
            self._combine = operation_for(runtime, Site(fold.operator, [result, target], result, fold.at))
            self._struct.combine = self._combine.address
        if fold.initial:
            self._struct.start = C.FROM_LAST_KEY
        elif fold.operator.name in SELECTORS:
            self._struct.start = C.FROM_FIRST_VALUE

    def __del__(self) -> None:
        self.groups.engine.library.call("fold_release", self.address)

    def set_body(self, body: Plan) -> None:
        self._body, self._struct.body = body, body.address

    def keep_solutions(self) -> Table:
        """A table for the body's solutions: the group, the counted variables, and the value."""
        runtime, fold = self._runtime, self._fold
        self._solutions = Table(runtime.engine, len(fold.counted) + 2)
        self._struct.solutions = self._solutions.address
        if self.depends_on_order and fold.target:
            bases = [runtime.bases["unsigned"], *(runtime.bases[term.base] for term in (*fold.counted, fold.target))]
            self._formats = sort_formats(runtime, bases)
            self._order = pack_formats(self._formats)
            self._struct.order = ctypes.addressof(self._order)
        return self._solutions
