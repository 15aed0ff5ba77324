"""One layer of a stacked tensor that is taken out, changed, and put back by a scatter, as `cache.at[3].set(...)` does.

As an update it is a copy that can be seen to undo the slice.
"""

from __future__ import annotations

from analyses._commands import kernel_of
from analyses.formulas import Formula, formula_of
from analyses.storage import Handles
from dfx import Facts, Plan
from rewrites._reuse_buffers._updates import UPDATE, first_version


def put_back_by_update(facts: Facts, plan: Plan) -> None:
    handles = facts.shared(Handles)
    for op in reversed(facts.explorer.ops("stream.async.dispatch")):
        if not len(op.segment(1)) == len(op.segment(2)) == 2 or op.attribute("tied_operands") != (1,):
            continue
        (part, whole), (part_size, whole_size), starts = ([op.operand(i) for i in op.segment(n)] for n in (1, 2, 3))
        taken, kernel = first_version(facts, part).home, kernel_of(facts, op)
        if taken.name != "stream.async.slice" or handles.root(taken.operand(0)) is not handles.root(whole):
            continue
        layer = kernel.replaced_layer() if kernel else None
        if layer is None or any(formula_of(facts, start) != Formula(0) for start in starts):
            continue
        if formula_of(facts, taken.operand(2)) == Formula(layer) * formula_of(facts, part_size):
            operands = [whole, whole_size, *taken.operands[2:4], part, part_size]
            update = plan.create(UPDATE, operands, [whole.type], {"affinity": op.attribute("affinity")}, before=op)
            plan.replace_uses(op.result, update.result)
            plan.erase(op)
            plan.did(op, "only puts a layer back where it was taken from, and becomes an update")
