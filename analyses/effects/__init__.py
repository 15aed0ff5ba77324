"""What an op reads, writes, allocates and frees, whether it ends, and whether it may run where it would not have.

facts[Effects, op].accesses             # nested regions and callees included
facts[Effects, op].is_safe_to_speculate

earlier = EffectIndex(facts, ops_that_stay)
earlier.conflict(op)                    # one of them that `op` may not pass, or None
"""

from analyses.effects._conflicts import EffectIndex, conflicts
from analyses.effects._elements import DirectEffects, Effects
from analyses.effects._footprints import effects_on, footprint
from analyses.effects._summary import Access, AccessKind, Hazard, Memory, Summary

__all__ = [
    "Access",
    "AccessKind",
    "DirectEffects",
    "EffectIndex",
    "Effects",
    "Hazard",
    "Memory",
    "Summary",
    "conflicts",
    "effects_on",
    "footprint",
]
