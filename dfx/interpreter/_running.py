"""From Python arguments to an Outcome."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from dfx._facts import Facts
from dfx.dialects import Role
from dfx.interpreter._arithmetic import Tensor
from dfx.interpreter._buffers import filled, global_buffer, laid_out
from dfx.interpreter._machine import Machine, Observer, as_held
from dfx.interpreter._memory import View, as_pointer, read
from dfx.interpreter._outcome import Outcome, Trap, Unsupported
from dfx.ir import Op, Program, Value

_GLOBALS = ("memref.global", "llvm.mlir.global", "util.global")


def run(
    program: Program | Facts,
    function: str | Op,
    arguments: Sequence[Any],
    *,
    fuel: int = 10_000,
    observer: Observer | None = None,
) -> Outcome:
    """Run the initializers, and then call `function`, such as "@main". At most `fuel` ops run.

    Give facts to use their dialect tables. A memref or a pointer is a flat list, which the run does not change, and
    one list given twice is one buffer. The dynamic sizes of a memref are all equal, and follow from its length.
    """
    facts = program if isinstance(program, Facts) else Facts(program)
    callee = facts.program.function(function) if isinstance(function, str) else function
    machine = Machine(facts.explorer, fuel, observer or Observer())
    state, buffers = dict(_globals(machine)), dict[int, View]()
    values = []
    for parameter, argument in zip(callee.regions[0][0].arguments, arguments, strict=True):
        if not isinstance(argument, list):
            values.append(as_held(argument, parameter.type))
        elif parameter.type.text.startswith("vector"):
            values.append(Tensor(tuple(as_held(each, parameter.type.element or parameter.type) for each in argument)))
        else:
            view = buffers[id(argument)] = buffers.get(id(argument)) or _argument(machine, parameter, argument)
            values.append(view if parameter.type.element else as_pointer(view))
    try:
        for initializer in facts.explorer.with_role(Role.FUNCTION):
            if initializer.symbol is None and initializer.parent is callee.parent:
                machine.call(initializer, [])
        trap, results = None, machine.call(callee, values)
    except Trap as stop:
        trap, results = stop.args[0], []
    leaks = 0 if trap else _count_leaks(machine, [*results, *buffers.values(), *state.values()])
    return Outcome(
        trap=trap,
        results=_comparable(results),
        memory=_comparable(list(buffers.values())),
        trace=_comparable(machine.trace),
        leaks=leaks,
        globals={name: _comparable(view) for name, view in state.items()},
        fuel_used=fuel - machine.fuel,
        has_poison=machine.has_poison,
        has_fast_math=machine.has_fast_math,
    )


def _argument(machine: Machine, parameter: Value, contents: Sequence[Any]) -> View:
    """A pointer points to f32 or i32."""
    type, allocate = parameter.type, partial(machine.memory.allocate, "argument", parameter)
    if type.element is None:
        return filled(machine, allocate("f32" if isinstance(contents[0], float) else "i32", [len(contents)]), contents)
    shape = type.shape or ()
    rows = len(contents) // (math.prod(size for size in shape if size is not None) or 1)
    dynamic = round(rows ** (1 / (shape.count(None) or 1)))
    view = laid_out(type, [dynamic if size is None else size for size in shape], allocate)
    return filled(machine, view, [as_held(each, type.element) for each in contents])


def _globals(machine: Machine) -> Iterator[tuple[str, View]]:
    """Make them all, and give those that may change. One that cannot be made is an error only if it is used."""
    for op in machine.explorer.ops(*_GLOBALS):
        with suppress(Unsupported):
            view = global_buffer(machine, op)
            if not op.attribute("constant"):
                yield f"@{op.symbol}", view


def _comparable(value: Any) -> Any:
    if isinstance(value, View):
        if value.buffer.freed or not value.element:
            return "freed" if value.buffer.freed else "pointer"
        return tuple(_comparable(_element(value, address)) for address in value.addresses())
    if isinstance(value, Tensor):
        return _comparable(value.elements)
    if isinstance(value, list | tuple):
        return tuple(map(_comparable, value))
    return repr(value) if isinstance(value, float) and repr(value) in ("nan", "-0.0") else value


def _element(view: View, address: int) -> Any:
    try:
        return read(view.buffer, address, view.element)
    except Trap:
        return None


def _count_leaks(machine: Machine, roots: Iterable[Any]) -> int:
    reached = [root.buffer for root in roots if isinstance(root, View)]
    for buffer in reached:
        held = {value.buffer for value, _, _ in buffer.bytes.values() if isinstance(value, View) and not buffer.freed}
        reached += held.difference(reached)
    live = (buffer for buffer in machine.memory.buffers if buffer.kind == "heap" and not buffer.freed)
    return sum(not buffer.is_shadow and buffer not in reached for buffer in live)
