"""Forward and backward analyses: a state at every program point, from a lattice and a transfer function.

    class Live(dfx.Backward):
        lattice = SetOf(Value)

        def transfer(self, op, after):
            return after - set(op.results) | set(op.operands)

    facts[Live, Point.before(op)]

This is Kildall's method on the explorer's control-flow graph, with the solver's order, widening and narrowing. A state
is kept for each straight run of ops, and the run is replayed to reach a point within it. The iterations of a parallel
loop count as running one after the other, so an analysis of shared memory must see to their races itself.
"""

from dfx.dense._analysis import Backward, Forward

__all__ = ["Backward", "Forward"]
