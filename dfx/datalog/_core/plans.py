"""Assembles steps on registers to a plan of the core, whose steps work on the columns of a workspace."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from dfx.datalog._core.engine import Engine, address, sizes
from dfx.datalog._core.library import C
from dfx.datalog._core.tables import Table

Register = int
"""Names one value of a partial solution."""

_EXPANDING = frozenset(["scan", "probe", "probe_range", "range"])
_FILTERING = frozenset(["filter", "contains", "has_key", "distinct"])
_COMPUTING = frozenset(["compute", "range"])  # these write their output even if it is not needed
WORTH_DISTINCT = 4  # the rows that each row must lead to, before it pays to drop those that repeat


class Step(NamedTuple):
    """`action` names a `step_` function of the core, which says what the other fields mean to it."""

    action: str
    inputs: Sequence[Register] = ()
    outputs: Sequence[tuple[int, Register]] = ()
    """The field that each new register is taken from."""
    table: Table | None = None
    index: int = 0  # type: ignore[assignment]
    subject: Any = None
    """An object with an `address`."""
    rows: int = C.ALL_ROWS
    access: int = C.PRIVATE
    option: int = 0
    keeps: object = None
    """Anything else that must live as long as the plan."""
    fanout: float = 1
    """How many rows it is expected to give for each that it takes."""


class Plan:
    def __init__(
        self,
        engine: Engine,
        steps: Sequence[Step],
        constants: Mapping[Register, int],
        *,
        is_parallel: bool = False,
        may_drop_repeats: bool = True,
    ) -> None:
        """`constants` are the registers that always hold the same word."""
        self.engine, self._steps = engine, steps  # the steps keep alive what the core points to
        needed = _needed_after(steps, constants)
        if may_drop_repeats:
            steps = _with_distinct_steps(steps, needed)
            needed = _needed_after(steps, constants) if len(steps) > len(needed) else needed
        numbers = count()
        columns = {register: next(numbers) for register in constants}
        self._constants = sizes(each for register, word in constants.items() for each in (columns[register], word))
        self._lists, structs = [], []
        for step, later in zip(steps, needed, strict=True):
            listed = [columns[register] for register in step.inputs]
            outputs = [(field, each) for field, each in step.outputs if each in later or step.action in _COMPUTING]
            carried = []
            if step.action in _EXPANDING or step.action in _FILTERING:
                for register in later.difference([register for _, register in outputs]):
                    carried.append(columns[register])
                    if step.action in _EXPANDING:
                        columns[register] = next(numbers)
                    carried.append(columns[register])
            for field, register in outputs:
                columns[register] = next(numbers)
                listed += field, columns[register]
            self._lists.append(sizes(listed + carried))
            structs.append(
                C.Step(
                    act=engine.library.address(f"step_{step.action}"),
                    table=0 if step.table is None else step.table.address,
                    index=step.index,
                    subject=step.subject.address if step.subject else 0,
                    rows=step.rows,
                    access=step.access,
                    option=step.option,
                    columns=address(self._lists[-1]),
                    input_count=len(step.inputs),
                    output_count=len(outputs),
                    carried_count=len(carried) // 2,
                )
            )
        self._structs = (C.Step * len(structs))(*structs)
        self.struct = C.Plan(
            engine=engine.address,
            steps=ctypes.addressof(self._structs),
            step_count=len(structs),
            column_count=next(numbers),
            constants=address(self._constants),
            constant_count=len(constants),
            is_parallel=is_parallel,
        )
        self.address = ctypes.addressof(self.struct)

    def run(self) -> None:
        self.engine.call("dfx_run_plan", self.address)


def _needed_after(steps: Sequence[Step], constants: Mapping[Register, int]) -> list[set[Register]]:
    """For each step, the registers that are live after it."""
    live, found = set[Register](), []
    for step in reversed(steps):
        found.append(live)
        live = live.difference([register for _, register in step.outputs])
        live.update([register for register in step.inputs if register not in constants])
    return found[::-1]


def _with_distinct_steps(steps: Sequence[Step], needed: Sequence[set[Register]]) -> list[Step]:
    """Once a value that told rows apart is no longer needed, rows can repeat. Drop those before they multiply."""
    growth = [1.0]  # from each step on, counted from the last
    for step in reversed(steps):
        growth.append(max(1.0, step.fanout * growth[-1]))
    result, varying, live = [], set[Register](), set[Register]()
    for step, later, ahead in zip(steps, needed, reversed(growth), strict=False):
        if step.action in _EXPANDING:
            if not varying <= live and step.fanout > 1 and ahead >= WORTH_DISTINCT:
                result.append(Step("distinct", sorted(live)))
                varying = set(live)
            varying.update([register for _, register in step.outputs])
        result.append(step)
        live = later
    return result
