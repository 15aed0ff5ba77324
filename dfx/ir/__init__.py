"""Read, inspect, edit and write MLIR. The only package that touches the MLIR bindings.

    program = load("model.mlir")
    for op in program.ops("memref.alloc"):
        print(op.result.name, op.result.type, op.location)

A file is parsed and verified by IREE's MLIR (`_document`), with shims for Enzyme's dialects (`_enzyme`) and for other
versions' syntax (`_old_syntax`); `_guards` keeps MLIR from crashing. One walk copies the module into a snapshot of
plain objects (`_nodes`). A `Plan` lists edits, the editor checks and applies them, and a new snapshot is taken.

It knows nothing of what ops mean, which is the job of `dfx.dialects`, and it leaves out the bodies of executables.
"""

from dfx._errors import EditError, StaleError
from dfx.ir._attributes import Attribute, DenseElements, Symbol
from dfx.ir._diagnostics import Provenance
from dfx.ir._nodes import Block, Op, Value
from dfx.ir._plan import Plan, Remark
from dfx.ir._program import Program, load, load_chunks, parse
from dfx.ir._types import Type

__all__ = [
    "Attribute",
    "Block",
    "DenseElements",
    "EditError",
    "Op",
    "Plan",
    "Program",
    "Provenance",
    "Remark",
    "StaleError",
    "Symbol",
    "Type",
    "Value",
    "load",
    "load_chunks",
    "parse",
]
