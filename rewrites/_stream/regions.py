"""Writing a changed model of a command region back into the program. The rewrites of scratch memory share this."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from analyses.commands import Command, CommandRegion, RegionBuffer, read_region
from analyses.formulas import Formula
from dfx import Facts, Plan
from dfx.dialects import stream
from dfx.ir import Op, Value


def regions(facts: Facts, plan: Plan) -> Iterator[CommandRegion]:
    """Those whose commands may be moved and given other storage."""
    for op in facts.explorer.ops(stream.CmdExecute.name):
        region = read_region(facts, op)
        if region.obstacle:
            plan.declined(op, "is left alone, because of one of its commands", region.obstacle)
        else:
            yield region


class Arithmetic:
    """Computes formulas just before one op, each once."""

    def __init__(self, facts: Facts, plan: Plan, before: Op) -> None:
        self._plan, self._before, self._index = plan, before, facts.program.type("index")
        self._known: dict[Formula, Value] = {}

    def value(self, formula: Formula) -> Value:
        if formula not in self._known:
            total = None
            for factor, variables in sorted(formula.terms, key=_in_text_order) or [(0, [])]:
                parts = sorted(variables, key=_place)
                if factor == 1 and parts:
                    term = parts.pop()
                else:
                    term = self._plan.constant(factor, self._index, before=self._before)
                for part in parts:
                    term = self.multiply(term, part)
                total = self.add(total, term) if total else term
            assert total
            self._known[formula] = total
        return self._known[formula]

    def add(self, a: Value, b: Value) -> Value:
        return self._apply("arith.addi", a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        return self._apply("arith.muli", a, b)

    def maximum(self, a: Value, b: Value) -> Value:
        return self._apply("arith.maxui", a, b)

    def align(self, size: Value, unit: Value) -> Value:
        return self._apply("util.align", size, unit)

    def _apply(self, name: str, *operands: Value) -> Value:
        return self._plan.create(name, operands, [self._index], before=self._before).result


def _place(value: Value) -> tuple[int, int]:
    return value.home.index, value.index


def _in_text_order(term: tuple[int, list[Value]]) -> tuple[bool, list[tuple[int, int]]]:
    return not term[1], sorted(map(_place, term[1]))


def captured_size(region: CommandRegion, buffer: RegionBuffer) -> Value:
    """The size of what the region captures for `buffer`."""
    return region.op.operand(stream.CmdExecute(region.op).indices("capture_sizes")[buffer.argument.index])


def renumber(groups: Sequence[Sequence[Command]]) -> None:
    """Give the commands of each group its position."""
    for position, group in enumerate(groups):
        for command in group:
            command.position = position


def reorder(plan: Plan, region: CommandRegion) -> None:
    """Put the ops in the order of `region.commands`."""
    ops = [command.op for command in region.commands]
    if ops != sorted(ops, key=lambda op: op.index):
        for op in ops:
            plan.move(op, before=region.op.regions[0][0].ops[-1])


def restate_lifetimes(facts: Facts, plan: Plan, region: CommandRegion) -> None:
    """Tell IREE's layout at which positions each slice of the slab is now in use. An unused one gets no bytes."""
    if (pack := region.pack) is None:
        return
    slices = [buffer for buffer in region.buffers if buffer.offset]
    intervals, arithmetic = [], Arithmetic(facts, plan, pack)
    for index, buffer in zip(stream.Pack(pack).indices("slice_sizes"), slices, strict=True):
        positions = [touch.position for touch in buffer.touches] or [0]
        intervals += [f"{min(positions)} : index", f"{max(positions)} : index"]
        if not buffer.touches:
            plan.set_operand(pack, index, arithmetic.value(Formula(0)))
    plan.set_attribute(pack, "lifetime_intervals", facts.program.attribute(f"[{', '.join(intervals)}]"))


def bypass(plan: Plan, region: Op) -> None:
    """Let those who wait for an empty region wait for what it waits for. IREE would take it to be done at once."""
    if awaited := stream.CmdExecute(region).awaited:
        plan.replace_uses(region.result, awaited)


def add_slabs(plan: Plan, region: CommandRegion, sizes: Sequence[Value]) -> list[Value]:
    """Allocate further slabs like the first, and capture them. Returns the region's name for each."""
    if not sizes:
        return []
    assert region.pack
    op, execute = region.op, stream.CmdExecute(region.op)
    first = next(user for user, _ in region.pack.result.uses if user.name == stream.Alloca.name)
    types = [each.type for each in first.results]
    slabs = [plan.create(first.name, [size, *first.operands[1:]], types, first.attributes, before=op) for size in sizes]
    names = [plan.add_argument(op.regions[0][0], types[0]) for _ in slabs]
    awaited = [*filter(None, [execute.awaited]), *(slab.results[1] for slab in slabs)]
    execute.rebuild(
        plan,
        captures=[*execute.captures, *(slab.result for slab in slabs)],
        capture_sizes=[*execute.capture_sizes, *sizes],
        awaited=[plan.create(stream.Join.name, awaited, types[1:], before=op).result],
    )
    return names
