"""Ways round the faults of IREE's own passes, as `dfx compile` cannot leave those out.

Each is one rewrite. tests/device/test_workarounds.py shows for each that IREE still needs it.

- `_model`: IREE drops torch's `x[-1] = row` and a `narrow` from a negative start, and writes out of bounds for a
  negative index in `index_put`. It ignores `iree.abi.output` and `iree.abi.consume` on an imported function. It fuses
  a reduction with a reader that needs all of it.
- `_constants`: IREE evaluates constants with its own copy elision and fusion.
- `_globals`: IREE moves, drops and merges the loads and stores of globals that change.
- `_calls`: IREE merges parameters or results that are equal only in the last call or return, and can crash there.
- `_order`: IREE reorders the accesses of a global, and sinks copies, while it forms execution regions.
- `_buffers`: IREE gives an asynchronous function's result the shape of the argument that is its storage. On Vulkan it
  accesses `i8` and `i16` by whole words, past the end of the binding.
- `_kernels`: IREE does not wrap `i8` and `i16` arithmetic on a Vulkan target that lacks those types.
- `_commands`: IREE gives an allocation one place in the `iree.abi.transients` storage even if a loop carries it, or if
  it is in another function or after a branch. It ignores the offset when it maps a part of a parameter. It crashes on
  keeping the command buffer of a loop in an initializer. On Vulkan it replays a region of only copies and fills on the
  buffers of the first call.

`dfx.pipeline` avoids two more faults by its choice of passes, which gives no remark. IREE's timepoint elision may never
settle, so it runs for two rounds. IREE overlooks a call or a store in an `scf` op while it adds timepoints, so such
regions become branches first.

No barrier or call that a workaround adds reaches the module, but those for globals and calls have a cost. Work that
only an unused parameter, an unused result or an overwritten store needs is no longer removed. The host waits for a
buffer that goes from one global to another, or back into a global that has changed meanwhile.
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
