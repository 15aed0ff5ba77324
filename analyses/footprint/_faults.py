"""The writes of IREE's program that destroy something, as users are told of them."""

from __future__ import annotations

from collections.abc import Iterator

from analyses._commands import binding_of, kernel_of, misfused_reductions, racing_reads
from analyses.footprint._amounts import source_of
from analyses.footprint._records import OverwriteWarning
from analyses.formulas import formula_of
from analyses.ranges import range_of
from analyses.storage import Handles, Origins, Overwrite, later_uses, overwrites
from dfx import Facts, Location
from dfx.graphs import reachable, shortest_path
from dfx.ir import Op, Value

DISPATCH = "stream.async.dispatch"
_COPIES = ("stream.async.update", "stream.async.copy")


def faults(facts: Facts) -> dict[str, tuple[OverwriteWarning, ...]]:
    """For each public function of a program of `stream.async` ops, the faults in it and its callees."""
    explorer = facts.explorer
    found: dict[str, list[OverwriteWarning]] = {}
    for op, fault in _faults(facts):
        callers = reachable([op.function], lambda f: [call.function for call in explorer.calls_to(f)] if f else [])
        for function in callers:
            found.setdefault(facts.program.function_name(function), []).append(fault)
    return {name: tuple(dict.fromkeys(each)) for name, each in found.items()}


def _faults(facts: Facts) -> Iterator[tuple[Op, OverwriteWarning]]:
    for overwrite in overwrites(facts):
        if not _is_harmless(facts, overwrite):
            op, message = overwrite.op, f"this is computed in place, and the buffer {overwrite.reason}"
            if op.name in _COPIES and not overwrite.holders:
                message = "this may be copied onto itself, and IREE's runtime then fails the call"
            needed_at = source_of(overwrite.witness) if overwrite.holders and overwrite.witness else None
            source = _nearest_source(facts, op)
            yield op, OverwriteWarning(message=message, source=source, needed_at=needed_at, argument=overwrite.argument)
    for op in facts.explorer.ops(DISPATCH):
        kernel = kernel_of(facts, op)
        if kernel and any(racing_reads(kernel, binding) for binding in range(len(op.segment(2)))):
            message = "this is computed in place, and may overwrite elements that it has yet to read"
            yield op, OverwriteWarning(message=message, source=source_of(op), needed_at=None)
        if kernel and any(misfused_reductions(kernel.function.walk())):
            message = "this is fused with a reduction, but needs more of its result than each workgroup computes"
            yield op, OverwriteWarning(message=message, source=source_of(op), needed_at=None)


def _nearest_source(facts: Facts, op: Op) -> Location | None:
    """The write-back of a donated argument has no line of its own, so it takes that of the value that it writes."""

    def makers(user: Op) -> list[Op]:
        roots = (facts.shared(Handles).root(each) for each in reversed(user.operands) if Origins.applies_to(each))
        return [root.defining_op for root in roots if root.defining_op]

    path = shortest_path(op, makers, source_of)
    return source_of(path[-1]) if path else None


def _is_harmless(facts: Facts, overwrite: Overwrite) -> bool:
    """IREE ties a result to its target by making the dispatch take that. Such a tie reads nothing, and the dispatch may
    read the same range through another operand if it works element by element.
    """
    handles, write = facts.shared(Handles), overwrite.write
    for holder in overwrite.holders:
        if holder not in handles.uses_of or overwrite.argument is not None:
            return False
        if not all(_only_writes(facts, use.op, use.operand) for use in later_uses(facts, holder, write.op)):
            return False
    if write.op.name in _COPIES:
        target = facts[Origins, write.value]
        sources = [origin for read in overwrite.reads for origin in facts[Origins, _last_carried(facts, read.value)]]
        return all(isinstance(each, Value) and each.defining_op and each not in target for each in sources)
    kernel = kernel_of(facts, write.op)
    return all(
        kernel is not None
        and (read.start, read.length) == (write.start, write.length)
        and kernel.can_write_over(
            binding_of(read.op, read.operand), binding_of(write.op, write.operand), within_rows=True
        )
        for read in overwrite.reads
    )


def _last_carried(facts: Facts, value: Value) -> Value:
    """What a loop's result is, going back over the trips that are sure to run and that only hand it on."""
    root = facts.shared(Handles).root
    loop, result = root(value).home, root(value)
    counters = facts.explorer.row(loop).counters
    if not counters or result.defining_op is not loop or len(found := counters(loop)) != 1:
        return value
    ends = found[0].lower, found[0].upper, found[0].step
    lower, upper, step = (range_of(facts, each, loop).constant for each in ends)
    trips = 0 if lower is None or upper is None or not step or min(lower, step) < 0 else len(range(lower, upper, step))
    body = loop.regions[0][0]
    for _ in range(min(trips, len(loop.results))):
        yielded = [flow.source for flow in facts.explorer.flows_to(result) if flow.op is body.ops[-1]]
        if len(yielded) != 1 or not isinstance(yielded[0], Value):
            break
        if (result := root(yielded[0])).owner is not body:
            return result
    return value


def _only_writes(facts: Facts, op: Op, operand: int) -> bool:
    kernel = kernel_of(facts, op)
    if op.name != DISPATCH or kernel is None or not kernel.only_writes(binding := binding_of(op, operand)):
        return False
    size, length = (formula_of(facts, op.operand(op.segment(segment)[binding])) for segment in (2, 5))
    return size == length
