"""The functions that wrappers call: which slots they need, and who relies on their signatures.

An argument is needed if its slot is written, or if it is used other than to be handed back or passed to a slot that is
not needed itself. This is dead-argument analysis. An argument that is passed around a cycle counts as needed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from dfx import Facts, Plan, ValueElement
from dfx.dialects import Role, may_be_replaced
from dfx.ir import Op, Value
from dfx.solver import Boolean
from rewrites._obstacle import Obstacle

# The ops whose calling convention is known.
_WRAPPER, _FUNCTION = "enzymexla.xla_wrapper", "func.func"


class _Wrapped:
    """The function that each wrapper calls, where its slots can be followed."""

    def __init__(self, facts: Facts) -> None:
        self.functions: dict[Op, Op] = {}
        self.obstacles: dict[Op, Obstacle] = {}
        """Why the other wrappers cannot be followed."""
        self.returns: dict[Op, list[Op]] = {}
        """The return ops of each function."""
        for wrapper in facts.explorer.ops(_WRAPPER):
            if (function := facts.explorer.target(wrapper)) is None:
                self.obstacles[wrapper] = Obstacle("its function is out of sight")
                continue
            reason = None if function in self.returns else _why_opaque(facts, function)
            if reason := reason or _why_mismatched(facts, wrapper, function):
                self.obstacles[wrapper] = Obstacle(reason, function)
                continue
            if function not in self.returns:
                ends = (block.ops[-1] for block in function.regions[0])
                self.returns[function] = [end for end in ends if facts.explorer.role(end) is Role.RETURN]
            self.functions[wrapper] = function


def _why_opaque(facts: Facts, function: Op) -> str | None:
    if function.name != _FUNCTION or facts.explorer.role(function) is not Role.FUNCTION:
        return "it does not call a func.func"
    if not function.regions[0]:
        return "its function has no body"
    if may_be_replaced(function):
        return "the linker may replace its function"
    if any(op.function is not function for op in function.walk() if op.regions):
        return "its function defines other functions"
    return None


def _why_mismatched(facts: Facts, wrapper: Op, function: Op) -> str | None:
    attributes = wrapper.attributes
    inputs = len(wrapper.operands)
    buffers = inputs - (attributes["num_specialized"].value if "num_specialized" in attributes else 0)
    if wrapper.results:
        return "it has results of its own"
    if (inputs, buffers) != (len(facts.explorer.parameters(function)), len(facts.explorer.results(function))):
        return "its function does not have an argument for each input and a result for each buffer"
    for name, count in (("arg_attrs", inputs), ("res_attrs", buffers)):
        if name in attributes and len(attributes[name].value) not in (0, count):
            return f"its {name} do not have one entry for each slot"
    return None


def _uses(facts: Facts, argument: Value) -> Iterator[Value | None]:
    """For each use, the argument of another wrapper's function that it goes to; None for one that needs it."""
    slot, function, wrapped = argument.index, argument.home, facts.shared(_Wrapped)
    returns = wrapped.returns[function]
    for end in returns:
        if slot < len(end.operands) and end.operands[slot] is not argument:
            yield None  # its slot is written
    for op, index in argument.uses:
        if op in wrapped.functions:
            yield wrapped.functions[op].regions[0][0].arguments[index]
        elif index != slot or op not in returns:
            yield None


class _DeadArgument(ValueElement[bool]):
    """Whether an argument of a wrapper's function is not needed."""

    lattice = Boolean(best=False)

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> bool | None:
        answer: bool | None = True
        for passed_to in _uses(facts, key):
            if passed_to is None:
                return False
            answer = None
        return answer

    def update(self) -> bool:
        return all(passed_to and self.ask(_DeadArgument, passed_to) for passed_to in _uses(self.facts, self.value))


class Callee:
    """Its first `buffers` slots have an argument and a result. The specialized scalars follow, and have no result."""

    def __init__(self, facts: Facts, function: Op) -> None:
        self._explorer, self.function = facts.explorer, function
        self.wrappers: list[Op] = []
        self.arguments = function.regions[0][0].arguments
        self.buffers = len(facts.explorer.results(function))
        self.returns = facts.shared(_Wrapped).returns[function]
        self.results = [tuple([end.operands[slot] for end in self.returns]) for slot in range(self.buffers)]
        """For each buffer, its result at every return."""
        self.unused = {argument.index for argument in self.arguments if facts[_DeadArgument, argument]}
        wrapped = facts.shared(_Wrapped).functions
        self.uses = [
            [
                (op, index)
                for op, index in argument.uses
                if (index != argument.index or not self.is_return(op))
                and (op not in wrapped or not facts[_DeadArgument, wrapped[op].regions[0][0].arguments[index]])
            ]
            for argument in self.arguments
        ]
        """For each argument, the uses that will stay and that do more than hand it back in its own slot."""

    def is_return(self, op: Op) -> bool:
        return op.parent is self.function and self._explorer.role(op) is Role.RETURN

    def writes(self, slot: int) -> bool:
        return slot < self.buffers and any(result is not self.arguments[slot] for result in self.results[slot])


def callees(facts: Facts, plan: Plan) -> list[Callee]:
    """The functions of the wrappers that can be simplified. The other wrappers get a remark."""
    wrapped = facts.shared(_Wrapped)
    for wrapper, (reason, at) in wrapped.obstacles.items():
        plan.declined(wrapper, f"stays as it is, because {reason}", at)
    found: dict[Op, Callee] = {}
    for wrapper, function in wrapped.functions.items():
        if function not in found:
            found[function] = Callee(facts, function)
        found[function].wrappers.append(wrapper)
    return list(found.values())


def who_needs_signature(facts: Facts, callee: Callee) -> Obstacle | None:
    """Why the function cannot be edited in place, or None if its wrappers are all that use it."""
    explorer, function = facts.explorer, callee.function
    if function.attribute("sym_visibility") != "private":
        return Obstacle("the function is not private", function)
    # A wrapper that also names the function in another attribute is listed twice.
    if (mentions := explorer.mentions(function)) != callee.wrappers:
        for other in Counter(mentions) - Counter(callee.wrappers):
            return Obstacle("the function has another use", other)
    scope = explorer.symbol_scope(function)
    for wrapper in callee.wrappers:
        if explorer.symbol_scope(wrapper) is not scope:
            return Obstacle("the function is used from another symbol scope", wrapper)
    if unknown := facts.shared(_possible_symbol_tables).get(scope):
        return Obstacle("an unknown op may hide a use of the function", unknown)
    return None


def _possible_symbol_tables(facts: Facts) -> dict[Op, Op]:
    """By symbol scope, an unknown op with one region. Like MLIR, we cannot say what the names in there mean."""
    explorer = facts.explorer
    return {
        explorer.symbol_scope(op): op for op in explorer.ops_where(lambda row: row.is_opaque) if len(op.regions) == 1
    }
