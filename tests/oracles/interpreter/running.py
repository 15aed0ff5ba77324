"""From Python arguments to an Outcome."""

import math

from tests.oracles.interpreter.attributes import dense
from tests.oracles.interpreter.buffers import as_pointer
from tests.oracles.interpreter.integers import width, wrap
from tests.oracles.interpreter.machine import Machine, Observer
from tests.oracles.interpreter.memory import View, read
from tests.oracles.interpreter.outcome import Outcome, Trap


def run(program, function, arguments, *, fuel=10_000, observer=None):
    """Calls `function`, such as "@main", and runs at most `fuel` ops. It does not change `arguments`."""
    machine, callee = Machine(program, fuel, observer or Observer()), program.function(function)
    for op in program.ops("memref.global", "llvm.mlir.global"):
        machine.globals[op.symbol] = make_global(machine, op)
    buffers, values = {}, []
    for parameter, argument in zip(callee.regions[0][0].arguments, arguments, strict=True):
        if isinstance(argument, list):
            if id(argument) not in buffers:
                buffers[id(argument)] = make_argument(machine, parameter, argument)
            values.append(buffers[id(argument)] if parameter.type.element else as_pointer(buffers[id(argument)]))
        else:
            values.append(float(argument) if parameter.type.text[0] == "f" else wrap(argument, width(parameter.type)))
    try:
        trap, results = None, machine.call(callee, values)
    except Trap as stop:
        trap, results = stop.args[0], []
    visible = [*buffers.values(), *machine.globals.values()]
    leaks = 0 if trap else count_leaks(machine, [*results, *visible])
    return Outcome(trap, comparable(results), comparable(visible), comparable(machine.trace), leaks)


def make_global(machine, op):
    if op.name == "llvm.mlir.global":
        value = op.attribute("value")
        return make_buffer(machine, "global", op, op.attribute("global_type").text, (), [value] * (value is not None))
    type, initial = op.attribute("type"), op.attribute("initial_value")
    contents = dense(initial, math.prod(type.shape)) if initial not in (None, True) else []
    return make_buffer(machine, "global", op, type.element.text, type.shape, contents)


def make_argument(machine, parameter, contents):
    """A pointer points to f32 or i32. A memref may have one dynamic size."""
    type = parameter.type
    if type.shape is None:
        element, sizes = "f32" if isinstance(contents[0], float) else "i32", [len(contents)]
    else:
        row = math.prod(size for size in type.shape if size is not None)
        element, sizes = type.element.text, [len(contents) // row if size is None else size for size in type.shape]
    return make_buffer(machine, "argument", parameter, element, sizes, contents)


def make_buffer(machine, kind, origin, element, sizes, contents):
    view = machine.memory.allocate(kind, origin, element, sizes)
    for indices, value in zip(view.indices(), contents, strict=bool(contents)):
        machine.memory.store_element(value, view, indices)
    return view


def comparable(value):
    if isinstance(value, View):
        if value.buffer.freed or not value.element:
            return "freed" if value.buffer.freed else "pointer"
        written = value.buffer.bytes
        return comparable(
            [read(value.buffer, at, value.element) if at in written else None for at in value.addresses()]
        )
    if isinstance(value, list | tuple):
        return tuple(map(comparable, value))
    return "nan" if value != value else value


def count_leaks(machine, roots):
    reached = [root.buffer for root in roots if isinstance(root, View)]
    for buffer in reached:
        held = {value.buffer for value, _, _ in buffer.bytes.values() if isinstance(value, View) and not buffer.freed}
        reached += held.difference(reached)
    live = (buffer for buffer in machine.memory.buffers if buffer.kind == "heap" and not buffer.freed)
    return sum(not buffer.is_shadow and buffer not in reached for buffer in live)
