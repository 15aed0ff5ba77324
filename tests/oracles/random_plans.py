"""Misuses the editing API at random. Run as a process of its own, since what it looks for is a crash.

python -m tests.oracles.random_plans FIRST_SEED LAST_SEED c|python FILE...
"""

import contextlib
import gc
import random
import sys
from pathlib import Path

import dfx
from dfx.ir import Op, Symbol, Value, _walker

TYPES = ["i1", "index", "f32", "memref<4xf32>", "!stream.resource<*>", "() -> ()", "none", "tensor<?xi8>"]
ATTRIBUTES = ["array<i32: 9, 0, 1>", "array<i32: -1, 2>", "array<i32>", "[7 : index]", "@nothing", "unit", "(i1) -> i1"]
PYTHON_VALUES = [None, 0, -1, 2**70, 1.5, "", "\ud800", [], [[None]], {"": 1}, {1: 2}, Symbol(()), object()]
NAMES = ["", "x", "no.such", "scf.if", "scf.yield", "cf.br", "func.func", "builtin.module", "memref.alloc", "\ud800"]
OP_QUESTIONS = ["operands", "attributes", "successors", "mentioned_symbols", "declared_effects", "location", "function"]
VALUE_QUESTIONS = ["uses", "name", "location", "function"]


class Misuse:
    def __init__(self, seed, texts):
        self.random = random.Random(seed)
        self.program = dfx.parse(self.random.choice(texts))
        dropped = dfx.parse(self.random.choice(texts))
        self.odd_ops, self.odd_values = list(dropped.ops()), list(dropped.values())
        self.odd_things = [dropped.type("i8"), dropped.attribute("unit"), None, 3, "i8"]

    def pick(self, usual, odd):
        if self.random.random() < 0.04:
            return self.random.choice(self.random.choice([odd, odd, self.odd_things, self.odd_ops, self.odd_values]))
        return self.random.choice(usual)

    def op(self):
        return self.pick(self.ops, self.odd_ops)

    def value(self):
        return self.pick(self.values, self.odd_values)

    def type(self):
        return self.pick([*self.program.types(), *map(self.program.type, TYPES)], self.odd_things)

    def attribute(self):
        parsed = self.program.attribute(self.random.choice(ATTRIBUTES))
        return self.pick([parsed, parsed, self.type(), self.random.choice(PYTHON_VALUES)], self.odd_things)

    def attribute_name(self, op):
        return self.pick([*op.attributes, *op.attributes, "operandSegmentSizes", "tied_operands"], ["", "\ud800"])

    def place(self):
        return {self.random.choice(["before", "after"]): self.op()}

    def create(self, plan):
        model = self.random.choice(self.program.ops())
        operands = [*model.operands, self.value()][: self.random.randint(0, len(model.operands) + 1)]
        results = [*(result.type for result in model.results), self.type()][: self.random.randint(0, 2)]
        attributes = {name: self.pick([value], [self.attribute()]) for name, value in model.attributes.items()}
        name = self.pick([model.name, model.name, self.random.choice(NAMES)], NAMES)
        made = plan.create(name, operands, results, self.random.choice([attributes, None]), **self.place())
        self.ops += [made] * 5
        self.values += made.results * 5

    def clone(self, plan):
        copies = plan.clone(self.op()).values()
        self.ops += [copy for copy in copies if isinstance(copy, Op)]
        self.values += [copy for copy in copies if isinstance(copy, Value)]

    def set_attribute(self, plan):
        op = self.random.choice(self.program.ops())
        plan.set_attribute(self.pick([op], self.odd_ops), self.attribute_name(op), self.attribute())

    def erase_with_no_uses_left(self, plan):
        value = self.random.choice(self.program.values())
        plan.replace_uses(value, self.value())
        plan.erase(value.defining_op or value)

    def edit(self, plan):
        self.random.choice(
            [
                self.create,
                self.clone,
                self.set_attribute,
                self.erase_with_no_uses_left,
                lambda plan: plan.retype(self.value(), self.type()),
                lambda plan: plan.set_operand(self.op(), self.pick([0, 1, -1], [2**70]), self.value()),
                lambda plan: plan.replace_uses(self.value(), self.value()),
                lambda plan: plan.move(self.op(), **self.place()),
                lambda plan: plan.erase(self.random.choice([self.op, self.value])()),
            ]
        )(plan)

    def ask(self):
        for nodes, questions in ((self.ops + self.odd_ops, OP_QUESTIONS), (self.values, VALUE_QUESTIONS)):
            for node in self.random.sample(nodes, min(len(nodes), 6)):
                with contextlib.suppress(dfx.DfxError):
                    getattr(node, self.random.choice(questions))
                    repr(node)

    def run(self):
        """Returns how many plans were carried out."""
        for applied in range(4):
            self.ops, self.values = list(self.program.ops()), list(self.program.values())
            plan = dfx.Plan(self.program)
            for _ in range(self.random.choice([1, 1, 2, 4]) if self.values else 0):
                with contextlib.suppress(dfx.DfxError):
                    self.edit(plan)
            try:
                self.program.apply(plan)
            except dfx.DfxError:
                return applied
            finally:
                self.ask()
            self.program.text()
            self.odd_ops += self.ops
            self.odd_values += self.values
        return 4


if __name__ == "__main__":
    first, last, walker, *paths = sys.argv[1:]
    if walker == "python":
        _walker.C_WALKER = None
    texts = [Path(path).read_text() for path in paths]
    gc.freeze()
    for seed in range(int(first), int(last) + 1):
        print(seed, end=" ", flush=True)
        print(Misuse(seed, texts).run())
        gc.collect()
