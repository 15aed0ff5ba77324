"""Take from each XLA wrapper the inputs that it does not need.

A wrapper reads all its inputs, calls its function on their contents, and writes each result to the buffer of the same
slot, in order. A pass-through slot, whose result is its own argument, writes nothing. So:

1. a slot that writes nothing and whose argument has no other use can go, whatever it aliases (`_callees`);
2. two slots that read the same contents and write the same result can be one, if that reorders no writes (`_merges`);
3. a function may lose slots only if every use of it follows; otherwise the wrappers get a copy (`_edits`).
"""

from __future__ import annotations

from dfx import Facts, Plan, rewrite
from dfx.ir import Op
from rewrites._enzyme.simplify_wrappers._callees import Callee, callees, who_needs_signature
from rewrites._enzyme.simplify_wrappers._edits import SlotEdits
from rewrites._enzyme.simplify_wrappers._merges import Reduction, reduction_for
from rewrites._obstacle import Obstacle


@rewrite(repeat=False)
def simplify_wrappers(facts: Facts) -> Plan:
    """Remove the unused inputs of XLA wrappers, and merge their duplicate ones."""
    plan = Plan(facts.program)
    edits = SlotEdits(facts, plan)
    for callee in callees(facts, plan):
        without_unused = Reduction.of(callee, {})
        need = who_needs_signature(facts, callee) if callee.unused else None
        in_place = without_unused if callee.unused and not need else None
        sharing: dict[Reduction, list[Op]] = {in_place: []} if in_place else {}
        for wrapper in callee.wrappers:
            with_merges, obstacles = reduction_for(facts, callee, wrapper)
            reduction = with_merges or without_unused
            if reduction.changes_anything:
                sharing.setdefault(reduction, []).append(wrapper)
            _remark_on_what_stays(plan, callee, wrapper, reduction, obstacles)
        for reduction, wrappers in sharing.items():
            if reduction == in_place:
                edits.in_place(callee, reduction, wrappers)
                how, cause = f"@{callee.function.symbol} is edited in place", None
            else:
                why = need if need and reduction == without_unused else Obstacle("others may pass distinct inputs")
                how = f"it calls the copy @{edits.on_copy(callee, reduction, wrappers)}, because {why.reason}"
                cause = why.at
            for wrapper in wrappers:
                plan.did(wrapper, f"{reduction.description}; {how}", cause)
    edits.finish()
    plan.remarks.sort(key=lambda remark: remark.op.index)
    return plan


def _remark_on_what_stays(
    plan: Plan, callee: Callee, wrapper: Op, reduction: Reduction, obstacles: list[Obstacle]
) -> None:
    read = [
        Obstacle(f"keeps input {slot}, which is handed back unchanged but also used", next(iter(callee.uses[slot]))[0])
        for slot in reduction.kept
        if slot < callee.buffers and not callee.writes(slot)
    ]
    for reason, at in (*read, *obstacles):
        plan.declined(wrapper, reason, at)
    if not (reduction.changes_anything or read or obstacles):
        plan.declined(wrapper, "keeps its inputs, which are distinct and all used or overwritten", callee.function)
