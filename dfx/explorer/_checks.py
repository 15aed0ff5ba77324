"""Checks on users' dialect tables, so that a mistake is reported where it was made and not deep in an analysis."""

from __future__ import annotations

from functools import partial

from dfx._errors import InputError, Location, blamed
from dfx.explorer._flows import Flow, FlowKind, Slot
from dfx.explorer._semantics import Dialect, Flows, Role, Runs, Semantics
from dfx.ir import Op, Value


def checked(table: Dialect, location: Location | None = None) -> Dialect:
    """`table`, with flows that report their own faults."""
    if not hasattr(table.ops, "items"):
        raise InputError(f"the table of {table.name} must map the names of ops to Semantics", location)
    rows = {}
    for name, row in table.ops.items():
        if problem := _problem(table, name, row):
            raise InputError(f"in the table of {table.name}, the row for {name} {problem}", location)
        rows[name] = row._replace(flows=partial(_flows, table.name, row.flows)) if row.flows else row
    return table._replace(ops=rows)


def _problem(table: Dialect, name: object, row: object) -> str | None:
    if "." not in str(name):
        return f"needs the op's full name, such as {table.name}.{name}"
    if not isinstance(row, Semantics):
        return "must be a Semantics"
    if row.flows is not None and not callable(row.flows):
        return "needs a function for its flows, such as passes(FlowKind.VIEW, 0)"
    if not (isinstance(row.runs, Runs | None) and isinstance(row.role, Role | None)):
        return "needs a Runs for `runs` and a Role for `role`"
    return None


def _flows(dialect: str, flows: Flows, op: Op) -> list[Flow]:
    try:
        found = list(flows(op))
        for flow in found:
            ends = isinstance(flow, Flow) and all(isinstance(end, Value | Slot) for end in flow[:2])
            if not (ends and isinstance(flow.kind, FlowKind) and isinstance(flow.op, Op)):
                raise TypeError(f"expected Flow(value, value, FlowKind, op, operand), not {flow!r}")
    except Exception:
        with blamed(f"the table of {dialect}, for {op.name}", op.location):
            raise
    return found
