"""How much stack a call may need, counting `memref.alloca` through the deepest chain of calls.

dfx analyze stack_use examples/stack_use.mlir --plugin examples/stack_use.py
"""

import math

from dfx import FunctionElement
from dfx.dialects import Role
from dfx.solver import DecreasingInteger


class StackUse(FunctionElement):
    """The most bytes of stack that a call to the function may take; inf if no bound is known."""

    lattice = DecreasingInteger()

    def initialize(self):
        function, explorer = self.function, self.explorer
        if not function.regions[0]:
            self.join(math.inf, "has no body")
        frame = sum(self.bytes_of(op) for op in function.walk() if op.name == "memref.alloca")
        self.join(frame, f"has a frame of {frame} bytes")
        for op in function.walk():
            if callee := explorer.callee(op):
                self.inherit(StackUse, callee, lambda below: frame + below, because=f"calls @{callee.symbol}", at=op)
            elif explorer.role(op) in (Role.CALL, Role.INDIRECT):
                self.join(math.inf, "calls something out of sight", at=op)

    def bytes_of(self, alloca):
        """`scf.for` releases its allocas after each iteration, but `scf.while` and a cycle of branches do not."""
        size = alloca.result.type.byte_size
        repeats = any(op.block and self.explorer.dominance.on_cycle(op.block) for op in (alloca, *alloca.ancestors))
        in_while = any(op.name == "scf.while" for op in alloca.ancestors)
        return math.inf if size is None or repeats or in_while else size
