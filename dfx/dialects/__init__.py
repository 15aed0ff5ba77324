"""What each op does: one table for each dialect, and in it one Row for each op.

The explorer and the general analyses read these rows, so a row for an op of your own teaches all of them:

    Dialect("my", {"my.peek": Row(effects=[reads(0)], captures=()), "my.halve": Row(effects=())})

Nothing is harmless by default. A row that does not list an op's effects says that it may do anything.

Rows do not cover everything: some analyses, such as that of float ranges, also have a table of op names of their own.
"""

from dfx.dialects._control import Counter, RegionEdge
from dfx.dialects._effects import AccessKind, Hazard, Memory, MemoryEffect, Unless, allocates, frees, reads, writes
from dfx.dialects._expressions import Apply, Expression, fold, values_in
from dfx.dialects._flows import Flow, FlowKind, Node, Slot, pairs, passes
from dfx.dialects._linkage import may_be_replaced
from dfx.dialects._operands import NamedOp
from dfx.dialects._ops.enzyme import AD_REGIONS, RegionInput, is_reverse_mode, region_inputs
from dfx.dialects._row import Dialect, Role, Row, Runs
from dfx.dialects._views import Collapse, Offset, Slice, Strided, Whole

__all__ = [
    "AD_REGIONS",
    "AccessKind",
    "Apply",
    "Collapse",
    "Counter",
    "Dialect",
    "Expression",
    "Flow",
    "FlowKind",
    "Hazard",
    "Memory",
    "MemoryEffect",
    "NamedOp",
    "Node",
    "Offset",
    "RegionEdge",
    "RegionInput",
    "Role",
    "Row",
    "Runs",
    "Slice",
    "Slot",
    "Strided",
    "Unless",
    "Whole",
    "allocates",
    "fold",
    "frees",
    "is_reverse_mode",
    "may_be_replaced",
    "pairs",
    "passes",
    "reads",
    "region_inputs",
    "values_in",
    "writes",
]
