"""Finding an op's row among the built-in tables and the user's."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib import import_module

from dfx.dialects._checks import checked
from dfx.dialects._row import ANY_EFFECT, UNKNOWN, Dialect, Row
from dfx.ir import Op

BUILT_IN = (
    *("affine", "arith", "bufferization", "builtin", "cf", "check", "chlo", "complex", "enzyme", "enzymexla", "flow"),
    *("func", "gpu", "hal", "index", "iree_encoding", "iree_linalg_ext", "iree_tensor_ext", "linalg", "llvm", "math"),
    *("memref", "scf", "stablehlo", "stream", "tensor", "tosa", "ub", "util", "vector"),
)


@cache
def built_in(dialect: str) -> Dialect:
    """A table is imported when a program first has an op of its dialect."""
    if dialect not in BUILT_IN:
        return Dialect(dialect, {})
    found: Dialect = import_module(f"dfx.dialects._ops.{dialect}").TABLE
    return found


class Tables:
    """A user's row replaces the built-in one, and a later table's an earlier one's."""

    def __init__(self, dialects: Iterable[Dialect]) -> None:
        self._own = [checked(dialect) for dialect in dialects]

    def row(self, op: Op) -> Row:
        """The row of all ops with the name of `op`."""
        tables = [built_in(op.dialect), *self._own]
        for table in reversed(tables):
            if op.name in table.ops:
                return table.ops[op.name]
        return _unlisted(op, [table for table in tables if table.name == op.dialect])

    def describes(self, op: Op) -> bool:
        """Whether a table lists `op`, or a user's table has a rule for all the ops of its dialect."""
        has_rule = any(table.others_are_plain for table in self._own if table.name == op.dialect) and not op.regions
        return has_rule or any(op.name in table.ops for table in (built_in(op.dialect), *self._own))


def _unlisted(op: Op, tables: list[Dialect]) -> Row:
    if op.regions:
        runs = next((table.others_run for table in reversed(tables) if table.others_run), None)
        return Row(runs=runs) if runs else UNKNOWN
    return ANY_EFFECT if any(table.others_are_plain for table in tables) and not op.successors else UNKNOWN
