"""Generated programs of linalg on tensors, with NumPy's results, for the rewrites that fold views and chunk axes.

A program widens a small argument, passes it through random ops that keep, mix or reshape its axes, and narrows it
again. Most of it is in i32, where every order of a sum gives the same. A softmax or an attention gives a further
result.
"""

import random
from math import prod
from typing import NamedTuple

import numpy as np

from tests.oracles.tensor_programs import Call, Function

BOUND = 12
"""Of the one dynamic dimension that some programs have."""
_MOST_ELEMENTS = 1 << 16


class Dim(NamedTuple):
    """`factor`, or with `is_dynamic` that many times the dynamic dimension."""

    factor: int
    is_dynamic: bool = False

    def __mul__(self, other):
        return Dim(self.factor * other.factor, self.is_dynamic or other.is_dynamic)


class Tensor(NamedTuple):
    name: str
    dims: tuple
    array: np.ndarray
    element: str = "i32"

    @property
    def type(self):
        return f"tensor<{''.join('?x' if dim.is_dynamic else f'{dim.factor}x' for dim in self.dims)}{self.element}>"

    @property
    def rank(self):
        return len(self.dims)


def _softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _without(items, place):
    return [each for n, each in enumerate(items) if n != place]


def _replaced(items, place, item):
    return [*items[:place], item, *items[place + 1 :]]


class AxisProgram:
    """`extent` is the value of the dynamic dimension, and changes nothing in the text."""

    def __init__(self, seed, extent=BOUND):
        self.random, self.numbers, self.extent = random.Random(seed), np.random.default_rng(seed), extent
        self.lines, self.arguments, self.results, self.steps, self.donated = [], [], [], [], {}
        self.is_dynamic = self.random.random() < 0.25
        dims = [Dim(self.random.choice([2, 3, 4, 7])), Dim(self.random.choice([6, 8, 37, 16])), Dim(4)]
        if self.is_dynamic:
            dims[place := self.random.randrange(2)] = Dim(1, True)
            self.emit(f"%zero = arith.constant {place} : index", "%given = tensor.dim %arg0, %zero : {type}")
            self.emit(f"%n = util.assume.int %given<umin = 1, umax = {BOUND}> : index")
        x = self.argument(dims)
        self.lines = [line.replace("{type}", x.type) for line in self.lines]
        self.earlier = [x := self.project(x, self.random.choice([24, 32, 48]))]
        for _ in range(self.random.randint(3, 9)):
            step = self.random.choice(STEPS)
            if (made := step(self, x)) is not None:
                self.steps.append(step.__name__)
                self.earlier.append(x := made)
        self.results.append(x if self.random.random() < 0.15 else self.reduce(x, self.random.randrange(x.rank)))
        if self.random.random() < 0.3 and not self.is_dynamic:
            self.add_in_place()

    @property
    def text(self):
        outputs = {index: f" {{iree.abi.output = {result} : index}}" for index, result in self.donated.items()}
        parameters = ", ".join(f"{each.name}: {each.type}{outputs.get(n, '')}" for n, each in enumerate(self.arguments))
        names, types = (", ".join(getattr(each, part) for each in self.results) for part in ("name", "type"))
        body = "\n  ".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @main({parameters}) -> ({types}) {{\n  {body}\n}}\n"

    @property
    def call(self):
        function = Function("main", [], [], frozenset(self.donated))
        return Call(function, [each.array for each in self.arguments], [each.array for each in self.results])

    # Building blocks

    def emit(self, *lines):
        self.lines += lines

    def shape(self, dims):
        return [dim.factor * (self.extent if dim.is_dynamic else 1) for dim in dims]

    def fits(self, dims):
        return prod(dim.factor * (BOUND if dim.is_dynamic else 1) for dim in dims) <= _MOST_ELEMENTS and len(dims) <= 4

    def new(self, dims, array, text, element="i32"):
        """`text` is the op, with `$` for the type of its result."""
        dtype = np.int32 if element == "i32" else np.float32
        made = Tensor(f"%v{len(self.lines)}", tuple(dims), np.asarray(array).astype(dtype), element)
        self.emit(f"{made.name} = {text.replace('$', made.type)}")
        return made

    def argument(self, dims, most=100):
        array = self.numbers.integers(0, most, self.shape(dims), np.int32)
        self.arguments.append(Tensor(f"%arg{len(self.arguments)}", tuple(dims), array))
        return self.arguments[-1]

    def size(self, dim):
        if not dim.is_dynamic:
            return str(dim.factor)
        name = f"%s{len(self.lines)}"
        self.emit(f"{name}k = arith.constant {dim.factor} : index", f"{name} = arith.muli %n, {name}k : index")
        return name

    def sizes(self, dims):
        return ", ".join([self.size(dim) for dim in dims])

    def empty(self, dims, element="i32"):
        dynamic = self.sizes(dim for dim in dims if dim.is_dynamic)
        return self.new(dims, np.zeros(self.shape(dims)), f"tensor.empty({dynamic}) : $", element)

    def zeros(self, dims):
        empty = self.empty(dims)
        self.emit(f"{empty.name}z = arith.constant 0 : i32")
        return self.new(dims, empty.array, f"linalg.fill ins({empty.name}z : i32) outs({empty.name} : $) -> $")

    def generic(self, inputs, maps, output, body, array):
        """`maps` has a string of letters for each input and the output. `body` gets %a, %b, %o and must define %r."""
        loops = list(dict.fromkeys(maps[-1] + "".join(maps)))
        texts = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in maps)
        kinds = ", ".join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops)
        ins = f"ins({', '.join(each.name for each in inputs)} : {', '.join(each.type for each in inputs)})"
        arguments = [f"%{name}: {each.element}" for name, each in zip("ab", inputs, strict=False)]
        text = (
            f"linalg.generic {{indexing_maps = [{texts}], iterator_types = [{kinds}]}} {ins if inputs else ''} "
            f"outs({output.name} : $) {{\n  ^bb0({', '.join([*arguments, f'%o: {output.element}'])}):\n    "
            + "\n    ".join([*body, f"linalg.yield %r : {output.element}"])
            + "\n  } -> $"
        )
        return self.new(output.dims, array, text, output.element)

    def contract(self, a, b, maps):
        dims = dict(zip(maps[0] + maps[1], a.dims + b.dims, strict=True))
        body = ["%p = arith.muli %a, %b : i32", "%r = arith.addi %o, %p : i32"]
        array = np.einsum("{},{}->{}".format(*maps), a.array, b.array)
        return self.generic([a, b], maps, self.zeros([dims[each] for each in maps[2]]), body, array)

    def letters(self, x):
        return "ijkl"[: x.rank]

    def copy(self, x, read, written, dims):
        """A transpose or a broadcast."""
        kept = np.einsum(f"{read}->{''.join(each for each in written if each in read)}", x.array)
        array = np.expand_dims(kept, [n for n, each in enumerate(written) if each not in read])
        made = self.generic(
            [x], [read, written], self.empty(dims, x.element), [], np.broadcast_to(array, self.shape(dims))
        )
        self.lines[-1] = self.lines[-1].replace("yield %r", "yield %a")
        return made

    def merge(self, x, place):
        groups = [[n] for n in range(x.rank)]
        groups[place : place + 2] = [[place, place + 1]]
        dims = [*x.dims[:place], x.dims[place] * x.dims[place + 1], *x.dims[place + 2 :]]
        text = f"tensor.collapse_shape {x.name} {groups} : {x.type} into $"
        return self.new(dims, x.array.reshape(self.shape(dims)), text, x.element)

    def reduce(self, x, place):
        letters = self.letters(x)
        maps, output = [letters, letters.replace(letters[place], "")], self.zeros(_without(x.dims, place))
        return self.generic([x], maps, output, ["%r = arith.addi %o, %a : i32"], x.array.sum(place))

    def mix(self, x, y, read):
        """Elementwise, with `y` broadcast."""
        letters = self.letters(x)
        spread = np.expand_dims(y.array, [n for n, each in enumerate(letters) if each not in read])
        body = ["%p = arith.muli %a, %a : i32", "%q = arith.xori %p, %a : i32", "%r = arith.addi %q, %b : i32"]
        return self.generic(
            [x, y], [letters, read, letters], self.empty(x.dims), body, (x.array * x.array ^ x.array) + spread
        )

    def to_floats(self, x):
        letters = self.letters(x)
        body = ["%m = arith.constant 3 : i32", "%l = arith.andi %a, %m : i32", "%r = arith.sitofp %l : i32 to f32"]
        return self.generic([x], [letters] * 2, self.empty(x.dims, "f32"), body, x.array & 3)

    def static_axis(self, x, least=2):
        return self.random.choice(
            [n for n, dim in enumerate(x.dims) if not dim.is_dynamic and dim.factor >= least] or [None]
        )

    def add_in_place(self):
        """The last result is added to a donated argument."""
        result = self.results.pop()
        total, letters = self.argument(result.dims), self.letters(result)
        self.donated[len(self.arguments) - 1] = len(self.results)
        self.results.append(self.mix(total, result, letters))

    # Steps. Each gives the next tensor, or None if it does not apply.

    def project(self, x, width=None):
        """A product with weights, which may be transposed and broadcast first, as torch has them."""
        width, letters = Dim(width or self.random.choice([4, 8, 24, 40])), self.letters(x)
        if x.dims[-1].is_dynamic or not self.fits([*x.dims[:-1], width]):
            return None
        weights, read = self.argument([width, x.dims[-1]]), "w" + letters[-1]
        if self.random.random() < 0.5:
            weights, read = self.copy(weights, read, read[::-1], weights.dims[::-1]), read[::-1]
        if x.rank > 2 and self.random.random() < 0.4:
            weights, read = self.copy(weights, read, "i" + read, [x.dims[0], *weights.dims]), "i" + read
        return self.contract(x, weights, [letters, read, letters[:-1] + "w"])

    def residual(self, x):
        return self.mix(x, self.random.choice([each for each in self.earlier if each.dims == x.dims]), self.letters(x))

    def normalize(self, x):
        place, letters = self.random.choice([x.rank - 1, self.random.randrange(x.rank)]), self.letters(x)
        return self.mix(x, self.reduce(x, place), letters.replace(letters[place], ""))

    def randomize(self, x):
        """Mixes in numbers that are made of the indices, as random numbers and causal masks are."""
        places = sorted(self.random.sample(range(x.rank), 2))
        dims, read = [x.dims[n] for n in places], "".join(self.letters(x)[n] for n in places)
        body = [f"%i{n} = linalg.index {n} : index\n    %j{n} = arith.index_cast %i{n} : index to i32" for n in (0, 1)]
        body += ["%m = arith.constant 40503 : i32", "%p = arith.muli %j0, %m : i32", "%r = arith.xori %p, %j1 : i32"]
        rows, columns = np.indices(self.shape(dims))
        return self.mix(x, self.generic([], [read], self.empty(dims), body, rows * 40503 ^ columns), read)

    def transpose(self, x):
        order = self.random.sample(range(x.rank), x.rank)
        empty = self.empty([x.dims[n] for n in order])
        text = f"linalg.transpose ins({x.name} : {x.type}) outs({empty.name} : $) permutation = {order}"
        return self.new(empty.dims, x.array.transpose(order), text)

    def collapse(self, x):
        place = self.random.randrange(x.rank - 1)
        return (
            self.merge(x, place)
            if x.rank > 2 and not all(dim.is_dynamic for dim in x.dims[place : place + 2])
            else None
        )

    def expand(self, x):
        place, by = self.random.randrange(x.rank), self.random.choice([1, 2, 2, 3, 4])
        if x.dims[place].factor % by or x.rank == 4:
            return None
        parts = [x.dims[place]._replace(factor=x.dims[place].factor // by), Dim(by)][:: self.random.choice([1, -1])]
        dims = [*x.dims[:place], *parts, *x.dims[place + 1 :]]
        groups = [[n + (n > place)] + [n + 1] * (n == place) for n in range(x.rank)]
        text = f"tensor.expand_shape {x.name} {groups} output_shape [{self.sizes(dims)}] : {x.type} into $"
        return self.new(dims, x.array.reshape(self.shape(dims)), text)

    def attend(self, x):
        """Scores between all rows, and their product with the rows. The keys may be a repeat of fewer."""
        if x.rank != 3 or not self.fits([x.dims[0], x.dims[1], x.dims[1]]):
            return None
        keys = x
        if x.dims[0].factor % 2 == 0 and not any(dim.is_dynamic for dim in x.dims):
            fewer = self.argument([Dim(x.dims[0].factor // 2), *x.dims[1:]])
            written = self.random.choice(["irjk", "rijk"])
            dims = dict(zip("ijkr", [*fewer.dims, Dim(2)], strict=True))
            keys = self.merge(self.copy(fewer, "ijk", written, [dims[each] for each in written]), 0)
        scores = self.randomize(self.contract(x, keys, ["bik", "bjk", "bij"]))
        return self.contract(scores, keys, ["bij", "bjk", "bik"])

    def rotate(self, x):
        """Two slices, joined the other way round."""
        if (place := self.static_axis(x)) is None:
            return None
        cut, size, parts = self.random.randrange(1, x.dims[place].factor), x.dims[place].factor, []
        for start, end in ((cut, size), (0, cut)):
            dims, offsets = _replaced(x.dims, place, Dim(end - start)), _replaced([0] * x.rank, place, start)
            text = f"tensor.extract_slice {x.name}{offsets} [{self.sizes(dims)}] {[1] * x.rank} : {x.type} to $"
            parts.append(self.new(dims, x.array.take(range(start, end), place), text))
        names, types = (", ".join(getattr(each, part) for each in parts) for part in ("name", "type"))
        return self.new(x.dims, np.roll(x.array, -cut, place), f"tensor.concat dim({place}) {names} : ({types}) -> $")

    def convolve(self, x):
        if x.rank != 3 or any(dim.is_dynamic for dim in x.dims[1:]) or x.dims[2].factor > 24:
            return None
        self.emit(f"%pad{len(self.lines)} = arith.constant 5 : i32")
        body = f"{{\n  ^bb0(%a: index, %b: index, %c: index):\n    tensor.yield %pad{len(self.lines) - 1} : i32\n  }}"
        dims, array = (
            _replaced(x.dims, 1, Dim(x.dims[1].factor + 2)),
            np.pad(x.array, [(0, 0), (1, 1), (0, 0)], constant_values=5),
        )
        padded = self.new(dims, array, f"tensor.pad {x.name} low[0, 1, 0] high[0, 1, 0] {body} : {x.type} to $")
        filters, output = self.argument([Dim(3), x.dims[2], x.dims[2]]), self.zeros(x.dims)
        array = sum(array[:, n : n + x.dims[1].factor] @ filters.array[n] for n in range(3))
        operands = f"ins({padded.name}, {filters.name} : {padded.type}, {filters.type}) outs({output.name} : $)"
        return self.new(x.dims, array, f"linalg.conv_1d_nwc_wcf {operands} -> $")

    def pick(self, x):
        """A further result: one element of each row, as a loss takes, or a few from anywhere."""
        if x.rank != 2 or any(dim.is_dynamic for dim in x.dims):
            return None
        is_by_row = self.random.random() < 0.5
        count = [x.dims[0] if is_by_row else Dim(5)]
        rows, columns = (self.argument(count, dim.factor) for dim in x.dims)
        row = "linalg.index 0 : index" if is_by_row else "arith.index_cast %a : i32 to index"
        body = [
            f"%i = {row}",
            "%j = arith.index_cast %b : i32 to index",
            f"%r = tensor.extract {x.name}[%i, %j] : {x.type}",
        ]
        array = x.array[np.arange(count[0].factor) if is_by_row else rows.array, columns.array]
        self.results.append(self.generic([rows, columns], ["i"] * 3, self.empty(count), body, array))
        return x

    def scatter(self, x):
        """Adds a few numbers at random places: to the tensor, or to zeros that are then mixed in."""
        if any(dim.is_dynamic for dim in x.dims) or x.rank != 2:
            return None
        target = self.random.choice([x, None]) or self.zeros(x.dims)
        places, updates = self.argument([Dim(6), Dim(2)], min(self.shape(x.dims))), self.argument([Dim(6)])
        array = target.array.copy()
        np.add.at(array, tuple(places.array.T), updates.array)
        text = (
            f"iree_linalg_ext.scatter dimension_map = [0, 1] unique_indices(false) ins({updates.name}, {places.name} : "
            f"{updates.type}, {places.type}) outs({target.name} : $) {{\n  ^bb0(%a: i32, %o: i32):\n"
            "    %r = arith.addi %a, %o : i32\n    iree_linalg_ext.yield %r : i32\n  } -> $"
        )
        return self.mix(x, self.new(x.dims, array, text), "ij")

    def gradient(self, x):
        """A further result: a sum over all axes but the last, as the gradient of a weight is."""
        letters = self.letters(x)
        other = self.random.choice([each for each in self.earlier if each.dims[:-1] == x.dims[:-1]])
        if self.fits([x.dims[-1], other.dims[-1]]):
            self.results.append(self.contract(x, other, [letters, letters[:-1] + "w", letters[-1] + "w"]))
        return x

    def flatten(self, x):
        while x.rank > 2 and sum(dim.is_dynamic for dim in x.dims[:2]) < 2:
            self.earlier.append(x := self.merge(x, 0))
        return self.random.choice([self.pick, self.scatter])(x) or x

    def softmax(self, x):
        scores, empty = self.to_floats(x), self.empty(x.dims, "f32")
        text = f"linalg.softmax dimension({x.rank - 1}) ins({scores.name} : $) outs({empty.name} : $) -> $"
        weights = self.new(x.dims, _softmax(scores.array), text, "f32")
        offsets, dims = [0] * x.rank, [*x.dims[:-1], Dim(1)]
        text = f"tensor.extract_slice {weights.name}{offsets} [{self.sizes(dims)}] {[1] * x.rank} : {weights.type} to $"
        self.results.append(self.new(dims, weights.array[..., :1], text, "f32"))
        return x


STEPS = [
    getattr(AxisProgram, name)
    for name in [
        "project",
        "project",
        "residual",
        "normalize",
        "randomize",
        "transpose",
        "collapse",
        "expand",
        "attend",
        "attend",
        "rotate",
        "convolve",
        "flatten",
        "flatten",
        "gradient",
        "softmax",
    ]
]
