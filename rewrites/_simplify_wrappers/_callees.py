"""The functions that wrappers call: which slots they need, and who relies on their signatures."""

from __future__ import annotations

from collections import Counter

from dfx import Facts, Plan
from dfx.dialects import Role, may_be_replaced
from dfx.ir import Op
from rewrites._obstacle import Obstacle

WRAPPER = "enzymexla.xla_wrapper"


class Callee:
    """Its first `buffers` slots have an argument and a result. The specialized scalars follow, and have no result."""

    def __init__(self, facts: Facts, function: Op) -> None:
        self.function = function
        self.wrappers: list[Op] = []
        self.arguments = function.regions[0][0].arguments
        self.buffers = len(facts.explorer.results(function))
        ends = (block.ops[-1] for block in function.regions[0])
        self.returns = [end for end in ends if facts.explorer.role(end) is Role.RETURN]
        self.results = [tuple(end.operand(slot) for end in self.returns) for slot in range(self.buffers)]
        """For each buffer, its result at every return."""
        self.uses = [
            {(op, index): None for op, index in argument.uses if not (self.is_return(op) and index == argument.index)}
            for argument in self.arguments
        ]
        """For each argument, the uses that do more than hand it back in its own slot."""
        self.unused: set[int] = set()

    def is_return(self, op: Op) -> bool:
        return op.name == "func.return" and op.parent is self.function

    def writes(self, slot: int) -> bool:
        return slot < self.buffers and any(result is not self.arguments[slot] for result in self.results[slot])


def callees(facts: Facts, plan: Plan) -> list[Callee]:
    """Those of the wrappers that can be simplified. The others get a remark."""
    found: dict[Op, Callee] = {}
    for wrapper in facts.explorer.ops(WRAPPER):
        function = facts.explorer.lookup(wrapper, wrapper.attribute("fn"))
        if function is None:
            plan.declined(wrapper, "stays as it is, because its function is out of sight")
            continue
        opaque = None if function in found else _why_opaque(facts, function)
        if reason := opaque or _why_mismatched(facts, wrapper, function):
            plan.declined(wrapper, f"stays as it is, because {reason}", function)
            continue
        if function not in found:
            found[function] = Callee(facts, function)
        found[function].wrappers.append(wrapper)
    _find_unused(found)
    return list(found.values())


def _why_opaque(facts: Facts, function: Op) -> str | None:
    if function.name != "func.func" or facts.explorer.role(function) is not Role.FUNCTION:
        return "it does not call a func.func"
    if not function.regions[0]:
        return "its function has no body"
    if may_be_replaced(function):
        return "the linker may replace its function"
    if any(op.function is not function for op in function.walk()):
        return "its function defines other functions"
    return None


def _why_mismatched(facts: Facts, wrapper: Op, function: Op) -> str | None:
    inputs = len(wrapper.operands)
    buffers = inputs - wrapper.attribute("num_specialized", 0)
    if wrapper.results:
        return "it has results of its own"
    if (inputs, buffers) != (len(facts.explorer.parameters(function)), len(facts.explorer.results(function))):
        return "its function does not have an argument for each input and a result for each buffer"
    for name, count in (("arg_attrs", inputs), ("res_attrs", buffers)):
        if len(wrapper.attribute(name, ())) not in (0, count):
            return f"its {name} do not have one entry for each slot"
    return None


def _find_unused(found: dict[Op, Callee]) -> None:
    """A wrapper within a callee may be an argument's last user, and stop being one when its own slot goes."""
    pending = [(callee, slot) for callee in found.values() for slot in range(len(callee.arguments))]
    while pending:
        callee, slot = pending.pop()
        if slot in callee.unused or callee.uses[slot] or callee.writes(slot):
            continue
        callee.unused.add(slot)
        for wrapper in callee.wrappers:
            passed = wrapper.operands[slot]
            if (outer := found.get(passed.block.parent)) and passed.owner is outer.function.regions[0][0]:
                del outer.uses[passed.index][wrapper, slot]
                pending.append((outer, passed.index))


def who_needs_signature(facts: Facts, callee: Callee) -> Obstacle | None:
    """Why the function cannot be edited in place, or None if its wrappers are all that use it."""
    explorer, function = facts.explorer, callee.function
    if function.attribute("sym_visibility") != "private":
        return Obstacle("the function is not private", function)
    # A wrapper that also names the function in another attribute is listed twice.
    for other in Counter(explorer.mentions(function)) - Counter(callee.wrappers):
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
