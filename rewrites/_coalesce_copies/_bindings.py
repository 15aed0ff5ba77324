"""Telling the code generator that a dispatch works in place: two bindings become one that is read and written."""

from __future__ import annotations

from collections.abc import Sequence

from analyses._commands import Kernel, kernel_of
from dfx import Facts, Plan
from dfx.ir import Op, Symbol, Value

_Pairs = Sequence[tuple[int, int]]
_READ_AND_WRITE = "3 : i32"


class Variants:
    """Other dispatches may still need a kernel as it was, so each way of merging gets a copy of its executable."""

    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._facts, self._plan = facts, plan
        self._made: dict[tuple[Op, _Pairs], Symbol] = {}
        self._names = {op.symbol for op in facts.program.ops("stream.executable")}

    def merge(self, dispatch: Op, pairs: _Pairs, operands: Sequence[Value]) -> None:
        """Of each pair of bindings, drop the one that is read. `operands` are those that the dispatch has by now."""
        kernel, pairs = kernel_of(self._facts, dispatch), tuple(sorted(pairs))
        assert kernel
        if (kernel.executable, pairs) not in self._made:
            self._made[kernel.executable, pairs] = self._variant(kernel, pairs)
        dropped, shared = ({pair[side] for pair in pairs} for side in (0, 1))
        groups = [[operands[index] for index in dispatch.segment(number)] for number in range(6)]
        groups[2:] = [[each for number, each in enumerate(group) if number not in dropped] for group in groups[2:]]
        both = self._facts.program.attribute(_READ_AND_WRITE)
        stated = enumerate(dispatch.attributes["resource_accesses"].parts or ())
        accesses = [both if number in shared else access for number, access in stated if number not in dropped]
        attributes = {"entry_points": [self._made[kernel.executable, pairs]], "resource_accesses": accesses}
        self._plan.rebuild(dispatch, operands=groups, attributes=attributes)

    def _variant(self, kernel: Kernel, pairs: _Pairs) -> Symbol:
        plan, program = self._plan, self._facts.program
        suffix = "_in_place"
        while f"{kernel.executable.symbol}{suffix}" in self._names:
            suffix += "_"
        path = tuple(f"{op.symbol}{suffix}" for op in (kernel.executable, kernel.export))
        self._names.add(path[0])
        copies = plan.clone(kernel.executable)
        for op, name in zip((kernel.executable, kernel.export, kernel.function), (*path, path[1]), strict=True):
            plan.set_attribute(copies[op], "sym_name", name)
        plan.set_attribute(copies[kernel.export], "function_ref", Symbol(path[1:]))
        for read, written in pairs:
            first, second = sorted(filter(None, map(kernel.subspan, (read, written))), key=lambda op: op.index)
            tensor = first.result.type.text.partition(":")[2]
            plan.retype(copies[first.result], program.type(f"!iree_tensor_ext.dispatch.tensor<readwrite:{tensor}"))
            plan.set_operand(copies[first], 0, copies[kernel.bindings[written]])
            plan.replace_uses(copies[second.result], copies[first.result])
            plan.erase(copies[second])
            plan.erase(copies[kernel.bindings[read]])
        gone = {kernel.bindings[read] for read, _ in pairs}
        kept = [each.type for each in kernel.function.regions[0][0].arguments if each not in gone]
        plan.set_attribute(copies[kernel.function], "function_type", program.function_type(kept, []))
        return Symbol(path)
