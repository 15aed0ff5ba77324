"""Misuses the editing API at random. Run as a process of its own, since what it looks for is a crash.

python -m tests.oracles.random_plans FIRST_SEED LAST_SEED FILE...
"""

import contextlib
import gc
import random
import sys
from pathlib import Path

import dfx
from dfx.ir import Block, Op, Symbol, Value

TYPES = ["i1", "index", "f32", "memref<4xf32>", "!stream.resource<*>", "() -> ()", "none", "tensor<?xi8>"]
ATTRIBUTES = ["array<i32: 9, 0, 1>", "array<i32: -1, 2>", "array<i32>", "[7 : index]", "@nothing", "unit", "(i1) -> i1"]
PYTHON_VALUES = [
    [1, 0],
    [2**40],
    [True],
    None,
    0,
    -1,
    2**70,
    1.5,
    "",
    "\ud800",
    [],
    [[None]],
    {"": 1},
    {1: 2},
    Symbol(()),
    object(),
]
NAMES = [
    "",
    "x",
    "no.such",
    "scf.for",
    "scf.if",
    "scf.yield",
    "cf.br",
    "func.func",
    "builtin.module",
    "memref.alloc",
    "\ud800",
]
OP_QUESTIONS = ["operands", "attributes", "successors", "mentioned_symbols", "declared_effects", "location", "function"]
VALUE_QUESTIONS = ["uses", "name", "location", "function"]


class Misuse:
    def __init__(self, seed, texts):
        self.random = random.Random(seed)
        self.program = dfx.parse(self.random.choice(texts), allow_unregistered=True)
        dropped = dfx.parse(self.random.choice(texts), allow_unregistered=True)
        self.odd_ops, self.odd_values = list(dropped.ops()), list(dropped.values())
        self.odd_blocks = list(dropped.blocks())
        self.odd_things = [dropped.type("i8"), dropped.attribute("unit"), None, 3, "i8"]

    def pick(self, usual, odd):
        if self.random.random() < 0.04:
            return self.random.choice(self.random.choice([odd, odd, self.odd_things, self.odd_ops, self.odd_values]))
        return self.random.choice(usual)

    def op(self):
        return self.pick(self.ops, self.odd_ops)

    def value(self):
        return self.pick(self.values, self.odd_values)

    def block(self):
        return self.pick(self.blocks, self.odd_blocks)

    def some(self, make, usual=()):
        """Mostly `usual`, with one left out or one more."""
        chosen = list(usual)
        if chosen and self.random.random() < 0.3:
            del chosen[self.random.randrange(len(chosen))]
        return [*chosen, make()] if self.random.random() < 0.3 else chosen

    def type(self):
        return self.pick([*self.program.types(), *map(self.program.type, TYPES)], self.odd_things)

    def attribute(self):
        parsed = self.program.attribute(self.random.choice(ATTRIBUTES))
        return self.pick([parsed, parsed, self.type(), self.random.choice(PYTHON_VALUES)], self.odd_things)

    def attribute_name(self, op):
        return self.pick([*op.attributes, *op.attributes, "operandSegmentSizes", "tied_operands"], ["", "\ud800"])

    def place(self):
        side = self.random.choice(["before", "after", "into"])
        return {side: self.block() if side == "into" else self.op()}

    def create(self, plan):
        model = self.random.choice(self.program.ops())
        operands = [*model.operands, self.value()][: self.random.randint(0, len(model.operands) + 1)]
        results = [*(result.type for result in model.results), self.type()][: self.random.randint(0, 2)]
        attributes = {name: self.pick([value], [self.attribute()]) for name, value in model.attributes.items()}
        name = self.pick([model.name, model.name, self.random.choice(NAMES)], NAMES)
        made = plan.create(
            name,
            self.random.choice([operands, operands, [operands[:1], [], operands[1:]]]),
            results,
            self.random.choice([attributes, None]),
            regions=self.pick([len(model.regions)], [-1, 1, 3]),
            successors=self.some(self.block, model.successors),
            **self.place(),
        )
        self.note(made)
        for number, region in enumerate(model.regions):
            for block in region[:1]:
                self.add_block(plan, made, number, block)

    def note(self, made):
        self.ops += [made] * 5
        self.values += made.results * 5

    def add_block(self, plan, op=None, region=0, model=None):
        model = model or self.random.choice(self.program.blocks())
        types = self.some(self.type, [argument.type for argument in model.arguments])
        block = plan.add_block(op or model.parent, types, region=self.pick([region], [-1, 1, 2]))
        self.blocks += [block] * 5
        self.values += block.arguments * 3
        if model.terminator and self.random.random() < 0.8:
            end = model.terminator
            plan.create(end.name, end.operands, (), end.attributes, successors=end.successors, into=block)

    def rebuild(self, plan):
        op = self.random.choice(self.program.ops())
        parts = {
            "operands": self.some(self.value, op.operands),
            "results": self.some(self.random.choice([self.type, self.value]), op.results),
            "attributes": {self.attribute_name(op): self.attribute()},
            "successors": self.some(self.block, op.successors),
        }
        chosen = dict(self.random.sample(sorted(parts.items()), self.random.randint(0, 2)))
        self.note(plan.rebuild(self.pick([op, op, self.op()], self.odd_ops), **chosen))

    def inline(self, plan):
        model = self.random.choice(self.program.blocks())
        region = self.some(self.block, model.parent.regions[model.region])
        op = self.random.choice([model.parent, model.parent, self.op()])
        plan.inline(region, op, [self.value() for _ in model.parent.regions[model.region][0].arguments])

    def constant(self, plan):
        number = self.random.choice([0, 1, 1.5, [1, 2, 3, 4], self.attribute()])
        self.values += [plan.constant(number, self.type(), **self.place())] * 5

    def set_successor(self, plan):
        branch = self.random.choice([op for op in self.program.ops() if op.successors] or self.ops)
        plan.set_successor(branch, self.pick([0, 1], [-1, 2**70]), self.block())

    def clone(self, plan):
        copies = plan.clone(self.op()).values()
        self.ops += [copy for copy in copies if isinstance(copy, Op)]
        self.values += [copy for copy in copies if isinstance(copy, Value)]
        self.blocks += [copy for copy in copies if isinstance(copy, Block)]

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
                self.rebuild,
                self.inline,
                self.constant,
                self.add_block,
                self.set_successor,
                lambda plan: self.values.append(plan.add_argument(self.block(), self.type())),
                self.set_attribute,
                self.erase_with_no_uses_left,
                lambda plan: plan.retype(self.value(), self.type()),
                lambda plan: plan.set_operand(self.op(), self.pick([0, 1, -1], [2**70]), self.value()),
                lambda plan: plan.replace_uses(self.value(), self.value()),
                lambda plan: plan.move(self.op(), **self.place()),
                lambda plan: plan.erase(self.random.choice([self.op, self.value, self.block])()),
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
            self.blocks = list(self.program.blocks())
            plan = dfx.Plan(self.program)
            for _ in range(self.random.choice([1, 1, 2, 4, 8]) if self.values else 0):
                with contextlib.suppress(dfx.DfxError):
                    self.edit(plan)
            try:
                self.program.apply(plan)
            except dfx.DfxError:
                return applied
            finally:
                self.ask()
            dfx.parse(self.program.text(generic=True), allow_unregistered=True)
            self.program.text()
            self.odd_blocks += self.blocks
            self.odd_ops += self.ops
            self.odd_values += self.values
        return 4


if __name__ == "__main__":
    first, last, *paths = sys.argv[1:]
    texts = [Path(path).read_text() for path in paths]
    gc.freeze()
    for seed in range(int(first), int(last) + 1):
        print(seed, end=" ", flush=True)
        print(Misuse(seed, texts).run())
        gc.collect()
