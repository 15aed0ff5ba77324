"""The buffers that a function gets from outside the module, and which of them it may overwrite."""

from __future__ import annotations

from analyses.storage._origins import is_handle, origins_of
from dfx import Facts
from dfx.dialects import Role
from dfx.ir import Op, Value

IMPORT = "stream.tensor.import"


class Arguments:
    """Get it with `facts.shared(Arguments)`."""

    def __init__(self, facts: Facts) -> None:
        explorer = facts.explorer
        functions = [op for op in explorer.with_role(Role.FUNCTION) if op.has_body and explorer.is_open(op)]
        self.lent: set[Value] = {
            argument for function in functions for argument in function.regions[0][0].arguments if is_handle(argument)
        }
        """The parameters that hold a buffer of a caller out of sight."""
        self.donated: set[Value] = set()
        """Those of them that the program imports with `consume`: the model donates them or declares them mutable."""
        for op in filter(is_consuming, explorer.ops(IMPORT)):
            self.donated.update(self.lent.intersection(origins_of(facts, op.operand(0)) or ()))
        self.kept = self.lent - self.donated
        """The others, whose contents the caller may need again."""


def is_consuming(op: Op) -> bool:
    return op.name == IMPORT and bool(op.attribute("consume"))
