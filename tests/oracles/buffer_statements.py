"""The parts of the program generator that write text, and statements without a body."""

import itertools
import random
from contextlib import contextmanager

from dfx.interpreter._integers import OPERATIONS, PREDICATES

INTEGERS = ("i1", "i8", "i32", "index")
BASE = "memref<16xf32>"
ROW = "memref<4xf32, strided<[?], offset: ?>>"
SQUARE = "memref<2x2xf32, strided<[?, ?], offset: ?>>"
CELL = f"memref<{ROW}>"
POINTER = "!llvm.ptr"
CARRIED = ("i8", "index", "f32", BASE, BASE, ROW, ROW, ROW, SQUARE, POINTER)
PARAMETERS = ("i1", "i1", "i8", "index", "f32", BASE, BASE)
DECLARATIONS = f"""memref.global "private" @table : {BASE} = dense<1.0>
memref.global "private" @other : {BASE} = dense<2.0>
func.func private @observe(f32)
func.func private @scribble({ROW}) -> {ROW}"""


class Writer:
    """Text, and the values that are in scope at its end."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.scope = []
        """Pairs of a name and a type."""
        self._numbers = itertools.count()

    def emit(self, text):
        self.lines.append(text)

    def name(self, prefix="%v"):
        return f"{prefix}{next(self._numbers)}"

    def temporary(self, text):
        """Defines a value that `pick` does not offer."""
        self.emit(f"{(name := self.name())} = {text}")
        return name

    def let(self, type, text):
        self.scope.append((name := self.temporary(text), type))
        return name

    def fresh(self, types):
        return [(self.name(), type) for type in types]

    def pick(self, type):
        """Recent values are likelier, which makes for longer chains."""
        names = [name for name, known in self.scope if known == type]
        return self.random.choice(names[-3:] if self.chance(0.5) else names) if names else self.make(type)

    def make(self, type):
        raise NotImplementedError

    def passed(self, types):
        """`%a, %b : A, B`, or nothing."""
        return f"{', '.join(map(self.pick, types))} : {', '.join(types)}" if types else ""

    def chance(self, probability):
        return self.random.random() < probability

    @contextmanager
    def nested(self, arguments=()):
        outer, self.scope = self.scope, [*self.scope, *arguments]
        yield
        self.scope = outer


def declared(values):
    return ", ".join(f"{name}: {type}" for name, type in values)


def assigned(values):
    return f"{', '.join(name for name, _ in values)} = " if values else ""


class Statements(Writer):
    """The statements that have no body."""

    def make(self, type):
        makers = {BASE: self.allocation, ROW: self.row, SQUARE: self.square, CELL: self.cell, POINTER: self.pointer}
        return makers[type]() if type in makers else self.constant(type)

    def constant(self, type=None):
        type = type or self.random.choice(INTEGERS)
        if type == "f32":
            return self.let(type, f"arith.constant {self.random.randint(-8, 8) / 4} : f32")
        half = 1 << (64 if type == "index" else int(type[1:])) - 1
        numbers = [0, 1] if type == "i1" else [0, 1, 1, 2, 3, 5, 7, -1, -3, 100, half - 1, half - 2, -half]
        return self.let(type, f"arith.constant {self.random.choice(numbers)} : {type}")

    def number(self, number, type="index"):
        return self.temporary(f"arith.constant {number} : {type}")

    def below(self, limit, type="index"):
        """An integer from 0 up to but not including `limit`, constant or not."""
        if self.chance(0.5):
            return self.number(self.random.randrange(limit), type)
        return self.let(type, f"arith.remui {self.pick(type)}, {self.number(limit, type)} : {type}")

    def integer(self):
        type, name = self.random.choice(INTEGERS), self.random.choice([*OPERATIONS, "addi", "addi", "subi", "muli"])
        a, b = self.pick(type), self.constant(type) if self.chance(0.4) else self.pick(type)
        if ("div" in name or "rem" in name) and self.chance(0.9):
            type = "i8" if type == "i1" else type
            a, b = self.pick(type), self.let(type, f"arith.maxui {self.pick(type)}, {self.number(1, type)} : {type}")
        if not name.endswith("extended"):
            self.let(type, f"arith.{name} {a}, {b} : {type}")
        elif type != "index":
            results = self.fresh([type, "i1" if name.startswith("add") else type])
            self.emit(f"{assigned(results)}arith.{name} {a}, {b} : {type}{', i1' * name.startswith('add')}")
            self.scope += results

    def comparison(self):
        type = self.random.choice(INTEGERS[1:])
        a, b = self.pick(type), self.constant(type) if self.chance(0.6) else self.pick(type)
        return self.let("i1", f"arith.cmpi {self.random.choice(PREDICATES)}, {a}, {b} : {type}")

    def condition(self):
        return self.comparison() if self.chance(0.5) else self.pick("i1")

    def cast(self):
        source, target = self.random.sample(INTEGERS, 2)
        if "index" in (source, target):
            name = self.random.choice(["index_cast", "index_castui"])
        else:
            name = "trunci" if int(source[1:]) > int(target[1:]) else self.random.choice(["extsi", "extui"])
        self.let(target, f"arith.{name} {self.pick(source)} : {source} to {target}")

    def affine_expression(self):
        results = ["d0 * 3 - d1", "d0 floordiv 4 + 1", "(d0 + d1) mod 5", "-d1 ceildiv 3", "7"]
        name = self.random.choice(["apply", "min", "max"])
        chosen = ", ".join(self.random.sample(results, 1 if name == "apply" else 2))
        operands = f"{self.pick('index')}, {self.pick('index')}"
        self.let("index", f"affine.{name} affine_map<(d0, d1) -> ({chosen})>({operands})")

    def floating(self):
        a, b, small = self.pick("f32"), self.pick("f32"), self.pick("i8")
        texts = [f"arith.{name} {a}, {b} : f32" for name in ("addf", "subf", "mulf")]
        texts += [f"math.sin {a} : f32", f"math.tanh {a} : f32", f"arith.sitofp {small} : i8 to f32"]
        return self.let("f32", self.random.choice(texts))

    def selection(self):
        type = self.random.choice(CARRIED)
        self.let(type, f"arith.select {self.condition()}, {self.pick(type)}, {self.pick(type)} : {type}")

    def assertion(self):
        holds = self.temporary(f"arith.cmpi ne, {self.pick('i8')}, {self.constant('i8')} : i8")
        self.emit(f'cf.assert {holds}, "unlucky"')

    def endless(self):
        """A loop that is left at once, or now and then never."""
        stays = self.temporary(f"arith.cmpi eq, {self.pick('i8')}, {self.constant('i8')} : i8")
        if self.chance(0.5):
            self.emit(f"scf.while : () -> () {{ scf.condition({stays}) }} do {{ scf.yield }}")
        else:
            self.emit(
                f"scf.execute_region {{\ncf.br ^spin\n^spin: cf.cond_br {stays}, ^spin, ^end\n^end: scf.yield\n}}"
            )

    def fill(self, memref=None, type=ROW):
        self.emit(f"linalg.fill ins({self.pick('f32')} : f32) outs({memref or self.pick(type)} : {type})")

    def allocation(self, name=None):
        memref = self.let(BASE, f"memref.{name or self.random.choice(['alloc', 'alloc', 'alloca'])}() : {BASE}")
        self.fill(memref, BASE)
        return memref

    def resized(self):
        dynamic, size = "memref<?xf32>", self.below(5)
        old = self.temporary(f"memref.alloc({size}) : {dynamic}")
        self.let("index", f"memref.dim {old}, {self.number(0)} : {dynamic}")
        self.fill(self.let(BASE, f"memref.realloc {old} : {dynamic} to {BASE}"), BASE)

    def byte_views(self):
        raw = self.temporary("memref.alloc() : memref<96xi8>")
        for shift in self.random.choices([0, 16, 32], k=2):
            self.fill(self.let(BASE, f"memref.view {raw}[{self.number(shift)}][] : memref<96xi8> to {BASE}"), BASE)

    def global_buffer(self):
        self.let(BASE, f"memref.get_global {self.random.choice(['@table', '@other'])} : {BASE}")

    def row(self):
        stride, kind = self.random.choice([1, 1, 1, 2, 4]), self.random.randrange(5)
        offset = self.random.choice([n for n in (0, 0, 1, 2, 4, 8, 12) if n + 3 * stride < 16])
        base, type = self.pick(BASE), f"memref<4xf32, strided<[{stride}], offset: {offset}>>"
        if kind == 0:
            type = f"memref<4xf32, strided<[{stride}], offset: ?>>"
            text = f"memref.subview {base}[{self.below(4)}] [4] [{stride}] : {BASE} to {type}"
        elif kind == 1:
            source, layout = self.random.choice([BASE, ROW]), f"offset: [{offset}], sizes: [4], strides: [{stride}]"
            text = f"memref.reinterpret_cast {self.pick(source)} to {layout} : {source} to {type}"
        elif kind == 2 and self.chance(0.5):
            type = "memref<4xf32>"
            text = f'"enzymexla.pointer2memref"({self.pick(POINTER)}) : ({POINTER}) -> {type}'
        else:
            text = f"memref.subview {base}[{offset}] [4] [{stride}] : {BASE} to {type}"
        return self.let(ROW, f"memref.cast {self.temporary(text)} : {type} to {ROW}")

    def square(self):
        if self.chance(0.5):
            shape = "[[0, 1]] output_shape [2, 2]"
            square = self.let(SQUARE, f"memref.expand_shape {self.pick(ROW)} {shape} : {ROW} into {SQUARE}")
            self.let(ROW, f"memref.collapse_shape {square} [[0, 1]] : {SQUARE} into {ROW}")
            return square
        return self.let(SQUARE, f"memref.transpose {self.pick(SQUARE)} (i, j) -> (j, i) : {SQUARE} to {SQUARE}")

    def pointer(self):
        type = self.random.choice([BASE, BASE, ROW])
        pointer = self.let(POINTER, f'"enzymexla.memref2pointer"({self.pick(type)}) : ({type}) -> {POINTER}')
        if self.chance(0.5):
            return pointer
        index, element = self.random.choice([(0, "f32"), (1, "f32"), (2, "f32"), (4, "i8")])
        return self.let(
            POINTER, f"llvm.getelementptr {self.pick(POINTER)}[{index}] : ({POINTER}) -> {POINTER}, {element}"
        )

    def cell(self):
        row = self.pick(ROW)
        cell = self.let(CELL, f"memref.{self.random.choice(['alloc', 'alloca'])}() : {CELL}")
        self.emit(f"memref.store {row}, {cell}[] : {CELL}")
        return cell

    def stored_row(self):
        self.emit(f"memref.store {self.pick(ROW)}, {self.pick(CELL)}[] : {CELL}")

    def reloaded_row(self):
        self.let(ROW, f"memref.load {self.pick(CELL)}[] : {CELL}")

    def element(self):
        type, sizes = self.random.choice([(BASE, [16]), (ROW, [4]), (ROW, [4]), (SQUARE, [2, 2])])
        return f"{self.pick(type)}[{', '.join(map(self.below, sizes))}] : {type}"

    def load(self):
        through_pointer = self.chance(0.15)
        text = (
            f"llvm.load {self.pick(POINTER)} : {POINTER} -> f32" if through_pointer else f"memref.load {self.element()}"
        )
        return self.let("f32", text)

    def store(self):
        if self.chance(0.15):
            self.emit(f"llvm.store {self.pick('f32')}, {self.pick(POINTER)} : f32, {POINTER}")
        else:
            self.emit(f"memref.store {self.pick('f32')}, {self.element()}")

    def copy(self):
        self.emit(f"memref.copy {self.pick(ROW)}, {self.pick(ROW)} : {ROW} to {ROW}")

    def unknown_call(self):
        if self.chance(0.5):
            self.emit(f"func.call @observe({self.pick('f32')}) : (f32) -> ()")
        else:
            self.let(ROW, f"func.call @scribble({self.pick(ROW)}) : ({ROW}) -> {ROW}")
