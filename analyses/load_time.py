"""Constant expressions: the values that can be computed when the module loads, and the parameters that they need.

    parameters_of(facts, value)  # ["model::w"]; None if it depends on a call's input or on state

A value is a constant expression if ops without effects compute it from literals, named parameters and globals that
never change. An op with regions, or a call, counts as one op: all that runs in it must be free of effects, and all that
it takes from outside constant. A block argument is never constant, and neither is a stream resource.

This says what a value depends on, and not that it is safe or worthwhile to compute it early. An op under a branch may
be undefined for its operands, and a loop may never end: `analyses.effects` tells.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from typing import Any

from dfx import Facts, OpElement, ValueElement
from dfx.dialects import Hazard, Role, Slot, Unless
from dfx.ir import Attribute, DenseElements, Op, Value
from dfx.solver import PersistentSet, SetOf

__all__ = ["LoadTime", "parameters_of"]

_SOURCES = ("flow.tensor.constant", "flow.tensor.empty", "stablehlo.iota", "tensor.empty", "util.buffer.constant")
"""Beside those whose row has a `constant`, the ops that take no operand and always give the same."""
_INDICES = ("linalg.index", "iree_linalg_ext.index")
"""These vary within the op around them, but only with that op's operands."""
_PARAMETER_WRITES = (
    *("flow.parameter.write", "stream.tensor.parameter.write", "stream.async.parameter.write"),
    *("stream.async.parameter.scatter", "stream.cmd.parameter.write", "stream.cmd.parameter.scatter"),
)
_STRING = r'"((?:[^"\\]|\\.)*)"'
_PARAMETER = re.compile(rf"#\w+\.parameter\.named<{_STRING}(?:::{_STRING})?")


class _Parameters(SetOf[str]):
    def show(self, value: PersistentSet[str], /) -> str:
        if not value.is_finite:
            return "no constant expression"
        return f"a constant expression{' of ' if value else ''}{', '.join(sorted(value))}"


_PARAMETERS = _Parameters(str)


class LoadTime(ValueElement[PersistentSet[str]]):
    """The parameters that a constant expression needs, each as `scope::key`. For any other value, the infinite set."""

    lattice = _PARAMETERS

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        return [value for value in facts.program.values() if value.defining_op]

    def initialize(self) -> None:
        node, op = self.value, self.defining_op
        if isinstance(node, Slot):
            self._initialize_global(node)
        elif op is None:
            self.indicate_pessimistic_fixpoint("is an argument", node.home)
        elif op.name in _INDICES:
            self.indicate_pessimistic_fixpoint("varies within a loop", op)
        else:
            self.inherit(_OwnNeeds, op, because="is computed by an op", at=op)
            for value in _taken_from_outside(op):
                self.inherit(LoadTime, value, because="is computed from another value", at=op)

    def _initialize_global(self, storage: Slot) -> None:
        op, stores = storage.op, self.explorer.flows_to(storage)
        initial = op.attributes.get("initial_value")
        if storage.role != "global" or (op.attribute("is_mutable") and (stores or self.explorer.is_open(op))):
            self.indicate_pessimistic_fixpoint("may change", stores[0].op if stores else op)
        elif initial is not None:
            _add_literal(self, initial, op)
        elif not stores:
            self.indicate_pessimistic_fixpoint("is given no value", op)
        for store in stores:
            initializer = store.op.parent
            if (
                initializer
                and initializer is store.op.function
                and not initializer.symbol
                and _is_straight(initializer)
            ):
                self.inherit(LoadTime, store.source, because="is initialized", at=store.op)
            else:
                self.indicate_pessimistic_fixpoint("is stored in code that may not run", store.op)

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        found = parameters_of(facts, key)
        return {"at_load_time": found is not None, "parameters": found}


def parameters_of(facts: Facts, value: Value) -> list[str] | None:
    """In alphabetical order. None if `value` is no constant expression."""
    found = facts[LoadTime, value]
    return sorted(found) if found.is_finite else None


class _OwnNeeds(OpElement[PersistentSet[str]]):
    """The parameters that an op reads apart from its operands, with its regions and its callee."""

    lattice = _PARAMETERS

    @property
    def subject(self) -> str:
        return self.op.name

    def initialize(self) -> None:
        op, explorer = self.op, self.explorer
        row, callee = explorer.row(op), explorer.callee(op)
        if row.role is Role.LOAD and not explorer.entries_at(op.result):
            for flow in explorer.flows_to(op.result):
                self.inherit(LoadTime, flow.source, because="loads a global", at=op)
        elif row.role is Role.CALL and callee and callee.has_body:
            self.inherit(_OwnNeeds, callee, because="calls a function", at=op)
        elif row.role not in (None, Role.FUNCTION, Role.RETURN) or _has_effects(self.facts, op):
            self.indicate_pessimistic_fixpoint("has effects, or runs code out of sight", op)
        elif row.constant or op.name in _SOURCES:
            _add_literal(self, op.attributes.get(row.constant or "value"), op)
        elif op.results and not (op.operands or op.regions or op.name in _INDICES):
            self.indicate_pessimistic_fixpoint("may give something else each time", op)
        else:
            for inner in (inner for region in op.regions for block in region for inner in block.ops):
                self.inherit(_OwnNeeds, inner, because="runs another op", at=inner)


def _add_literal(element: LoadTime | _OwnNeeds, literal: Attribute | None, op: Op) -> None:
    named = None if isinstance(literal, DenseElements) else _PARAMETER.match(str(literal))  # weights print slowly
    if named and (writes := element.shared(_parameter_writes)):
        element.indicate_pessimistic_fixpoint("is a parameter, which the program may overwrite", writes[0])
    elif named:
        element.join(_PARAMETERS.best | ["::".join(filter(None, named.groups()))], "is a parameter", op)


def _parameter_writes(facts: Facts) -> list[Op]:
    return list(facts.explorer.ops(*_PARAMETER_WRITES))


def _has_effects(facts: Facts, op: Op) -> bool:
    effects = facts.explorer.row(op).effects_of(op)
    if effects is None:
        return True
    return any((each.hazard if isinstance(each, Unless) else each) is not Hazard.MAY_BE_UNDEFINED for each in effects)


def _taken_from_outside(op: Op) -> Iterable[Value]:
    used = (value for user in op.walk() for value in user.operands)
    return dict.fromkeys(value for value in used if not (value.home is op or op.contains(value.home)))


def _is_straight(function: Op) -> bool:
    return len(function.regions[0]) == 1
