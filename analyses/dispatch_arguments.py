"""The values and the alignment that each argument of a kernel can have, over all of its dispatches.

    for argument in DispatchArguments.positions(facts):
        values, alignment = facts[DispatchArguments, argument]  # a set or ANYTHING, and a power of two

An argument is an integer that the host passes, or the offset at which it binds a resource. A kernel can be specialized
on these facts. Only the dispatches in the module count, unless another op names the kernel: it may then get anything.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from analyses._paths import COPIES, PathConditions
from analyses.alignment import MOST_ALIGNED, Alignment
from analyses.constants import constant_of
from analyses.ranges import Range, width_of
from dfx import Facts, InputError, ProgramElement, ValueElement
from dfx.dialects import Slot, stream
from dfx.ir import Op, Symbol, Value
from dfx.solver import ANYTHING, IncreasingInteger, PotentialValues, Product

__all__ = ["DispatchArguments", "KernelArgument"]

_MOST_VALUES = 32
_WITH_BINDINGS = (stream.Dispatch.name, stream.CmdDispatch.name)
_DISPATCHES = (*_WITH_BINDINGS, "flow.dispatch", "stream.tensor.dispatch")
"""In each, the first group of operands is the workload, and the second has the scalars."""


class KernelArgument(NamedTuple):
    module: Op
    kernel: Symbol
    kind: str
    """Either `operand` or `offset`."""
    number: int
    """Its place among the kernel's scalars, or among its bindings."""

    def __str__(self) -> str:
        return f"{'operand' if self.kind == 'operand' else 'the offset of binding'} {self.number} of {self.kernel}"


class _PossibleValues(ValueElement[Any]):
    """The numbers that an integer can be, if it is a choice among a few constants."""

    lattice = PotentialValues(_MOST_VALUES)
    most_ops_per_call = 64

    def initialize(self) -> None:
        node, flows = self.value, self.explorer.flows_to(self.value)
        home = node.op if isinstance(node, Slot) else node.home
        if isinstance(node, Value) and (number := constant_of(self.facts, node)) is not None:
            self.join(frozenset([number]), "is a constant", home)
            return
        for entry in self.explorer.entries_at(node)[:1]:
            self.indicate_pessimistic_fixpoint(f"comes from {entry.kind.value}", entry.op)
        if isinstance(node, Slot) and self.shared(PathConditions).may_load_initial_value(node):
            self.join(_initial_values(node), "may have its initial value", home)
        elif not flows or any(flow.kind not in COPIES or flow.source.type is not node.type for flow in flows):
            self.indicate_pessimistic_fixpoint("is no choice among constants", home)
            return
        for flow, source in self.sources():
            self.inherit(_PossibleValues, source, because="may be another value", at=flow.op)


def _initial_values(storage: Slot) -> Any:
    """A number is read as `constant_of` reads it."""
    initial, width = storage.op.attribute("initial_value"), width_of(storage)
    if not isinstance(initial, int):
        return ANYTHING
    return frozenset([initial & 1 if width == 1 else Range.exactly(width, initial).constant])


class DispatchArguments(ProgramElement[tuple[Any, ...]]):
    """For a KernelArgument, its possible values, of which it lists up to 32, and its alignment."""

    lattice = Product(_PossibleValues.lattice, IncreasingInteger(best=MOST_ALIGNED, worst=1))

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        return list(facts.shared(_passed))

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Hashable:
        if not isinstance(key, KernelArgument) or key not in facts.shared(_passed):
            problem = f"{cls.name} is about the integers and offsets that a dispatch passes, and {key} is none"
            raise InputError(problem, getattr(key, "location", None))
        return key

    @classmethod
    def key_for(cls, facts: Facts, function: Op | None, value: Value | None) -> Any:
        """A value means the first argument that it is passed as."""
        arguments = (key for key, passed in facts.shared(_passed).items() if any(each is value for _, each in passed))
        return next(arguments, value or function)

    def initialize(self) -> None:
        argument = self.position
        if user := self.shared(_other_users).get((argument.module, argument.kernel.path[0])):
            self.indicate_pessimistic_fixpoint("belongs to an executable that another op names", user)
        for dispatch, value in self.shared(_passed)[argument]:
            transfer = partial(_with_alignment, int(self.final(Alignment, value)))
            self.inherit(_PossibleValues, value, transfer, because="is passed", at=dispatch)

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        values, alignment = facts[cls, key]
        return {
            "dispatches": len(facts.shared(_passed)[key]),
            "values": "any" if values is ANYTHING else sorted(values),
            "alignment": alignment,
        }


def _with_alignment(proved: int, values: Any) -> tuple[Any, int]:
    """Where the numbers themselves are known, they may be more aligned than the alignment analysis has proved."""
    return values, proved if values is ANYTHING else min([MOST_ALIGNED, *(each & -each for each in values if each)])


def _passed(facts: Facts) -> Mapping[KernelArgument, list[tuple[Op, Value]]]:
    """For each argument, each dispatch with what it passes."""
    found = defaultdict(list)
    for op in facts.explorer.ops(*_DISPATCHES):
        module, arguments = facts.explorer.symbol_scope(op), list(_arguments(op))
        for kernel in op.attribute("entry_points"):
            for kind, number, value in arguments:
                found[KernelArgument(module, kernel, kind, number)].append((op, value))
    return dict(found)


def _arguments(op: Op) -> Iterator[tuple[str, int, Value]]:
    passed = map(op.operand, op.segment(1))
    scalars = (each for each in passed if not (stream.is_resource(each) or each.type.text.startswith("tensor<")))
    yield from (("operand", number, each) for number, each in enumerate(scalars) if width_of(each))
    if op.name in _WITH_BINDINGS:
        yield from (("offset", each.number, each["offset"]) for each in stream.bindings_of(op).values())


def _other_users(facts: Facts) -> dict[tuple[Op, str], Op]:
    """For each module and name of an executable, an op that names it and is no dispatch."""
    explorer = facts.explorer
    ops = (op for op in explorer.ops() if op.function and op.name not in _DISPATCHES)
    return {(explorer.symbol_scope(op), symbol.path[0]): op for op in ops for symbol in op.mentioned_symbols}
