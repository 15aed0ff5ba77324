"""Carries out a plan. The bindings check nothing, so every edit that could corrupt memory is refused here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from dfx._errors import EditError, Location
from dfx.ir import _enzyme as enzyme
from dfx.ir._attributes import as_dense_arrays, type_handle
from dfx.ir._bindings import address_in, all_ops, ir, is_known_dialect, listed
from dfx.ir._document import Document
from dfx.ir._guards.disguise import disguised, real_name
from dfx.ir._names import Originals
from dfx.ir._nodes import Block, Op, Snapshot, Value
from dfx.ir._plan import Insertion, Parts, Plan
from dfx.ir._types import Type, printed
from dfx.ir._walker import take_snapshot

_SEGMENT_SIZES = "operandSegmentSizes"


class Editor:
    def __init__(self, document: Document, snapshot: Snapshot, originals: Originals) -> None:
        self._document, self._snapshot, self._originals = document, snapshot, originals
        self.made: dict[int, Op | Value | None] = {}
        """By the address of each new op and value, the one whose name and location it takes."""
        self.changed_structure = False
        """Whether regions, blocks or branches changed. MLIR's verifiers trust their shape, and may crash."""
        self._blocks: dict[Block, Any] = {}
        self._replacements: dict[int, Any] = {}
        """By the address of an op or value that was rebuilt or inlined, the handle that later edits use for it."""
        self._erased_ops: dict[int, Any] = {}
        self._erased_blocks: dict[Block, Any] = {}
        self._erased_arguments: list[Any] = []
        self._rewired: list[Any] = []
        self._held_names: dict[str, str] = {}
        self._defaults: dict[tuple[str, str], Any] = {}

    def run(self, plan: Plan) -> None:
        # Check before cloning: a clone that is never inserted could be freed after the values that it uses.
        for op, _ in plan._clones:
            _refuse_terminator(self._nested(op))
        # All are copied before any copy is placed, as one may be nested in another.
        clones = [(op, op._handle.clone(ip=False).operation, copies) for op, copies in plan._clones]
        for op, clone, copies in clones:
            self._place_clone(op, clone, copies)
        self._find_blocks(plan._blocks)
        for edit, *arguments in plan._edits:
            getattr(self, f"_{edit}")(*arguments)
        if any(name.startswith("affine.") for name in (*self._snapshot.by_name, *self._held_names)):
            _refuse_index_cycles(self._rewired)
        if self._erased_ops or self._erased_blocks or self._erased_arguments:
            erasure = _Erasure(self._document.module, self._erased_ops.values(), self._erased_blocks.values())
            self._originals.keep_locations(erasure.ops)
            erasure.finish(self._erased_arguments, self._location)

    def _location(self, handle: Any) -> Location | None:
        """That of an op of the bindings, unless the plan has made it."""
        address = address_in(handle._CAPIPtr)
        return next((op.location for op in self._snapshot.ops if address_in(op._capsule) == address), None)

    def _check_made(self, node: Op | Value) -> None:
        if node._snapshot is not self._snapshot:
            raise EditError("the plan names an op or value of another program, or from before an edit")
        if node._capsule is None:
            raise EditError("the plan uses an op or value that it has not made yet")

    def _handle(self, node: Op | Value) -> Any:
        """Return the handle of `node`, or of its replacement."""
        if node._capsule is None or node._snapshot is not self._snapshot:
            self._check_made(node)
        return self._latest(node._handle) if self._replacements else node._handle

    def _latest(self, handle: Any) -> Any:
        while (replacement := self._replacements.get(address_in(handle._CAPIPtr))) is not None:
            handle = replacement
        return handle

    def _nested(self, op: Op) -> Any:
        _refuse_top_module(op)
        return self._handle(op)

    def _type(self, type: Type) -> Any:
        return type_handle(type, self._snapshot.types)

    def _find_blocks(self, blocks: Iterable[Block]) -> None:
        """A block is found by its index, so this runs before any edit can change that."""
        for parent, region in {(block.parent, block.region) for block in blocks}:
            if parent._capsule is not None:  # the blocks that the plan adds come last, and are left out
                self._blocks.update(zip(parent.regions[region], parent._handle.regions[region].blocks, strict=False))

    def _block(self, block: Block) -> Any:
        if block not in self._blocks:
            raise EditError("the plan uses a block that it has not made yet")
        return self._blocks[block]

    def _bind(self, node: Op | Value, capsule: Any) -> None:
        node._capsule = capsule
        self.made[address_in(capsule)] = self._snapshot.models[node]

    def _place_clone(self, op: Op, clone: Any, copies: dict[Any, Any]) -> None:
        ir.InsertionPoint.after(op._handle).insert(clone)
        made = take_snapshot(
            clone, self._snapshot.types, self._document, enters_executables=not self._snapshot.not_entered
        )
        for source, copy in zip(op.walk(), made.ops, strict=True):
            for old, new in zip(_op_and_values(source), _op_and_values(copy), strict=True):
                self._bind(copies[old], new._capsule)

    def _retype(self, values: list[Value], type: Type) -> None:
        handle, snapshot, from_capsule = self._type(type), self._snapshot, ir.Value._CAPICreate
        for value in values:
            # refine-usage retypes every resource, so the common case is inlined.
            if value._capsule and value.owner._snapshot is snapshot and not self._replacements:
                from_capsule(value._capsule).set_type(handle)
            else:
                self._handle(value).set_type(handle)
            value.type = type

    def _set_attribute(self, op: Op, name: str, attribute: Any) -> None:
        handle = self._handle(op)
        if attribute is None:
            attribute = self._default_attribute(handle, name)
        if attribute is not None:
            _give_attribute(handle, name, attribute)
        elif name in handle.attributes:
            del handle.attributes[name]

    def _set_operand(self, op: Op, index: int, value: Value) -> None:
        operands = self._handle(op).operands
        if not 0 <= index < len(operands):
            raise EditError(f"{op.name} has no operand {index}", op.location)
        operands[index] = handle = self._handle(value)
        self._rewired.append(handle)

    def _set_successor(self, op: Op, index: int, block: Block) -> None:
        successors = self._handle(op).successors
        if not 0 <= index < len(successors):
            raise EditError(f"{op.name} has no successor {index}", op.location)
        successors[index] = self._block(block)
        self.changed_structure = True

    def _replace_uses(self, old: Value, new: Value) -> None:
        before, after = self._handle(old), self._handle(new)
        if before != after:
            before.replace_all_uses_with(after)
            self._rewired.append(after)

    def _move(self, op: Op, place: Insertion) -> None:
        handle, (target, is_after) = self._nested(op), self._target(place)
        is_block = isinstance(target, ir.Block)
        inner = _owner(target) if is_block else target
        if handle == inner or (op.regions and any(handle == outer for outer in _ancestors(inner))):
            raise EditError(f"{op.name} cannot move next to or into itself", op.location)
        if is_block:
            target.append(handle)
        else:
            (handle.move_after if is_after else handle.move_before)(target)
        self.changed_structure |= len(handle.successors) > 0

    def _create(self, op: Op, parts: Parts, place: Insertion, like: Op) -> None:
        target, is_after = self._target(place)
        if is_after:
            _refuse_terminator(target)
        point = ir.InsertionPoint.after(target) if is_after else ir.InsertionPoint(target)
        operands = [self._handle(operand) for operand in parts.operands or ()]
        successors = [self._block(block) for block in parts.successors or ()]
        location = (target if like is place.anchor else self._handle(like)).location
        self._make(op, self._held_name(op), operands, {}, successors, len(op.regions), location, point, parts)

    def _rebuild(self, op: Op, new: Op, parts: Parts, kept: list[Value | None]) -> None:
        old = self._nested(op)
        attributes, regions = dict(old.attributes.items()), listed(old.regions)
        operands = listed(old.operands) if parts.operands is None else list(map(self._handle, parts.operands))
        successors = listed(old.successors) if parts.successors is None else list(map(self._block, parts.successors))
        handle = self._make(
            new, old.name, operands, attributes, successors, len(regions), old.location, ir.InsertionPoint(old), parts
        )
        old.move_before(handle)  # so that a new terminator is last
        for source, target in zip(regions, listed(handle.regions), strict=True):
            for block in list(source.blocks):
                block.append_to(target)
        if op.name not in enzyme.OPS:
            _refuse_hidden_properties(old)
        for value, result in zip(kept, listed(handle.results), strict=True):
            if value is not None:
                result.set_type(value._handle.type)
                self._replace(value._handle, result)
        self._replacements[address_in(old._CAPIPtr)] = handle
        self._erased_ops[address_in(old._CAPIPtr)] = old

    def _add_block(self, block: Block) -> None:
        parent, types = self._handle(block.parent), [self._type(argument.type) for argument in block.arguments]
        handle = parent.regions[block.region].blocks.append(*types, arg_locs=[parent.location] * len(types))
        self._blocks[block] = handle
        for argument, made in zip(block.arguments, handle.arguments, strict=True):
            self._bind(argument, made._CAPIPtr)
        self.changed_structure = True

    def _add_argument(self, block: Block, argument: Value) -> None:
        handle = self._block(block)
        self._bind(argument, handle.add_argument(self._type(argument.type), handle.owner.operation.location)._CAPIPtr)
        self.changed_structure = True

    def _inline(self, region: list[Block], op: Op, arguments: list[Value]) -> None:
        handle, blocks = self._nested(op), [self._block(block) for block in region]
        if any(each.block in blocks for each in (handle, *_ancestors(handle))[:-1]):
            raise EditError(f"{op.name} cannot be replaced by a region that holds it", op.location)
        if len(arguments) != (wanted := len(blocks[0].arguments) if blocks else 0):
            raise EditError(f"the region takes {wanted} arguments, and was given {len(arguments)}", op.location)
        self._erased_ops[address_in(handle._CAPIPtr)] = handle
        self.changed_structure = True
        if not blocks:
            return
        for parameter, argument in zip(blocks[0].arguments, arguments, strict=True):
            self._replace(parameter, self._handle(argument))
        inlined = _inline_blocks(blocks, handle, lambda each: address_in(each._CAPIPtr) in self._erased_ops)
        for result, value in zip(handle.results, inlined.results, strict=True):
            self._replace(result, value)
        if inlined.branches is not None:
            models = self._snapshot.models
            olds: list[Op | Value] = [*op.results, *[op] * len(inlined.branches)]
            for new, old in zip(inlined.results + inlined.branches, olds, strict=True):
                self.made[address_in(new._CAPIPtr)] = models.get(old, old)
        self._erased_ops.update((address_in(exit._CAPIPtr), exit) for exit in inlined.exits)
        self._erase(region[0])

    def _erase(self, target: Op | Block | Value) -> None:
        """Mark `target` to be erased at the end of the plan. If it was replaced, its replacement stays."""
        if isinstance(target, Op):
            self._check_made(target)
            _refuse_top_module(target)
            self._erased_ops[address_in(target._capsule)] = target._handle
        elif isinstance(target, Value):
            self._check_made(target)
            self._erased_arguments.append(target._handle)
            # A function's verifier counts the arguments before it looks at one.
            self.changed_structure |= target.home.name not in self._snapshot.function_names
        elif target.parent.block is None:
            raise EditError("the block of the top module cannot be erased")
        else:
            self._erased_blocks[target] = self._block(target)
            self.changed_structure = True

    def _target(self, place: Insertion) -> tuple[Any, bool]:
        """Return the op to insert before or after, or the block to append to."""
        if isinstance(place.anchor, Op):
            return self._nested(place.anchor), place.is_after
        block = self._block(place.anchor)
        self.changed_structure = True
        return _terminator(block) or block, False

    def _make(
        self,
        op: Op,
        name: str,
        operands: list[Any],
        attributes: dict[str, Any],
        successors: list[Any],
        regions: int,
        location: Any,
        point: Any,
        parts: Parts,
    ) -> Any:
        """Create the MLIR op for the planned `op`. The attributes of `parts` override `attributes`."""
        types = [self._type(result.type) for result in op.results]
        handle = ir.Operation.create(name, types, operands, attributes, successors, regions, location, point)
        self._bind(op, handle._CAPIPtr)
        for result in op.results:
            self._bind(result, handle.results[result.index]._CAPIPtr)
        if parts.segment_sizes is not None and self._default_attribute(handle, _SEGMENT_SIZES) is not None:
            _give_attribute(handle, _SEGMENT_SIZES, ir.DenseI32ArrayAttr.get(parts.segment_sizes, handle.context))
        for key, attribute in parts.attributes.items():
            if attribute is not None:
                _give_attribute(handle, key, attribute)
            elif key in attributes:
                self._set_attribute(op, key, None)
        self.changed_structure |= bool(regions or successors)
        return handle

    def _held_name(self, op: Op) -> str:
        """Load the dialect of `op`, and return the name to create it under, which may be disguised."""
        if op.name not in self._held_names:
            context = self._document.context
            is_known_dialect(op.dialect, context)
            if not context.is_registered_operation(op.name) and not self._document.allows_unregistered_ops:
                raise EditError(f"there is no op called {op.name}")
            self._held_names[op.name] = disguised(op.name, context)
        return self._held_names[op.name] if op.regions else op.name

    def _replace(self, old: Any, new: Any) -> None:
        """Make `new` stand for the value `old`, in the ops that use it and in later edits."""
        if (new := self._latest(new)) != old:
            old.replace_all_uses_with(new)
            self._replacements[hash(old)] = new
            self._rewired.append(new)

    def _default_attribute(self, handle: Any, name: str) -> Any:
        """Return the default of an attribute. MLIR needs such an attribute, so it is reset and never removed."""
        if (key := (handle.name, name)) not in self._defaults:
            blank = ir.Operation.create(handle.name, loc=handle.location, ip=False).operation
            self._defaults[key] = blank.attributes.get(name)
            blank.erase()
        return self._defaults[key]


def _refuse_top_module(op: Op) -> None:
    if op.block is None:
        raise EditError("the top module cannot be moved, cloned or erased, and no op can be put next to it")


def _refuse_terminator(handle: Any) -> None:
    if handle.has_trait(ir.IsTerminatorTrait):
        raise EditError(f"nothing can come after {handle.name}, which ends its block")


def _owner(block: Any) -> Any:
    """The op that holds `block` now. A handle's own `owner` is the one that held it when the handle was made."""
    probe = ir.Operation.create(
        "builtin.module", loc=block.owner.operation.location, ip=ir.InsertionPoint.at_block_begin(block)
    )
    owner = probe.parent
    probe.erase()
    return owner


def _terminator(block: Any) -> Any:
    if real_name(block.owner.operation.name) in enzyme.REGION_OPS:
        last = block.operations[-1].operation if len(block.operations) else None
        if last and real_name(last.name) in enzyme.TERMINATORS:
            return last
    try:
        return ir.InsertionPoint.at_block_terminator(block).ref_operation
    except ValueError:
        return None


def _give_attribute(handle: Any, name: str, attribute: Any) -> None:
    """Set an attribute, or the dense array with the same numbers if that is what the op takes under `name`.

    An op drops an attribute of its own that is of the wrong kind. That may verify, and then crash the printer.
    """
    if not any(_takes(handle, name, each) for each in chain([attribute], as_dense_arrays(attribute))):
        raise EditError(f"{handle.name} cannot have {printed(attribute)} as its {name}")


def _takes(handle: Any, name: str, attribute: Any) -> bool:
    attributes = handle.attributes
    attributes[name] = attribute
    return (taken := attributes.get(name)) is not None and bool(taken == attribute)


def _refuse_hidden_properties(op: Any) -> None:
    """Refuse an op with properties that the bindings cannot copy. The regions of `op` must be empty."""
    parts = op.results.types, listed(op.operands), dict(op.attributes.items()), listed(op.successors)
    copy = ir.Operation.create(op.name, *parts, len(op.regions), op.location, False)
    is_faithful = copy.is_structurally_equivalent(op)
    copy.erase()
    if not is_faithful:
        raise EditError(f"{real_name(op.name)} cannot be rebuilt, as it has properties that cannot be copied")


def _refuse_index_cycles(rewired: Sequence[Any]) -> None:
    """The verifiers of affine ops follow an index to its origin before dominance is checked, and would never stop."""
    from graphlib import CycleError, TopologicalSorter

    origins: dict[Any, list[Any]] = {}
    pending = list(rewired)
    while pending:
        if (value := pending.pop()) not in origins:
            is_followed = isinstance(value.type, ir.IndexType | ir.ShapedType) and not isinstance(value.owner, ir.Block)
            origins[value] = list(value.owner.operation.operands) if is_followed else []
            pending += origins[value]
    try:
        TopologicalSorter(origins).prepare()
    except CycleError:
        raise EditError("a value would be computed from itself") from None


def _op_and_values(op: Op) -> Iterator[Op | Value]:
    yield op
    yield from op.results
    for region in op.regions:
        for block in region:
            yield from block.arguments


def _ancestors(handle: Any) -> Iterator[Any]:
    while (handle := handle.parent) is not None:
        yield handle


class _Erasure:
    """Erases ops, blocks and block arguments, unless something that stays still uses them.

    All of them are moved into one op, the graveyard, so that uses among them do not matter when it is erased. The
    graveyard is in the module, so that after a refusal both are freed together.
    """

    def __init__(self, module: Any, ops: Iterable[Any], blocks: Iterable[Any]) -> None:
        start = ir.InsertionPoint.at_block_begin(module.body)
        self._graveyard = ir.Operation.create("builtin.module", regions=1, loc=module.operation.location, ip=start)
        region = self._graveyard.regions[0]
        heap = region.blocks.append()
        for op in ops:
            heap.append(op)
        for block in blocks:
            block.append_to(region)
        self.ops = {address_in(op._CAPIPtr): op for op in all_ops(self._graveyard)}
        """Every op that goes, nested ones too, by address."""

    def finish(self, arguments: Iterable[Any], location_of: Callable[[Any], Location | None]) -> None:
        """Check the uses, then free the graveyard and the block `arguments`."""
        self._location_of = location_of
        remaining = {hash(argument): ir.BlockArgument(argument) for argument in arguments}
        blocks = set()
        for op in self.ops.values():
            for result in listed(op.results):
                self._check_unused(result, op)
            for region in listed(op.regions):
                blocks.update(region.blocks)
        for block in blocks:
            if not blocks.issuperset(listed(block.predecessors)):
                raise EditError("a block cannot be erased, because one that stays still branches to it")
            for argument in listed(block.arguments):
                self._check_unused(argument, None)
                remaining.pop(hash(argument), None)
        for argument in remaining.values():
            self._check_unused(argument, None)
        self._graveyard.erase()
        for argument in remaining.values():
            argument.owner.erase_argument(argument.arg_number)

    def _check_unused(self, value: Any, owner: Any) -> None:
        for use in value.uses:
            if address_in((user := use.owner.operation)._CAPIPtr) not in self.ops:
                what = real_name(owner.name) if owner else "a block argument"
                place, user_place = self._location_of(owner or user), self._location_of(user)
                culprit = real_name(user.name) + (f" at {user_place}" if user_place and user_place != place else "")
                raise EditError(f"{what} cannot be erased, because {culprit} still uses it", place)


_BRANCH = "cf.br"
# Terminators that have no successor, and yet do not leave their region for the op around it.
_NOT_RETURNING = frozenset(["llvm.unreachable", "llvm.resume", "ub.unreachable", "util.unreachable"])


class _Inlined(NamedTuple):
    results: list[Any]
    """The values that stand for the results of the op."""
    exits: list[Any]
    """The terminators that left the region, which have to be erased."""
    branches: list[Any] | None
    """If the op's block was split, the new branches to its second half, whose arguments are `results`."""


def _inline_blocks(blocks: list[Any], op: Any, is_erased: Callable[[Any], bool]) -> _Inlined:
    """Put the code of `blocks` ahead of `op`.

    The entry block stays where it is, empty. A terminator that the plan has erased does not count.
    """
    bodies = [[each.operation for each in block if not is_erased(each.operation)] for block in blocks]
    if not all(bodies):
        raise EditError("a block to inline has no terminator")
    exits = [body[-1] for body in bodies if not len(body[-1].successors) and body[-1].name not in _NOT_RETURNING]
    for exit in exits:
        if len(exit.operands) != len(op.results):
            counts = f"{len(exit.operands)} values for the {len(op.results)} results of {real_name(op.name)}"
            raise EditError(f"{real_name(exit.name)} gives {counts}")
    for each in list(blocks[0]):
        each.operation.move_before(op)
    if len(blocks) == 1 and exits:
        return _Inlined(list(exits[0].operands), exits, None)
    continuation = _split_before(op)
    for block in blocks[1:]:
        block.append_to(continuation.region)
    is_known_dialect(_BRANCH.partition(".")[0], op.context)
    branches = [
        ir.Operation.create(
            _BRANCH, [], list(exit.operands), {}, [continuation], 0, exit.location, ir.InsertionPoint(exit)
        )
        for exit in exits
    ]
    return _Inlined(list(continuation.arguments), exits, branches)


def _split_before(op: Any) -> Any:
    """A new block that holds `op` and all after it, with an argument for each result of `op`."""
    types = list(op.results.types)
    ops = [each.operation for each in op.block]
    continuation = op.block.create_after(*types, arg_locs=[op.location] * len(types))
    for each in ops[ops.index(op) :]:
        continuation.append(each)
    return continuation
