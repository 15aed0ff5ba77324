"""The loop that runs blocks and ops, and the table of what each op does."""

from contextlib import contextmanager
from typing import Any, NamedTuple

from tests.oracles.interpreter.memory import Memory
from tests.oracles.interpreter.outcome import Trap, Unsupported

OPS = {}
DEEPEST = 100  # regions and calls in one another; Python's own stack holds little more


def runs(*names):
    """Registers `function(machine, op, *operands)`. It gives the op's one result, a list of them, None, or a Jump."""

    def register(function):
        OPS.update(dict.fromkeys(names, function))
        return function

    return register


class Jump(NamedTuple):
    """How a block ends: on to another `block`, or with None out of its region."""

    block: Any
    values: list


class Observer:
    """Subclass this to watch a run. `values` maps the Values of the running call to what they last held."""

    def defined(self, value, values):
        """An op's result or a block's argument was given its value. All of them are set before the first call."""

    def effect(self, kind, buffer, bytes):
        """A "read", "write", "allocate" or "free" of a range of bytes."""

    def entered(self, place, values):
        """An op or a block starts."""

    def left(self, place, values):
        """An op or a block has run to its end. A trap skips this."""


class Machine:
    def __init__(self, program, fuel, observer):
        self.symbols = {op.symbol: op for op in program.module.regions[0][0].ops if op.symbol}
        self.fuel = fuel
        self.observer = observer
        self.memory = Memory(observer)
        self.globals = {}
        self.trace = []
        self.tags = []
        """The tags of the AD regions that are running, innermost last."""
        self._values = {}
        self._automatic = []
        self._depth = 0

    def call(self, function, arguments):
        outer, self._values = self._values, {}
        with self.allocation_scope():
            results = self.run_region(function.regions[0], arguments)
        self._values = outer
        return results

    def run_region(self, blocks, arguments=()):
        """Gives the operands of the terminator that leaves it."""
        self._depth += 1
        jump = Jump(blocks[0] if blocks else None, arguments)
        while block := jump.block:
            self.observer.entered(block, self._values)
            self._define(block.arguments, jump.values)
            for op in block.ops:
                jump = self._run_op(op)
            self.observer.left(block, self._values)
        self._depth -= 1
        return list(jump.values)

    def allocate(self, kind, op, element, sizes):
        first = len(self.memory.buffers)
        memref = self.memory.allocate(kind, op, element, sizes, self.tags)
        if kind == "automatic":
            self._automatic += self.memory.buffers[first:]
        return memref

    @contextmanager
    def allocation_scope(self):
        outer, self._automatic = self._automatic, []
        yield
        for buffer in self._automatic:
            buffer.freed = True
        self._automatic = outer

    def _run_op(self, op):
        self.fuel -= 1
        if self.fuel < 0 or self._depth > DEEPEST:
            raise Trap("out of fuel")
        if op.name not in OPS:
            raise Unsupported(str(op))
        self.observer.entered(op, self._values)
        outcome = OPS[op.name](self, op, *(self._values[operand] for operand in op.operands))
        if op.results:
            self._define(op.results, outcome if isinstance(outcome, list) else [outcome])
        self.observer.left(op, self._values)
        return outcome

    def _define(self, targets, contents):
        self._values.update(zip(targets, contents, strict=True))
        for target in targets:
            self.observer.defined(target, self._values)
