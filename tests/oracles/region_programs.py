"""Seeded random programs that are mostly AD regions: nested, in both modes, and with blocks in any order."""

from typing import ClassVar

from tests.oracles.buffer_programs import Generator
from tests.oracles.buffer_statements import BASE, PARAMETERS, ROW, assigned, declared


class RegionGenerator(Generator):
    """A difference only shows if it reaches an output, so each region yields the sum of what it computed."""

    WEIGHTS: ClassVar = {
        "floating": 4, "integer": 1, "division": 1.5, "selection": 1, "guard": 1.2, "endless": 0.3, "allocation": 1,
        "global_buffer": 0.5, "row": 1, "pointer": 0.2, "stored_row": 0.3, "reloaded_row": 0.3, "load": 5, "store": 4,
        "fill": 0.7, "copy": 0.5, "unknown_call": 0.6, "call": 1.5, "wrapper": 0.1, "increment": 1, "round_trip": 1.2,
        "tangent": 1,
    }  # fmt: skip
    NESTING_WEIGHTS: ClassVar = {
        "conditional": 1, "for_loop": 1, "while_loop": 0.4, "affine_loop": 0.2, "blocks": 0.3, "alloca_scope": 0.2,
        "scratch": 0.7, "derivative": 2.5,
    }  # fmt: skip
    TERSE_WEIGHTS: ClassVar = {
        "load": 3, "store": 4, "lookup": 2, "increment": 0.7, "division": 1, "guard": 1, "unknown_call": 0.5,
        "round_trip": 0.7, "tangent": 1.5, "logged_guard": 1.5, "repeated": 0.5,
    }  # fmt: skip

    def __init__(self, seed):
        super().__init__(seed)
        if seed % 3:  # short programs about one cell, in which the order of any two statements is likely to matter
            self.WEIGHTS, self.NESTING_WEIGHTS = self.TERSE_WEIGHTS, {"derivative": 1, "scratch": 0.3}
        self.duplicated = []
        """The argument and the shadow of each duplicated buffer in scope."""

    def program(self):
        for _ in range(self.random.randrange(2) if "call" in self.WEIGHTS else 0):
            self.helper()
        parameters = self.fresh(PARAMETERS)
        self.emit(f"func.func @main({declared(parameters)}) -> f32 {{")
        with self.nested(parameters):
            for _ in range(self.random.randrange(4)):
                self.allocation()
            self.derivative()
            self.emit(f"return {self.total(0)} : f32\n}}")
        return "\n".join([*self.definitions, *self.lines, ""])

    def total(self, start):
        """The sum of the floats that came into scope from `start` on, times the first."""
        first, *rest = [name for name, type in self.scope[start:] if type == "f32"]
        total = first
        for name in rest:
            total = self.temporary(f"arith.addf {total}, {name} : f32")
        return self.temporary(f"arith.mulf {total}, {first} : f32")

    def derivative(self):
        is_forward = self.chance(0.7)
        others = [("const", "f32"), ("const", "i8"), ("const", ROW), ("const", BASE)]
        others += [("dup", BASE)] * 2 if is_forward else []
        kinds = [("dup" if is_forward else "active", "f32"), *self.random.sample(others, self.random.randrange(4))]
        arguments, operands, outer = self.fresh(type for _, type in kinds), [], self.duplicated
        for (kind, type), (argument, _) in zip(kinds, arguments, strict=True):
            operands += [(self.pick(type), type) for _ in range(2 if kind == "dup" else 1)]
            if (kind, type) == ("dup", BASE):
                self.duplicated = [*self.duplicated, (argument, operands[-1][0])]
        operands += [] if is_forward else [(self.pick("f32"), "f32")]
        results, mode = self.fresh(["f32", "f32"]), "fwddiff" if is_forward else "autodiff"
        self.emit(f"{assigned(results)}enzyme.{mode}_region({', '.join(name for name, _ in operands)}) {{")
        self.emit(f"^bb0({declared(arguments)}):")
        self.body(arguments)
        self.duplicated = outer
        activity = ", ".join(f"#enzyme.activity<enzyme_{kind}>" for kind, _ in kinds)
        attributes = f"activity = [{activity}], ret_activity = [#enzyme.activity<enzyme_{kinds[0][0]}>]"
        self.close(results, f"}} <{{{attributes}}}> : ({', '.join(type for _, type in operands)}) -> (f32, f32)")

    def body(self, arguments):
        start = len(self.scope)
        self.depth += 1
        with self.nested(arguments):
            self.statements(self.random.randint(1, 5))
            if self.chance(0.45):
                self.listed_in_any_order(start)
            else:
                self.statements()
                self.emit(f"enzyme.yield {self.total(start)} : f32")
        self.depth -= 1

    def listed_in_any_order(self, start):
        """A chain of blocks, side blocks and cycles up to the yield, shuffled."""
        first = len(self.lines)
        for _ in range(self.random.randint(1, 3)):
            self.random.choice([self.straight, self.side_block, self.side_block, self.cycle, self.branches])()
            self.statements(self.random.randint(1, 3))
        self.emit(f"enzyme.yield {self.total(start)} : f32")
        blocks, depth = [[]], 0
        for line in self.lines[first:]:
            if depth == 0 and line.startswith("^"):
                blocks.append([])
            blocks[-1].append(line)
            depth += line.count("{") - line.count("}")
        self.lines[first:] = [
            line for block in (blocks[0], *self.random.sample(blocks[1:], len(blocks) - 1)) for line in block
        ]

    def straight(self):
        self.emit(f"cf.br {(label := self.name('^b'))}")
        self.emit(f"{label}:")

    def side_block(self):
        side, join = self.name("^b"), self.name("^b")
        self.emit(f"cf.cond_br {self.condition()}, {side}, {join}")
        self.emit(f"{side}:")
        with self.nested():
            self.statements(2)
        self.emit(f"cf.br {join}")
        self.emit(f"{join}:")

    def cycle(self):
        """It runs a few times, or now and then for ever."""
        head, end, counter = self.name("^b"), self.name("^b"), self.name()
        self.emit(f"cf.br {head}({self.number(0, 'i8')} : i8)")
        self.emit(f"{head}({counter}: i8):")
        self.statements(2)
        if self.chance(0.4):
            self.straight()
            self.statements(2)
        following, goes_on = (counter, self.is_zero()) if self.chance(0.25) else self.count(counter)
        self.emit(f"cf.cond_br {goes_on}, {head}({following} : i8), {end}")
        self.emit(f"{end}:")

    def divisor(self):
        """Mostly the one integer, so that guards and divisions are about the same value."""
        return self.first("i8")

    def first(self, type):
        return next((name for name, known in self.scope if known == type), None) or self.make(type)

    def is_zero(self):
        """Of the divisor. The test may take a detour through a float, which may be active."""
        zero = self.temporary(f"arith.cmpi eq, {self.divisor()}, {self.number(0, 'i8')} : i8")
        if self.chance(0.55):
            return zero
        broken = self.temporary(f"arith.cmpf uno, {self.pick('f32')}, {self.pick('f32')} : f32")
        return self.temporary(f"arith.ori {zero}, {broken} : i1")

    def guard(self):
        zero = self.is_zero()
        if self.chance(0.5):
            holds = self.temporary(f"arith.xori {zero}, {self.number(1, 'i1')} : i1")
            self.emit(f'cf.assert {holds}, "zero"')
        else:
            self.emit(f"scf.while : () -> () {{ scf.condition({zero}) }} do {{ scf.yield }}")

    def logged_guard(self):
        """An effect that shows whether the guard came after it."""
        self.random.choice([self.store, lambda: self.emit(f"func.call @observe({self.pick('f32')}) : (f32) -> ()")])()
        self.guard()

    def repeated(self):
        """A short loop, which is more likely than others to use nothing active."""
        self.for_loop(self.random.choice([self.floating, self.increment, self.round_trip]))

    def division(self):
        quotient = self.let("i8", f"arith.divui {self.pick('i8')}, {self.divisor()} : i8")
        self.let("f32", f"arith.sitofp {quotient} : i8 to f32")

    def element(self):
        if self.WEIGHTS is self.TERSE_WEIGHTS:
            return f"{self.first(BASE)}[{self.number(0)}] : {BASE}"
        return super().element()

    def lookup(self):
        """A load from a place that a float, which may be active, decides. A constant may then overwrite it."""
        broken = self.temporary(f"arith.cmpf uno, {self.pick('f32')}, {self.pick('f32')} : f32")
        index = self.temporary(f"arith.index_castui {broken} : i1 to index")
        self.let("f32", f"memref.load {(memref := self.pick(BASE))}[{index}] : {BASE}")
        if self.chance(0.5):
            self.emit(f"memref.store {self.constant('f32')}, {memref}[{self.number(0)}] : {BASE}")

    def increment(self):
        element = self.element()
        old = self.let("f32", f"memref.load {element}")
        new = self.temporary(f"arith.addf {old}, {self.constant('f32')} : f32")
        self.emit(f"memref.store {new}, {element}")

    def round_trip(self):
        """A float goes through a buffer of its own."""
        name = self.random.choice(["alloc", "alloc", "alloca"])
        cell = self.temporary(f"memref.{name}() : memref<f32>")
        self.emit(f"memref.store {self.pick('f32')}, {cell}[] : memref<f32>")
        self.let("f32", f"memref.load {cell}[] : memref<f32>")
        if name == "alloc" and self.chance(0.8):
            self.emit(f"memref.dealloc {cell} : memref<f32>")

    def tangent(self):
        """A store through a duplicated argument, and a load of what it does to the shadow."""
        if self.duplicated:
            (argument, shadow), index = self.random.choice(self.duplicated), self.below(16)
            self.emit(f"memref.store {self.pick('f32')}, {argument}[{index}] : {BASE}")
            self.let("f32", f"memref.load {shadow}[{index}] : {BASE}")
