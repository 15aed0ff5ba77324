"""Which values of a module's initializers are equal, in `stream.async` IR that still has value semantics.

    number_of(facts, a) == number_of(facts, b)

This is value numbering. Two results get one number if their ops have the same name, attributes and regions, and
operands with the same numbers. A copy has the number of its source, and a load that of the only value its global ever
gets.
"""

from __future__ import annotations

from collections.abc import Hashable

from dfx import Facts
from dfx.dialects import Role, stream
from dfx.ir import Op, Value

__all__ = ["number_of", "only_computes", "only_store"]

_SAME_CONTENTS = (stream.Cast.name, stream.Clone.name)
_MAKERS = (stream.AsyncAlloca, stream.AsyncConstant, stream.Splat, stream.Slice, stream.Transfer, stream.Dispatch)
_PURE = frozenset(
    [
        *_SAME_CONTENTS,
        *(each.name for each in (*_MAKERS, stream.Copy, stream.Fill, stream.Update, stream.Size)),
        *("stream.async.load", "stream.async.store", "util.align"),
        *("scf.condition", "scf.for", "scf.if", "scf.index_switch", "scf.while", "scf.yield"),
    ]
)


def number_of(facts: Facts, value: Value) -> Hashable:
    """A value that is not known to equal another is its own number."""
    return facts.shared(_Numbers).of(value)


def only_computes(facts: Facts, op: Op) -> bool:
    """Whether its results depend on nothing but its operands and on constant globals, and it has no other effect."""
    return all(each.name in _PURE or each.dialect == "arith" or _constant_loaded(facts, each) for each in op.walk())


def only_store(facts: Facts, state: Op) -> Op | None:
    """The store that gives an immutable global its value, if it is the only one and runs once as the module loads."""
    stores = [op for op in facts.explorer.mentions(state) if facts.explorer.role(op) is Role.STORE]
    if state.attribute("is_mutable") or "initial_value" in state.attributes or len(stores) != 1:
        return None
    parent = stores[0].parent
    return stores[0] if parent and _is_plain_initializer(parent) else None


def _is_plain_initializer(op: Op) -> bool:
    return op.name == "util.initializer" and len(op.regions[0]) == 1


def _constant_loaded(facts: Facts, op: Op) -> Op | None:
    """The global that `op` loads, if that has its last value by then."""
    state = facts.explorer.target(op) if facts.explorer.role(op) is Role.LOAD else None
    if not state or state.attribute("is_mutable"):
        return None
    stores = [each for each in facts.explorer.mentions(state) if facts.explorer.role(each) is not Role.LOAD]
    return state if not stores or (stores == [only_store(facts, state)] and stores[0].index < op.index) else None


class _Numbers:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._numbers: dict[Value, Hashable] = {}
        self._forms: dict[Hashable, int] = {}
        for initializer in filter(_is_plain_initializer, facts.explorer.ops("util.initializer")):
            for op in initializer.regions[0][0].ops:
                if op.results and only_computes(facts, op):
                    self._number(op)

    def of(self, value: Value) -> Hashable:
        return self._numbers.get(value, value)

    def _number(self, op: Op) -> None:
        state = _constant_loaded(self._facts, op)
        if state and (store := only_store(self._facts, state)):
            self._numbers[op.result] = self.of(store.operand(0))
        elif op.name in _SAME_CONTENTS:
            self._numbers[op.result] = self.of(op.operand(0))
        else:
            form = self._forms.setdefault(self._form(op), len(self._forms))
            self._numbers |= {result: (form, result.index) for result in op.results}

    def _form(self, op: Op) -> Hashable:
        """All that decides the results. An op or a value inside `op` goes by its place there."""

        def operand(value: Value) -> Hashable:
            if not (value.home is op or op.contains(value.home)):
                return self.of(value)
            block = None if value.defining_op else (value.block.region, value.block.index)
            return value.home.index - op.index, block, value.index

        def described(each: Op) -> Hashable:
            blocks = tuple(tuple(len(block.ops) for block in region) for region in each.regions)
            types = tuple(result.type for result in each.results)
            return each.name, frozenset(each.attributes.items()), tuple(map(operand, each.operands)), types, blocks

        return tuple(map(described, op.walk()))
