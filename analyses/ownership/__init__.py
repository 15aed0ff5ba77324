"""Which allocation each pointer is at each point, and whether that has been freed; and the faults that follow.

    for fault in uses_after_free(facts):
        print(fault.op, fault.free, fault.is_certain)
    pointees(facts, pointer, op)  # each allocation that `pointer` may be as `op` starts, with the op that freed it

This is a path-sensitive typestate analysis, run forward over the control-flow graph. A state is a set of worlds, each
of which gives the live pointers, their allocations' statuses, and the integers that steer the program. So an ownership
flag stays tied to the pointer that it is about. Variables that do not depend on each other are kept in separate sets
of worlds, which spares multiplying them out. Each function is summarised once, as the worlds at its exits.

A fault is certain if the analysis followed every condition on a path to it. It takes the arguments of a function to be
distinct buffers and `malloc` to succeed, and does not follow a pointer through memory.
"""

from analyses.ownership._faults import (
    Ownership,
    explain_fault,
    invalid_frees,
    leaks,
    limits_reached,
    pointees,
    uses_after_free,
)
from analyses.ownership._heap import Fault

__all__ = [
    "Fault",
    "Ownership",
    "explain_fault",
    "invalid_frees",
    "leaks",
    "limits_reached",
    "pointees",
    "uses_after_free",
]
