"""Random programs that use IREE's interfaces: parameters, initializers, the caller's storage, imports and fences.

Each program draws a set of features, and is written as MLIR and as Python on NumPy. Its symbols contain its seed, so
that programs with equal flags can share a module. `python -m benchmarks.miscompiles show SEED` prints one.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from tests.oracles.tensor_programs import put
from tests.oracles.wide_statements import DTYPES, Kind, Statements, Value, listed, names, types

WIDE = 300_000
"""From this seed on, the programs are these and not those of `tensor_programs`."""
FEATURES = {
    "dynamic shapes": 0.25,
    "control flow": 0.45,
    "callees": 0.15,
    "read-backs": 0.15,
    "state": 0.35,
    "parameters": 0.3,
    "parameter loads": 0.06,
    "initializers": 0.2,
    "constant subexpressions": 0.25,
    "outer sums": 0.12,
    "donation": 0.5,
    "output buffers": 0.2,
    "transients": 0.15,
    "imports": 0.15,
    "fences": 0.25,
    "checks": 0.15,
    "barriers": 0.2,
    "lists": 0.1,
    "equal results": 0.15,
}
"""The probability of each."""
SCOPE = "weights"
"""The scope of all parameters."""
_CONTROLS = ((1, 3, 0), (0, 2, 5), (1, 0, 16))
"""For each round of calls: the condition `p`, the trip count `n`, and what `e` adds to each dynamic size."""


@dataclass
class Signature:
    """A public function takes its vectors, `p`, `n` and `e`, its output buffers, its transients, and its fences."""

    name: str
    arguments: list[Kind]
    results: list[Kind]
    donated: dict[int, int] = field(default_factory=dict)
    """For each donated argument, the result that it stores."""
    buffers: list[int] = field(default_factory=list)
    """For each output buffer, the result that it stores."""
    has_transients: bool = False
    has_fences: bool = False
    may_block: bool = False
    """Whether the host needs the contents of a tensor, so that the call has to wait for its fence."""


@dataclass(frozen=True)
class WideCall:
    function: Signature
    arguments: list[np.ndarray]
    controls: tuple[int, int, int]
    results: list[np.ndarray]
    checked: list[np.ndarray]
    """The first operand of each `check` op that the call executes."""


def imported(array):
    """What every imported function computes."""
    return array[::-1] * 5


class WideProgram(Statements):
    def __init__(self, seed):
        super().__init__(seed)
        self.seed = seed
        self.features = {name for name, probability in FEATURES.items() if self.chance(probability)}
        if "transients" in self.features:  # IREE refuses them beside a call, and it cannot inline a check
            self.features -= {"callees", "imports", "checks"}
        if "checks" in self.features:  # IREE crashes on a function that returns one value twice and is not inlined
            self.features.discard("equal results")
        self.flags = (f"--iree-opt-const-eval={'false' if 'parameter loads' in self.features else 'true'}",)
        self.has_fence_flag = "fences" in self.features and "imports" not in self.features and self.chance(0.4)
        if self.has_fence_flag:
            self.flags += ("--iree-execution-model=async-external",)
        self.parameters, self.imports, self.declarations = {}, {}, []
        self.readable, self.mutable, self.callees = [], [], []
        self.depth, self.may_block, self.is_public = 0, False, False
        self.declare_globals()
        if "callees" in self.features:
            self.callee()
        self.public = [self.function("main", self.random.randint(1, 3))]
        if self.mutable:
            self.public += [self.function(name, 0) for name in ("save", "poke")[: self.random.randint(1, 2)]]
            self.public.append(self.reader())
        self.text = "\n".join(self.declarations + self.lines)

    def calls(self):
        """Each public function once for each round, with what the reference gives."""
        numbers, checked, found = np.random.default_rng(0), [], []
        namespace = {"np": np, "put": put, "imported": imported, "checked": checked, **DTYPES, **self.arrays}
        exec("\n".join(["state = {}", *self.python]), namespace)
        for controls in _CONTROLS:
            for function in self.public:
                arguments = [kind.random_array(numbers, controls[2]) for kind in function.arguments]
                results = namespace[function.name](*arguments, *controls)
                found.append(WideCall(function, arguments, controls, results, list(checked)))
                checked.clear()
        return found

    # Globals

    def declare_globals(self):
        if "parameters" in self.features:
            for _ in range(self.random.randint(1, 2)):
                kind = self.static_kind()
                key = self.parameter(kind)
                self.declare(kind, f'= #flow.parameter.named<"{SCOPE}"::"{key}"> : {kind}', key, self.chance(0.5))
        if self.features & {"initializers", "parameter loads"}:
            self.initializer()
        if "state" in self.features:
            for _ in range(self.random.randint(1, 2)):
                attribute, name = self.literal(kind := self.static_kind())
                self.declare(kind, f"= {attribute}", name, is_mutable=True)

    def parameter(self, kind):
        key = f"{self.fresh().name}_{self.seed}"
        self.parameters[key] = self.arrays[key] = kind.random_array(self.numbers)
        return key

    def declare(self, kind, definition, python, is_mutable):
        made = Value(f"{self.fresh().name}_{self.seed}", kind)
        self.declarations.append(f"util.global private {'mutable ' if is_mutable else ''}@{made.name} {definition}")
        self.emit(python=f"state['{made.name}'] = {python}")
        self.readable.append(made)
        if is_mutable:
            self.mutable.append(made)
        return made

    def initializer(self):
        self.emit("util.initializer {", "if True:")
        self.indent += 1
        scope = self.constant([])
        scope += self.elementwise(scope)
        if self.readable:
            scope += self.load(scope)
        if "parameter loads" in self.features:
            scope += self.load_parameter()
            scope += self.update(scope[-1:])
        for _ in range(self.random.randint(0, 2)):
            scope += self.random.choice(self.plain_statements())(scope)
        if self.chance(0.5):
            scope += self.for_loop(scope)
        value = scope[-1]
        made = self.declare(value.kind, f": {value.kind}", value.name, self.chance(0.4))
        self.emit(f"util.global.store {value}, @{made.name} : {value.kind}\nutil.return")
        self.indent -= 1
        self.emit("}")

    # Functions

    def callee(self):
        name, argument = f"callee_{self.seed}", self.fresh(self.static_kind())
        head = f"@{name}({argument}: {argument.kind}, %n: index) -> {argument.kind}"
        attributes = "attributes {inlining_policy = #util.inline.never}"
        self.emit(f"util.func private {head} {attributes} {{", f"def {name}({argument.name}, n):")
        self.indent, self.indices, scope = 1, [Value("n")], [argument]
        for _ in range(self.random.randint(1, 3)):
            scope += self.random.choice(self.plain_statements())(scope)
        self.finish([self.pick_of(scope, argument.kind)])
        self.callees.append((name, argument.kind))

    def function(self, name, result_count):
        arguments = [self.interface_kind() for _ in range(self.random.randint(1, 3))]
        results = [self.random.choice([*arguments, self.interface_kind()]) for _ in range(result_count)]
        if results and "equal results" in self.features:
            results.append(results[-1])
        signature = Signature(f"{name}_{self.seed}", arguments, results)
        outgrown = self.assign_storage(signature)
        scope = self.start(signature)
        if self.readable:
            scope += self.load(scope)
        if results:
            self.statements(scope, self.random.randint(2, 6))
            scope += self.gather(scope)
        self.statements(scope, self.random.randint(0, 2))
        if self.mutable and (not results or self.chance(0.5)):
            self.store(scope)
        returned = [self.pick_of(scope, kind) for kind in results[:result_count]]
        if results and "equal results" in self.features:
            returned.append(returned[-1])
        returned += [scope[index] for index in outgrown]
        for index, each in enumerate(returned):
            if "checks" in self.features and each in returned[:index]:
                returned[index] = self.combined(each, self.filled(each.kind))
        self.finish(returned)
        signature.may_block = self.may_block
        return signature

    def reader(self):
        """A function that returns all the state, changed so that no result is a global's own buffer."""
        signature = Signature(f"read_{self.seed}", [], [each.kind for each in self.mutable])
        self.start(signature)
        values = [self.load([], each)[0] for each in self.mutable]
        self.finish([self.combined(each, self.filled(each.kind)) for each in values])
        return signature

    def interface_kind(self):
        return replace(self.static_kind(), is_dynamic="dynamic shapes" in self.features and self.chance(0.7))

    def assign_storage(self, signature):
        """Gives results the caller's storage. Returns the donated arguments whose old values become results too."""
        free, kept = dict(enumerate(signature.results)), []
        for index, kind in enumerate(signature.arguments):
            matches = [result for result in free if _can_store(kind, free[result])]
            if "donation" in self.features and matches and self.chance(0.7):
                result = signature.donated[index] = self.random.choice(matches)
                del free[result]
                if kind.is_dynamic and self.chance(0.5):
                    kept.append(index)
        if "output buffers" in self.features:
            signature.buffers = [result for result in free if self.chance(0.7)]
        signature.has_transients = "transients" in self.features
        signature.results = signature.results + [signature.arguments[index] for index in kept]
        return kept

    def start(self, signature):
        """Opens a public function, and returns its vectors."""
        signature.has_fences = "fences" in self.features
        scope, parts = [self.fresh(kind) for kind in signature.arguments], []
        for index, each in enumerate(scope):
            output = f" {_output(signature.donated[index])}" if index in signature.donated else ""
            parts.append(f"{each}: {each.kind}{output}")
        parts += ["%flag: i32", "%trips: i32", "%extra: i32"]
        parts += [f"{self.fresh()}: !hal.buffer {_output(result)}" for result in signature.buffers]
        if signature.has_transients:
            parts.append("%transients: !hal.buffer {iree.abi.transients}")
        head = f"@{signature.name}({', '.join(parts)}) -> ({', '.join(map(str, signature.results))})"
        if signature.has_fences and not self.has_fence_flag:
            head += ' attributes {iree.abi.model = "coarse-fences"}'
        self.emit(f"util.func public {head} {{", f"def {signature.name}({names(scope)} p, n, e):")
        self.indent, self.indices, self.may_block, self.is_public = 1, [Value("n"), Value("e")], False, True
        self.emit("%p = arith.trunci %flag : i32 to i1")
        self.emit("%n = arith.index_cast %trips : i32 to index\n%e = arith.index_cast %extra : i32 to index")
        return scope

    def finish(self, returned):
        operands = f" {listed(returned)} : {types(returned)}" if returned else ""
        self.emit(f"util.return{operands}", f"return [{names(returned)}]")
        self.indent = 0
        self.emit("}")

    # Statements

    def statements(self, scope, count):
        kinds = self.plain_statements()
        if self.is_public:
            kinds += self.featured_statements() * 3
        for _ in range(count):
            scope += self.random.choice(kinds)(scope)

    def featured_statements(self):
        offered = {
            "callees": [self.call],
            "read-backs": [self.spread_element],
            "constant subexpressions": [self.constant_subexpression] * 2,
            "outer sums": [self.outer_sum] * 2,
            "imports": [self.call_import] * 2,
            "checks": [self.check] * 2,
            "barriers": [self.barrier],
            "lists": [self.through_list],
        }
        if self.depth < 2:
            offered |= {"control flow": [self.branch, self.for_loop], "transients": [self.for_loop]}
        kinds = [each for feature in offered if feature in self.features for each in offered[feature]]
        if self.readable:
            kinds.append(self.load)
        if self.mutable:
            kinds.append(self.store)
        return kinds

    def load(self, _, source=None):
        source = source or self.random.choice(self.readable)
        return [self.define(f"util.global.load @{source.name} : {source.kind}", f"state['{source.name}']", source.kind)]

    def store(self, scope):
        """Updates a global in place, or replaces it."""
        target = self.random.choice(self.mutable)
        if self.chance(0.6):
            value = self.inserted(self.pick_of(scope, self.smaller(target.kind)), self.load(scope, target)[0])
        else:
            value = self.pick_of(scope, target.kind)
        mlir = f"util.global.store {value}, @{target.name} : {target.kind}"
        self.emit(mlir, f"state['{target.name}'] = {value.name}")
        return [value]

    def load_parameter(self):
        """IREE compiles this only in an initializer, and only if it does not try to evaluate that."""
        key = self.parameter(kind := self.static_kind())
        scope, name = (self.define(f'util.buffer.constant : !util.buffer = "{text}"') for text in (SCOPE, key))
        start = self.define("arith.constant 0 : i64")
        return [self.define(f"flow.parameter.load {scope}::{name}[{start}] : {kind}", key, kind)]

    def call(self, scope):
        name, kind = self.random.choice(self.callees)
        given = self.pick_of(scope, kind)
        mlir = f"util.call @{name}({given}, %n) : ({kind}, index) -> {kind}"
        return [self.define(mlir, f"{name}({given.name}, n)[0]", kind)]

    def call_import(self, scope):
        """Calls a function of the module `host`, which may write its result over a second argument."""
        source, name = self.pick_static(scope), f"{self.fresh().name}_{self.seed}"
        kind, given, declared = source.kind, [source], f"%source: {source.kind}"
        self.imports[name] = has_output = self.chance(0.6)
        if has_output:
            given.append(self.empty(kind) if self.chance(0.5) else self.pick_of(scope, kind))
            declared += f", %storage: {kind} {_output(0)}"
        self.declarations.append(f"util.func private @host.{name}({declared}) -> {kind}")
        self.may_block = True
        mlir = f"util.call @host.{name}({listed(given)}) : ({types(given)}) -> {kind}"
        return [self.define(mlir, f"imported({source.name})", kind)]

    def spread_element(self, scope):
        """Fills a vector with an element that the host reads."""
        source, self.may_block = self.pick(scope), True
        where = self.index(self.random.randrange(source.kind.size))
        number = self.define(f"tensor.extract {source}[{where}] : {source.kind}", f"{source.name}[{where.name}]")
        return [self.filled(replace(self.static_kind(), element=source.kind.element), number)]

    def check(self, scope):
        """Shows the `check` module a vector that has no other user. The runner knows what it should hold.

        The vector depends on an argument, as IREE cannot compile the check of a constant that it has evaluated.
        """
        first, self.may_block = self.pick_static(scope), True
        value = self.combined(first, self.fitted(scope[0], first.kind))
        if self.chance(0.5):
            mlir = f"check.expect_eq_const({value}, dense<0> : {value.kind}) : {value.kind}"
        else:
            mlir = f"check.expect_eq({value}, {value}) : {value.kind}"
        self.emit(mlir, f"checked.append({value.name})")
        return []

    def barrier(self, scope):
        value, self.may_block = self.pick_static(scope), True
        return [self.define(f"util.optimization_barrier {value} : {value.kind}", value.name, value.kind)]

    def through_list(self, scope):
        """Keeps a vector in a list while another statement runs."""
        value, type, self.may_block = self.pick_static(scope), "!util.list<!hal.buffer_view>", True
        zero, one = self.index(0), self.index(1)
        holder = self.define(f"util.list.create {one} : {type}")
        view = self.define(f"hal.tensor.export {value} : {value.kind} -> !hal.buffer_view")
        self.emit(f"util.list.resize {holder}, {one} : {type}\nutil.list.set {holder}[{zero}], {view} : {type}")
        between = self.random.choice([self.update, self.elementwise, self.matmul])([*scope, value])
        found = self.define(f"util.list.get {holder}[{zero}] : {type}")
        mlir = f"hal.tensor.import {found} : !hal.buffer_view -> {value.kind}"
        return [*between, self.define(mlir, value.name, value.kind)]

    # Control flow. It carries only static vectors, as IREE's front end loses a dynamic size there.

    def region(self, scope, targets):
        """The statements of a region, which then yields new values for `targets`."""
        self.indent, self.depth, scope = self.indent + 1, self.depth + 1, list(scope)
        last_outer = len(scope) - 1
        self.statements(scope, self.random.randint(1, 3))
        if self.chance(0.5):
            scope += self.gather(scope[last_outer:])
        values = [self.pick_of(scope, each.kind) for each in targets]
        self.emit(f"scf.yield {listed(values)} : {types(values)}", f"{names(targets)} = {names(values)}")
        self.indent, self.depth = self.indent - 1, self.depth - 1

    def branch(self, scope):
        made = [self.fresh(self.static_kind()) for _ in range(self.random.randint(1, 2))]
        self.emit(f"{listed(made)} = scf.if %p -> ({types(made)}) {{", "if p:")
        self.region(scope, made)
        self.emit("} else {", "else:")
        self.region(scope, made)
        self.emit("}")
        return made

    def for_loop(self, scope):
        starts = [self.pick_static(scope) for _ in range(self.random.randint(1, 2))]
        carried, made = ([self.fresh(each.kind) for each in starts] for _ in range(2))
        counter, limit = self.fresh(), Value("n") if self.is_public and self.chance(0.6) else self.index(3)
        bounds = f"{counter} = {self.index(0)} to {limit} step {self.index(1)}"
        pairs = ", ".join(map("{} = {}".format, carried, starts))
        self.emit(python=f"{names(carried)} = {names(starts)}")
        mlir = f"{listed(made)} = scf.for {bounds} iter_args({pairs}) -> ({types(made)}) {{"
        self.emit(mlir, f"for {counter.name} in range({limit.name}):")
        outer, self.indices = self.indices, [*self.indices, counter, counter]
        self.region(scope + carried, carried)
        self.indices = outer
        self.emit("}", f"{names(made)} = {names(carried)}")
        return made


def _can_store(storage, result):
    if storage.is_dynamic and result.is_dynamic:
        return storage.element == result.element and storage.size >= result.size
    return storage == result


def _output(result):
    return f"{{iree.abi.output = {result} : index}}"
