"""Random statements on flat vectors, each written twice: as MLIR for a compiler, and as Python on NumPy.

The vectors hold integers, whose arithmetic wraps in both, so results compare exactly. Their sizes are odd more often
than not. A statement that needs a matrix reshapes a part of a vector, so its operand starts at any offset.
"""

import random
from dataclasses import dataclass, replace

import numpy as np

DTYPES = {"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32}


@dataclass(frozen=True)
class Kind:
    """A vector's type. A dynamic one has `size + e` elements, where `e` is an argument of each call."""

    size: int
    element: str
    is_dynamic: bool = False

    def __str__(self):
        return f"tensor<{'?' if self.is_dynamic else self.size}x{self.element}>"

    def length(self, extra):
        return self.size + extra if self.is_dynamic else self.size

    def random_array(self, numbers, extra=0):
        return numbers.integers(-99, 99, self.length(extra), DTYPES[self.element])


@dataclass(frozen=True)
class Value:
    name: str
    kind: Kind | None = None
    """None for a scalar, and for what only the MLIR needs."""

    def __str__(self):
        return f"%{self.name}"


class Statements:
    """Each statement takes the vectors in scope, and returns those that it defines."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.side = self.random.choice([4, 8, 16, 32, 32])
        odd = self.random.choice([1, 2, 3, 3, 5, 7, 17])
        self.square = self.side**2
        self.sizes = [self.square, self.square, self.square + odd, 2 * self.square + odd, odd, self.side]
        self.elements = self.random.choice([["i32"]] * 5 + [["i8"], ["i16"], ["i32", "i8"], ["i32", "i16"]])
        self.lines, self.python, self.arrays, self.indent, self.count = [], [], {}, 0, 0
        self.picked = set()
        self.indices = []
        """The indices that are known only at run time. There are none in a constant subexpression."""

    # Writing

    def emit(self, mlir="", python=""):
        if mlir:
            self.lines += ["  " * self.indent + line for line in mlir.splitlines()]
        if python:
            self.python.append("    " * self.indent + python)

    def fresh(self, kind=None):
        self.count += 1
        return Value(f"v{self.count}", kind)

    def define(self, mlir, python="", kind=None):
        made = self.fresh(kind)
        self.emit(f"{made} = {mlir}", python and f"{made.name} = {python}")
        return made

    def index(self, number):
        return self.define(f"arith.constant {number} : index", str(number))

    def length(self, kind):
        """A kind's number of elements, for MLIR and for Python."""
        if not kind.is_dynamic:
            return kind.size, kind.size
        total = self.define(f"arith.addi {self.index(kind.size)}, %e : index", f"{kind.size} + e")
        return total, total.name

    def empty(self, kind):
        return self.define(f"tensor.empty({self.length(kind)[0] if kind.is_dynamic else ''}) : {kind}", kind=kind)

    def literal(self, kind):
        """Random contents, as an attribute and as the name of an array."""
        name = self.fresh().name
        self.arrays[name] = kind.random_array(self.numbers)
        return f'dense<"0x{self.arrays[name].tobytes().hex()}"> : {kind}', name

    # Choosing

    def chance(self, probability):
        return self.random.random() < probability

    def static_kind(self):
        return Kind(self.random.choice(self.sizes), self.random.choice(self.elements))

    def pick(self, scope):
        picked = self.random.choice(scope[-2:] if self.chance(0.6) else scope)
        self.picked.add(picked)
        return picked

    def pick_static(self, scope):
        picked = self.pick(scope)
        return self.fitted(picked, replace(picked.kind, is_dynamic=False))

    def pick_of(self, scope, kind):
        """A vector of this kind: one in scope, or one that is cut or padded from another."""
        fitting = [each for each in scope if each.kind == kind]
        return self.pick(fitting) if fitting and self.chance(0.6) else self.fitted(self.pick(scope), kind)

    def fitted(self, value, kind):
        value = self.converted(value, kind.element)
        if value.kind == kind:
            return value
        if _fits(kind, value.kind):
            return self.part(value, kind)
        if not _fits(value.kind, kind):
            value = self.part(value, Kind(min(kind.size, value.kind.size), kind.element))
        return self.inserted(value, self.filled(kind))

    def offset(self, part, whole):
        """Where a part starts, for MLIR and for Python: a number, or a multiple of an index plus a number."""
        room = whole.size - part.size
        if not self.indices or self.chance(0.55):
            start = self.random.choice([0, room, min(room, 3), room // 16 * 16, self.random.randint(0, room)])
            return start, start
        index, step = self.random.choice(self.indices), self.random.choice([1, 1, 2, 4, 16, 64])
        base = min(room, self.random.choice([0, 0, 1, 4]))
        bound = (room - base) // step + 1
        wrapped = self.define(f"arith.remui {index}, {self.index(bound)} : index")
        scaled = self.define(f"arith.muli {wrapped}, {self.index(step)} : index")
        python = f"{index.name} % {bound} * {step} + {base}"
        start = self.define(f"arith.addi {scaled}, {self.index(base)} : index", python)
        return start, start.name

    # Operations

    def filled(self, kind, number=None):
        if number is None:
            digit = self.random.randrange(3)
            number = self.define(f"arith.constant {digit} : {kind.element}", str(digit))
        mlir = f"linalg.fill ins({number} : {kind.element}) outs({self.empty(kind)} : {kind}) -> {kind}"
        return self.define(mlir, f"np.full({self.length(kind)[1]}, {number.name}, {kind.element})", kind)

    def converted(self, value, element):
        if value.kind.element == element:
            return value
        kind = replace(value.kind, element=element)
        op = "arith.extsi" if int(element[1:]) > int(value.kind.element[1:]) else "arith.trunci"
        return self.define(f"{op} {value} : {value.kind} to {kind}", f"{value.name}.astype({element})", kind)

    def part(self, whole, kind, place=None):
        (start, python), (length, count) = place or self.offset(kind, whole.kind), self.length(kind)
        mlir = f"tensor.extract_slice {whole}[{start}] [{length}] [1] : {whole.kind} to {kind}"
        return self.define(mlir, f"{whole.name}[{python}:{python} + {count}]", kind)

    def inserted(self, part, whole, place=None):
        (start, python), (length, count) = place or self.offset(part.kind, whole.kind), self.length(part.kind)
        mlir = f"tensor.insert_slice {part} into {whole}[{start}] [{length}] [1] : {part.kind} into {whole.kind}"
        return self.define(mlir, f"put({whole.name}, np.s_[{python}:{python} + {count}], {part.name})", whole.kind)

    def smaller(self, kind):
        size = self.random.choice([each for each in self.sizes if each < kind.size] or [1])
        return Kind(size, kind.element, kind.is_dynamic and self.chance(0.5))

    def combined(self, a, b):
        twice = self.define(f"arith.addi {a}, {a} : {a.kind}")
        thrice = self.define(f"arith.addi {twice}, {a} : {a.kind}")
        return self.define(f"arith.subi {thrice}, {b} : {a.kind}", f"{a.name} * 3 - {b.name}", a.kind)

    def square_type(self, element):
        return f"tensor<{self.side}x{self.side}x{element}>"

    def matrix(self, scope, element):
        flat, side = self.pick_of(scope, Kind(self.square, element)), self.side
        types = f"{flat.kind} into {self.square_type(element)}"
        mlir = f"tensor.expand_shape {flat} [[0, 1]] output_shape [{side}, {side}] : {types}"
        return self.define(mlir, f"{flat.name}.reshape({side}, {side})")

    def flattened(self, matrix, element, python):
        kind = Kind(self.square, element)
        mlir = f"tensor.collapse_shape {matrix} [[0, 1]] : {self.square_type(element)} into {kind}"
        return self.define(mlir, f"({python}).ravel()", kind)

    def zeros(self, type, element):
        zero, empty = self.define(f"arith.constant 0 : {element}"), self.define(f"tensor.empty() : {type}")
        return self.define(f"linalg.fill ins({zero} : {element}) outs({empty} : {type}) -> {type}")

    # Statements

    def plain_statements(self):
        rare = [self.splat, self.constant, self.concatenate, self.shift, self.shift_columns, self.reverse, self.mask]
        return rare + [self.slice, self.edit_part, self.matmul] * 2 + [self.elementwise, self.update] * 3

    def splat(self, _):
        return [self.filled(self.static_kind())]

    def constant(self, _):
        attribute, name = self.literal(kind := self.static_kind())
        return [self.define(f"arith.constant {attribute}", name, kind)]

    def elementwise(self, scope):
        first = self.pick(scope)
        return [self.combined(first, self.pick_of(scope, first.kind))]

    def slice(self, scope):
        whole = self.pick(scope)
        return [self.part(whole, self.smaller(whole.kind))]

    def update(self, scope):
        whole = self.pick(scope)
        return [self.inserted(self.pick_of(scope, self.smaller(whole.kind)), whole)]

    def edit_part(self, scope):
        """Takes a part out, changes it and puts it back."""
        whole = self.pick(scope)
        kind = self.smaller(whole.kind)
        place = self.offset(kind, whole.kind)
        changed = self.combined(self.part(whole, kind, place), self.pick_of(scope, kind))
        return [changed, self.inserted(changed, whole, place)]

    def concatenate(self, scope):
        first = self.pick_static(scope)
        parts = [first, self.pick_of(scope, replace(self.static_kind(), element=first.kind.element))]
        self.random.shuffle(parts)
        kind = Kind(sum(each.kind.size for each in parts), first.kind.element)
        mlir = f"tensor.concat dim(0) {listed(parts)} : ({types(parts)}) -> {kind}"
        return [self.define(mlir, f"np.concatenate([{names(parts)}])", kind)]

    def shift(self, scope):
        """Copies most of a vector onto itself, so that the source and the target overlap."""
        whole = self.pick(scope)
        kind = replace(whole.kind, size=max(1, whole.kind.size - self.random.choice([1, 3, 4])))
        return [self.inserted(self.part(whole, kind), whole)]

    def shift_columns(self, scope):
        """The same along a matrix's inner dimension, which takes a dispatch."""
        element, side = self.pick(scope).kind.element, self.side
        whole, type = self.matrix(scope, element), self.square_type(element)
        sizes, narrow = f"[{side}, {side - 1}] [1, 1]", f"tensor<{side}x{side - 1}x{element}>"
        taken = self.define(f"tensor.extract_slice {whole}[0, 0] {sizes} : {type} to {narrow}")
        shifted = self.define(f"tensor.insert_slice {taken} into {whole}[0, 1] {sizes} : {narrow} into {type}")
        return [self.flattened(shifted, element, f"put({whole.name}, np.s_[:, 1:], {whole.name}[:, :-1])")]

    def reverse(self, scope):
        """A dispatch that is wrong if it runs in place."""
        source = self.pick_static(scope)
        kind, last = source.kind, self.index(source.kind.size - 1)
        old, here, there, number = (self.fresh() for _ in range(4))
        mlir = f"""linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
    outs({self.empty(kind)} : {kind}) {{
^bb0({old}: {kind.element}):
  {here} = linalg.index 0 : index
  {there} = arith.subi {last}, {here} : index
  {number} = tensor.extract {source}[{there}] : {kind}
  linalg.yield {number} : {kind.element}
}} -> {kind}"""
        return [self.define(mlir, f"{source.name}[::-1]", kind)]

    def mask(self, scope):
        """Selects by a part of a vector of i1."""
        a = self.pick_static(scope)
        b, kind = self.pick_of(scope, a.kind), self.smaller(a.kind)
        whole = self.define(f"arith.cmpi slt, {a}, {b} : {a.kind}", f"{a.name} < {b.name}", Kind(a.kind.size, "i1"))
        mask = self.part(whole, replace(kind, element="i1"))
        yes, no = self.pick_of(scope, kind), self.pick_of(scope, kind)
        mlir = f"arith.select {mask}, {yes}, {no} : {mask.kind}, {kind}"
        return [self.define(mlir, f"np.where({names([mask, yes, no])})", kind)]

    def matmul(self, scope):
        element = self.pick(scope).kind.element
        a, b, type = self.matrix(scope, element), self.matrix(scope, element), self.square_type(element)
        mlir = f"linalg.matmul ins({a}, {b} : {type}, {type}) outs({self.zeros(type, element)} : {type}) -> {type}"
        return [self.flattened(self.define(mlir), element, f"{a.name} @ {b.name}")]

    def outer_sum(self, scope):
        """A reduction whose result is broadcast along two different axes."""
        element, axis = self.pick(scope).kind.element, self.random.randrange(2)
        source, type, kind = self.matrix(scope, element), self.square_type(element), Kind(self.side, element)
        operands = f"ins({source} : {type}) outs({self.zeros(kind, element)} : {kind})"
        mlir = f"linalg.reduce {{ arith.addi }} {operands} dimensions = [{axis}]"
        sums = self.define(mlir, f"{source.name}.sum({axis}, dtype={element})", kind)
        empty = self.define(f"tensor.empty() : {type}")
        rows, columns = (
            self.define(f"linalg.broadcast ins({sums} : {kind}) outs({empty} : {type}) dimensions = [{added}]")
            for added in (1, 0)
        )
        total = self.define(f"arith.addi {rows}, {columns} : {type}")
        return [self.flattened(total, element, f"{sums.name}[:, None] + {sums.name}[None, :]")]

    def gather(self, scope):
        """Combines the vectors that nothing has used, so that the compiler does not remove them."""
        unused = [each for each in scope if each not in self.picked] or scope[-1:]
        total, *others = sorted(unused, key=lambda each: -each.kind.size)
        for each in others:
            total = self.combined(total, self.fitted(each, total.kind))
        return [total]

    def constant_subexpression(self, _):
        """Statements that depend on no argument, which IREE evaluates while it compiles."""
        outer, self.indices = self.indices, []
        scope = self.constant([])
        scope += self.elementwise(scope)
        kinds = [self.shift, self.shift_columns, self.update, self.edit_part, self.elementwise, self.matmul]
        for _ in range(self.random.randint(1, 3)):
            scope += self.random.choice(kinds)(scope)
        self.indices = outer
        return scope[-2:]


def _fits(part, whole):
    return part.size <= whole.size and (whole.is_dynamic or not part.is_dynamic)


def listed(values):
    return ", ".join(map(str, values))


def types(values):
    return ", ".join(str(each.kind) for each in values)


def names(values):
    return " ".join(f"{each.name}," for each in values)
