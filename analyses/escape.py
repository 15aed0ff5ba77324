"""Whether a buffer, or anything derived from it, outlives a region or an iteration, and by which op.

    escape = facts[Escape, buffer]
    escape.leaves(loop)  # the op by which it outlives an iteration of `loop`, or None
    escape.captured_by   # the op that lets code out of sight reach it, or None

This is capture tracking as in LLVM: flow-insensitive, along the explorer's flows, with a summary for each parameter of
a callee. A pointer that is stored anywhere counts as captured, even if the cell is never read.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

from analyses._bits import BitSets
from analyses._pointers import ends_block, is_asynchronous, is_pointer, require_pointer, stated_accesses
from dfx import Annotation, Facts, InputError, ProgramElement, ValueElement
from dfx.dialects import AD_REGIONS, AccessKind, Flow, FlowKind, Slot, region_inputs
from dfx.explorer import Explorer
from dfx.ir import Block, Op, Value
from dfx.solver import Explanation, Lattice, Step

__all__ = ["Escape", "Lifespan"]


def _is_only_read(explorer: Explorer, tensor: Value) -> bool:
    """Whether a tensor that stands for a buffer gives rise to no other tensor or buffer."""
    return (
        tensor.type.text.startswith("tensor<")
        and not explorer.flows_from(tensor)
        and not explorer.exits_at(tensor)
        and all(
            op.results
            and not op.regions
            and explorer.row(op).effects_of(op) is not None
            and not any(result.type.text.startswith(("tensor<", "memref<", "!")) for result in op.results)
            for op, _ in tensor.uses
        )
    )


def _deferring_ops(facts: Facts) -> dict[Block | None, Op | None]:
    """The nearest op around each block that may run it later, when what it uses from outside is gone."""
    nearest: dict[Block | None, Op | None] = {None: None}
    for block in facts.program.blocks():
        op = block.parent
        nearest[block] = op if facts.explorer.runs(op) is None or is_asynchronous(op) else nearest[op.block]
    return nearest


def _is_lent(explorer: Explorer, op: Op, operand: int | None) -> bool:
    """Whether `op` is a call whose row promises that the callee does not keep this operand."""
    row = explorer.row(op)
    return row.describes_callee and operand is not None and not row.may_capture(op, operand)


def _captures(facts: Facts, value: Value, flows: tuple[Flow, ...]) -> Iterator[tuple[str, Op]]:
    """The uses that may keep `value` other than by one of its `flows`, each with the reason."""
    explorer, deferring, holder = facts.explorer, facts.shared(_deferring_ops), value.block.parent
    followed = {(flow.op, flow.operand) for flow in flows} if flows else ()
    lent = set()
    for op, index in value.uses:
        if (later := deferring[op.block]) and not (later is holder or later.contains(holder)):
            yield "is used in a region that may run later", later
        elif is_asynchronous(op):
            yield "is used asynchronously", op
        elif ends_block(op) and op.parent and op.parent.name in AD_REGIONS and not op.successors:
            yield "is yielded from an AD region", op  # its shadow leaves too, as a result that no flow describes
        elif not (row := explorer.row(op)).may_capture(op, index):
            lent.add(op)
        elif (op, index) not in followed or row.captures is not None or (row.flows and row.effects is None):
            stores = any(kind is AccessKind.WRITE for kind, _ in stated_accesses(explorer, op))
            yield "is stored to memory" if stores and not row.role else "may be kept", op
    for boundary in explorer.exits_at(value):
        if boundary.op not in lent:
            yield f"goes to {boundary.kind.value}", boundary.op


class _Exit:
    """The depth of the outermost block that a value leaves; 0 if it is captured. `==` ignores the witness `by`."""

    __slots__ = ("by", "depth")

    def __init__(self, depth: float, by: Op | None = None) -> None:
        self.depth, self.by = depth, by

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Exit) and self.depth == other.depth

    def __hash__(self) -> int:
        return hash(self.depth)


_STAYS = _Exit(math.inf)


class _Exits(Lattice[_Exit]):
    best, worst = _STAYS, _Exit(0)

    def join(self, a: _Exit, b: _Exit, /) -> _Exit:
        return b if b.depth < a.depth else a

    def show(self, value: _Exit, /) -> str:
        return "contained" if value == _STAYS else f"out at depth {value.depth}" if value.depth else "captured"


class Lifespan:
    """Which regions a value, or anything derived from it, outlives."""

    __slots__ = ("_by", "_depth", "_facts", "_value")

    def __init__(self, facts: Facts, value: Value, furthest: _Exit) -> None:
        self._facts, self._value, self._depth = facts, value, furthest.depth
        self._by = furthest.by or value.home  # there is no witness when a budget ran out

    @property
    def captured_by(self) -> Op | None:
        """The op that stores it, turns it into a number, or hands it to something that cannot be followed."""
        return None if self._depth else self._by

    @property
    def returned_as(self) -> tuple[int, ...]:
        """The results of its function that it may flow to."""
        function, bits, numbers = self._value.function, self._facts[_Returned, self._value], []
        if bits < 0:  # all of them
            return tuple(range(len(self._facts.explorer.results(function)) if function else 0))
        while bits:
            numbers.append((bits & -bits).bit_length() - 1)
            bits &= bits - 1
        return tuple(numbers)

    def leaves(self, op: Op) -> Op | None:
        """The op by which it outlives one run of a region of `op`. For a value from outside, its definition."""
        parent = self._value.block.parent
        if parent is not op and not op.contains(parent):
            return self._value.home
        return self._by if self._depth <= self._facts.explorer.nesting.depth(op.block) + 1 else None

    def __str__(self) -> str:
        if self.captured_by:
            return "is captured"
        if not self.leaves(self._value.block.parent):
            return "stays in its region"
        left = self._value.block.parent
        for outer in left.ancestors:
            if not self.leaves(outer):
                break
            left = outer
        return f"outlives {left}"


def _shadow_flows(facts: Facts) -> dict[Value, list[Flow]]:
    """A shadow goes wherever the argument that it shadows does."""
    flows: dict[Value, list[Flow]] = {}
    for region in facts.explorer.ops(*AD_REGIONS):
        index = -1
        for argument, _, _, shadow in region_inputs(region):
            index += 2 if shadow else 1
            if shadow:
                flows.setdefault(shadow, []).append(Flow(shadow, argument, FlowKind.REGION, region, index))
    return flows


def _onward(facts: Facts, value: Value) -> tuple[Flow, ...]:
    explorer = facts.explorer
    flows = (*explorer.flows_from(value), *facts.shared(_shadow_flows).get(value, ()))
    return flows and tuple(
        flow for flow in flows if flow.kind is not FlowKind.CALL or not _is_lent(explorer, flow.op, flow.operand)
    )


class _Returned(ValueElement[int]):
    """One bit for each result of its own function that a value may flow to."""

    lattice = BitSets()

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> int | None:
        return None if _onward(facts, key) else 0

    def initialize(self) -> None:
        for flow in _onward(self.facts, self.value):
            if isinstance(flow.target, Slot):
                self.join(1 << flow.target.number if flow.kind is FlowKind.RETURN else 0)
            elif flow.kind is FlowKind.CALL:
                self.inherit(_ReturnedThroughCall, flow)
            else:
                self.inherit(_Returned, flow.target)


class _ReturnedThroughCall(ProgramElement[int]):
    """`_Returned` for one operand of one call, so that a change does not revisit all the calls that take a value."""

    lattice = _Returned.lattice

    def update(self) -> None:
        bits = self.ask(_Returned, self.position.target)
        for result in self.position.op.results:
            if bits >> result.index & 1:
                self.join(self.ask(_Returned, result))


def _if_captured(call: Op, inside: _Exit) -> _Exit:
    return _STAYS if inside.depth else _Exit(0, call)


class Escape(ValueElement[_Exit]):
    """The Lifespan of a memref or pointer. Calls are followed by what the callee does with that parameter."""

    lattice = _Exits()

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return is_pointer(value)

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Hashable:
        if isinstance(key, Slot):
            raise InputError(f"escape is about values, and {key} is not one")
        return super().locate(facts, require_pointer(cls.name, key))

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> Lifespan | None:
        cls.locate(facts, key)
        if _onward(facts, key):
            return None
        capture = next(_captures(facts, key, ()), None)
        return Lifespan(facts, key, _Exit(0, capture[1]) if capture else _STAYS)

    @property
    def answer(self) -> Lifespan:  # type: ignore[override]
        return Lifespan(self.facts, self.value, self.assumed)

    def initialize(self) -> None:
        flows = _onward(self.facts, self.value)
        for flow in flows:
            self._follow(flow)
        for because, op in _captures(self.facts, self.value, flows):
            self._capture(because, op)

    def _capture(self, because: str, op: Op) -> None:
        self.join(_Exit(0, op), because, op)

    def _follow(self, flow: Flow) -> None:
        op, target, depth_of = flow.op, flow.target, self.explorer.nesting.depth
        if flow.kind is FlowKind.RETURN:
            self.join(_Exit(depth_of(op.block), op), "is returned", op)
        elif isinstance(target, Slot):
            self._capture(
                "is stored to a global" if target.role == "global" else "goes to a function without a body", op
            )
        elif not is_pointer(target):
            if not _is_only_read(self.explorer, target):
                self._capture("becomes a value that is not a pointer", op)
        elif flow.kind is FlowKind.CALL:
            self.inherit(Escape, target, partial(_if_captured, op), because="is passed by a call", at=op)
            bits = self.final(_Returned, target)
            for result in op.results:
                if bits >> result.index & 1 and is_pointer(result):
                    self.inherit(Escape, result, because="comes back from a call", at=op)
        else:
            if flow.kind is FlowKind.REGION and op is not target.home:
                depth = min(depth_of(op.block), depth_of(target.block) + 1)
                self.join(_Exit(depth, op), "is yielded", op)
            self.inherit(Escape, target, because="is passed on", at=op)

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        span = facts[cls, key]
        by = span.leaves(key.block.parent)
        escapes = "captured" if span.captured_by else "returned" if span.returned_as else "yielded" if by else "no"
        return {"escapes": escapes, "by": by and by.name, "by_line": by and by.location.line}

    @classmethod
    def annotations(cls, facts: Facts) -> Iterator[Annotation]:
        for value in filter(is_pointer, facts.program.values()):
            span = facts[cls, value]
            how = "is captured" if span.captured_by else "is returned" if span.returned_as else "leaves its region"
            line = [f"It {how} by ", by] if (by := span.leaves(value.block.parent)) else ["It stays in its region."]
            yield Annotation(subject=value, title="Escape", lines=[line])

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        span = facts[cls, key]
        if span.leaves(key.block.parent):
            return Explanation(f"{key} {span}", super().explain(facts, key).steps)
        return Explanation(f"{key} {span}", (Step("nothing derived from it is kept, returned or yielded from there"),))
