"""The places in a program that IREE is known to compile wrongly.

    for op, message in in_model(facts):
        print(op.source, message)

`dfx memory` warns of them, as it describes IREE's module, and `dfx compile` has a workaround for each. The writes in
place that destroy a value are found by `analyses.storage`.
"""

from analyses._miscompiles._commands import carried_transients, in_commands, in_streams
from analyses._miscompiles._model import (
    GLOBAL_LOADS,
    GLOBAL_STORES,
    Miscompile,
    in_model,
    may_change,
    may_not_be_inlined,
    returns_of,
    unwrapped_indices,
    with_calls,
    written_arguments,
)

__all__ = [
    "GLOBAL_LOADS",
    "GLOBAL_STORES",
    "Miscompile",
    "carried_transients",
    "in_commands",
    "in_model",
    "in_streams",
    "may_change",
    "may_not_be_inlined",
    "returns_of",
    "unwrapped_indices",
    "with_calls",
    "written_arguments",
]
