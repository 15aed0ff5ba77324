"""Let the commands of a region run at the same time, where they touch no common byte and that needs no more memory.

Slices that have their place in the slab already keep it, so that waves cost nothing. For the others a wave may not put
more bytes in use than the region needs without waves.
"""

from __future__ import annotations

from analyses._commands import waves
from dfx import Facts, Plan, rewrite
from rewrites._commands import bypass, regions, renumber, restate_lifetimes


@rewrite(repeat=False)
def form_waves(facts: Facts) -> Plan:
    """Group independent commands into waves, unless that raises the peak."""
    plan = Plan(facts.program)
    _bypass_empty_regions(facts, plan)
    for region in regions(facts, plan):
        if not region.commands:
            bypass(facts, plan, region.op)
            continue
        found = waves(region, keeps_peak=region.pack is not None)
        if len(found) == len(region.commands):
            continue
        end = region.op.regions[0][0].ops[-1]
        for wave in found:
            if len(wave) == 1:
                plan.move(wave[0].op, before=end)
                continue
            body = plan.add_block(plan.create("stream.cmd.concurrent", before=end, like=wave[0].op, regions=1))
            for command in wave:
                plan.move(command.op, into=body)
            plan.create("stream.yield", into=body)
        renumber(found)
        restate_lifetimes(facts, plan, region)
        plan.did(region.op, f"runs its {len(region.commands)} commands in {len(found)} waves")
    return plan


def _bypass_empty_regions(facts: Facts, plan: Plan) -> None:
    """Dropping a copy can leave a region with no commands. IREE would count it as done at once, whatever it waits for,
    and then erase the earlier work as unused.
    """
    for op in reversed(facts.explorer.ops("stream.cmd.execute")):
        if len(op.regions[0][0].ops) == 1 and op.operands and op.operands[-1].type is op.result.type:
            plan.replace_uses(op.result, op.operands[-1])
            plan.erase(op)
            plan.did(op, "has no commands, so what waited for it now waits for the work before it")
