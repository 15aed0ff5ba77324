"""Read, inspect, edit and write MLIR. The only package that touches the MLIR bindings.

program = load("model.mlir")
for op in program.ops("memref.alloc"):
    print(op.result.name, op.result.type, op.location)
"""

from dfx.ir._attributes import Attribute, Symbol
from dfx.ir._errors import EditError, StaleError
from dfx.ir._nodes import Block, Op, Value
from dfx.ir._plan import Plan
from dfx.ir._program import Program, load, load_chunks, parse
from dfx.ir._remarks import Remark
from dfx.ir._types import Type

__all__ = [
    "Attribute",
    "Block",
    "EditError",
    "Op",
    "Plan",
    "Program",
    "Remark",
    "StaleError",
    "Symbol",
    "Type",
    "Value",
    "load",
    "load_chunks",
    "parse",
]
