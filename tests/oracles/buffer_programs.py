"""Seeded random programs of integers, floats, buffers and control flow, for the interpreter to run.

    generator = Generator(seed)
    program = dfx.parse(generator.program())
    outcome = run(program, "@main", generator.arguments())

To extend it, subclass Generator: write a method that emits one kind of statement, and give it a weight in WEIGHTS.
`pick(type)` gives a value that is in scope, `let(type, text)` defines one, and `region(...)` writes a nested body.
Most programs run to their end; some trap, as real ones do.
"""

from typing import ClassVar

from tests.oracles.buffer_statements import BASE, CARRIED, DECLARATIONS, PARAMETERS, ROW, Statements, assigned, declared

TENSOR = "tensor<4xf32>"


class Generator(Statements):
    WEIGHTS: ClassVar = {
        "constant": 2, "integer": 8, "comparison": 1, "cast": 3, "affine_expression": 1, "floating": 4, "selection": 4,
        "assertion": 0.5, "allocation": 3, "resized": 0.5, "byte_views": 0.5, "global_buffer": 1, "row": 6, "square": 2,
        "pointer": 1.5, "stored_row": 1.5, "reloaded_row": 1.5, "load": 4, "store": 4, "fill": 1, "copy": 1,
        "unknown_call": 0.5, "call": 4, "wrapper": 0.5, "endless": 0.2,
    }  # fmt: skip
    NESTING_WEIGHTS: ClassVar = {
        "conditional": 3, "for_loop": 3, "while_loop": 1.5, "affine_loop": 1, "parallel_loop": 0.5, "blocks": 2.5,
        "alloca_scope": 0.5, "scratch": 2, "derivative": 2,
    }  # fmt: skip
    """Of the statements that have a body."""
    DEEPEST = 3

    def __init__(self, seed):
        super().__init__(seed)
        self.functions = []
        """The name, parameter types and result types of each function that may be called."""
        self.definitions = [DECLARATIONS]
        """Top-level text that statements need."""
        self.depth = 0

    def program(self, statements=14):
        for _ in range(self.random.randrange(3)):
            self.helper()
        self.function("@main", self.fresh(PARAMETERS), ("f32", "i8", "index"), lambda: self.statements(statements))
        return "\n".join([*self.definitions, *self.lines, ""])

    def arguments(self):
        """For @main; other ones each time. The two buffers are sometimes one."""
        choose = self.random.choice
        first, second = ([self.random.randint(-8, 8) / 4 for _ in range(16)] for _ in range(2))
        integers = [
            choose([0, 1]),
            choose([0, 1]),
            choose([0, 1, 5, -1, 127, -128]),
            choose([0, 1, 2, 3, -1, 2**63 - 1]),
        ]
        return [*integers, choose([0.5, -1.25, 2.0]), first, choose([first, second, second])]

    def statements(self, count=None):
        weights = self.WEIGHTS | (self.NESTING_WEIGHTS if self.depth < self.DEEPEST else {})
        for name in self.random.choices(list(weights), list(weights.values()), k=count or self.random.randint(1, 4)):
            getattr(self, name)()

    def region(self, arguments, terminator, types=(), body=None):
        """Writes statements, or calls `body`, and ends with `terminator` on values of `types`."""
        self.depth += 1
        with self.nested(arguments):
            (body or self.statements)()
            self.emit(f"{terminator} {self.passed(types)}")
        self.depth -= 1

    def some_types(self, least=0):
        return self.random.choices(CARRIED, k=self.random.randint(least, 2))

    def close(self, results, text="}"):
        self.emit(text)
        self.scope += results

    def function(self, name, parameters, types, body):
        self.emit(f"func.func {name}({declared(parameters)}) -> ({', '.join(types)}) {{")
        self.depth -= 1  # a function's own body is at depth 0
        self.region(parameters, "func.return", types, body)
        self.depth += 1
        self.emit("}")

    def helper(self):
        """A function whose first argument bounds how deep it calls itself."""
        results = self.some_types(1)
        signature = (self.name("@f"), ["index", *results, *self.some_types()], results)
        parameters = self.fresh(signature[1])

        def recurse():
            self.statements()
            self.call(signature, self.temporary(f"arith.subi {parameters[0][0]}, {self.number(1)} : index"))

        def body():
            self.statements()
            if self.chance(0.4):
                deeper = self.temporary(f"arith.cmpi sgt, {parameters[0][0]}, {self.number(0)} : index")
                self.conditional(deeper, results, recurse)

        self.depth += 1
        self.function(f"{'private ' * self.chance(0.8)}{signature[0]}", parameters, results, body)
        self.depth -= 1
        self.functions.append(signature)

    def call(self, signature=None, depth=None):
        if signature or self.functions:
            name, parameters, types = signature or self.random.choice(self.functions)
            arguments, results = [depth or self.below(3), *map(self.pick, parameters[1:])], self.fresh(types)
            type = f"({', '.join(parameters)}) -> ({', '.join(types)})"
            self.close(results, f"{assigned(results)}func.call {name}({', '.join(arguments)}) : {type}")

    def conditional(self, condition=None, types=None, body=None):
        condition, types = condition or self.condition(), types or self.some_types()
        results = self.fresh(types)
        self.emit(f"{assigned(results)}scf.if {condition} -> ({', '.join(types)}) {{")
        self.region((), "scf.yield", types, body)
        self.emit("} else {")
        self.region((), "scf.yield", types)
        self.close(results)

    def counted_loop(self, head, counter, terminator, tail="", body=None):
        types = self.some_types()
        carried, results = self.fresh(types), self.fresh(types)
        starts = ", ".join(f"{name} = {self.pick(type)}" for name, type in carried)
        iterated = f" iter_args({starts}) -> ({', '.join(types)})" if types else ""
        self.emit(f"{assigned(results)}{head}{iterated}{tail} {{")
        self.region([counter, *carried], terminator, types, body)
        self.close(results)

    def for_loop(self, body=None):
        type, name = self.random.choice(["index", "index", "i8"]), self.name()
        start = self.random.choice([0, 0, 0, -2, 125 if type == "i8" else 1])
        lower, step = self.number(start, type), self.number(self.random.choice([1, 1, 2]), type)
        upper = self.let(type, f"arith.addi {lower}, {self.below(5, type)} : {type}")
        head = f"scf.for {'unsigned ' * (start >= 0 and self.chance(0.3))}{name} = {lower} to {upper} step {step}"
        self.counted_loop(head, (name, type), "scf.yield", f" : {type}", body)

    def affine_loop(self, body=None):
        head = f"affine.for {(name := self.name())} = {self.random.randrange(2)} to {self.random.randrange(4)}"
        self.counted_loop(head, (name, "index"), "affine.yield", body=body)

    def parallel_loop(self, body=None):
        self.emit(f"scf.parallel ({(name := self.name())}) = ({self.number(0)}) to ({self.below(4)}) "
                  f"step ({self.number(1)}) {{")  # fmt: skip
        self.region([(name, "index")], "scf.reduce", body=body)
        self.emit("}")

    def count(self, counter):
        """The counter's next value, and whether to go on."""
        following = self.let("i8", f"arith.addi {counter}, {self.number(self.random.choice([1, 1, 2]), 'i8')} : i8")
        tested, predicate = self.random.choice([counter, following]), self.random.choice(["slt", "ult", "sle"])
        return following, self.temporary(f"arith.cmpi {predicate}, {tested}, {self.below(7, 'i8')} : i8")

    def while_loop(self, body=None):
        types = ["i8", *self.some_types()]
        before, after, results = self.fresh(types), self.fresh(types), self.fresh(types)
        starts = [self.below(2, "i8"), *map(self.pick, types[1:])]
        carried = ", ".join(f"{name} = {start}" for (name, _), start in zip(before, starts, strict=True))
        listed = ", ".join(types)
        self.emit(f"{assigned(results)}scf.while ({carried}) : ({listed}) -> ({listed}) {{")
        self.depth += 1
        with self.nested(before):
            self.statements(1)
            following, goes_on = self.count(before[0][0])
            self.emit(f"scf.condition({goes_on}) {', '.join([following, *map(self.pick, types[1:])])} : {listed}")
        self.emit(f"}} do {{\n^bb0({declared(after)}):")
        with self.nested(after):
            (body or self.statements)()
            self.emit(f"scf.yield {', '.join([after[0][0], *map(self.pick, types[1:])])} : {listed}")
        self.depth -= 1
        self.close(results)

    def blocks(self):
        types = self.some_types()
        results = self.fresh(types)
        self.emit(f"{assigned(results)}scf.execute_region -> ({', '.join(types)}) {{")
        self.region((), "scf.yield", types, self.branches)
        self.close(results)

    def branches(self):
        """Blocks in any order, irreducible or unreachable at times. A counter goes along to end the cycles."""
        labels = [self.name("^b") for _ in range(self.random.randint(2, 4))]
        types = {label: ["i8", *self.some_types()] for label in labels}

        def edge(choices, counter):
            label = self.random.choice(choices)
            return f"{label}({', '.join([counter, *map(self.pick, types[label][1:])])} : {', '.join(types[label])})"

        zero = self.number(0, "i8")
        self.emit(f"cf.cond_br {self.condition()}, {edge(labels[:1], zero)}, {edge(labels, zero)}")
        for label in self.random.sample(labels[:-1], len(labels) - 1):
            arguments, later = self.fresh(types[label]), labels[labels.index(label) + 1 :]
            self.emit(f"{label}({declared(arguments)}):")
            with self.nested(arguments):
                self.statements()
                following, goes_on = self.count(arguments[0][0])
                self.emit(f"cf.cond_br {goes_on}, {edge(labels, following)}, {edge(later, following)}")
        arguments = self.fresh(types[labels[-1]])
        self.close(arguments, f"{labels[-1]}({declared(arguments)}):")

    def alloca_scope(self):
        self.emit("memref.alloca_scope {")
        self.region((), "memref.alloca_scope.return")
        self.emit("}")

    def scratch(self):
        """A buffer that is allocated, used and freed. If it gets away meanwhile, a later use traps."""
        self.depth += 1
        with self.nested():
            memref = self.allocation("alloc")
            self.statements()
            self.emit(f"memref.dealloc {memref} : {BASE}")
        self.depth -= 1

    def derivative(self, body=None):
        kinds = [("dup", "f32"), *self.random.sample([("const", "f32"), ("const", ROW), ("dup", BASE)], 2)]
        operands = [(self.pick(type), type) for kind, type in kinds for _ in range(2 if kind == "dup" else 1)]
        arguments, results = self.fresh(type for _, type in kinds), self.fresh(["f32", "f32"])
        self.emit(f"{assigned(results)}enzyme.fwddiff_region({', '.join(name for name, _ in operands)}) {{")
        self.emit(f"^bb0({declared(arguments)}):")
        self.region(arguments, "enzyme.yield", ["f32"], body or (lambda: self.statements(6)))
        activity = ", ".join(f"#enzyme.activity<enzyme_{kind}>" for kind, _ in kinds)
        attributes = f"activity = [{activity}], ret_activity = [#enzyme.activity<enzyme_dup>]"
        self.close(results, f"}} <{{{attributes}}}> : ({', '.join(type for _, type in operands)}) -> (f32, f32)")

    def wrapper(self):
        """Each slot of its callee is handed back, or gets a sum or a product of two inputs."""
        name, slots = self.name("@kernel"), self.fresh([TENSOR] * self.random.randint(1, 3))
        a, b = (self.random.choice(slots)[0] for _ in range(2))
        returned = ", ".join(self.random.choice([slot, slot, "%sum", "%product"]) for slot, _ in slots)
        tensors, rows = (", ".join([type] * len(slots)) for type in (TENSOR, ROW))
        self.definitions.append(
            f"func.func private {name}({declared(slots)}) -> ({tensors}) {{\n"
            f"%sum = stablehlo.add {a}, {b} : {TENSOR}\n%product = stablehlo.multiply {a}, {b} : {TENSOR}\n"
            f"return {returned} : {tensors}\n}}"
        )
        self.emit(f"enzymexla.xla_wrapper {name} ({', '.join(self.pick(ROW) for _ in slots)}) : ({rows}) -> ()")
