"""Which arguments of the functions that XLA wrappers call are needed.

A wrapper calls its function on the contents of its inputs, and writes each result to the buffer of the same slot. An
argument is needed if its slot is written, or if it is used other than to be handed back or passed to a slot that is not
needed itself. This is dead-argument analysis. An argument that is passed around a cycle counts as needed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dfx import Facts, ValueElement
from dfx.dialects import Role, may_be_replaced
from dfx.ir import Op, Value
from dfx.solver import Boolean

# The ops whose calling convention is known.
WRAPPER, _FUNCTION = "enzymexla.xla_wrapper", "func.func"


class Wrapped:
    """The function that each wrapper calls, where its slots can be followed. Get it with `facts.shared(Wrapped)`."""

    def __init__(self, facts: Facts) -> None:
        self.functions: dict[Op, Op] = {}
        self.obstacles: dict[Op, tuple[str, Op | None]] = {}
        """For the other wrappers, why not, and the op to blame."""
        self.returns: dict[Op, list[Op]] = {}
        """Those of each of the functions."""
        for wrapper in facts.explorer.ops(WRAPPER):
            if (function := facts.explorer.target(wrapper)) is None:
                self.obstacles[wrapper] = "its function is out of sight", None
            elif reason := (None if function in self.returns else _why_opaque(facts, function)) or _why_mismatched(
                facts, wrapper, function
            ):
                self.obstacles[wrapper] = reason, function
            else:
                self.returns[function] = self.returns.get(function) or _returns_of(facts, function)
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


def _returns_of(facts: Facts, function: Op) -> list[Op]:
    return [block.ops[-1] for block in function.regions[0] if facts.explorer.role(block.ops[-1]) is Role.RETURN]


def _uses(facts: Facts, argument: Value) -> Iterator[Value | None]:
    """For each use, the argument of another wrapper's function that it goes to; None for one that needs it."""
    slot, function, wrapped = argument.index, argument.home, facts.shared(Wrapped)
    returns = wrapped.returns[function]
    for end in returns:
        if slot < len(end.operands) and end.operands[slot] is not argument:
            yield None  # its slot is written
    for op, index in argument.uses:
        if op in wrapped.functions:
            yield wrapped.functions[op].regions[0][0].arguments[index]
        elif index != slot or op not in returns:
            yield None


class DeadArgument(ValueElement[bool]):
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
        return all(passed_to and self.ask(DeadArgument, passed_to) for passed_to in _uses(self.facts, self.value))
