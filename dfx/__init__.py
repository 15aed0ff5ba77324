"""dfx answers questions about MLIR programs, says why each answer holds, and feeds the answers to rewrites.

    program = dfx.load("model.mlir")
    facts = dfx.solve(program, ResourceUsage)
    print(facts.why(ResourceUsage, program.value("@main", "%2")))

Lattices and the solver are in `dfx.solver`, flows in `dfx.explorer`, ops and values in `dfx.ir`.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dfx._errors import DfxError, InputError, Location, OutputError
from dfx._version import __version__

if TYPE_CHECKING:
    from dfx._annotations import Annotation, ByteSize, Chain, Mark
    from dfx._call_sites import InCall
    from dfx._elements import BlockElement, FunctionElement, OpElement, ProgramElement, ValueElement
    from dfx._facts import Facts, solve
    from dfx._rewrite import Rewrite, rewrite
    from dfx.dense import Backward, Forward
    from dfx.ir import Plan, load, parse

__all__ = [
    "Annotation",
    "Backward",
    "BlockElement",
    "ByteSize",
    "Chain",
    "DfxError",
    "Facts",
    "Forward",
    "FunctionElement",
    "InCall",
    "InputError",
    "Location",
    "Mark",
    "OpElement",
    "OutputError",
    "Plan",
    "ProgramElement",
    "Rewrite",
    "ValueElement",
    "__version__",
    "load",
    "parse",
    "rewrite",
    "solve",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Load MLIR on first use, so that the solver and Datalog can do without it."""
        if name in __all__:
            for home in ("dfx.ir", "dfx._facts", "dfx._annotations", "dfx._elements", "dfx._rewrite", "dfx.dense"):
                if name in vars(module := import_module(home)):
                    return getattr(module, name)
        raise AttributeError(f"module 'dfx' has no attribute {name!r}")
