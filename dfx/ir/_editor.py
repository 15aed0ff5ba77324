"""Carries out a plan. The bindings check nothing, so every edit that could corrupt memory is refused here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from dfx.ir._bindings import address_in, ir, is_known_dialect
from dfx.ir._document import Document
from dfx.ir._errors import EditError
from dfx.ir._names import Originals
from dfx.ir._nodes import Block, Op, Snapshot, Value
from dfx.ir._plan import Plan
from dfx.ir._types import Type, printed
from dfx.ir._walker import take_snapshot


class Editor:
    def __init__(self, document: Document, snapshot: Snapshot, originals: Originals) -> None:
        self._document, self._snapshot, self._originals = document, snapshot, originals
        self.made: list[Op | Value] = []

    def run(self, plan: Plan) -> None:
        # All are copied before any copy is placed, as one may be nested in another.
        clones = [(op, self._nested(op).clone(ip=False).operation, copies) for op, copies in plan._clones]
        for op, clone, copies in clones:
            self._place_clone(op, clone, copies)
        for edit, *arguments in plan._edits:
            getattr(self, f"_{edit}")(*arguments)
        if any(name.startswith("affine.") for name in self._snapshot.by_name):
            _refuse_index_cycles(edit[-1]._handle for edit in plan._edits if edit[0] in ("set_operand", "replace_uses"))
        self._erase(list(plan._erased_ops), list(plan._erased_arguments))

    def _handle(self, node: Op | Value) -> Any:
        owner = node if isinstance(node, Op) else node.owner
        if (owner.parent if isinstance(owner, Block) else owner)._snapshot is not self._snapshot:
            raise EditError("the plan names an op or value of another program, or from before an edit")
        if node._capsule is None:
            raise EditError("the plan uses an op or value that it has not made yet")
        return node._handle

    def _nested(self, op: Op) -> Any:
        if op.block is None:
            raise EditError("the top module can be neither moved, copied nor erased, and nothing can stand next to it")
        return self._handle(op)

    def _type(self, type: Type) -> Any:
        if type._table is not self._snapshot.types:
            raise EditError(f"the type {type} belongs to another program")
        return type._handle

    def _place_clone(self, op: Op, clone: Any, copies: dict[Any, Any]) -> None:
        _next_to(op._handle, after=True).insert(clone)
        made = take_snapshot(clone, self._snapshot.types, self._document)
        for source, copy in zip(op.walk(), made.ops, strict=True):
            copies[source]._capsule = copy._capsule
            self.made.append(copies[source])
            for old, new in zip(_values(source), _values(copy), strict=True):
                copies[old]._capsule = new._capsule
                self.made.append(copies[old])

    def _retype(self, values: list[Value], type: Type) -> None:
        handle, snapshot, from_capsule = self._type(type), self._snapshot, ir.Value._CAPICreate
        capsule = handle._CAPIPtr.__class__
        for value in values:
            owner = value.owner
            # Refinement retypes every resource, so the usual case does without the calls.
            if owner.__class__ is Op and owner._snapshot is snapshot and value._capsule.__class__ is capsule:
                from_capsule(value._capsule).set_type(handle)
            else:
                self._handle(value).set_type(handle)
            value.type = type

    def _set_attribute(self, op: Op, name: str, attribute: Any) -> None:
        handle = self._handle(op)
        if attribute is None:
            attribute = _default_attribute(handle, name)
        if attribute is not None:
            handle.attributes[name] = attribute
            _check_taken(handle, {name: attribute})
        elif name in handle.attributes:
            del handle.attributes[name]

    def _set_operand(self, op: Op, index: int, value: Value) -> None:
        operands = self._handle(op).operands
        if not 0 <= index < len(operands):
            raise EditError(f"{op.name} has no operand {index}", op.location)
        operands[index] = self._handle(value)

    def _replace_uses(self, old: Value, new: Value) -> None:
        if old is not new:
            self._handle(old).replace_all_uses_with(self._handle(new))

    def _move(self, op: Op, anchor: Op, after: bool) -> None:
        handle, target = self._nested(op), self._nested(anchor)
        if handle == target or (len(handle.regions) and any(handle == outer for outer in _ancestors(target))):
            raise EditError(f"{op.name} cannot move next to or into itself", op.location)
        if len(handle.successors):
            raise EditError(f"{op.name} has successors, so it cannot move", op.location)
        (handle.move_after if after else handle.move_before)(target)

    def _create(self, op: Op, attributes: dict[str, Any], anchor: Op, after: bool, like: Op) -> None:
        target = self._nested(anchor)
        context = self._document.context
        is_known_dialect(op.dialect, context)
        if not context.is_registered_operation(op.name) and not self._document.allows_unregistered_ops:
            raise EditError(f"there is no op called {op.name}")
        handle = ir.Operation.create(
            op.name,
            results=[self._type(result.type) for result in op.results],
            operands=[self._handle(operand) for operand in op.operands],
            attributes=attributes,
            loc=self._handle(like).location,
            ip=_next_to(target, after=after),
        ).operation
        _check_taken(handle, attributes)
        op._capsule = handle._CAPIPtr
        self.made += op, *op.results
        for result in op.results:
            result._capsule = handle.results[result.index]._CAPIPtr

    def _erase(self, ops: list[Op], arguments: list[Value]) -> None:
        doomed = {self._nested(op): op for op in ops}
        outermost = [handle for handle in doomed if not any(outer in doomed for outer in _ancestors(handle))]
        inside = {nested for handle in outermost for nested in _subtree(handle)}
        values = [(doomed[handle].name, value) for handle in outermost for value in _defined(handle)]
        values += [("a block argument", self._handle(argument)) for argument in arguments]
        used = []
        for name, value in values:
            for use in value.uses:
                if (user := use.owner.operation) not in inside:
                    raise EditError(f"{name} cannot be erased, because {user.name} still uses it")
                used.append((user, use.operand_number))
        # What is erased may use itself in any order, cycles too, so first point those uses at a stand-in.
        stand_in = _stand_in(self._document)
        for user, index in used:
            user.operands[index] = stand_in.result
        for argument in sorted(arguments, key=lambda argument: -argument.index):
            ir.BlockArgument(argument._handle).owner.erase_argument(argument.index)
        for handle in inside if self._originals.has_sources else ():
            self._originals.erased_locations.setdefault(address_in(handle._CAPIPtr), handle.location)
        for handle in outermost:  # through a handle of its own, as the snapshot's must still give its address
            ir.Operation._CAPICreate(handle._CAPIPtr).erase()
        stand_in.erase()


def _next_to(handle: Any, *, after: bool) -> Any:
    if after and handle.has_trait(ir.IsTerminatorTrait):
        raise EditError(f"nothing can come after {handle.name}, which ends its block")
    return ir.InsertionPoint.after(handle) if after else ir.InsertionPoint(handle)


def _refuse_index_cycles(rewired: Iterable[Any]) -> None:
    """The verifiers of affine ops follow an index to its origin before dominance is checked, and would never stop."""
    from graphlib import CycleError, TopologicalSorter

    origins: dict[Any, list[Any]] = {}
    pending = list(rewired)
    while pending:
        if (value := pending.pop()) not in origins:
            is_followed = isinstance(value.type, ir.IndexType | ir.ShapedType) and not isinstance(value.owner, ir.Block)
            origins[value] = list(value.owner.operands) if is_followed else []
            pending += origins[value]
    try:
        TopologicalSorter(origins).prepare()
    except CycleError:
        raise EditError("a value would be computed from itself") from None


def _check_taken(handle: Any, attributes: dict[str, Any]) -> None:
    """An op drops an attribute of its own that is of the wrong kind. That may verify, and then crash the printer."""
    for name, attribute in attributes.items():
        if (taken := handle.attributes.get(name)) is None or taken != attribute:
            raise EditError(f"{handle.name} cannot have {printed(attribute)} as its {name}")


def _default_attribute(handle: Any, name: str) -> Any:
    """What a new op has under `name`. An op's code counts on such an attribute, so it is reset and not removed."""
    blank = ir.Operation.create(handle.name, loc=handle.location, ip=False).operation
    default = blank.attributes.get(name)
    blank.erase()
    return default


def _stand_in(document: Document) -> Any:
    with document.context, ir.Location.unknown():
        return ir.Operation.create("builtin.unrealized_conversion_cast", [ir.NoneType.get()], ip=False).operation


def _values(op: Op) -> Iterator[Value]:
    yield from op.results
    for region in op.regions:
        for block in region:
            yield from block.arguments


def _ancestors(handle: Any) -> Iterator[Any]:
    while (handle := handle.parent) is not None:
        yield handle


def _subtree(handle: Any) -> list[Any]:
    found = [handle]
    for op in found:
        if len(op.regions):
            found.extend(nested.operation for region in op.regions for block in region for nested in block)
    return found


def _defined(handle: Any) -> Iterator[Any]:
    for op in _subtree(handle):
        yield from op.results
        if len(op.regions):
            yield from (argument for region in op.regions for block in region for argument in block.arguments)
