"""Which stream values share storage on the device, and where a write in place destroys something that is still needed.

    for overwrite in overwrites(facts):
        print(overwrite.op, overwrite.reason)

This is a sharing analysis. A forward analysis keeps the pairs of live values and globals that may be one buffer,
through branches, loops and calls, and a backward one says whose contents are still to be read. All calls of a function
share one answer, a recursive call may do anything, and two arguments of a public function are taken to be different
buffers.
"""

from analyses.storage._accesses import WRITE_BACK, ByteAccess, Handles, byte_accesses
from analyses.storage._origins import (
    Arguments,
    Held,
    Origins,
    affinity_of,
    declared_type,
    device_of,
    is_handle,
    is_state,
    origins_of,
    owner_of,
)
from analyses.storage._overwrites import Overwrite, holders, overwrites, shared_results
from analyses.storage._sharing import Sharing, SharingByPath, later_uses, sharers

__all__ = [
    "WRITE_BACK",
    "Arguments",
    "ByteAccess",
    "Handles",
    "Held",
    "Origins",
    "Overwrite",
    "Sharing",
    "SharingByPath",
    "affinity_of",
    "byte_accesses",
    "declared_type",
    "device_of",
    "holders",
    "is_handle",
    "is_state",
    "later_uses",
    "origins_of",
    "overwrites",
    "owner_of",
    "shared_results",
    "sharers",
]
