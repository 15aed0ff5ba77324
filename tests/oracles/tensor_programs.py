"""Random tensor programs, each written twice: as MLIR for a compiler, and as Python on NumPy for a reference.

The tensors hold integers, so that results compare exactly. They have 8, 4 or 1 rows of one width, which may be dynamic.
IREE's front end loses a dynamic width at a branch or a call, so such programs have neither.
"""

import random
from dataclasses import dataclass

import numpy as np

ONLY_IN_PLACE = 100_000
"""From this seed on, the one result is the donated first argument, so nothing else keeps the work alive."""
FREE_STATE = 200_000
"""From this seed on, instead, each program has globals and callees, and uses them in the ways that IREE gets wrong."""
ROWS = (8, 8, 8, 4, 4, 1)
_SCALARS = "%p: i1, %n: index"
_SAME_PLACE = "affine_map<(i, j) -> (i, j)>"


@dataclass(frozen=True)
class Tensor:
    name: str
    rows: int

    def __str__(self):
        return f"%{self.name}"


@dataclass(frozen=True)
class Function:
    name: str
    arguments: list[int]
    results: list[int]
    donated: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Call:
    function: Function
    arguments: list[np.ndarray]
    """The last one holds a flag and a trip count."""
    results: list[np.ndarray]


class TensorProgram:
    """Its symbols end in its seed, so that several programs can share a module."""

    flags = ()
    """The compiler flags that it needs."""

    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.width = self.random.choice([16, 16, 48, 3])
        self.is_free, self.is_in_place = seed >= FREE_STATE, ONLY_IN_PLACE <= seed < FREE_STATE
        self.is_dynamic = self.random.random() < 0.15 and not self.is_free
        counts = [1, 2, 2] if self.is_free else [0, 0, 1, 2]
        self.lines, self.python, self.indent, self.count = [], [], 0, 0
        self.globals = [] if self.is_dynamic else [self.declare() for _ in range(self.random.choice(counts))]
        self.helpers = []
        for number in range(0 if self.is_dynamic else self.random.choice(counts)):
            self.helpers.append(self.function(f"helper{number}_{seed}", is_public=False))
        names = (f"main_{seed}", f"other_{seed}")[: 1 + bool(self.globals)]
        self.public = [self.function(name, is_public=True) for name in names]
        self.text = "\n".join(self.lines)

    def calls(self):
        """Each public function twice, on different paths, with what the reference gives."""
        namespace, numbers = {"np": np, "put": put}, np.random.default_rng(0)
        exec("\n".join(self.python), namespace)
        found = []
        for control in ([1, 3], [0, self.count % 3]):
            for function in self.public:
                arguments = [numbers.integers(0, 99, (rows, self.width), np.int32) for rows in function.arguments]
                results = namespace[function.name](*arguments, *control)
                found.append(Call(function, [*arguments, np.array(control, np.int32)], list(results)))
        return found

    # Writing

    def emit(self, mlir="", python=""):
        self.lines += [mlir] * bool(mlir)
        self.python += ["    " * self.indent + python] * bool(python)

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def define(self, rows, mlir, python):
        made = Tensor(self.name(), rows)
        self.emit(f"{made} = {mlir}", f"{made.name} = {python}")
        return made

    def scalar(self, mlir, python=""):
        return self.define(0, mlir, python or "None")

    def type(self, rows):
        return f"tensor<{rows}x{'?' if self.is_dynamic else self.width}xi32>"

    def types(self, rows):
        return ", ".join(map(self.type, rows))

    @property
    def columns(self):
        return "%w" if self.is_dynamic else self.width

    def literal(self, rows, columns):
        return [[self.random.randrange(5) for _ in range(columns)] for _ in range(rows)]

    def declare(self):
        made = Tensor(f"{self.name()}_{self.seed}", 4 if self.is_free else self.random.choice(ROWS))
        data = self.literal(made.rows, self.width)
        mlir = f"util.global private mutable @{made.name} = dense<{data}> : {self.type(made.rows)}"
        self.emit(mlir, f"{made.name} = np.array({data}, np.int32)")
        return made

    def function(self, name, *, is_public):
        scope = [Tensor(self.name(), self.random.choice(ROWS)) for _ in range(self.random.randint(1, 3))]
        arguments = [each.rows for each in scope]
        results = [self.random.choice([*arguments, *arguments, *ROWS]) for _ in range(self.random.randint(1, 3))]
        donated, free = {}, dict(enumerate(results))
        if is_public and self.is_in_place:
            results, donated, free = arguments[:1], {0: 0}, {}
        for index, rows in enumerate(arguments if is_public else ()):
            if self.random.random() < 0.5 and (matches := [result for result in free if free[result] == rows]):
                del free[donated.setdefault(index, self.random.choice(matches))]
        listed = ", ".join(
            f"{each}: {self.type(each.rows)}"
            + f" {{iree.abi.output = {donated.get(index)} : index}}" * (index in donated)
            for index, each in enumerate(scope)
        )
        head = (
            f"public @{name}({listed}, %control: tensor<2xi32>)"
            if is_public
            else f"private @{name}({listed}, {_SCALARS})"
        )
        attributes = "" if is_public else "attributes {inlining_policy = #util.inline.never}"
        python = f"def {name}({', '.join(each.name for each in scope)}, p, n):"
        self.emit(f"util.func {head} -> ({self.types(results)}) {attributes} {{", python)
        self.indent += 1
        self.prologue(scope[0], is_public=is_public)
        if self.random.random() < 0.15 and not self.is_dynamic:
            scope += self.branch_loop(scope)
        self.statements(scope, 0 if self.is_dynamic else 2, most=9 if is_public else 4)
        if is_public and self.is_in_place and not self.is_dynamic:
            scope = self.ending_in_control_flow(scope)
        returned = self.pick_all(scope, results)
        for index, each in enumerate(returned):
            # IREE's front end crashes on a callee that gives one twice.
            if not (is_public or self.is_free) and each in returned[:index]:
                returned[index] = self.select(scope, 0, each)[0]
        self.emit(f"util.return {_listed(returned)} : {self.types(results)}\n}}", f"return {_names(returned)}")
        self.indent -= 1
        return Function(name, arguments, results, frozenset(donated))

    def ending_in_control_flow(self, scope):
        """The results of a last branch or loop, if one of them can take the place of the first argument."""
        made = self.random.choice([self.branch, self.for_loop, self.while_loop])(scope, 1)
        return made if any(each.rows == scope[0].rows for each in made) else scope + made

    def prologue(self, first, *, is_public):
        self.emit(python="".join(f"global {each.name}; " for each in self.globals) + f"w = {self.width}")
        self.lines += [f"%c{number} = arith.constant {number} : index" for number in range(9)]
        self.emit(f"%w = tensor.dim {first}, %c1 : {self.type(first.rows)}")
        if is_public:
            self.emit("%flag = tensor.extract %control[%c0] : tensor<2xi32>\n%p = arith.trunci %flag : i32 to i1")
            self.emit(
                "%trips = tensor.extract %control[%c1] : tensor<2xi32>\n%n = arith.index_cast %trips : i32 to index"
            )
        self.indices, self.usable, self.stored, self.accessed = [Tensor("n", 0)], list(self.globals), set(), set()

    # Choosing

    def pick(self, scope, rows=None):
        fitting = [each for each in scope if rows in (None, each.rows)]
        if not fitting:
            scope.append(self.part(scope[-1], rows) if scope[-1].rows > rows else self.splat(rows=rows)[0])
            return scope[-1]
        return self.random.choice(fitting[-2:] if self.random.random() < 0.65 else fitting)

    def pick_all(self, scope, rows):
        return [self.pick(scope, each) for each in rows]

    def offset(self, whole, rows):
        """Where a part of `rows` rows starts: a number, or an index that the program computes."""
        if self.random.random() < 0.5:
            start = self.random.randrange(whole.rows - rows + 1)
            return start, start
        index, bound = self.random.choice(self.indices), whole.rows - rows + 1
        start = self.scalar(f"arith.remui {index}, %c{bound} : index", f"{index.name} % {bound}")
        return start, start.name

    def statements(self, scope, depth, most=4):
        kinds = [self.splat, self.constant, self.slice, self.concatenate, self.select, self.mix, self.spread_element]
        kinds += [self.elementwise, self.update] * 3 + [self.edit_part, self.set_column]
        kinds += [self.call] * 2 * bool(self.helpers)
        kinds += [self.branch, self.for_loop, self.for_loop, self.while_loop] * (depth > 0)
        for _ in range(self.random.randint(most // 4, most)):
            accesses = [self.load, self.store, self.advance] * bool(self.usable) * (3 if self.is_free else 1)
            scope += self.random.choice(kinds + accesses)(scope, depth)

    # Statements. Each gives the tensors that it defines.

    def empty(self, rows):
        return self.scalar(f"tensor.empty({'%w' * self.is_dynamic}) : {self.type(rows)}")

    def splat(self, *_, rows=None, number=None):
        rows, number = rows or self.random.choice(ROWS), self.random.randrange(3) if number is None else number
        inputs = (
            f"ins({self.scalar(f'arith.constant {number} : i32')} : i32) outs({self.empty(rows)} : {self.type(rows)})"
        )
        return [
            self.define(rows, f"linalg.fill {inputs} -> {self.type(rows)}", f"np.full(({rows}, w), {number}, np.int32)")
        ]

    def constant(self, *_):
        if self.is_dynamic:
            return self.splat()
        data = self.literal(rows := self.random.choice(ROWS), self.width)
        return [self.define(rows, f"arith.constant dense<{data}> : {self.type(rows)}", f"np.array({data}, np.int32)")]

    def elementwise(self, scope, _, first=None):
        a = first or self.pick(scope)
        b, factor, type = self.pick(scope, a.rows), self.random.choice([3, 5]), self.type(a.rows)
        x, y, z, k, product, total = (f"%{self.name()}" for _ in range(6))
        traits = f'indexing_maps = [{", ".join([_SAME_PLACE] * 3)}], iterator_types = ["parallel", "parallel"]'
        body = f"^bb0({x}: i32, {y}: i32, {z}: i32):\n{k} = arith.constant {factor} : i32\n"
        body += f"{product} = arith.muli {x}, {k} : i32\n{total} = arith.subi {product}, {y} : i32\n"
        operands = f"ins({a}, {b} : {type}, {type}) outs({self.empty(a.rows)} : {type})"
        mlir = f"linalg.generic {{{traits}}} {operands} {{\n{body}linalg.yield {total} : i32\n}}"
        return [self.define(a.rows, f"{mlir} -> {type}", f"{a.name} * {factor} - {b.name}")]

    def mix(self, scope, _):
        """Each row of its result depends on all the rows of its operand."""
        a, rows = self.pick(scope), self.random.choice(ROWS)
        data, type = self.literal(rows, a.rows), f"tensor<{rows}x{a.rows}xi32>"
        matrix, (zero,) = self.scalar(f"arith.constant dense<{data}> : {type}"), self.splat(rows=rows, number=0)
        mlir = f"linalg.matmul ins({matrix}, {a} : {type}, {self.type(a.rows)}) outs({zero} : {self.type(rows)})"
        return [self.define(rows, f"{mlir} -> {self.type(rows)}", f"np.array({data}, np.int32) @ {a.name}")]

    def part(self, whole, rows, place=None):
        start, python = place or self.offset(whole, rows)
        mlir = f"tensor.extract_slice {whole}[{start}, 0] [{rows}, {self.columns}] [1, 1]"
        types = f"{self.type(whole.rows)} to {self.type(rows)}"
        return self.define(rows, f"{mlir} : {types}", f"{whole.name}[{python}:{python} + {rows}]")

    def inserted(self, part, whole, place=None):
        start, python = place or self.offset(whole, part.rows)
        mlir = f"tensor.insert_slice {part} into {whole}[{start}, 0] [{part.rows}, {self.columns}] [1, 1]"
        types = f"{self.type(part.rows)} into {self.type(whole.rows)}"
        return self.define(
            whole.rows, f"{mlir} : {types}", f"put({whole.name}, np.s_[{python}:{python} + {part.rows}], {part.name})"
        )

    def smaller(self, whole):
        return self.random.choice([rows for rows in (4, 1) if rows < whole.rows] or [1])

    def slice(self, scope, _):
        whole = self.pick(scope)
        return [self.part(whole, self.smaller(whole))]

    def update(self, scope, _, whole=None):
        whole = whole or self.pick(scope)
        return [self.inserted(self.pick(scope, self.smaller(whole)), whole)]

    def edit_part(self, scope, _):
        """Takes a part out, changes it and puts it back, as with one layer of a stacked cache."""
        whole = self.pick(scope, 8)
        place = self.offset(whole, 4)
        (changed,) = self.random.choice([self.update, self.elementwise])(scope, 0, self.part(whole, 4, place))
        return [changed, self.inserted(changed, whole, place)]

    def set_column(self, scope, _):
        whole = self.pick(scope)
        source, type, column = self.pick(scope, whole.rows), self.type(whole.rows), f"tensor<{whole.rows}x1xi32>"
        taken = self.scalar(f"tensor.extract_slice {source}[0, 2] [{whole.rows}, 1] [1, 1] : {type} to {column}")
        mlir = f"tensor.insert_slice {taken} into {whole}[0, 1] [{whole.rows}, 1] [1, 1] : {column} into {type}"
        return [self.define(whole.rows, mlir, f"put({whole.name}, np.s_[:, 1], {source.name}[:, 2])")]

    def element(self, scope):
        """One element, read on the host."""
        source = self.pick(scope)
        return self.scalar(f"tensor.extract {source}[%c0, %c2] : {self.type(source.rows)}", f"int({source.name}[0, 2])")

    def spread_element(self, scope, _):
        """Not `tensor.insert`, which IREE lowers to a fill of the wrong length."""
        number, rows = self.element(scope), self.random.choice(ROWS)
        mlir = f"linalg.fill ins({number} : i32) outs({self.empty(rows)} : {self.type(rows)}) -> {self.type(rows)}"
        return [self.define(rows, mlir, f"np.full(({rows}, w), {number.name}, np.int32)")]

    def concatenate(self, scope, _):
        parts = self.pick_all(scope, self.random.choice([[4, 4], [4, 4], [1] * 4]))
        rows, types = sum(each.rows for each in parts), self.types(each.rows for each in parts)
        mlir = f"tensor.concat dim(0) {_listed(parts)} : ({types}) -> {self.type(rows)}"
        return [self.define(rows, mlir, f"np.concatenate([{_names(parts)}])")]

    def condition(self, scope):
        if self.random.random() < 0.7:
            return Tensor("p", 0)
        number = self.element(scope)
        return self.scalar(f"arith.trunci {number} : i32 to i1", f"{number.name} & 1")

    def select(self, scope, _, first=None):
        flag, a = self.condition(scope), first or self.pick(scope)
        b = self.elementwise(scope, 0, a)[0] if first else self.pick(scope, a.rows)
        mlir = f"arith.select {flag}, {a}, {b} : {self.type(a.rows)}"
        return [self.define(a.rows, mlir, f"{a.name} if {flag.name} else {b.name}")]

    def load(self, *_, state=None):
        self.accessed.add(state := state or self.random.choice(self.usable))
        return [self.define(state.rows, f"util.global.load @{state.name} : {self.type(state.rows)}", state.name)]

    def store(self, scope, _, state=None):
        """Unless state is free it stores a computed value, as IREE drops the store of one that was loaded there."""
        self.stored.add(state := state or self.random.choice(self.usable))
        self.accessed.add(state)
        changes = [self.update] * (state.rows > 1) + [self.elementwise] + [lambda *given: given[2:]] * self.is_free
        (value,) = self.random.choice(changes)(scope, 0, self.pick(scope, state.rows))
        self.emit(f"util.global.store {value}, @{state.name} : {self.type(state.rows)}", f"{state.name} = {value.name}")
        return [value]

    def advance(self, scope, _):
        state = self.random.choice(self.usable)
        return self.store(scope + self.load(state=state) * 2, 0, state)

    def results(self, rows, mlir):
        made = [Tensor(self.name(), each) for each in rows]
        self.emit(f"{_listed(made)} = {mlir}")
        return made

    def call(self, scope, _):
        callee = self.random.choice(self.helpers)
        given = self.pick_all(scope, callee.arguments)
        types = f"({self.types(callee.arguments)}, i1, index) -> ({self.types(callee.results)})"
        made = self.results(callee.results, f"util.call @{callee.name}({_listed(given)}, %p, %n) : {types}")
        self.emit(python=f"{_names(made)} = {callee.name}({_names(given)} p, n)")
        return made

    def region(self, scope, depth, targets, index=None):
        """The statements of a region, which then assigns to `targets`. Gives what it yields, for MLIR."""
        self.indent += 1
        scope, indices = list(scope), self.indices
        self.indices = [*indices, index, index] if index else indices
        # IREE's front end moves a block's loads up and its stores down, even past a region that uses the same global.
        usable, accessed, self.accessed = self.usable, self.accessed, set()
        self.usable = [each for each in usable if self.is_free or each not in self.stored]
        self.statements(scope, depth - 1)
        self.usable = [each for each in usable if self.is_free or each not in self.accessed]
        self.accessed |= accessed
        values = self.pick_all(scope, [each.rows for each in targets])
        self.emit(python=f"{_names(targets)} = {_names(values)}")
        self.indent, self.indices = self.indent - 1, indices
        return _listed(values), self.types(each.rows for each in targets)

    def branch(self, scope, depth):
        flag, rows = self.condition(scope), [self.pick(scope).rows for _ in range(self.random.randint(1, 2))]
        made = self.results(rows, f"scf.if {flag} -> ({self.types(rows)}) {{")
        for python, end in ((f"if {flag.name}:", "} else {"), ("else:", "}")):
            self.emit(python=python)
            self.emit("scf.yield {} : {}\n".format(*self.region(scope, depth, made)) + end)
        return made

    def loop(self, scope):
        """A loop's counter, its limit, the values that it starts with, and those that it carries."""
        starts = [self.pick(scope) for _ in range(self.random.randint(1, 3))]
        carried, counter = [Tensor(self.name(), each.rows) for each in starts], Tensor(self.name(), 0)
        limit, python = self.random.choice([("%n", "n"), ("%c3", "3")])
        self.emit(python=f"{_names(carried)} = {_names(starts)}")
        self.emit(python=f"for {counter.name} in range({python}):")
        return counter, limit, starts, carried

    def for_loop(self, scope, depth):
        counter, limit, starts, carried = self.loop(scope)
        rows, pairs = [each.rows for each in carried], ", ".join(map("{} = {}".format, carried, starts))
        made = self.results(
            rows, f"scf.for {counter} = %c0 to {limit} step %c1 iter_args({pairs}) -> ({self.types(rows)}) {{"
        )
        self.emit("scf.yield {} : {}\n}}".format(*self.region(scope + carried, depth, carried, counter)))
        self.emit(python=f"{_names(made)} = {_names(carried)}")
        return made

    def while_loop(self, scope, depth):
        """Its step is no constant to the compiler, so that it stays a `while`."""
        counter, limit, starts, carried = self.loop(scope)
        rows = [each.rows for each in carried]
        before, types = [Tensor(self.name(), each) for each in (0, *rows)], f"index, {self.types(rows)}"
        pairs = ", ".join(map("{} = {}".format, before, ["%c0", *starts]))
        _, *made = self.results([0, *rows], f"scf.while ({pairs}) : ({types}) -> ({types}) {{")
        goes_on = self.scalar_text(f"arith.cmpi slt, {before[0]}, {limit} : index")
        self.emit(f"scf.condition({goes_on}) {_listed(before)} : {types}")
        self.emit(f"}} do {{\n^bb0({self.parameters(counter, carried)}):")
        values, _ = self.region(scope + carried, depth, carried, counter)
        step = self.scalar_text("arith.select %p, %c1, %c2 : index")
        step = self.scalar_text(f"arith.remui %c7, {self.scalar_text(f'arith.addi {step}, %c1 : index')} : index")
        self.emit(f"scf.yield {self.scalar_text(f'arith.addi {counter}, {step} : index')}, {values} : {types}\n}}")
        self.emit(python=f"{_names(made)} = {_names(carried)}")
        return made

    def branch_loop(self, scope):
        counter, limit, starts, carried = self.loop(scope)
        types = f"index, {self.types(each.rows for each in carried)}"
        self.emit(f"cf.br ^head(%c0, {_listed(starts)} : {types})\n^head({self.parameters(counter, carried)}):")
        self.emit(f"cf.cond_br {self.scalar_text(f'arith.cmpi slt, {counter}, {limit} : index')}, ^body, ^exit\n^body:")
        values, _ = self.region(scope + carried, 2, carried, counter)
        self.emit(f"cf.br ^head({self.scalar_text(f'arith.addi {counter}, %c1 : index')}, {values} : {types})\n^exit:")
        return carried

    def parameters(self, counter, carried):
        return ", ".join([f"{counter}: index", *(f"{each}: {self.type(each.rows)}" for each in carried)])

    def scalar_text(self, mlir):
        """A value that only the MLIR needs."""
        self.emit(f"{(made := Tensor(self.name(), 0))} = {mlir}")
        return made


def _listed(tensors):
    return ", ".join(map(str, tensors))


def _names(tensors):
    return " ".join(f"{each.name}," for each in tensors)


def put(array, place, part):
    changed = array.copy()
    changed[place] = part
    return changed
