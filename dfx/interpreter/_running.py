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
    after: Sequence[tuple[str | Op, Sequence[Any]]] = (),
    garbage: bool = False,
) -> Outcome:
    """Run the initializers and the calls `after`, and then call `function`, such as "@main". At most `fuel` ops run.

    Give facts to use their dialect tables. A memref or a pointer is a flat list, which the run does not change, and
    one list given twice is one buffer. The dynamic sizes of a memref are all equal, and follow from its length.
    With `garbage`, memory that was never written reads as some number, and does not stop the run.
    """
    facts = program if isinstance(program, Facts) else Facts(program)
    machine = Machine(facts.explorer, fuel, observer or Observer())
    machine.memory.has_garbage, state = garbage, dict(_globals(machine))
    calls = [_Call(machine, facts.program, *each) for each in (*after, (function, arguments))]
    roots = [*state.values(), *(view for call in calls for view in call.buffers.values())]
    try:
        for initializer in facts.explorer.with_role(Role.FUNCTION):
            if initializer.symbol is None and initializer.parent is calls[-1].function.parent:
                machine.call(initializer, [])
        for call in calls:
            roots += (results := machine.call(call.function, call.values))
        trap = None
    except Trap as stop:
        trap, results = stop.args[0], []
    return Outcome(
        trap=trap,
        results=_comparable(results),
        memory=_comparable(list(calls[-1].buffers.values())),
        trace=_comparable(machine.trace),
        leaks=0 if trap else _count_leaks(machine, roots),
        globals={name: _comparable(view) for name, view in state.items()},
        fuel_used=fuel - machine.fuel,
        has_poison=machine.has_poison,
        tolerance=machine.tolerance,
    )


class _Call:
    """A function, with its arguments as a run holds them."""

    def __init__(self, machine: Machine, program: Program, function: str | Op, arguments: Sequence[Any]) -> None:
        self.function = program.function(function) if isinstance(function, str) else function
        self.buffers: dict[int, View] = {}
        self.values: list[Any] = []
        if len(parameters := self.function.regions[0][0].arguments) != len(arguments):
            raise TypeError(f"@{self.function.symbol} takes {len(parameters)} arguments, and got {len(arguments)}")
        for parameter, argument in zip(parameters, arguments, strict=True):
            type = parameter.type
            if not isinstance(argument, list):
                self.values.append(as_held(argument, type))
            elif type.text.startswith("vector"):
                self.values.append(Tensor(tuple(as_held(each, type.element or type) for each in argument)))
            else:
                view = self.buffers.get(id(argument)) or _argument(machine, parameter, argument)
                self.buffers[id(argument)] = view
                self.values.append(view if type.element else as_pointer(view))


def _argument(machine: Machine, parameter: Value, contents: Sequence[Any]) -> View:
    """A pointer points to f32 or i32."""
    type, allocate = parameter.type, partial(machine.memory.allocate, "argument", parameter)
    if type.element is None:
        return filled(machine, allocate("f32" if isinstance(contents[0], float) else "i32", [len(contents)]), contents)
    shape = type.shape or ()
    rows = len(contents) // (math.prod(size for size in shape if size is not None) or 1)
    dynamic = round(rows ** (1 / (shape.count(None) or 1)))
    view = laid_out(type, [dynamic if size is None else size for size in shape], allocate)
    if math.prod(view.sizes) != len(contents):
        raise ValueError(f"{parameter.name} is a {type}, and cannot have {len(contents)} elements")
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
