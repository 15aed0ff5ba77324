"""Making a copy, in flat `stream.async` code or among execution regions."""

from __future__ import annotations

from math import prod

from analyses.sizes import size_operand
from analyses.storage import Handles, device_of
from dfx import Facts, Plan
from dfx.dialects import stream
from dfx.ir import Block, Op, Type, Value
from rewrites._stream.regions import Arithmetic

_LENGTH = "hal.buffer.length"
CHEAPER_TO_MAKE = (stream.AsyncAlloca.name, stream.Splat.name)
"""The ops that are run again, where another's result would be copied."""


class Copier:
    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._facts, self.plan = facts, plan
        self.copied: set[tuple[Op, int]] = set()
        """The operands that this plan gives a copy."""
        self._is_scheduled = bool(facts.explorer.ops(stream.AsyncExecute.name))

    def copy_operand(self, op: Op, index: int, *, keeps_lifetimes_apart: bool = False) -> bool:
        """Give an operand a copy. Returns False if it has one already."""
        if (op, index) in self.copied:
            return False
        self.copied.add((op, index))
        self.plan.set_operand(op, index, self.copy(op.operand(index), op, as_transfer=keeps_lifetimes_apart))
        return True

    def copy(self, value: Value, before: Op, *, type: Type | None = None, as_transfer: bool = False) -> Value:
        """A buffer with the contents of `value`. Usage passes through a clone, but not always through a transfer."""
        facts, plan, type = self._facts, self.plan, type or value.type
        size, in_region, is_staging = (
            size_before(facts, plan, value, before),
            is_in_region(before),
            "staging" in type.text,
        )
        # Refinement could make a second copy of a cast, and IREE cannot schedule work on the result of a barrier.
        while earlier := stream.Cast.match(value.defining_op) or stream.TimepointBarrier.match(value.defining_op):
            value = earlier.resource
        device = None if in_region else device_of(facts, value)
        maker = facts.shared(Handles).root(value).home
        value = self._when_ready(value, size, before) if value.home.name == stream.Import.name else value
        if self._is_scheduled and not in_region:
            return self._copy_in_region(value, size, type, device, before)
        is_cheap = maker.name in CHEAPER_TO_MAKE and maker.function is before.function and not is_staging
        if is_cheap and all(facts.explorer.dominance.is_available(each, before) for each in maker.operands):
            attributes = {**maker.attributes, "affinity": device}
            return plan.create(maker.name, maker.operands, [type], attributes, before=before, like=maker).result
        if as_transfer or is_staging:
            devices = dict.fromkeys(("source_affinity", "target_affinity"), device)
            return plan.create(stream.Transfer.name, [value, size, size], [type], devices, before=before).result
        return plan.create(stream.Clone.name, [value, size, size], [type], {"affinity": device}, before=before).result

    def copy_export(self, export: stream.Export, before: Op) -> Value:
        """A buffer view with the contents of the one that `export` makes."""
        copy = self.copy(export.resource, before, as_transfer=not self._is_scheduled)
        operands = [copy, *export.dims, export.resource_size]
        return self.plan.create(export.name, operands, [export.result.type], export.op.attributes, before=before).result

    def copy_view(self, view: Value, type: Type, before: Op) -> Value:
        """A buffer view with the contents of `view`, which holds a tensor of that type."""
        plan, program, index = self.plan, self._facts.program, self._facts.program.type("index")
        axes = [program.attribute(f"{axis} : index") for axis, size in enumerate(type.shape or ()) if size is None]
        extents = [
            plan.create(stream.Dim.name, [view], [index], {"index": axis}, before=before).result for axis in axes
        ]
        if type.element and type.element.byte_size and (type.element.bit_width or 8) % 8 == 0:
            static = prod(size for size in type.shape or () if size is not None)
            size = plan.constant(static * type.element.byte_size, index, before=before)
            for extent in extents:
                size = Arithmetic(self._facts, plan, before).multiply(size, extent)
        else:  # IREE packs or widens such elements
            buffer = plan.create(stream.BufferOfView.name, [view], [program.type("!hal.buffer")], before=before)
            size = plan.create(_LENGTH, buffer.results, [index], before=before).result
        external, device = program.type("!stream.resource<external>"), device_of(self._facts, view)
        attributes = {"result_encoding": type, "affinity": device}
        whole = plan.create(stream.Import.name, [view, *extents, size], [external], attributes, before=before).result
        whole = self._when_ready(whole, size, before)
        if self._is_scheduled:
            copy = self._copy_in_region(whole, size, external, device, before)
        else:
            copy = plan.create(
                stream.Clone.name, [whole, size, size], [external], {"affinity": device}, before=before
            ).result
        attributes = {"source_encoding": type, "affinity": device}
        return plan.create(stream.Export.name, [copy, *extents, size], [view.type], attributes, before=before).result

    def _when_ready(self, imported: Value, size: Value, before: Op) -> Value:
        """An argument, after the fences that an asynchronous function must wait for before it reads any."""
        for op in self._facts.explorer.ops(stream.TimepointImport.name):
            is_given = all(fence.home is before.function for fence in op.operands)
            if is_given and self._facts.explorer.dominance.is_available(op.result, before):
                operands = [[imported], [size], [op.result]]
                imported = self.plan.create(stream.Await.name, operands, [imported.type], before=before).result
        return imported

    def _copy_in_region(self, value: Value, size: Value, type: Type, device: object, before: Op) -> Value:
        body, result = add_region(self._facts, self.plan, [value], type, size, device, before)
        name = stream.Transfer.name if "staging" in type.text else stream.Clone.name
        copy = self.plan.create(name, [body.arguments[0], size, size], [type], into=body)
        self.plan.create(stream.Yield.name, [copy.result, size], into=body)
        return result


def add_region(
    facts: Facts, plan: Plan, captures: list[Value], type: Type, size: Value, device: object, before: Op
) -> tuple[Block, Value]:
    """The empty body of a new execution region, and its one result when ready. All its resources have `size`."""
    types = [type, facts.program.type(stream.TIMEPOINT)]
    operands: list[list[Value]] = [captures, [size] * len(captures), [size], []]
    region = plan.create(stream.AsyncExecute.name, operands, types, {"affinity": device}, before=before, regions=1)
    body = plan.add_block(region, [each.type for each in captures])
    waited = [[region.result], [size], [region.results[1]]]
    return body, plan.create(stream.Await.name, waited, [type], before=before).result


def copy_range(plan: Plan, binding: stream.Binding, length: Value, before: Op) -> Value:
    """A new buffer with the range of a binding. Unlike a slice, IREE does not fold it into a copy that reads it."""
    reader, source = binding.op, binding["resource"]
    device, zero = {"affinity": reader.attribute("affinity")}, plan.constant(0, length.type, before=before)
    new = plan.create(stream.AsyncAlloca.name, [length], [source.type], device, before=before, like=reader).result
    operands = [new, length, zero, length, source, binding["size"], binding["offset"], binding["end"], length]
    return plan.create(stream.Copy.name, operands, [source.type], device, before=before, like=reader).result


def size_before(facts: Facts, plan: Plan, resource: Value, op: Op) -> Value:
    """The size of a resource, for a new op just before `op`."""
    index = facts.program.type("index")
    return size_operand(facts, resource, op) or plan.create(stream.Size.name, [resource], [index], before=op).result


def is_in_region(op: Op) -> bool:
    return op.parent is not None and op.parent.name == stream.AsyncExecute.name
