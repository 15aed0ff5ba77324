"""Plans, which record edits and remarks while the program is only read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from dfx._errors import EditError, Location
from dfx.ir._attributes import build_attribute, build_constant, checked_name, intern_attribute, type_handle
from dfx.ir._nodes import Block, Op, Snapshot, Value
from dfx.ir._types import Type


class Remark(NamedTuple):
    """One decision about `op`: to act or to decline, why, and which op decided it.

    Ops cannot leave their process, so an unpickled remark has only the `name`, `location` and `source` of its ops.
    """

    op: Op
    applied: bool
    message: str
    cause: Op | None = None

    def __str__(self) -> str:
        origin = f" (from {source})" if (source := self.op.source) else ""
        cause = f": {self.cause}" if self.cause else ""
        return f"{self.op.location}: remark: {self.op.name}{origin} {self.message}{cause}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Remark, (_described(self.op), self.applied, self.message, self.cause and _described(self.cause))

    def __copy__(self) -> Remark:
        return self


@dataclass(frozen=True)
class _OpDescription:
    name: str
    location: Location
    source: Location | None
    text: str

    def __str__(self) -> str:
        return self.text


def _described(op: Op) -> _OpDescription:
    return _OpDescription(op.name, op.location, op.source, str(op))


_CONSTANT = "arith.constant"

Operands = Sequence[Value | Sequence[Value]]
"""Values. For an op with `operandSegmentSizes`, one entry for each group of operands: a list, or a single value."""


class _Program(Protocol):
    def _current(self) -> Snapshot: ...


class Insertion(NamedTuple):
    """An insertion point: before or after an op, or at the end of a block."""

    anchor: Op | Block
    is_after: bool


class Parts(NamedTuple):
    """What a new op is made of, beside its name and result types. For a rebuilt op, None means as before."""

    operands: Sequence[Value] | None
    segment_sizes: list[int] | None
    attributes: dict[str, Any]
    successors: Sequence[Block] | None


class Plan:
    """Edits for `program.apply`. Clones are made first and erasures last; the rest happen in the order given.

    The ops, blocks and values that its methods return stand for what will exist, and can be used in later edits.
    """

    def __init__(self, program: _Program) -> None:
        self.remarks: list[Remark] = []
        self._snapshot = program._current()
        self._clones: list[tuple[Op, dict[Any, Any]]] = []
        self._edits: list[tuple[Any, ...]] = []
        """Each is the name of one of the editor's methods, and its arguments."""
        self._blocks: dict[Block, None] = {}
        """The blocks that the edits refer to."""
        self._replaced: set[Op] = set()

    def __bool__(self) -> bool:
        """Whether it has any edit."""
        return bool(self._clones or self._edits)

    def did(self, op: Op, message: str, cause: Op | None = None) -> None:
        """Remark on an edit. The message continues a sentence that starts with the op's name."""
        self.remarks.append(Remark(op, True, message, cause))

    def declined(self, op: Op, message: str, cause: Op | None = None) -> None:
        """Remark on a candidate that is left alone."""
        self.remarks.append(Remark(op, False, message, cause))

    def retype(self, values: Value | Iterable[Value], type: Type) -> None:
        listed = _list_of(Value, values if isinstance(values, Iterable) else [values])
        _expect(Type, type)
        self._edits.append(("retype", listed, type))
        for value in listed:
            if value._capsule is None:  # one that the plan has yet to make; a snapshot's values change with the edit
                value.type = type

    def set_attribute(self, op: Op, name: str, value: object) -> None:
        """Set an attribute to an Attribute or a Python value, or with None remove it or restore its default."""
        _expect(Op, op)
        attribute = None if value is None else build_attribute(value, self._snapshot.types)
        self._edits.append(("set_attribute", op, checked_name(name), attribute))

    def set_operand(self, op: Op, index: int, value: Value) -> None:
        _expect(Op, op)
        _expect(int, index)
        _expect(Value, value)
        self._edits.append(("set_operand", op, index, value))

    def set_successor(self, op: Op, index: int, block: Block) -> None:
        """Redirect one edge of a branch. To pass the new block other operands, use `rebuild`."""
        _expect(Op, op)
        _expect(int, index)
        self._edits.append(("set_successor", op, index, *self._named_blocks([block])))

    def replace_uses(self, old: Value, new: Value) -> None:
        """Make every op that uses `old` at this point of the plan use `new`."""
        _expect(Value, old)
        _expect(Value, new)
        self._edits.append(("replace_uses", old, new))

    def move(self, op: Op, *, before: Op | None = None, after: Op | None = None, into: Block | None = None) -> None:
        """Put `op` next to another op, or last in the block `into` but ahead of any terminator."""
        _expect(Op, op)
        self._edits.append(("move", op, self._place(before, after, into)))

    def create(
        self,
        name: str,
        operands: Operands = (),
        results: Sequence[Type] = (),
        attributes: Mapping[str, object] | None = None,
        *,
        before: Op | None = None,
        after: Op | None = None,
        like: Op | None = None,
        into: Block | None = None,
        regions: int = 0,
        successors: Sequence[Block] = (),
    ) -> Op:
        """A new op, placed as by `move`. Its regions are empty until `add_block` fills them.

        It takes the location of `like`, or else of the op that it is put next to or into.
        """
        place = self._place(before, after, into)
        anchor = place.anchor
        self._check_current(anchor)
        neighbour, block = (anchor, anchor.block) if isinstance(anchor, Op) else (anchor.parent, anchor)
        _expect(Op, like := like or neighbour)
        _expect(int, regions)
        if not 0 <= regions < 1 << 20:
            raise EditError(f"an op cannot have {regions} regions")
        types, parts = _list_of(Type, results), self._parts(operands or (), attributes, successors or ())
        op = self._future_op(checked_name(name), block, neighbour.index, like)
        op._operands, op.regions = parts.operands, ((),) * regions
        op.results = tuple([self._future_value(op, index, type, None) for index, type in enumerate(types)])
        self._edits.append(("create", op, parts, place, like))
        return op

    def constant(
        self,
        value: object,
        type: Type,
        *,
        before: Op | None = None,
        after: Op | None = None,
        like: Op | None = None,
        into: Block | None = None,
    ) -> Value:
        """The result of a new `arith.constant`. A tensor or vector takes one number for all elements, or a list."""
        _expect(Type, type)
        type_handle(type, self._snapshot.types)
        attributes = {"value": intern_attribute(build_constant(value, type), self._snapshot.types)}
        return self.create(_CONSTANT, (), [type], attributes, before=before, after=after, like=like, into=into).result

    def rebuild(
        self,
        op: Op,
        *,
        operands: Operands | None = None,
        results: Sequence[Value | Type] | None = None,
        attributes: Mapping[str, object] | None = None,
        successors: Sequence[Block] | None = None,
    ) -> Op:
        """Replace `op` by a copy that takes over its regions and differs only in the given arguments.

        `results` lists the results of `op` that stay, whose uses move over, and a type for each new one. `attributes`
        are set as by `set_attribute`. Later edits that name `op` or a result that stays act on the replacement.
        """
        self._check_replaceable(op)
        listed = _list_of(Value | Type, op.results if results is None else results)
        kept = [each for each in listed if isinstance(each, Value)]
        if any(each.owner is not op for each in kept) or len(set(kept)) < len(kept):
            raise EditError(f"`results` may list only this {op.name}'s own results, each once")
        parts = self._parts(operands, attributes, successors)
        new = self._future_op(op.name, op.block, op.index, op)
        new._operands, new.regions = op.operands if operands is None else parts.operands, op.regions
        olds = [each if isinstance(each, Value) else None for each in listed]
        new.results = tuple(
            self._future_value(new, index, each if isinstance(each, Type) else each.type, olds[index])
            for index, each in enumerate(listed)
        )
        self._replaced.add(op)
        self._edits.append(("rebuild", op, new, parts, olds))
        return new

    def add_block(self, op: Op, arguments: Sequence[Type] = (), *, region: int = 0) -> Block:
        """A new empty block, last in a region of `op`, with arguments of the given types."""
        _expect(Op, op)
        _expect(int, region)
        if not 0 <= region < len(op.regions):
            raise EditError(f"{op.name} has no region {region}")
        block, types = Block(op, region, len(op.regions[region])), _list_of(Type, arguments)
        block.arguments = tuple(self._future_value(block, index, type, None) for index, type in enumerate(types))
        if op._capsule is None:  # a snapshot's ops never change
            op.regions = tuple((*each, block) if number == region else each for number, each in enumerate(op.regions))
        self._edits.append(("add_block", block))
        return block

    def add_argument(self, block: Block, type: Type) -> Value:
        """A new last argument of `block`."""
        _expect(Type, type)
        self._named_blocks([block])
        argument = self._future_value(block, len(block.arguments), type, None)
        self._edits.append(("add_argument", block, argument))
        return argument

    def inline(self, region: Sequence[Block], op: Op, arguments: Sequence[Value] = ()) -> None:
        """Replace `op` by the code of `region`, which is one of its own or is taken from another op.

        `arguments` stand in for those of the entry block, and what the region yields stands in for the results of
        `op`, in later edits too. A region of several blocks splits the block of `op`, and is joined to it by `cf.br`.
        """
        self._check_replaceable(op)
        values, blocks = _list_of(Value, arguments), self._named_blocks(region)
        if len(set(blocks)) < len(blocks) or len({(block.parent, block.region) for block in blocks}) > 1:
            raise EditError("the blocks to inline must be those of one region")
        self._replaced.add(op)
        self._edits.append(("inline", blocks, op, values))

    def clone(self, op: Op) -> Mapping[Any, Any]:
        """Copy `op`, as it is now, to just after itself. Maps it, and each op, block and value in it, to the copy."""
        _expect(Op, op)
        if op._capsule is None or op._snapshot is not self._snapshot:
            raise EditError(f"this {op.name} cannot be cloned, because it is stale or has not been created yet")
        copies: dict[Any, Any] = {}
        for source in op.walk():
            copy = self._future_op(source.name, copies.get(source.block, source.block), source.index, source)
            copies[source], copy.results = copy, self._copy_values(source.results, copy, copies)
            for block in (block for region in source.regions for block in region):
                block_copy = copies[block] = Block(copy, block.region, block.index)
                block_copy.arguments = self._copy_values(block.arguments, block_copy, copies)
            copy.regions = tuple(tuple(copies[block] for block in region) for region in source.regions)
        for source, copy in copies.items():
            if isinstance(source, Block):
                copy.ops = [copies[each] for each in source.ops]
            elif isinstance(source, Op):
                copy._operands = tuple(copies.get(operand, operand) for operand in source.operands)
        self._clones.append((op, copies))
        return copies

    def erase(self, target: Op | Block | Value) -> None:
        """Erase an op, a block or a block argument. By the end of the plan nothing that stays may use it."""
        if isinstance(target, Block):
            self._named_blocks([target])
        elif not isinstance(target, Op):
            _expect(Value, target)
            if isinstance(target.owner, Op):
                raise EditError("a result cannot be erased; erase its op, or rebuild it", target.location)
        self._edits.append(("erase", target))

    def used_values(self) -> set[Value]:
        """The values to which the edits so far give a new use. An op that makes one of them is not dead."""
        copied = (op for _, copies in self._clones for op in copies.values() if isinstance(op, Op))
        operands = {(op, index): value for op in copied for index, value in enumerate(op.operands)}
        used: set[Value] = set()
        for edit, *arguments in self._edits:
            if edit in ("create", "rebuild"):
                used.update(arguments[edit == "rebuild"].operands)
            elif edit == "set_operand":
                operands[arguments[0], arguments[1]] = arguments[2]
            elif edit == "replace_uses":
                used.add(arguments[-1])
            elif edit == "inline":
                used.update(arguments[-1])
        return used.union(operands.values())

    def _place(self, before: Op | None, after: Op | None, into: Block | None) -> Insertion:
        if (before is None) + (after is None) + (into is None) != 2:
            raise EditError("give exactly one of `before`, `after` and `into`")
        if into is not None:
            return Insertion(self._named_blocks([into])[0], False)
        anchor: Any = before or after
        _expect(Op, anchor)
        return Insertion(anchor, after is not None)

    def _parts(
        self, operands: Operands | None, attributes: Mapping[str, object] | None, successors: Sequence[Block] | None
    ) -> Parts:
        values, sizes = (None, None) if operands is None else _flattened(operands)
        if attributes:
            _expect(Mapping, attributes)
        built = {
            checked_name(name): None if value is None else build_attribute(value, self._snapshot.types)
            for name, value in (attributes or {}).items()
        }
        return Parts(values, sizes, built, successors and self._named_blocks(successors))

    def _named_blocks(self, blocks: Iterable[Block]) -> list[Block]:
        listed = _list_of(Block, blocks)
        for block in listed:
            self._check_current(block)
        self._blocks.update(dict.fromkeys(listed))
        return listed

    def _check_current(self, node: Op | Block) -> None:
        if node._snapshot is not self._snapshot:
            noun = "an op" if isinstance(node, Op) else "a block"
            raise EditError(f"the plan names {noun} of another program, or from before an edit")

    def _check_replaceable(self, op: Op) -> None:
        _expect(Op, op)
        self._check_current(op)
        if op in self._replaced:
            raise EditError(f"the plan has replaced this {op.name} already", op.location)

    def _future_op(self, name: str, block: Block | None, index: int, model: Op) -> Op:
        if block is None:
            raise EditError("the top module cannot be cloned or replaced, and no op can be put next to it")
        op, snapshot = object.__new__(Op), self._snapshot
        op.name, op.block, op.index, op.results, op.regions = name, block, index, (), ()
        op._snapshot, op._capsule, op._operands = snapshot, None, None
        snapshot.models[op] = snapshot.models.get(model, model)
        return op

    def _future_value(self, owner: Op | Block, index: int, type: Type, model: Value | None) -> Value:
        value, models = Value(owner, index, type, None), self._snapshot.models
        models[value] = models.get(model, model) if model else None
        return value

    def _copy_values(self, values: Sequence[Value], owner: Op | Block, copies: dict[Any, Any]) -> tuple[Value, ...]:
        copies.update((value, self._future_value(owner, value.index, value.type, value)) for value in values)
        return tuple(copies[value] for value in values)


def _expect(kind: Any, argument: object) -> None:
    """Refuse a wrong argument while planning, since a failure during the edit leaves the program unusable."""
    if not isinstance(argument, kind):
        expected = " or ".join(each.__name__ for each in getattr(kind, "__args__", [kind]))
        raise EditError(f"the plan expected {expected} and was given {type(argument).__name__}")


def _list_of(kind: Any, arguments: Any) -> list[Any]:
    if not isinstance(arguments, list | tuple):
        _expect(Iterable, arguments)
    listed = list(arguments)
    for argument in listed:
        if not isinstance(argument, kind):
            _expect(kind, argument)
    return listed


def _flattened(operands: Operands) -> tuple[tuple[Value, ...], list[int] | None]:
    """The values, and the size of each group if they come in groups."""
    entries = _list_of(object, operands)
    if all(isinstance(entry, Value) for entry in entries):
        return tuple(entries), None
    groups = [_list_of(Value, entry if isinstance(entry, list | tuple) else [entry]) for entry in entries]
    return tuple(value for group in groups for value in group), [len(group) for group in groups]
