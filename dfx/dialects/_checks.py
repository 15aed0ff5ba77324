"""Checks on users' dialect tables, so that a mistake is reported where it was made and not deep in an analysis."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from dfx._errors import InputError, Location, blamed
from dfx.dialects._control import Counter, RegionEdge
from dfx.dialects._effects import Effect, MemoryEffect
from dfx.dialects._expressions import Expression
from dfx.dialects._flows import Flow, FlowKind, Slot
from dfx.dialects._row import Dialect, Role, Row, Runs
from dfx.dialects._views import View
from dfx.ir import Op, Value


def checked(table: Dialect, location: Location | None = None) -> Dialect:
    """`table`, with functions that report their own faults."""
    if not hasattr(table.ops, "items"):
        raise InputError(f"the table of {table.name} must map the names of ops to Rows", location)
    rows = {}
    for name, row in table.ops.items():
        if problem := _problem(table, name, row):
            raise InputError(f"in the table of {table.name}, the row for {name} {problem}", location)
        rows[name] = _guarded(table.name, row)
    return table._replace(ops=rows)


def _problem(table: Dialect, name: object, row: object) -> str | None:
    if "." not in str(name):
        return f"needs the op's full name, such as {table.name}.{name}"
    if not isinstance(row, Row):
        return "must be a Row"
    if row.flows is not None and not callable(row.flows):
        return "needs a function for its flows, such as passes(FlowKind.VIEW, 0)"
    if not (isinstance(row.runs, Runs | None) and isinstance(row.role, Role | None)):
        return "needs a Runs for `runs` and a Role for `role`"
    for field, value in ((field, getattr(row, field)) for field in _CHECKS):
        if value is not None and not callable(value) and not isinstance(value, _PLAIN_DATA.get(field, ())):
            wanted = "a function of the op, or a list," if field in _PLAIN_DATA else "a function of the op"
            return f"needs {wanted} for `{field}`"
    return None


def _guarded(dialect: str, row: Row) -> Row:
    """A list of effects is checked like a function's answer, since its indices must fit each op."""
    functions = {field: function for field in _CHECKS if callable(function := getattr(row, field))}
    if row.effects is not None:
        functions["effects"] = row.effects_of
    guarded: dict[str, Any] = {
        field: partial(_call, dialect, function, _CHECKS[field]) for field, function in functions.items()
    }
    return replace(row, **guarded)


def _call(dialect: str, function: Callable[..., Any], check: Callable[[Op, Any], Any], op: Op, *more: Any) -> Any:
    try:
        return check(op, function(op, *more))
    except Exception:
        with blamed(f"the table of {dialect}, for {op.name}", op.location):
            raise


def _one(kind: Any, wanted: str, op: Op, found: Any) -> Any:
    if not isinstance(found, kind):
        raise TypeError(f"expected {wanted}, not {found!r}")
    return found


def _each(kind: Any, wanted: str, op: Op, found: Iterable[Any]) -> list[Any]:
    return [_one(kind, wanted, op, item) for item in found]


def _flows(op: Op, found: Iterable[Any]) -> list[Flow]:
    flows = list(found)
    for flow in flows:
        ends = isinstance(flow, Flow) and all(isinstance(end, Value | Slot) for end in flow[:2])
        if not (ends and isinstance(flow.kind, FlowKind) and isinstance(flow.op, Op)):
            raise TypeError(f"expected Flow(value, value, FlowKind, op, operand), not {flow!r}")
    return flows


def _effects(op: Op, found: Iterable[Any] | None) -> list[Effect] | None:
    effects = None if found is None else _each(Effect, "an effect such as reads(0), or a Hazard", op, found)
    for effect in effects or ():
        if isinstance(effect, MemoryEffect):
            _one(Value | str, "a value or a Memory to access", op, effect.target(op))
    return effects


def _region_edges(op: Op, found: Iterable[Any]) -> list[RegionEdge]:
    edges = _each(RegionEdge, "a RegionEdge", op, found)
    for region in {end for edge in edges for end in (edge.source, edge.target)} - {None, *range(len(op.regions))}:
        raise IndexError(f"it has no region {region!r}")
    return edges


def _conditions(op: Op, found: Iterable[Any]) -> list[Expression]:
    conditions = _each(Expression, "an expression", op, found)
    if len(conditions) != len(op.successors):
        raise ValueError(f"expected a condition for each of its {len(op.successors)} successors")
    return conditions


def _by_value(kind: Any, wanted: str, op: Op, found: Any) -> Any:
    _each(Value, "a value as a key", op, _one(Mapping, "a dictionary", op, found))
    _each(kind, wanted, op, found.values())
    return found


_PLAIN_DATA: dict[str, Any] = {"effects": list | tuple, "captures": Container}
"""The fields that need not be functions."""
_CHECKS: dict[str, Callable[[Op, Any], Any]] = {
    "flows": _flows,
    "computes": partial(_by_value, Expression, "an expression"),
    "region_edges": _region_edges,
    "counters": partial(_each, Counter, "a Counter"),
    "conditions": _conditions,
    "asserts": partial(_one, Expression, "an expression"),
    "specialize": lambda op, row: _one(Row | None, "a Row or None", op, row) and _guarded(op.dialect, row),
    "effects": _effects,
    "captures": lambda op, answer: bool(answer),
    "view": partial(_one, View | None, "a view such as Whole(value)"),
    "size_operands": lambda op, indices: [range(len(op.operands))[index] for index in indices],
    "byte_sizes": partial(_by_value, Value, "a value"),
}
"""For each function of a row, what checks its answer."""
