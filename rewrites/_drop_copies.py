"""Take all copies within a device out of a program whose ops still mean what tensors do.

There a tied op gives a new value and leaves its operand as it was, so a copy means nothing and may always go. The
result is not fit to run until `place_copies` has put back those that writes in place need.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from typing import Any

from analyses._commands import binding_of, needed_alignment
from analyses.alignment import Alignment
from analyses.storage import WRITE_BACK, Handles, Origins, device_of
from dfx import Facts, InputError, Location, Plan, rewrite
from dfx.dialects import FlowKind, Role, Runs
from dfx.ir import Op, Value

IMPORT, CLONE, TRANSFER = "stream.tensor.import", "stream.async.clone", "stream.async.transfer"
REQUIRED = "dfx.required"
"""The attribute of a copy that code out of sight writes to, and that must therefore stay."""


@rewrite(repeat=False, needs="place-copies")
def drop_copies(facts: Facts, *, donate: str = "") -> Plan:
    """Remove every clone and transfer within a device, and read slices where they lie."""
    if facts.explorer.ops("stream.async.execute", "stream.cmd.execute"):
        raise InputError("this program is scheduled already, so its copies cannot go", Location(facts.program.name))
    facts = facts.with_executables()
    plan = Plan(facts.program)
    for op in facts.shared(Handles).writes:
        if any(_is_donated_storage(write.value) for write in facts.shared(Handles).writes[op]):
            plan.set_attribute(op, WRITE_BACK, True)
    _donate(facts, plan, donate)
    _fold_slices(facts, plan)
    _unshare_splats(facts, plan)
    devices = {str(each) for op in facts.explorer.ops() for each in _affinities(op)}
    sources: dict[Value, Value] = {}
    for op in facts.explorer.ops(CLONE, TRANSFER):
        source, result = op.operand(0), op.result
        if op.attribute(REQUIRED) or any("staging" in value.type.text for value in (source, result)):
            continue
        here = op.attribute("affinity" if op.name == CLONE else "target_affinity")
        there = op.attribute("source_affinity") or (device_of(facts, source) if len(devices) > 1 else here)
        if len(devices) > 1 and here != there:
            if op.attribute("source_affinity") is None:
                plan.declined(op, "stays, as its source may be on another device")
            continue
        if source.type is not result.type:
            source = plan.create("stream.async.cast", op.operands, [result.type], {"affinity": here}, before=op).result
        if (source := sources.get(source, source)) is result:  # in unreachable code
            continue
        sources[result] = source
        plan.did(op, "is dropped")
    for result, source in sources.items():
        while source in sources:  # the text may list a copy before the one that it copies
            source = sources[source]
        plan.replace_uses(result, source)
        plan.erase(result.home)
    return plan


def _affinities(op: Op) -> list[Any]:
    names = ("source_affinity", "target_affinity") if op.name == TRANSFER else ("affinity",)
    return [each for name in names if op.dialect == "stream" and (each := op.attribute(name))]


def _is_donated_storage(value: Value) -> bool:
    """IREE's conversion casts an import that is used as a tensor. Only a write-back takes one as it is."""
    while value.home.name == "stream.timepoint.await":
        value = value.home.operand(value.index)
    return value.home.name == IMPORT and bool(value.home.attribute("consume"))


def _donate(facts: Facts, plan: Plan, listed: str) -> None:
    """`listed` is such as `0+2` or `@step:1`."""
    explorer, imports = facts.explorer, defaultdict(list)
    for op in explorer.ops(IMPORT):
        for origin in facts[Origins, op.operand(0)]:
            if isinstance(origin, Value) and origin.defining_op is None and explorer.role(origin.home) is Role.FUNCTION:
                imports[str(origin.home.symbol).removesuffix("$async"), str(origin.index)].append(op)
    # IREE may merge the imports of one argument, and keep any of them. So each must say that it is donated.
    donated = [op for ops in imports.values() if any(op.attribute("consume") for op in ops) for op in ops]
    for entry in filter(None, listed.split("+")):
        function, _, index = entry.removeprefix("@").rpartition(":")
        ops = [op for key, found in imports.items() if key[1] == index and function in ("", key[0]) for op in found]
        if not ops:
            raise InputError(
                f"cannot donate {entry}: no public function reads such a tensor", Location(facts.program.name)
            )
        donated += ops
    for op in donated:
        if not op.attribute("consume"):
            plan.set_attribute(op, "consume", facts.program.attribute("unit"))


def _unshare_splats(facts: Facts, plan: Plan) -> None:
    """Give each loop that starts from a splat one of its own, so that none is kept alive for a later loop."""
    for splat in facts.explorer.ops("stream.async.splat"):
        starts = [use for use in splat.result.uses if facts.explorer.runs(use[0]) is Runs.LOOP]
        if len(splat.result.uses) > 1 and starts:
            for loop, index in starts:
                own = plan.create(
                    splat.name, splat.operands, [splat.result.type], splat.attributes, before=loop, like=splat
                )
                plan.set_operand(loop, index, own.result)


def _fold_slices(facts: Facts, plan: Plan) -> None:
    """Readers take the range from the source, unless that may be overwritten first, and need a larger copy."""
    written: dict[object, list[int]] = defaultdict(list)
    for op, writes in sorted(facts.shared(Handles).writes.items(), key=lambda item: item[0].index):
        for origin in (origin for write in writes for origin in facts[Origins, write.value]):
            written[origin].append(op.index)
    for op in facts.explorer.ops("stream.async.slice"):
        places = [_read_operands(facts, user, index) for user, index in op.result.uses]
        if not places or None in places:
            continue
        end = max(_outermost_in(op, user).walk()[-1].index for user, _ in op.result.uses)
        indices = (written[origin] for origin in facts[Origins, op.operand(0)])
        if any(bisect_left(each, op.index) < bisect_left(each, end + 1) for each in indices):
            continue
        source, size, offset = op.operands[:3]
        if facts[Alignment, offset] < (needed := max(needed_alignment(facts, *use) for use in op.result.uses)):
            plan.declined(op, f"stays a copy, as its offset may be no multiple of {needed} bytes")
            continue
        for (user, index), place in zip(op.result.uses, places, strict=True):
            assert place
            plan.set_operand(user, index, source)
            plan.set_operand(user, place[0], size)
            for bound in place[1:]:
                shifted = plan.create("arith.addi", [offset, user.operand(bound)], [offset.type], before=user)
                plan.set_operand(user, bound, shifted.result)
        plan.erase(op)
        plan.did(op, "is read where it lies")


def _read_operands(facts: Facts, op: Op, index: int) -> tuple[int, int, int] | None:
    """Where an op that only reads a range of its operand `index` has that operand's size, offset and end."""
    if op.name == "stream.async.copy" and index == 4:
        return 5, 6, 7
    flows = facts.explorer.flows_from(op.operand(index))
    if op.name != "stream.async.dispatch" or any(flow.kind is FlowKind.TIE and flow.op is op for flow in flows):
        return None
    number = binding_of(op, index)
    return op.segment(2)[number], op.segment(3)[number], op.segment(4)[number]


def _outermost_in(first: Op, user: Op) -> Op:
    """`user`, or the op around it that stands in the block of `first`; the function if it is in another block."""
    return next((op for op in (user, *user.ancestors) if op.block is first.block), first.function or user)
