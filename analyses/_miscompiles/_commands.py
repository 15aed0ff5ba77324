"""What IREE gets wrong in its stream phase, other than writes in place."""

from __future__ import annotations

from collections.abc import Iterator

from analyses._commands import misaligned_bindings
from analyses._miscompiles._model import Miscompile
from analyses.storage import Origins, shared_results
from dfx import Facts
from dfx.dialects import FlowKind
from dfx.ir import Op, Value


def in_streams(facts: Facts) -> Iterator[Miscompile]:
    """Of `stream.async` ops. It needs `program.enter_executables()`."""
    for op, needed in misaligned_bindings(facts):
        yield Miscompile(
            op, f"this binds a buffer at an offset that may be no multiple of {needed}, as the target needs"
        )
    for result in shared_results(facts):
        if result.can_be_donated:
            yield Miscompile(result.end, f"result {result.operand} {result.reason}, so it is not safe to donate")


def in_commands(facts: Facts) -> Iterator[Miscompile]:
    """Of `stream.cmd` ops whose scratch memory is not yet laid out."""
    for op in carried_transients(facts):
        yield Miscompile(op, "a loop carries this to its next trip, and every trip gets the same transient storage")


def carried_transients(facts: Facts) -> list[Op]:
    """The allocations that IREE puts into the caller's transient storage, and that may outlive a trip of their loop."""
    explorer = facts.explorer
    functions = {op.function for op in explorer.ops("stream.resource.transients")}
    found: dict[Op, None] = {}
    for flow in explorer.flows if functions else ():
        carried = flow.target
        if flow.kind not in (FlowKind.REGION, FlowKind.BRANCH) or not isinstance(carried, Value):
            continue
        is_merge = carried.defining_op is None and carried.home.dialect != "stream"
        if (
            is_merge
            and carried.function in functions
            and "<transient>" in carried.type.text
            and _repeats(facts, carried)
        ):
            origins = (each for each in facts[Origins, carried] if isinstance(each, Value) and _repeats(facts, each))
            found |= dict.fromkeys(each.home for each in origins if each.home.name == "stream.resource.alloca")
    return sorted(found, key=lambda op: op.index)


def _repeats(facts: Facts, value: Value) -> bool:
    """Whether one call of its function may define it more than once."""
    explorer = facts.explorer
    blocks = [value.block, *(op.block for op in value.home.ancestors if op.block and op.function is not op)]
    return explorer.nesting.loop_around(value.block) is not None or any(map(explorer.dominance.on_cycle, blocks))
