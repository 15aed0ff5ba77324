"""Where a buffer dies."""

from __future__ import annotations

from analyses.liveness._buffers import LiveBuffers
from analyses.liveness._names import Buffer, Names
from dfx import Facts
from dfx.explorer import Point, Segment
from dfx.graphs import reachable
from dfx.ir import Op


def last_uses(facts: Facts, buffer: Buffer) -> list[Op] | None:
    """The ops after which a buffer is dead, in order; None if code out of sight can reach it.

    A branch, or an op with regions, is among them if the buffer dies on one of its edges, as on the way out of a loop.
    A return counts as a use.
    """
    names, graph = facts.shared(Names), facts.explorer.control_flow
    if buffer in names.exposed:
        return None
    pointers = names.pointers.get(buffer, ())
    ops = {op for pointer in pointers for op in (pointer.defining_op, *(user for user, _ in pointer.uses)) if op}
    found = {op for op in ops if buffer not in facts[LiveBuffers, Point.after(op)]}

    def onward(segment: Segment) -> list[Segment]:
        targets = [edge.target for edge in segment.successors if edge.target.ops]
        alive = [target for target in targets if buffer in facts[LiveBuffers, target.ops[0]]]
        found.update(edge.op for edge in segment.successors if alive and edge.target not in alive)
        return alive

    reachable([*map(graph.segment, ops), *(graph.segment(pointer.block) for pointer in pointers)], onward)
    return sorted(found, key=lambda op: op.index)
