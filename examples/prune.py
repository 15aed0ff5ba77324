"""A forward analysis whose constants rule out edges, and a rewrite that erases the code behind them.

dfx opt --plugin examples/prune.py --prune-branches examples/retry.mlir

`along` returns None for an edge that is never taken. Code that only such edges lead to adds nothing to any state, so
the analysis proves that `%failed` is always false, although `^recover` would make it true.
"""

from dfx import Forward, Plan, rewrite
from dfx.explorer import EdgeKind
from dfx.ir import Value
from dfx.solver import ANYTHING, Flat, Map


class Known(Forward):
    """The constant that each value holds."""

    lattice = Map(Value, Flat())

    def boundary(self, function):
        return self.lattice.worst  # an argument may be anything

    def transfer(self, op, before):
        return before.set(op.result, op.attribute("value")) if op.name == "arith.constant" else before

    def along(self, edge, state):
        if edge.op.name == "cf.cond_br":
            condition = edge.op.operands[0]
            if state[condition] is not ANYTHING and bool(state[condition]) != (edge.condition is condition):
                return None
        passed = {flow.target: state[flow.source] for flow in edge.flows if edge.kind is EdgeKind.BRANCH}
        return state | dict.fromkeys(edge.defines, ANYTHING) | passed


@rewrite
def prune_branches(facts):
    plan = Plan(facts.program)
    for branch in facts.program.ops("cf.cond_br"):
        if Known.is_reached(facts, branch) and (truth := facts[Known, branch][branch.operands[0]]) is not ANYTHING:
            way = 0 if truth else 1
            passed = [branch.operands[index] for index in branch.segment(1 + way)]
            plan.create("cf.br", passed, successors=[branch.successors[way]], before=branch)
            plan.erase(branch)
    for block in facts.program.blocks():
        entry = block.parent.regions[block.region][0]
        if block is not entry and Known.is_reached(facts, entry) and not Known.is_reached(facts, block):
            plan.erase(block)
    return plan
