"""Let the commands of a region run at the same time, where they touch no common byte and that needs no more memory.

Slices that have their place in the slab already keep it, so that waves cost nothing. For the others a wave may not put
more bytes in use than the region needs without waves. A target that favors `max-concurrency` lifts that limit, and one
that favors `debug` gets no waves.
"""

from __future__ import annotations

from analyses.target import target_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from rewrites._stream.regions import bypass, regions, renumber, restate_lifetimes


@rewrite(repeat=False)
def form_waves(facts: Facts) -> Plan:
    """Group independent commands into waves, unless that raises the peak."""
    plan = Plan(facts.program)
    for region in regions(facts, plan):
        if not region.commands:
            bypass(plan, region.op)
            continue
        favor = target_of(facts, region.op).favor
        if favor == "debug":
            plan.declined(region.op, "runs its commands one at a time, as the partitioning favors debugging")
            continue
        found = region.waves(keeps_peak=region.pack is not None and favor != "max-concurrency")
        if len(found) == len(region.commands):
            continue
        end = region.op.regions[0][0].ops[-1]
        for wave in found:
            if len(wave) == 1:
                plan.move(wave[0].op, before=end)
                continue
            body = plan.add_block(plan.create(stream.CmdConcurrent.name, before=end, like=wave[0].op, regions=1))
            for command in wave:
                plan.move(command.op, into=body)
            plan.create(stream.Yield.name, into=body)
        renumber(found)
        restate_lifetimes(facts, plan, region)
        plan.did(region.op, f"runs its {len(region.commands)} commands in {len(found)} waves")
    return plan
