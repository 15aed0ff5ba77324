"""The loop that runs blocks and ops, and the table of what each op does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from dfx._errors import DfxError, describe
from dfx.explorer import Explorer
from dfx.interpreter._floats import plain, rounded
from dfx.interpreter._integers import is_integer, width, wrap
from dfx.interpreter._memory import Buffer, Memory
from dfx.interpreter._outcome import OUT_OF_FUEL, Trap, Unsupported
from dfx.ir import Block, Op, Type, Value

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPS: dict[str, Callable[..., Any]] = {}
_DEEPEST = 100  # regions and calls in one another; Python's own stack holds little more


@dataclass(frozen=True)
class RunRule:
    """For a row's `rules`: `function(op, *operands)` gives the result of an op of your own, or a list of them."""

    function: Callable[..., Any]


def runs(*names: str) -> Callable[[_Function], _Function]:
    """Register `function(machine, op, *operands)`. It gives the op's one result, a list of them, None, or a Jump."""

    def register(function: _Function) -> _Function:
        _OPS.update(dict.fromkeys(names, function))
        return function

    return register


class Jump(NamedTuple):
    """How a block ends: on to another `block`, or with None out of its region."""

    block: Block | None
    values: Sequence[Any]


class Observer:
    """Subclass this to watch a run. `values` maps the Values of the running call to what they last held."""

    def defined(self, value: Value, values: Mapping[Value, Any]) -> None:
        """An op's result or a block's argument was given its value. All of them are set before the first call."""

    def effect(self, kind: str, buffer: Buffer, bytes: range) -> None:
        """A "read", "write", "allocate" or "free" of a range of bytes."""

    def entered(self, place: Op | Block, values: Mapping[Value, Any]) -> None:
        """An op or a block starts."""

    def left(self, place: Op | Block, values: Mapping[Value, Any]) -> None:
        """An op or a block has run to its end. A trap skips this."""

    def poisoned(self, op: Op) -> None:
        """An op gives poison, for which the run goes on with some number."""


class Machine:
    def __init__(self, explorer: Explorer, fuel: int, observer: Observer) -> None:
        self.explorer, self.fuel, self.observer = explorer, fuel, observer
        self.memory = Memory(observer.effect)
        self.globals: dict[Op, Any] = {}
        self.trace: list[tuple[Any, ...]] = []
        self.tags: list[int] = []
        """The tags of the AD regions that are running, innermost last."""
        self.has_poison, self.tolerance = False, 0.0
        self.addresses: dict[Buffer, int] = {}
        self._values: dict[Value, Any] = {}
        self._automatic: list[Buffer] = []
        self._depth = 0

    def symbol(self, op: Op, attribute: str) -> Op:
        """What an attribute of `op` names."""
        if not (name := op.attribute(attribute)) or not (found := self.explorer.lookup(op, name)):
            raise Unsupported(f"{op.name} whose target is not known", op.location)
        return found

    def call(self, function: Op, arguments: Sequence[Any]) -> list[Any]:
        outer, self._values = self._values, {}
        with self.allocation_scope():
            results = self.run_region(function.regions[0], arguments)
        self._values = outer
        return results

    def run_region(self, blocks: Sequence[Block], arguments: Sequence[Any] = ()) -> list[Any]:
        """Give the operands of the terminator that leaves it."""
        self._depth += 1
        jump = Jump(blocks[0] if blocks else None, arguments)
        while block := jump.block:
            self.observer.entered(block, self._values)
            self._define(block.arguments, jump.values)
            for op in block.ops:
                jump = self._run_op(op)
            self.observer.left(block, self._values)
        self._depth -= 1
        return list(jump.values)

    def allocate(self, kind: str, op: Op, element: str, sizes: Sequence[int]) -> Any:
        first = len(self.memory.buffers)
        memref = self.memory.allocate(kind, op, element, sizes, self.tags)
        if kind == "automatic":
            self._automatic += self.memory.buffers[first:]
        return memref

    @contextmanager
    def allocation_scope(self) -> Iterator[None]:
        outer, self._automatic = self._automatic, []
        yield
        for buffer in self._automatic:
            buffer.freed = True
        self._automatic = outer

    def each_index(self, memref: Any) -> Iterator[tuple[int, ...]]:
        """The indices of all its elements, each for a unit of fuel."""
        for indices in plain(memref).indices():
            self._spend()
            yield indices

    def poison(self, op: Op) -> None:
        self.has_poison = True
        self.observer.poisoned(op)

    def _spend(self) -> None:
        self.fuel -= 1
        if self.fuel < 0 or self._depth > _DEEPEST:
            raise Trap(OUT_OF_FUEL)

    def _run_op(self, op: Op) -> Any:
        self._spend()
        rule = self.explorer.row(op).rule(RunRule)
        if not (rule or op.name in _OPS):
            raise Unsupported(op.name, op.location)
        self.observer.entered(op, self._values)
        operands = [self._values[operand] for operand in op.operands]
        try:
            outcome = _by_rule(rule, op, operands) if rule else _OPS[op.name](self, op, *operands)
        except Unsupported as error:
            raise error if error.location else Unsupported(f"{op.name} with {error.message}", op.location) from None
        if op.results:
            self._define(op.results, outcome if isinstance(outcome, list) else [outcome])
        self.observer.left(op, self._values)
        return outcome

    def _define(self, targets: Sequence[Value], contents: Sequence[Any]) -> None:
        self._values.update(zip(targets, contents, strict=True))
        for target in targets:
            self.observer.defined(target, self._values)


def _by_rule(rule: RunRule, op: Op, operands: Sequence[Any]) -> list[Any]:
    if op.is_terminator or op.regions or any(each is not plain(each) for each in operands):
        raise Unsupported("regions, successors or derivatives, for which a RunRule is not enough")
    try:
        outcome = rule.function(op, *operands)
    except (Trap, DfxError):
        raise
    except Exception as error:
        raise DfxError(f"in the RunRule of {op.name}: {describe(error)}", op.location) from error
    results = outcome if isinstance(outcome, list) else [] if outcome is None else [outcome]
    if len(results) != len(op.results):
        raise DfxError(f"the RunRule of {op.name} gives {len(results)} results, not {len(op.results)}", op.location)
    return [as_held(each, result.type) for each, result in zip(results, op.results, strict=True)]


def as_held(value: Any, type: Type) -> Any:
    """A Python number as a value of that type holds it: wrapped or rounded. Anything else stays as it is."""
    if not isinstance(value, int | float):
        return value
    return wrap(int(value), width(type)) if is_integer(type) else rounded(value, type.text)
