"""Copy the few bytes that are still to be read before a write in place, and not the whole buffer.

`x[3:11] = x[4:12]` reads what it overwrites, and the second half of a swap reads what the first has overwritten.
`place_copies` would copy all of `x` for either, and `hoist_reads` cannot move an op that itself writes.

While the IR has value semantics, an op gives the same result from a copy of the part that it reads, and that copy may
be made at any place of the block where its operands are known. So the edit is always legal. It is made only if no
reader of the old contents is left after the write, and all that is set aside is no larger than the buffer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from analyses.commands import typical_size
from analyses.formulas import Formula
from analyses.kernels import LOAD, STORE
from analyses.partial_reads import KernelSlice, Part, part_read
from analyses.sizes import size_of
from analyses.storage import ByteAccess, Handles, Overwrite, overwrites
from analyses.tensors import DYNAMIC
from dfx import Facts, Plan, rewrite
from dfx.dialects import Runs, stream
from dfx.ir import Op, Symbol, Value
from rewrites._motion import makers_from, passes_an_assertion
from rewrites._obstacle import Obstacle
from rewrites._stream.copier import copy_range
from rewrites._stream.hoist_reads import bytes_made, can_move, late_reads
from rewrites._stream.kernel_copies import KernelCopier
from rewrites._stream.regions import Arithmetic


class _Rescue(NamedTuple):
    """What goes ahead of one write, each with the op to put it before."""

    parts: list[tuple[Part, Op]]
    moves: dict[Op, Op]


@rewrite(needs="place-copies")
def set_aside_reads(facts: Facts, *, new_kernels: bool = True) -> Plan:
    """Copy just the parts of a buffer that are read during or after a write in place."""
    facts = facts.with_executables()
    plan, edited = Plan(facts.program), set[Op]()
    kernels = _Kernels(facts, plan)
    for overwrite in overwrites(facts):
        rescue = _rescue(facts, overwrite, new_kernels=new_kernels)
        if isinstance(rescue, Obstacle):
            plan.declined(overwrite.op, f"needs a copy of its whole buffer, as {rescue.reason}", rescue.at)
        elif rescue and edited.isdisjoint(ops := {*rescue.moves, *(part.binding.op for part, _ in rescue.parts)}):
            edited |= ops  # another write that concerns them waits for the next round
            _apply(facts, plan, kernels, overwrite, rescue)
    return plan


def _rescue(facts: Facts, overwrite: Overwrite, *, new_kernels: bool) -> _Rescue | Obstacle | None:
    """None if no reader has a part to set aside, or if something else needs the whole buffer."""
    holders = [each for each in overwrite.holders if not _is_outside_loop(facts, each, overwrite.write)]
    if (later := late_reads(facts, overwrite.op, holders)) is None:
        return None
    parts, moves, seen = list[tuple[Part, Op]](), dict[Op, Op](), set[tuple[Op, int]]()
    for use, place in [*((use, overwrite.op) for use in overwrite.reads), *later]:
        if (use.op, use.operand) in seen:
            continue
        seen.add((use.op, use.operand))
        part = part_read(facts, use.op, use.operand)
        if part and (new_kernels or not part.slices) and not _is_better_moved(facts, part, place):
            parts.append((part, place))
            moves |= dict.fromkeys(makers_from(place, _operands_of_copy(part)), place)
        else:
            moves |= dict.fromkeys([use.op, *makers_from(place, use.op.operands)], place)
    if not parts:
        return None
    if stuck := next((op for op, place in moves.items() if not can_move(facts, op, place)), None):
        return Obstacle("not every read can go ahead of it", stuck)
    if late := next((part.binding.op for part, at in parts if passes_an_assertion(facts, part.binding.op, at)), None):
        return Obstacle("a read would have to go ahead of an assertion", late)
    added = sum((part.size for part, _ in parts), bytes_made(facts, moves))
    if typical_size(added) > typical_size(size_of(facts, overwrite.write.value)):
        return Obstacle("the parts that are read are no smaller")
    return _Rescue(parts, moves)


def _is_outside_loop(facts: Facts, holder: object, write: ByteAccess) -> bool:
    """Whether the write is to a value that a loop carries, so that one copy on the way in satisfies `holder`."""
    carried = facts.shared(Handles).first_version(write.value)
    if carried.defining_op or facts.explorer.runs(loop := carried.home) is not Runs.LOOP:
        return False
    return not (isinstance(holder, Value) and (holder.block.parent is loop or loop.contains(holder.block.parent)))


def _is_better_moved(facts: Facts, part: Part, place: Op) -> bool:
    """Whether the reader itself can go ahead, and gives no more than it reads."""
    ops = [part.binding.op, *makers_from(place, part.binding.op.operands)]
    return all(can_move(facts, op, place) for op in ops) and part.size.is_at_least(bytes_made(facts, ops[:1]))


def _operands_of_copy(part: Part) -> list[Value]:
    bindings = [part.binding, *(binding for each in part.slices for binding in each.bindings)]
    operands = [binding[name] for binding in bindings for name in binding.operands]
    if part.slices:
        dispatch = stream.Dispatch(part.binding.op)
        operands += [*dispatch.workload, *(each for each in dispatch.arguments if not stream.is_resource(each))]
    return operands


def _apply(facts: Facts, plan: Plan, kernels: _Kernels, overwrite: Overwrite, rescue: _Rescue) -> None:
    for op in sorted(rescue.moves, key=lambda op: op.index):
        plan.move(op, before=rescue.moves[op])
    slices: dict[Op, list[KernelSlice]] = defaultdict(list)
    for part, place in rescue.parts:
        reader, arithmetic = part.binding.op, Arithmetic(facts, plan, place)
        zero = arithmetic.value(Formula(0))
        if part.slices:
            size = arithmetic.value(part.size)
            copy = _copy_slices(plan, kernels, part, arithmetic, place)
            slices[reader] += part.slices
        else:
            size = part.binding["length"]
            copy = copy_range(plan, part.binding, size, place)
        part.binding.set(plan, resource=copy, size=size, offset=zero, end=size, length=size)
        amount = f"the {part.size.number:,} bytes" if part.size.number is not None else "the part"
        plan.did(reader, f"has {amount} that it reads set aside, before the buffer is written in place", overwrite.op)
    for reader, own in slices.items():
        plan.set_attribute(reader, "entry_points", [kernels.reading(own)])


def _copy_slices(plan: Plan, kernels: _Kernels, part: Part, arithmetic: Arithmetic, place: Op) -> Value:
    """One dispatch for each slice. Several are then put side by side, which `coalesce_copies` makes free."""
    binding, dispatch = part.binding, stream.Dispatch(part.binding.op)

    def create(name: str, operands: Sequence[Value | list[Value]], **attributes: object) -> Value:
        types, attributes["affinity"] = [binding["resource"].type], dispatch.affinity
        return plan.create(name, operands, types, attributes, before=place, like=dispatch.op).result

    def copy(each: KernelSlice) -> Value:
        kept = {own.operands["resource"] for own in each.bindings}
        listed = zip(dispatch.indices("arguments"), dispatch.arguments, strict=True)
        arguments = [value for index, value in listed if index in kept or not stream.is_resource(value)]
        ranges = [[own[name] for own in each.bindings] for name in ("size", "offset", "end", "length")]
        operands = [list(dispatch.workload), arguments, *ranges, [arithmetic.value(each.size)]]
        return create(dispatch.name, operands, entry_points=[kernels.copying(each)])

    if len(part.slices) == 1:
        return copy(part.slices[0])
    size = arithmetic.value(part.size)
    together = create(stream.AsyncAlloca.name, [size])
    for each in part.slices:
        start, end, length = map(arithmetic.value, (Formula(each.offset), each.size + each.offset, each.size))
        together = create(stream.Update.name, [together, size, start, end, copy(each), length])
    return together


class _Kernels:
    """The two halves of a kernel that loads a slice: one copies the slice, and one reads the copy."""

    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._program, self._plan, self._copier = facts.program, plan, KernelCopier(facts, plan)
        self._copying: dict[Op, Symbol] = {}
        self._reading: dict[frozenset[Op], Symbol] = {}

    def copying(self, slice: KernelSlice) -> Symbol:
        """It takes the kernel's scalars and the bindings that the load needs, and has a new one for its result."""
        plan, kernel, load = self._plan, slice.kernel, slice.load
        if load not in self._copying:
            self._copying[load], copies = self._copier.copy(kernel, "_set_aside")
            body, source = kernel.function.regions[0][0], _binding_of(load)
            *ops, end = body.ops
            result = plan.add_argument(copies[body], source.type)
            operands, attributes = self._whole(result, 0, "writeonly", copies[load], load, before=copies[end])
            plan.create(STORE, [copies[load.result], *operands], [], attributes, before=copies[end])
            kept = {each.number for each in slice.bindings}
            unused = [each for number, each in enumerate(kernel.bindings) if number not in kept]
            for each in (*(op for op in ops if op not in slice.needs), *unused):
                plan.erase(copies[each])
            types = [each.type for each in (*body.arguments, source) if each not in unused]
            plan.set_attribute(copies[kernel.function], "function_type", self._program.function_type(types, []))
        return self._copying[load]

    def reading(self, slices: Sequence[KernelSlice]) -> Symbol:
        """The kernel with just the slices in each of those bindings."""
        plan, loads = self._plan, frozenset(each.load for each in slices)
        if loads not in self._reading:
            self._reading[loads], copies = self._copier.copy(slices[0].kernel, "_from_part")
            for each in slices:
                old, binding = copies[each.load], copies[_binding_of(each.load)]
                operands, attributes = self._whole(binding, each.offset, "readonly", old, each.load, before=old)
                new = plan.create(LOAD, operands, [old.result.type], attributes, before=old)
                plan.replace_uses(old.result, new.result)
                plan.erase(old)
            for subspan in dict.fromkeys(each.load.operand(0).home for each in slices):
                plan.erase(copies[subspan])
        return self._reading[loads]

    def _whole(
        self, binding: Value, offset: int, access: str, copy: Op, load: Op, *, before: Op
    ) -> tuple[list[list[Value]], dict[str, list[int]]]:
        """The operands and attributes for accessing a whole tensor like that of `load`, at `offset` in `binding`."""
        plan, program, tensor = self._plan, self._program, load.result.type
        extents, shape = list(map(copy.operand, load.segment(3))), tensor.shape or ()
        type = program.type(f"!iree_tensor_ext.dispatch.tensor<{access}:{tensor.text}>")
        start = plan.constant(offset, program.type("index"), before=before)
        subspan = plan.create(load.operand(0).home.name, [binding, start, *extents], [type], before=before)
        sizes = [DYNAMIC if size is None else size for size in shape]
        attributes = {"static_offsets": [0] * len(shape), "static_sizes": sizes, "static_strides": [1] * len(shape)}
        return [[subspan.result], extents, [], extents, []], attributes


def _binding_of(load: Op) -> Value:
    return load.operand(0).home.operand(0)
