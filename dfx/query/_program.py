"""The relations that need no analysis: structure, places, flows and order."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from dfx._facts import Facts
from dfx.dialects import FlowKind, Runs
from dfx.explorer import BoundaryKind, EdgeKind, Segment
from dfx.graphs import reachable
from dfx.ir import Block, Op, Value
from dfx.query._relation import LARGEST, Relation, Rows, relation
from dfx.solver import Explanation

_FLOW_KINDS = [kind.name.lower() for kind in FlowKind]
_BOUNDARY_KINDS = [kind.name.lower() for kind in BoundaryKind]


@relation(op="Op", name="symbol")
def op(facts: Facts) -> Rows:
    """Every op, with a name such as "scf.for"."""
    return ((op, op.name) for op in facts.explorer.ops())


@relation(value="Value", type="symbol")
def value(facts: Facts) -> Rows:
    """Every result and block argument, with its type as MLIR prints it."""
    return ((value, value.type.text) for value in facts.program.values())


@relation(op="Op", index="number", value="Value")
def operand(facts: Facts) -> Rows:
    """The operands of each op, counted from 0."""
    return ((op, *operand) for op in facts.explorer.ops() for operand in enumerate(op.operands))


@relation(op="Op", index="number", value="Value")
def result(facts: Facts) -> Rows:
    """The results of each op."""
    return ((op, value.index, value) for op in facts.explorer.ops() for value in op.results)


@relation(block="Block", index="number", value="Value")
def argument(facts: Facts) -> Rows:
    """The arguments of each block."""
    return ((block, value.index, value) for block in facts.program.blocks() for value in block.arguments)


@relation(value="Value", op="Op")
def defined_by(facts: Facts) -> Rows:
    """The op that a value is a result of, or whose block it is an argument of."""
    return ((value, value.home) for value in facts.program.values())


@relation(op="Op", name="symbol", text="symbol", needs=["op", "name", ""])
def attribute(facts: Facts, bound: dict[str, Any]) -> Rows:
    """An op's attributes as MLIR prints them."""
    for op in [bound["op"]] if "op" in bound else facts.explorer.ops():
        # Not all at once, because printing a model's weights takes long.
        yield from ((op, name, found) for name, found in op.attributes.items() if bound.get("name", name) == name)


@relation(value="Value", number="number")
def constant(facts: Facts) -> Rows:
    """The integer that a constant op gives, if it fits in 64 bits."""
    results = (result for op in facts.explorer.ops_where(lambda row: row.constant) for result in op.results)
    numbers = ((result, facts.explorer.expression(result)) for result in results)
    return ((value, number) for value, number in numbers if isinstance(number, int) and ~LARGEST <= number <= LARGEST)


@relation(op="Op", file="symbol", line="number", column="number")
def location(facts: Facts) -> Rows:
    """Where an op stands in the file. In bytecode, lines and columns are 0."""
    return ((op, *op.location) for op in facts.explorer.ops())


@relation(op="Op", file="symbol", line="number", column="number")
def source(facts: Facts) -> Rows:
    """Where an op's loc(...) says that it came from, such as a line of a Python model."""
    return ((op, *source) for op in facts.explorer.ops() if (source := op.source))


@relation(block="Block", op="Op", region="number", index="number")
def block(facts: Facts) -> Rows:
    """The blocks in each region of an op. The entry has the index 0."""
    return ((block, block.parent, block.region, block.index) for block in facts.program.blocks())


@relation(op="Op", block="Block", index="number")
def in_block(facts: Facts) -> Rows:
    """The block of each op, and its place there."""
    return ((op, block, index) for block in facts.program.blocks() for index, op in enumerate(block.ops))


@relation(block="Block", next="Block")
def successor(facts: Facts) -> Rows:
    """The blocks that a block can branch to."""
    return ((block, target) for block in facts.program.blocks() for target in block.successors)


@relation(op="Op", parent="Op")
def parent(facts: Facts) -> Rows:
    """The op directly around an op."""
    return ((op, op.parent) for op in facts.explorer.ops() if op.block)


@relation(op="Op", ancestor="Op", needs=["op", "ancestor"])
def inside(facts: Facts, bound: dict[str, Any]) -> Rows:
    """The ops around an op, at any depth."""
    op, ancestor = bound.get("op"), bound.get("ancestor")
    if op and ancestor:
        return [(op, ancestor)] if ancestor.contains(op) else []
    if op:
        return ((op, ancestor) for ancestor in op.ancestors)
    return ((op, ancestor) for op in bound["ancestor"].walk()[1:])


@relation(op="Op")
def loop(facts: Facts) -> Rows:
    """The ops that run a region any number of times, in turn or in parallel."""
    return ((op,) for op in facts.explorer.ops() if op.regions and _is_loop(facts, op))


@relation(op="Op", loop="Op")
def in_loop(facts: Facts) -> Rows:
    """The nearest loop around an op in its function. For a cycle of branches, the loop is the branch ending a block."""
    loops: dict[Block | None, Op | None] = {None: None}
    for block in facts.program.blocks():
        around = block.parent
        if facts.explorer.dominance.on_cycle(block):
            loops[block] = block.ops[-1]
        elif facts.explorer.runs(around) is Runs.NEVER:
            loops[block] = None
        else:
            loops[block] = around if _is_loop(facts, around) else loops[around.block]
    return ((op, loops[op.block]) for op in facts.explorer.ops() if loops[op.block])


def _is_loop(facts: Facts, op: Op) -> bool:
    return facts.explorer.runs(op) in (Runs.LOOP, Runs.PARALLEL)


@relation(function="Op", name="symbol")
def function(facts: Facts) -> Rows:
    """Functions, declarations and initializers, with a name that has no @."""
    return ((op, facts.program.function_name(op)[1:]) for op in facts.program.functions())


@relation(op="Op", function="Op")
def in_function(facts: Facts) -> Rows:
    """The function or initializer around an op."""
    return ((op, op.function) for op in facts.explorer.ops() if op.function not in (op, None))


@relation(op="Op", callee="Op")
def call(facts: Facts) -> Rows:
    """Each direct call, with the function that it calls."""
    return ((op, callee) for callee in facts.program.functions() for op in facts.explorer.calls_to(callee))


@relation(caller="Op", callee="Op")
def calls(facts: Facts) -> Rows:
    """The functions that each function calls directly."""
    return ((op.function, callee) for op, callee in call.rows(facts) if op.function)


def _why_flow(facts: Facts, source: Value, target: Value, kind: str, op: Op) -> Explanation:
    flow = next(flow for flow in facts.explorer.flows_to(target) if flow.source == source and flow.op is op)
    return Explanation(f"{source} {flow.kind.value} {target}: {op}")


@relation(source="Value", target="Value", kind=_FLOW_KINDS, op="Op", why=_why_flow)
def flow(facts: Facts) -> Rows:
    """One hop by which target may be source, or a view of it. The kind is tie, view, cast, select, branch, region,
    call, return, result, store or load. Globals and functions' results count as values here.
    """
    return ((flow.source, flow.target, flow.kind.name.lower(), flow.op) for flow in facts.explorer.flows)


@relation(value="Value", kind=_BOUNDARY_KINDS, op="Op")
def flow_entry(facts: Facts) -> Rows:
    """Where a value may come from out of sight. The kind is public, declaration, indirect or unknown_op."""
    return ((node, kind.name.lower(), op) for node, kind, op in facts.explorer.entries)


@relation(value="Value", kind=_BOUNDARY_KINDS, op="Op")
def flow_exit(facts: Facts) -> Rows:
    """Where a value may go out of sight, with the same kinds."""
    return ((node, kind.name.lower(), op) for node, kind, op in facts.explorer.exits)


@relation(a="Op", b="Op", needs=["a b"])
def dominates(facts: Facts, bound: dict[str, Any]) -> Rows:
    """a is b, or has started on every path to b."""
    a, b = bound["a"], bound["b"]
    return [(a, b)] if facts.explorer.dominance.dominates(a, b) else []


@relation(a="Op", b="Op", needs=["a b"])
def post_dominates(facts: Facts, bound: dict[str, Any]) -> Rows:
    """a is b, or starts on every path from b to the end of the function."""
    a, b = bound["a"], bound["b"]
    return [(a, b)] if facts.explorer.dominance.post_dominates(a, b) else []


@relation(first="Op", second="Op", value="Value", needs=["first second value"])
def may_follow(facts: Facts, bound: dict[str, Any]) -> Rows:
    """A path in their function leads from first to second, and does not define value again."""
    first, second, value = bound["first"], bound["second"], bound["value"]
    can_ask = first.block and second.block and isinstance(value, Value)
    if can_ask and facts.explorer.control_flow.leads_to(first, second, avoiding=value):
        return [(first, second, value)]
    return []


def _first_ops(segment: Segment) -> list[Op]:
    """A segment has no ops if it follows a terminator with regions."""
    segments = reachable([segment], lambda each: () if each.ops else (edge.target for edge in each.successors))
    return [each.ops[0] for each in segments if each.ops]


@relation(op="Op", next="Op", kind=("next", *(kind.value for kind in EdgeKind)))
def control_flow(facts: Facts) -> Rows:
    """The ops that can start directly after an op has. The kind is next, branch, region or over_call within a function,
    and call or return between two.
    """
    graph = facts.explorer.control_flow
    for segment in (each for function in facts.program.functions() for each in graph.segments(function) if each.ops):
        yield from ((*pair, "next") for pair in pairwise(segment.ops))
        for edge in (*segment.successors, *graph.call_edges(segment.ops[-1])):
            yield from ((edge.source.ops[-1], op, edge.kind) for op in _first_ops(edge.target) if edge.source.ops)


@relation(function="Op", op="Op")
def entry_op(facts: Facts) -> Rows:
    """The first op of a function."""
    entries = ((function, function.regions[0][0]) for function in facts.program.functions() if function.has_body)
    return ((function, op) for function, block in entries for op in block.ops[:1])


@relation(function="Op", op="Op")
def exit_op(facts: Facts) -> Rows:
    """The ops that return from a function."""
    exits = facts.explorer.control_flow.exits
    return ((function, op) for function in facts.program.functions() for end in exits(function) for op in end.ops[-1:])


PROGRAM_RELATIONS: tuple[Relation, ...] = tuple(each for each in globals().values() if isinstance(each, Relation))
"""What every query can use."""
