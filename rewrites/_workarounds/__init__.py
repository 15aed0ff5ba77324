"""Ways round the faults of IREE's own passes, as `dfx compile` cannot leave those out.

Each is one rewrite. tests/device/test_workarounds.py shows for each that IREE still needs it.
"""

from rewrites._workarounds._barriers import remove_guards
from rewrites._workarounds._buffers import keep_result_shapes, pad_to_words
from rewrites._workarounds._calls import fold_sizes, guard_calls, guard_scheduled_calls, has_private_calls
from rewrites._workarounds._commands import (
    allocate_carried_transients,
    read_parts_of_parameters,
    record_initializers_once,
    record_transfers_once,
)
from rewrites._workarounds._constants import split_initializers
from rewrites._workarounds._globals import guard_globals, guard_stores
from rewrites._workarounds._kernels import widen_arithmetic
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
    "keep_result_shapes",
    "mark_outputs",
    "number_accesses",
    "pad_to_words",
    "read_parts_of_parameters",
    "record_initializers_once",
    "record_transfers_once",
    "remove_guards",
    "restore_order",
    "separate_reductions",
    "split_initializers",
    "widen_arithmetic",
    "wrap_indices",
]
