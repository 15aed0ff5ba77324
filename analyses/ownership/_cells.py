"""Small local arrays of integers, whose elements are tracked. Lowered deallocation keeps flags in them."""

from __future__ import annotations

from typing import NamedTuple

from analyses.alias import is_pointer, root_of
from analyses.escape import Escape
from analyses.ownership._worlds import Cell
from analyses.ranges import width_of
from dfx import Facts
from dfx.dialects import AccessKind, Apply, MemoryEffect, Whole
from dfx.graphs import reachable
from dfx.ir import Op, Value

_LOAD, _STORE = "memref.load", "memref.store"
_MOST_CELLS = 64


class Contents(NamedTuple):
    """All the cells of one array."""

    site: Value

    @property
    def cells(self) -> list[Cell]:
        (count,) = self.site.type.shape or (1,)
        return [Cell(self.site, index) for index in range(count or 0)]


class CellAccess(NamedTuple):
    """A load or a store of one element of an array with at most one axis."""

    array: Value
    position: Value | int
    element: Value
    is_store: bool


def access_of(op: Op) -> CellAccess | None:
    if op.name == _LOAD and len(op.operands) <= 2 and width_of(op.result):
        return CellAccess(op.operands[0], op.operands[1] if op.operands[1:] else 0, op.result, False)
    if op.name == _STORE and len(op.operands) <= 3 and width_of(op.operands[0]):
        return CellAccess(op.operands[1], op.operands[2] if op.operands[2:] else 0, op.operands[0], True)
    return None


def contents_of(facts: Facts, pointer: Value) -> Contents | None:
    """The tracked array that `pointer` is, if it is one."""
    site, known = root_of(facts, pointer), facts.shared(_known)
    if site not in known:
        known[site] = Contents(site) if _is_tracked(facts, site) else None
    return known[site]


def _known(facts: Facts) -> dict[Value, Contents | None]:
    return {}


def _is_tracked(facts: Facts, site: Value) -> bool:
    """Whether it is allocated here, and only loads, stores and calls that are in sight can touch its elements."""
    explorer, shape, element = facts.explorer, site.type.shape, site.type.element
    if not (element and element.text[0] == "i" and shape is not None and len(shape) <= 1):
        return False
    effects = explorer.row(site.home).effects_of(site.home) or () if site.defining_op else ()
    kinds = {effect.kind for effect in effects if isinstance(effect, MemoryEffect)}
    count = shape[0] if shape else 1
    if (
        not kinds
        or kinds - {AccessKind.ALLOCATE, AccessKind.ALLOCATE_AUTOMATIC}
        or count is None
        or count > _MOST_CELLS
    ):
        return False

    def casts(value: Value) -> list[Value]:
        views = ((op, explorer.row(op).view) for op, _ in value.uses if len(op.results) == 1)
        return [op.result for op, view in views if view and view(op, op.result) == Whole(value)]

    names = reachable([site], casts)
    return all(
        _is_plain_use(facts, op, index) or (op.results and op.result in names)
        for name in names
        for op, index in name.uses
    )


def _is_plain_use(facts: Facts, op: Op, operand: int) -> bool:
    explorer, row = facts.explorer, facts.explorer.row(op)
    if callee := explorer.callee(op):
        span = facts[Escape, explorer.parameters(callee)[operand]] if callee.has_body else None
        return span is not None and not span.captured_by and not span.returned_as
    if access_of(op) or (
        op.results and isinstance(size := explorer.expression(op.result), Apply) and size.function == "dim"
    ):
        return True
    effects = list(row.effects_of(op) or ())
    only_frees = all(isinstance(effect, MemoryEffect) and effect.kind is AccessKind.FREE for effect in effects)
    return bool(effects) and only_frees and not any(map(is_pointer, op.results))
