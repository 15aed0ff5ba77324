"""The places that a function or a global has for values: its parameters, its results, its storage."""

from __future__ import annotations

from collections.abc import Sequence

from dfx.dialects import Node, Role, Slot
from dfx.explorer._rows import Rows
from dfx.ir import Op, Type


class Slots:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._known: dict[Op, tuple[Sequence[Slot], Sequence[Slot]]] = {}

    def parameters(self, function: Op) -> Sequence[Node]:
        return function.regions[0][0].arguments if function.has_body else self._of_function(function)[0]

    def results(self, function: Op) -> Sequence[Slot]:
        return self._of_function(function)[1]

    def storage(self, global_op: Op) -> Slot:
        if global_op not in self._known:
            type = global_op.attribute("type") or global_op.attribute("global_type")
            self._known[global_op] = (), [Slot(global_op, "global", 0, type)]
        return self._known[global_op][1][0]

    def _of_function(self, function: Op) -> tuple[Sequence[Slot], Sequence[Slot]]:
        if function not in self._known:
            inputs, outputs = self._signature(function)
            parameters = () if function.has_body else [Slot(function, "parameter", *item) for item in enumerate(inputs)]
            self._known[function] = parameters, [Slot(function, "result", *item) for item in enumerate(outputs)]
        return self._known[function]

    def _signature(self, function: Op) -> tuple[Sequence[Type], Sequence[Type]]:
        declared = function.attribute("function_type")
        if isinstance(declared, Type) and declared.signature:
            return declared.signature
        # The bindings cannot take LLVM's function type apart. A declaration gets no slots, so each call is a boundary.
        ends = (block.ops[-1] for region in function.regions for block in region if block.ops)
        end = next((end for end in ends if self._rows.general(end).role is Role.RETURN), None)
        return (), [operand.type for operand in end.operands] if end else ()
