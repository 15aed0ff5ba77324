"""A plan: edits and remarks, written down while the program is only read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from dfx.ir._attributes import build_attribute, checked_name
from dfx.ir._errors import EditError
from dfx.ir._nodes import Block, Op, Snapshot, Value
from dfx.ir._types import Type


class _Program(Protocol):
    def _current(self) -> Snapshot: ...


class Remark(NamedTuple):
    """One decision about `op`: to act or to decline, why, and which op decided it."""

    op: Op
    applied: bool
    message: str
    cause: Op | None = None

    def __str__(self) -> str:
        origin = f" (from {source})" if (source := self.op.source) else ""
        cause = f": {self.cause}" if self.cause else ""
        return f"{self.op.location}: remark: {self.op.name}{origin} {self.message}{cause}"


class Plan:
    """Edits for `program.apply`. Clones are made first and erasures last; the rest happen in the order given.

    The ops and values that `create` and `clone` return stand for what will exist, and can be used in later edits.
    """

    def __init__(self, program: _Program) -> None:
        self.remarks: list[Remark] = []
        self._snapshot = program._current()
        self._clones: list[tuple[Op, dict[Any, Any]]] = []
        self._edits: list[tuple[Any, ...]] = []
        self._erased_ops: dict[Op, None] = {}
        self._erased_arguments: dict[Value, None] = {}

    def __bool__(self) -> bool:
        """Whether it has any edit."""
        return bool(self._clones or self._edits or self._erased_ops or self._erased_arguments)

    def did(self, op: Op, message: str, cause: Op | None = None) -> None:
        """Remark on an edit. The message continues a sentence that starts with the op's name."""
        self.remarks.append(Remark(op, True, message, cause))

    def declined(self, op: Op, message: str, cause: Op | None = None) -> None:
        """Remark on a candidate that is left alone."""
        self.remarks.append(Remark(op, False, message, cause))

    def retype(self, values: Value | Iterable[Value], type: Type) -> None:
        listed = list(values) if isinstance(values, Iterable) else [values]
        _expect(Value, *listed)
        _expect(Type, type)
        self._edits.append(("retype", listed, type))

    def set_attribute(self, op: Op, name: str, value: object) -> None:
        """Set an attribute to an Attribute or a Python value, or with None remove it or restore its default."""
        _expect(Op, op)
        self._edits.append(("set_attribute", op, _name(name), None if value is None else self._attribute(value)))

    def set_operand(self, op: Op, index: int, value: Value) -> None:
        _expect(Op, op)
        _expect(int, index)
        _expect(Value, value)
        self._edits.append(("set_operand", op, index, value))

    def replace_uses(self, old: Value, new: Value) -> None:
        """Make every op that uses `old` at this point of the plan use `new`."""
        _expect(Value, old, new)
        self._edits.append(("replace_uses", old, new))

    def move(self, op: Op, *, before: Op | None = None, after: Op | None = None) -> None:
        _expect(Op, op)
        self._edits.append(("move", op, *_place(before, after)))

    def create(
        self,
        name: str,
        operands: Sequence[Value] = (),
        results: Sequence[Type] = (),
        attributes: Mapping[str, object] | None = None,
        *,
        before: Op | None = None,
        after: Op | None = None,
        like: Op | None = None,
    ) -> Op:
        """A new op without regions. It takes the location of `like`, or else of the op that it is put next to."""
        anchor, is_after = _place(before, after)
        if anchor._snapshot is not self._snapshot:
            raise EditError("the plan names an op of another program, or from before an edit")
        _expect(Op, like or anchor)
        _expect(Value, *operands)
        _expect(Type, *results)
        op = self._future(_name(name), anchor.block, anchor.index)
        op._operands = tuple(operands)
        op.results = tuple(Value(op, index, type, None) for index, type in enumerate(results))
        built = {_name(key): self._attribute(value) for key, value in (attributes or {}).items() if value is not None}
        self._snapshot.models.update(dict.fromkeys(op.results))
        self._snapshot.models[op] = self._snapshot.models.get(like or anchor, like or anchor)
        self._edits.append(("create", op, built, anchor, is_after, like or anchor))
        return op

    def clone(self, op: Op) -> Mapping[Any, Any]:
        """Copy `op`, as it is now, to just after itself. Maps it, and each op, block and value in it, to the copy."""
        _expect(Op, op)
        if op._capsule is None or op._snapshot is not self._snapshot:
            raise EditError(f"this {op.name} cannot be copied, as it is not of the program as it is now")
        copies: dict[Any, Any] = {}
        for source in op.walk():
            copy = copies[source] = self._future(source.name, copies.get(source.block, source.block), source.index)
            copy.results = _copy_values(source.results, copy, copies)
            for region in source.regions:
                for block in region:
                    twin = copies[block] = Block(copy, block.region, block.index)
                    twin.arguments = _copy_values(block.arguments, twin, copies)
        self._snapshot.models.update((copy, source) for source, copy in copies.items() if not isinstance(copy, Block))
        self._clones.append((op, copies))
        return copies

    def erase(self, target: Op | Value) -> None:
        """Erase an op or a block argument. By the end of the plan nothing that stays may use it."""
        if isinstance(target, Op):
            self._erased_ops[target] = None
            return
        _expect(Value, target)
        if isinstance(target.owner, Block):
            self._erased_arguments[target] = None
        else:
            raise EditError("a result cannot be erased; erase its op", target.location)

    def _future(self, name: str, block: Block | None, index: int) -> Op:
        if block is None:
            raise EditError("the top module cannot be copied, and nothing can stand next to it")
        op = object.__new__(Op)
        op.name, op.block, op.index, op.results, op.regions = name, block, index, (), ()
        op._snapshot, op._capsule, op._operands = self._snapshot, None, None
        return op

    def _attribute(self, value: object) -> Any:
        try:
            return build_attribute(value, self._snapshot.types)
        except ValueError as error:
            raise EditError(str(error)) from None


def _expect(kind: type, *arguments: object) -> None:
    """A wrong argument is refused as it is written down; found during the edit, it would cost the program."""
    for found in set(map(type, arguments)):
        if not issubclass(found, kind):
            raise EditError(f"the plan expected {kind.__name__} and was given {found.__name__}")


def _name(name: str) -> str:
    try:
        return checked_name(name)
    except ValueError as error:
        raise EditError(str(error)) from None


def _place(before: Op | None, after: Op | None) -> tuple[Op, bool]:
    anchor = before or after
    if anchor is None or (before and after):
        raise EditError("give exactly one of `before` and `after`")
    _expect(Op, anchor)
    return anchor, after is not None


def _copy_values(values: Sequence[Value], owner: Op | Block, copies: dict[Any, Any]) -> tuple[Value, ...]:
    copies.update((value, Value(owner, value.index, value.type, None)) for value in values)
    return tuple(copies[value] for value in values)
