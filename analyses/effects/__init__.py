"""What an op reads, writes, allocates and frees, whether it ends, and whether it may run where it would not have.

    facts[Effects, op].accesses             # nested regions and callees included
    facts[Effects, op].is_safe_to_speculate

    earlier = EffectIndex(facts, ops_that_stay)
    earlier.conflict(op)                    # one of them that `op` may not pass, or None

This is mod/ref analysis. An op's own effects come from its row. A function is summarised once, in terms of its
parameters, results and globals, and each call translates that. The order of an op's effects is not kept.

An automatic allocation is listed only while the scope that releases it is outside the op. An access through a
duplicated argument of an AD region also reads and writes its shadow, except that a read in forward mode does not write
it. An `autodiff_region` itself writes its shadows too, because its reverse sweep comes after the whole body.
"""

from analyses.effects._conflicts import EffectIndex, accesses_within, conflicts, effects_on
from analyses.effects._elements import DirectEffects, Effects, first_exit
from analyses.effects._summary import Access, Summary
from dfx.dialects import AccessKind

__all__ = [
    "Access",
    "AccessKind",
    "DirectEffects",
    "EffectIndex",
    "Effects",
    "Summary",
    "accesses_within",
    "conflicts",
    "effects_on",
    "first_exit",
]
