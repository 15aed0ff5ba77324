"""Let a dispatch that reads one part of a tensor and updates another read through a binding of its own.

While the IR has value semantics, both bindings hold the old value, so this is always legal. It makes the read plain
to `place_copies`, which then keeps the two apart.
"""

from __future__ import annotations

from collections import defaultdict

from analyses.kernels import Kernel, kernel_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Value


@rewrite(repeat=False, needs="place-copies")
def separate_reads(facts: Facts) -> Plan:
    """Give a kernel a second binding for reads that its own writes may overtake."""
    facts = facts.with_executables()
    plan = Plan(facts.program)
    by_kernel: dict[Kernel, list[stream.Dispatch]] = defaultdict(list)
    for dispatch in stream.Dispatch.all(facts.explorer):
        if kernel := kernel_of(facts, dispatch.op):
            by_kernel[kernel].append(dispatch)
    for kernel, dispatches in by_kernel.items():
        count = len(dispatches[0].argument_sizes)
        if racing := [binding for binding in range(count) if kernel.racing_reads(binding)]:
            for binding, new in zip(racing, _add_bindings(facts, plan, kernel, count, len(racing)), strict=True):
                _read_from(facts, plan, kernel, binding, new)
            for dispatch in dispatches:
                _pass_again(plan, dispatch, [dispatch.bindings[number] for number in racing])
                plan.did(
                    dispatch.op, "may overwrite what it has yet to read, so it now reads through a binding of its own"
                )
    return plan


def _add_bindings(facts: Facts, plan: Plan, kernel: Kernel, position: int, count: int) -> list[Value]:
    """A kernel takes its operands and then its results, so the bindings of the results move up to make room."""
    block, type = kernel.function.regions[0][0], kernel.bindings[0].type
    results = kernel.bindings[position:]
    slots = [*results, *(plan.add_argument(block, type) for _ in range(count))]
    for old, new in zip(results, slots[count:], strict=True):
        for user, index in old.uses:
            plan.set_operand(user, index, new)
    types = [each.type for each in block.arguments] + [type] * count
    plan.set_attribute(kernel.function, "function_type", facts.program.function_type(types, []))
    return slots[:count]


def _read_from(facts: Facts, plan: Plan, kernel: Kernel, binding: int, new: Value) -> None:
    old = kernel.subspan(binding)
    assert old
    type = facts.program.type(old.result.type.text.replace("<readwrite:", "<readonly:", 1))
    subspan = plan.create(old.name, [new, *old.operands[1:]], [type], old.attributes, after=old)
    for user, index in kernel.racing_reads(binding):
        load = user.operand(index).home
        copies = plan.clone(load)
        plan.set_operand(copies[load], 0, subspan.result)
        plan.set_operand(user, index, copies[load.result])


def _pass_again(plan: Plan, dispatch: stream.Dispatch, bindings: list[stream.Binding]) -> None:
    dispatch.rebuild(
        plan,
        arguments=[*dispatch.arguments, *(each["resource"] for each in bindings)],
        argument_sizes=[*dispatch.argument_sizes, *(each["size"] for each in bindings)],
        argument_offsets=[*dispatch.argument_offsets, *(each["offset"] for each in bindings)],
        argument_ends=[*dispatch.argument_ends, *(each["end"] for each in bindings)],
        argument_lengths=[*dispatch.argument_lengths, *(each["length"] for each in bindings)],
    )
