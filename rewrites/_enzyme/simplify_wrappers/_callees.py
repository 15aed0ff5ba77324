"""The functions that wrappers call: which slots they need, and who relies on their signatures."""

from __future__ import annotations

from collections import Counter

from analyses._wrappers import DeadArgument, Wrapped
from dfx import Facts, Plan
from dfx.ir import Op
from rewrites._obstacle import Obstacle


class Callee:
    """Its first `buffers` slots have an argument and a result. The specialized scalars follow, and have no result."""

    def __init__(self, facts: Facts, function: Op) -> None:
        self.function = function
        self.wrappers: list[Op] = []
        self.arguments = function.regions[0][0].arguments
        self.buffers = len(facts.explorer.results(function))
        self.returns = facts.shared(Wrapped).returns[function]
        self.results = [tuple([end.operands[slot] for end in self.returns]) for slot in range(self.buffers)]
        """For each buffer, its result at every return."""
        self.unused = {argument.index for argument in self.arguments if facts[DeadArgument, argument]}
        wrapped = facts.shared(Wrapped).functions
        self.uses = [
            [
                (op, index)
                for op, index in argument.uses
                if (index != argument.index or not self.is_return(op))
                and (op not in wrapped or not facts[DeadArgument, wrapped[op].regions[0][0].arguments[index]])
            ]
            for argument in self.arguments
        ]
        """For each argument, the uses that will stay and that do more than hand it back in its own slot."""

    def is_return(self, op: Op) -> bool:
        return op.name == "func.return" and op.parent is self.function

    def writes(self, slot: int) -> bool:
        return slot < self.buffers and any(result is not self.arguments[slot] for result in self.results[slot])


def callees(facts: Facts, plan: Plan) -> list[Callee]:
    """Those of the wrappers that can be simplified. The others get a remark."""
    wrapped = facts.shared(Wrapped)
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
