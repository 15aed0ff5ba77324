"""Let a dispatch that reads one part of a tensor and updates another read through a binding of its own.

Where ops still mean what tensors do, both bindings hold the old value, so this is always legal. It makes the read plain
to `place_copies`, which then keeps the two apart.
"""

from __future__ import annotations

from collections import defaultdict

from analyses._commands import Kernel, kernel_of, racing_reads
from dfx import Facts, Plan, rewrite
from dfx.ir import Op, Value


@rewrite(repeat=False, needs="place-copies")
def separate_reads(facts: Facts) -> Plan:
    """Give a kernel a second binding for reads that its own writes may overtake."""
    facts = facts.with_executables()
    plan = Plan(facts.program)
    dispatches: dict[Op, list[Op]] = defaultdict(list)
    for op in facts.explorer.ops("stream.async.dispatch"):
        if kernel := kernel_of(facts, op):
            dispatches[kernel.function].append(op)
    for ops in dispatches.values():
        kernel = kernel_of(facts, ops[0])
        assert kernel
        if racing := [binding for binding in range(len(ops[0].segment(2))) if racing_reads(kernel, binding)]:
            added = _add_bindings(facts, plan, kernel, len(ops[0].segment(2)), len(racing))
            for binding, new in zip(racing, added, strict=True):
                _read_from(facts, plan, kernel, binding, new)
            for op in ops:
                _pass_again(plan, op, racing)
                plan.did(op, "may overwrite what it has yet to read, so it now reads through a binding of its own")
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
    for user, index in racing_reads(kernel, binding):
        load = user.operand(index).home
        copies = plan.clone(load)
        plan.set_operand(copies[load], 0, subspan.result)
        plan.set_operand(user, index, copies[load.result])


def _pass_again(plan: Plan, op: Op, bindings: list[int]) -> None:
    """After the workload and the operands come the size, offset, end and length of each resource."""
    groups = [[op.operand(index) for index in op.segment(number)] for number in range(7)]
    resources = [each for each in groups[1] if each.type.text.startswith("!stream.resource")]
    for group, given in zip(groups[1:6], [resources, *groups[2:6]], strict=True):
        group += [given[binding] for binding in bindings]
    plan.rebuild(op, operands=groups)
