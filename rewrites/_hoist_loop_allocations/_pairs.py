"""Whether a buffer is scratch: made, used and freed within one iteration."""

from __future__ import annotations

from bisect import bisect_left

from analyses.alias import is_pointer
from analyses.effects import AccessKind, DirectEffects, footprint
from analyses.escape import Escape
from dfx import Facts
from dfx.ir import Op, Value
from rewrites._obstacle import Obstacle

ALLOCATIONS = ("memref.alloc", "gpu.alloc", "memref.realloc", "bufferization.clone")
_ONLY_ALLOCATE = ("memref.alloc", "gpu.alloc")
_ONLY_FREE = ("memref.dealloc", "gpu.dealloc")


def paired_free(facts: Facts, allocation: Op, loop: Op) -> Op | Obstacle:
    """The one free that ends each buffer of `allocation` within its iteration of `loop`, or why there is none."""
    buffer = allocation.result
    if allocation.name not in _ONLY_ALLOCATE:
        return Obstacle("it also copies, which each iteration must do anew")
    if _has_tokens(allocation):
        return Obstacle("it is asynchronous")
    lifespan = facts[Escape, buffer]
    if user := lifespan.captured_by:
        return Obstacle("it is used asynchronously" if _has_tokens(user) else "it may be kept out of sight", user)
    if exit := lifespan.leaves(loop):
        return Obstacle("it outlives the iteration", exit)

    frees = facts.shared(_Frees).of(buffer, loop)
    if not frees:
        return Obstacle("nothing frees it")
    for free in frees:
        if free.name not in _ONLY_FREE or _has_tokens(free):
            return Obstacle("it may be freed by an op that does more than that", free)
        if free.operand(0) is not buffer:  # that value would stay behind in the loop
            return Obstacle("it may be freed through another value", free)
    free, *others = frees
    if others:
        return Obstacle("it has a second free", others[0])
    if not facts.explorer.dominance.post_dominates(free, allocation):
        return Obstacle("some path avoids its free", free)
    if branch := _returns_before(facts, allocation, free):
        return Obstacle("a branch can allocate it again before it is freed", branch)
    return free


def _has_tokens(op: Op) -> bool:
    return any(value.type.text == "!gpu.async.token" for value in (*op.operands, *op.results))


def _returns_before(facts: Facts, allocation: Op, free: Op) -> Op | None:
    """A branch that leads back to `allocation` without passing `free`, so that two buffers are alive at once."""
    start = allocation.block
    assert start
    if not facts.explorer.dominance.on_cycle(start):
        return None
    end = next(op.block for op in (free, *free.ancestors) if op.parent is start.parent)
    blocks, seen = [start] if start is not end else [], {start, end}
    for block in blocks:
        if start in block.successors:
            return block.ops[-1]
        blocks += [successor for successor in block.successors if successor not in seen]
        seen.update(block.successors)
    return None


class _Frees:
    """The ops that may free each allocation, calls included. Only an op that takes a pointer can reach scratch."""

    def __init__(self, facts: Facts) -> None:
        self._by_site: dict[Value, dict[Op, None]] = {}
        self._of_anything: list[Op] = []
        takers = [op for op in facts.explorer.ops() if any(map(is_pointer, op.operands))]
        for op, state in zip(takers, facts.states(DirectEffects, takers), strict=True):
            for access in state.answer.of_kind(AccessKind.FREE):
                for target in footprint(facts, access):
                    if target:
                        self._by_site.setdefault(target.base.site, {})[op] = None
                    else:
                        self._of_anything.append(op)

    def of(self, buffer: Value, loop: Op) -> list[Op]:
        """Those of a buffer that does not leave `loop`. Of the ops that may free anything, one is enough."""
        first = bisect_left(self._of_anything, loop.index, key=lambda op: op.index)
        return [*filter(loop.contains, self._of_anything[first : first + 1]), *self._by_site.get(buffer, ())]
