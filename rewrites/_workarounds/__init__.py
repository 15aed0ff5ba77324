"""Ways round the faults of IREE's own passes, as `dfx compile` cannot leave those out.

Each is one rewrite. tests/device/test_workarounds.py shows for each that IREE still needs it.
"""

from rewrites._workarounds._barriers import remove_guards
from rewrites._workarounds._calls import fold_sizes, guard_calls, guard_scheduled_calls, has_private_calls
from rewrites._workarounds._commands import allocate_carried_transients, record_initializers_once
from rewrites._workarounds._constants import split_initializers
from rewrites._workarounds._globals import guard_globals, guard_stores
from rewrites._workarounds._model import copy_outputs, mark_outputs, separate_reductions, wrap_indices
from rewrites._workarounds._order import number_accesses, restore_order

__all__ = [
    "allocate_carried_transients",
    "copy_outputs",
    "fold_sizes",
    "guard_calls",
    "guard_globals",
    "guard_scheduled_calls",
    "guard_stores",
    "has_private_calls",
    "mark_outputs",
    "number_accesses",
    "record_initializers_once",
    "remove_guards",
    "restore_order",
    "separate_reductions",
    "split_initializers",
    "wrap_indices",
]
