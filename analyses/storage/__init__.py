"""Which stream values share storage on the device, and where a write in place destroys something that is still needed.

    for overwrite in overwrites(facts):
        print(overwrite.op, overwrite.reason)

It is a sharing analysis: a forward analysis keeps the pairs of live values and globals that may be one buffer, through
branches, loops and calls, and a backward one says whose contents are still to be read. All calls of a function share
one answer, a recursive call may do anything, and two arguments of a public function are taken to be different buffers.
"""

from analyses.storage._arguments import Arguments
from analyses.storage._handles import WRITE_BACK, Handles, OperandAccess
from analyses.storage._needed import is_needed, later_uses
from analyses.storage._origins import Origins, device_of, size_of
from analyses.storage._overwrites import Overwrite, holders, overwrites
from analyses.storage._results import SharedResult, declared_type, shared_results
from analyses.storage._sharing import Held, Sharing, is_state, sharers, sharers_along

__all__ = [
    "WRITE_BACK",
    "Arguments",
    "Handles",
    "Held",
    "OperandAccess",
    "Origins",
    "Overwrite",
    "SharedResult",
    "Sharing",
    "declared_type",
    "device_of",
    "holders",
    "is_needed",
    "is_state",
    "later_uses",
    "overwrites",
    "shared_results",
    "sharers",
    "sharers_along",
    "size_of",
]
