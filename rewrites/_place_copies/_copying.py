"""Making a copy, in flat `stream.async` code or among execution regions, and removing those that are left over."""

from __future__ import annotations

from math import prod

from analyses.storage import Handles, Origins, device_of, size_of
from dfx import Facts, Plan
from dfx.ir import Op, Type, Value

CAST, CLONE, TRANSFER = "stream.async.cast", "stream.async.clone", "stream.async.transfer"
EXECUTE, EXPORT, IMPORT = "stream.async.execute", "stream.tensor.export", "stream.tensor.import"
UNKNOWN = "!stream.resource<*>"
_CHEAPER_TO_MAKE = ("stream.async.alloca", "stream.async.splat")


class Copier:
    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._facts, self.plan = facts, plan
        self.copied: set[tuple[Op, int]] = set()
        """The operands that this plan gives a copy."""
        self._is_scheduled = bool(facts.explorer.ops(EXECUTE))

    def copy_operand(self, op: Op, index: int, *, keeps_lifetimes_apart: bool = False) -> bool:
        """False if it has one already."""
        if (op, index) in self.copied:
            return False
        self.copied.add((op, index))
        self.plan.set_operand(op, index, self.copy(op.operand(index), op, as_transfer=keeps_lifetimes_apart))
        return True

    def copy(self, value: Value, before: Op, *, type: Type | None = None, as_transfer: bool = False) -> Value:
        """A buffer with the contents of `value`. Usage passes through a clone, but not always through a transfer."""
        facts, plan, type = self._facts, self.plan, type or value.type
        size = size_of(facts.explorer, value, before)
        while value.home.name == CAST:  # refinement could make a second copy of the cast
            value = value.home.operand(0)
        if size is None:
            size = plan.create("stream.resource.size", [value], [facts.program.type("index")], before=before).result
        in_region = before.parent is not None and before.parent.name == EXECUTE
        device = None if in_region else device_of(facts, value)
        if self._is_scheduled and not in_region:
            return self._copy_in_region(value, size, type, device, before)
        maker = facts.shared(Handles).root(value).home
        is_cheap = maker.name in _CHEAPER_TO_MAKE and maker.function is before.function and "staging" not in type.text
        if is_cheap and all(facts.explorer.dominance.is_available(each, before) for each in maker.operands):
            attributes = {**maker.attributes, "affinity": device}
            return plan.create(maker.name, maker.operands, [type], attributes, before=before, like=maker).result
        if as_transfer or "staging" in type.text:
            devices = dict.fromkeys(("source_affinity", "target_affinity"), device)
            return plan.create(TRANSFER, [value, size, size], [type], devices, before=before).result
        return plan.create(CLONE, [value, size, size], [type], {"affinity": device}, before=before).result

    def copy_export(self, export: Op, before: Op) -> Value:
        """A buffer view with the contents of the one that `export` makes."""
        operands = [self.copy(export.operand(0), before, as_transfer=not self._is_scheduled), *export.operands[1:]]
        return self.plan.create(EXPORT, operands, [export.result.type], export.attributes, before=before).result

    def copy_view(self, view: Value, type: Type, before: Op) -> Value:
        """A buffer view with the contents of `view`, which holds a tensor of that type."""
        plan, program, index = self.plan, self._facts.program, self._facts.program.type("index")
        axes = [program.attribute(f"{axis} : index") for axis, size in enumerate(type.shape or ()) if size is None]
        extents = [
            plan.create("hal.buffer_view.dim", [view], [index], {"index": axis}, before=before).result for axis in axes
        ]
        if type.element and type.element.byte_size and (type.element.bit_width or 8) % 8 == 0:
            static = prod(size for size in type.shape or () if size is not None)
            size = plan.constant(static * type.element.byte_size, index, before=before)
            for extent in extents:
                size = plan.create("arith.muli", [size, extent], [index], before=before).result
        else:  # IREE packs or widens such elements
            buffer = plan.create("hal.buffer_view.buffer", [view], [program.type("!hal.buffer")], before=before)
            size = plan.create("hal.buffer.length", buffer.results, [index], before=before).result
        external, device = program.type("!stream.resource<external>"), device_of(self._facts, view)
        attributes = {"result_encoding": type, "affinity": device}
        whole = plan.create(IMPORT, [view, *extents, size], [external], attributes, before=before).result
        if self._is_scheduled:
            copy = self._copy_in_region(whole, size, external, device, before)
        else:
            copy = plan.create(CLONE, [whole, size, size], [external], {"affinity": device}, before=before).result
        attributes = {"source_encoding": type, "affinity": device}
        return plan.create(EXPORT, [copy, *extents, size], [view.type], attributes, before=before).result

    def _copy_in_region(self, value: Value, size: Value, type: Type, device: object, before: Op) -> Value:
        plan, timepoint = self.plan, self._facts.program.type("!stream.timepoint")
        operands: list[list[Value]] = [[value], [size], [size], []]
        region = plan.create(EXECUTE, operands, [type, timepoint], {"affinity": device}, before=before, regions=1)
        body = plan.add_block(region, [value.type])
        name = TRANSFER if "staging" in type.text else CLONE
        copy = plan.create(name, [body.arguments[0], size, size], [type], into=body)
        plan.create("stream.yield", [copy.result, size], into=body)
        waited = [[region.result], [size], [region.results[1]]]
        return plan.create("stream.timepoint.await", waited, [type], before=before).result


def tidy(facts: Facts, plan: Plan) -> None:
    """Erase the copies that nothing uses. Once lifetimes are known, make transfers within a device clones; and once the
    order is final, drop the ties that no longer hold and the write-backs that have nothing to move.
    """
    explorer = facts.explorer
    unused: set[Op] = set()
    for op in reversed(explorer.ops(CAST, CLONE, TRANSFER, *_CHEAPER_TO_MAKE)):
        if all(user in unused for user, _ in op.result.uses):
            unused.add(op)
            plan.erase(op)
    if regions := explorer.ops(EXECUTE):
        for op in regions:
            _untie_copies(facts, plan, op)
        for op in sorted(facts.shared(Handles).self_copies, key=lambda op: -op.index):
            plan.replace_uses(op.result, op.operand(4))
            plan.erase(op)
            plan.did(op, "is dropped, as the value already lies in the argument")
    elif not any(value.type.text == UNKNOWN for value in facts.program.values()):
        clones = {
            op: plan.create(
                CLONE, op.operands, [op.result.type], {"affinity": op.attribute("source_affinity")}, before=op
            )
            for op in explorer.ops(TRANSFER)
            if op not in unused and _is_local(op)
        }
        for op, clone in clones.items():  # only now, as one may be the source of another
            plan.replace_uses(op.result, clone.result)
            plan.erase(op)


def _untie_copies(facts: Facts, plan: Plan, region: Op) -> None:
    """A result that is now computed in a copy must lose its tie, or IREE would make that copy in the original."""

    def is_new(value: Value) -> bool:
        return all(isinstance(origin, Value) and region.contains(origin.home) for origin in facts[Origins, value])

    ties = list(region.attribute("tied_operands", ()))
    yielded = region.regions[0][0].ops[-1].operands
    kept = [-1 if tie < 0 or is_new(value) else tie for tie, value in zip(ties, yielded, strict=False)]
    if kept != ties:
        listed = ", ".join(f"{tie} : index" for tie in kept)
        plan.set_attribute(region, "tied_operands", facts.program.attribute(f"[{listed}]"))


def _is_local(transfer: Op) -> bool:
    is_staged = any("staging" in each.type.text for each in (transfer.operand(0), transfer.result))
    return not is_staged and transfer.attribute("source_affinity") == transfer.attribute("target_affinity")
