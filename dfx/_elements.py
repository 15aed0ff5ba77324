"""Elements at the places that a program has: values, ops, blocks and functions."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from dfx._annotations import Annotation
from dfx._call_sites import CallSites, InCall
from dfx._errors import InputError, describe
from dfx._facts import Facts
from dfx.dialects import Flow, FlowKind, Node
from dfx.explorer import Explorer
from dfx.ir import Block, Op, Program, StaleError, Value
from dfx.solver import BitInteger, Boolean, Element, ElementError, Explanation

T = TypeVar("T")


class ProgramElement(Element[T]):
    """An element of an analysis of IR. `dfx analyze` and `dfx why` know it by `name`."""

    name: ClassVar[str]
    """By default the class's name in snake case."""
    columns: ClassVar[Any] = None
    """The names and types of the columns that its relation has after the position, such as `{"divisor": "number"}`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    @property
    def explorer(self) -> Explorer:
        explorer: Explorer = self._solver.context
        return explorer

    @property
    def facts(self) -> Facts:
        """The facts, for helper functions. Whatever is read through them is solved first, as with `final`."""
        facts: Any = self._solver
        return facts  # type: ignore[no-any-return]

    @property
    def program(self) -> Program:
        return self.explorer.program

    @classmethod
    def precondition(cls, program: Program) -> None:
        """Raise InputError, with advice, for a program about which an empty answer would mislead."""

    @classmethod
    def overview(cls, facts: Facts) -> Mapping[str, Sequence[Mapping[str, Any]] | str]:
        """What `dfx analyze` prints ahead of its table: for each title, the rows of a table, or a few words."""
        return {}

    @classmethod
    def explain_op(cls, facts: Facts, op: Op) -> Explanation | None:
        """What `dfx why` adds about the op that is asked about, or that defines the value."""
        return None

    @classmethod
    def key_for(cls, facts: Facts, function: Op | None, value: Value | None) -> Any:
        """The key that `dfx why FILE @function [%value]` means."""
        return value or function

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        """The columns that `dfx analyze` shows for `key`, as JSON values."""
        state = facts.state(cls, key)
        if isinstance(cls.lattice, Boolean):
            return {cls.name: bool(state.assumed)}
        is_number = isinstance(state.assumed, int) and not isinstance(cls.lattice, BitInteger)
        return {cls.name: state.assumed if is_number else str(state)}

    @classmethod
    def annotations(cls, facts: Facts) -> Iterable[Annotation]:
        """What the page of `dfx report` shows. By default, the columns of `describe` at each value or op."""
        keys = [key for key in cls.positions(facts) if isinstance(key, Value | Op | Block)]
        for key in keys:
            columns = cls.describe(facts, key)
            lines = [["" if name == cls.name else f"{name}: ", _worded(cell)] for name, cell in columns.items()]
            subject = (key.ops[0] if key.ops else key.parent) if isinstance(key, Block) else key
            yield Annotation(subject=subject, title=cls.name.replace("_", " "), lines=lines)


def _worded(cell: object) -> str:
    if isinstance(cell, list | tuple):
        return ", ".join(map(str, cell)) or "-"
    return "-" if cell is None else "yes" if cell is True else "no" if cell is False else str(cell)


def _applicable(kind: Any, keys: Iterable[Op | Value]) -> list[Hashable]:
    found: list[Hashable] = []
    for key in keys:
        try:
            if kind.applies_to(key):
                found.append(key)
        except Exception as error:
            raise ElementError(f"in {kind.__name__} at {key}: {describe(error)}", key.location) from error
    return found


def _checked(kind: type[ProgramElement[Any]], facts: Facts, key: Any, wanted: Any, plural: str) -> Hashable:
    """Refuse a key of the wrong type, and one of another program, which would get an optimistic answer."""
    if not isinstance(key, wanted):
        raise InputError(f"{kind.name} is about {plural}, and {key} is not one", getattr(key, "location", None))
    op = key.home if isinstance(key, Value) else key.parent if isinstance(key, Block) else getattr(key, "op", key)
    if op._snapshot is not facts._snapshot:
        raise StaleError(
            f"this {op.name} belongs to another program, or to another version of this one; look it up again"
        )
    position: Hashable = key
    return position


class ValueElement(ProgramElement[T]):
    """An element at each value. Slots are positions too, so that it can inherit along every flow."""

    most_ops_per_call: ClassVar[int] = 0
    """A callee of up to so many ops, with its own callees, is solved for each call site, if `sources` is followed."""

    @property
    def value(self) -> Any:
        """The Value, or the Slot."""
        return self.position.position if type(self.position) is InCall else self.position

    def sources(self) -> list[tuple[Flow, Any]]:
        """The flows into the value, each with the key to ask for its source. In one call, only that call's count."""
        calls = self.position.calls if type(self.position) is InCall else ()
        flows = self.explorer.flows_to(self.value)
        if calls and flows and flows[0].kind is FlowKind.CALL:
            flows = [Flow(calls[-1].operand(self.value.index), self.value, FlowKind.CALL, calls[-1], self.value.index)]
        return [(flow, self.key_of_source(self.facts, flow, calls)) for flow in flows]

    def key_of(self, value: Value) -> Any:
        """The key of another value of the same function, such as an operand, in the same call."""
        return InCall.of(self.position.calls, value) if type(self.position) is InCall else value

    @classmethod
    def key_of_source(cls, facts: Facts, flow: Flow, calls: tuple[Op, ...] = ()) -> Any:
        """What `sources` gives for one flow, whose target is in the runs that come through `calls`."""
        return facts.shared(CallSites).source_of(flow, calls, cls.most_ops_per_call)

    @property
    def defining_op(self) -> Op | None:
        """The op that the value is a result of; None for a block argument or a slot."""
        return value.defining_op if isinstance(value := self.value, Value) else None

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        """Override this to list only some values."""
        return True

    @classmethod
    def claim_holds(cls, facts: Facts, value: Value, held: Mapping[Value, Any]) -> bool | None:
        """Whether the answer for `value` is true of a run that has just defined it. None says that it claims nothing.

        `held` has what each value of the running call holds. `--validate` calls this.
        """
        return None

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        return _applicable(cls, facts.program.values())

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Hashable:
        if type(key) is Value and key.owner._snapshot is facts._snapshot:
            return key
        if type(key) is InCall:
            cls.locate(facts, key.position)
            return key
        return _checked(cls, facts, key, Node, "values")


class OpElement(ProgramElement[T]):
    """An element at each op."""

    @property
    def op(self) -> Op:
        op: Op = self.position
        return op

    @classmethod
    def applies_to(cls, op: Op) -> bool:
        """Override this to list only some ops."""
        return True

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        return _applicable(cls, facts.explorer.ops())

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Hashable:
        if type(key) is Op and key._snapshot is facts._snapshot:
            return key
        return _checked(cls, facts, key, Op, "ops")

    @classmethod
    def key_for(cls, facts: Facts, function: Op | None, value: Value | None) -> Any:
        return value.home if value else function


class FunctionElement(OpElement[T]):
    """An element at each function, declaration and initializer."""

    @property
    def function(self) -> Op:
        return self.op

    @property
    def subject(self) -> str:
        return self.program.function_name(self.op) if self.op.function is self.op else str(self.op)

    @classmethod
    def applies_to(cls, op: Op) -> bool:
        return op.function is op

    @classmethod
    def key_for(cls, facts: Facts, function: Op | None, value: Value | None) -> Any:
        return function


class BlockElement(ProgramElement[T]):
    """An element at each block."""

    @property
    def block(self) -> Block:
        block: Block = self.position
        return block

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        return facts.program.blocks()

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Hashable:
        return _checked(cls, facts, key, Block, "blocks")

    @classmethod
    def key_for(cls, facts: Facts, function: Op | None, value: Value | None) -> Any:
        return value.block if value else function and next(iter(function.regions[0]), function)
