"""Whether a buffer, or anything derived from it, outlives a region or an iteration, and by which op.

escape = facts[Escape, buffer]
escape.leaves(loop)  # the op by which it outlives an iteration of `loop`, or None
escape.captured_by   # the op that lets code out of sight reach it, or None
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import partial
from typing import Any

from analyses._bits import Bits
from analyses._pointers import facts_of, is_asynchronous, is_pointer, require_pointer
from dfx import Facts, InputError, ProgramElement, ValueElement
from dfx.explorer import AD_REGIONS, Flow, FlowKind, Slot, region_inputs
from dfx.ir import Block, Op, Value
from dfx.solver import Explanation, Lattice, Step

__all__ = ["Escape", "Lifespan"]

_EVERY = range(1 << 32)
# The operands that an op only looks at or through. Any other use that is no flow is taken to keep the pointer.
_ONLY_USED = {
    **dict.fromkeys(("memref.store", "affine.store", "llvm.store", "llvm.intr.masked.store"), range(1, 2)),
    **dict.fromkeys(("llvm.load", "llvm.atomicrmw", "llvm.cmpxchg", "llvm.intr.masked.load"), range(1)),
    **dict.fromkeys(
        (
            *("memref.load", "memref.copy", "memref.dealloc", "memref.dim", "memref.rank", "memref.prefetch"),
            *("memref.atomic_rmw", "memref.generic_atomic_rmw", "memref.reshape"),
            *("affine.load", "affine.vector_load", "affine.vector_store", "affine.prefetch"),
            *("bufferization.dealloc", "bufferization.materialize_in_destination"),
            *("gpu.dealloc", "gpu.memcpy", "gpu.memset", "gpu.subgroup_mma_load_matrix"),
            *("gpu.subgroup_mma_store_matrix", "llvm.intr.dbg.declare", "llvm.intr.dbg.value"),
            *("enzymexla.memcpy", "enzymexla.xla_wrapper"),
            *("llvm.icmp", "llvm.intr.memcpy", "llvm.intr.memcpy.inline", "llvm.intr.memmove", "llvm.intr.memset"),
            *("llvm.intr.memset.inline", "llvm.intr.lifetime.start", "llvm.intr.lifetime.end", "llvm.intr.prefetch"),
        ),
        _EVERY,
    ),
}
_READ_A_TENSOR = ("tensor.extract", "tensor.dim", "tensor.rank", "vector.transfer_read")


def _only_uses(op: Op, operand: int) -> bool:
    if op.dialect in ("linalg", "vector"):  # unless the pointer is an element, which is yielded or filled in
        is_memref = op.operand(operand).type.element is not None
        return is_memref and not op.name.endswith(".yield") and (op.name, operand) != ("linalg.fill", 0)
    return operand in _ONLY_USED.get(op.name, ())


def _is_only_read(tensor: Value) -> bool:
    """Whether a tensor that stands for a buffer gives rise to no other tensor or buffer."""
    return all(index == 0 and op.name in _READ_A_TENSOR for op, index in tensor.uses)


class _Nesting:
    def __init__(self, facts: Facts) -> None:
        self.depth: dict[Block | None, int] = {None: 0}
        self.detached: dict[Block | None, Op | None] = {None: None}
        """The nearest op around each block that may run it later, when what it uses from outside is gone."""
        for block in facts.program.blocks():
            op = block.parent
            self.depth[block] = self.depth[op.block] + 1
            detaches = facts.explorer.runs(op) is None or is_asynchronous(op)
            self.detached[block] = op if detaches else self.detached[op.block]


class _Exit:
    """The depth of the outermost block that is left; 0 is out of sight. The op is a witness, no part of the value."""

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
    """How far one value, and all that is derived from it, gets."""

    def __init__(self, facts: Facts, value: Value, furthest: _Exit) -> None:
        self._facts, self._value, self._depth = facts, value, furthest.depth
        self._home = value.home
        self._by = furthest.by or self._home  # there is no witness when a budget ran out

    @property
    def captured_by(self) -> Op | None:
        """The op that stores it, turns it into a number, or hands it to something that cannot be followed."""
        return None if self._depth else self._by

    @property
    def returned_as(self) -> tuple[int, ...]:
        """The results of its function that it may flow to."""
        function = self._value.function
        bits = self._facts[_Returned, self._value]
        slots = self._facts.explorer.results(function) if function and bits else ()
        return tuple(slot.number for slot in slots if bits >> slot.number & 1)

    def leaves(self, op: Op) -> Op | None:
        """The op by which it outlives one run of a region of `op`. A value from outside `op` outlives it by its own."""
        parent = self._value.block.parent
        if parent is not op and not op.contains(parent):
            return self._home
        return self._by if self._depth <= self._facts.shared(_Nesting).depth[op.block] + 1 else None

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


def _onward(element: ValueElement[Any]) -> tuple[Flow, ...]:
    value = element.value
    return (*element.explorer.flows_from(value), *element.shared(_shadow_flows).get(value, ()))


class _Returned(ValueElement[int]):
    """One bit for each result of its own function that a value may flow to."""

    lattice = Bits()

    def initialize(self) -> None:
        for flow in _onward(self):
            if isinstance(flow.target, Slot):
                self.join(1 << flow.target.number if flow.kind is FlowKind.RETURN else 0)
            elif flow.kind is FlowKind.CALL:
                self.inherit(_ReturnedThroughCall, flow)
            else:
                self.inherit(_Returned, flow.target)


class _ReturnedThroughCall(ProgramElement[int]):
    """The same for one operand of one call, so that a value with many calls does not ask about all at each change."""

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

    @property
    def answer(self) -> Lifespan:
        return Lifespan(self.shared(facts_of), self.value, self.assumed)

    def rank(self) -> int:
        """Outer values first: what is yielded through a deep nest then learns its depth in one step."""
        return self.shared(_Nesting).depth[self.value.block]

    def initialize(self) -> None:
        value, nesting = self.value, self.shared(_Nesting)
        followed = set()
        for flow in _onward(self):
            followed.add((flow.op, flow.operand))
            self._follow(flow, nesting)
        for op, index in value.uses:
            detached = nesting.detached[op.block]
            if detached and not (detached is value.block.parent or detached.contains(value.block.parent)):
                self._capture("is used in a region that may run later", detached)
            elif is_asynchronous(op):
                self._capture("is used asynchronously", op)
            elif op.name == "enzyme.yield":  # its shadow leaves too, as a result that no flow describes
                self._capture("is yielded from an AD region", op)
            elif (op, index) not in followed and not _only_uses(op, index):
                self._capture("is stored to memory" if op.name.endswith(".store") else "may be kept", op)
        for boundary in self.explorer.exits_at(value):
            self._capture(f"goes to {boundary.kind.value}", boundary.op)

    def _capture(self, because: str, op: Op) -> None:
        self.join(_Exit(0, op), because, op)

    def _follow(self, flow: Flow, nesting: _Nesting) -> None:
        op, target = flow.op, flow.target
        if flow.kind is FlowKind.RETURN:
            self.join(_Exit(nesting.depth[op.block], op), "is returned", op)
        elif isinstance(target, Slot):
            self._capture("is stored to a global" if target.role == "global" else "goes to a bodiless function", op)
        elif not is_pointer(target):
            if op.name != "bufferization.to_tensor" or not _is_only_read(target):
                self._capture("becomes a value that is no pointer", op)
        elif flow.kind is FlowKind.CALL:
            self.inherit(Escape, target, partial(_if_captured, op), because="is passed by a call", at=op)
            bits = self.final(_Returned, target)
            for result in op.results:
                if bits >> result.index & 1 and is_pointer(result):
                    self.inherit(Escape, result, because="comes back from a call", at=op)
        else:
            if flow.kind is FlowKind.REGION and op.is_terminator:
                depth = min(nesting.depth[op.block], nesting.depth[target.block] + 1)
                self.join(_Exit(depth, op), "is yielded", op)
            self.inherit(Escape, target, because="is passed on", at=op)

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        span = facts[cls, key]
        by = span.leaves(key.block.parent)
        escapes = "captured" if span.captured_by else "returned" if span.returned_as else "yielded" if by else "no"
        return {"escapes": escapes, "by": by and by.name, "by_line": by and by.location.line}

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        span = facts[cls, key]
        if span.leaves(key.block.parent):
            return Explanation(f"{key} {span}", super().explain(facts, key).steps)
        return Explanation(f"{key} {span}", (Step("nothing derived from it is kept, returned or yielded from there"),))
