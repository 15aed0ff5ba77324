"""Random programs that allocate, choose between, carry and free buffers, steered only by the arguments of @main."""

import itertools
import random

from dfx.interpreter import run

M = "memref<2xf32>"
INPUTS = [[*flags, count, [0.0, 0.0]] for flags in itertools.product((0, 1), repeat=3) for count in range(5)]
CALLEES = f"""
func.func private @same(%m: {M}) -> {M} {{ return %m : {M} }}
func.func private @fresh() -> {M} {{
  %m = memref.alloc() : {M}
  return %m : {M}
}}
func.func private @renew(%m: {M}, %p: i1) -> {M} {{
  %r = scf.if %p -> {M} {{
    %new = memref.alloc() : {M}
    scf.yield %new : {M}
  }} else {{
    scf.yield %m : {M}
  }}
  return %r : {M}
}}"""
RELEASE = f"""
func.func private @release(%m: {M}, %owned: i1) {{
  scf.if %owned {{ memref.dealloc %m : {M} }}
  return
}}"""


class OwnershipProgram:
    """Without `frees` it is a program for MLIR's deallocation pass to complete."""

    def __init__(self, seed, *, frees, size=5):
        self.random, self.frees, self.lines, self.count = random.Random(seed), frees, [], 0
        self.emit(f"func.func @main(%p0: i1, %p1: i1, %p2: i1, %n: index, %arg: {M}) {{")
        self.emit("\n".join(f"%c{number} = arith.constant {number} : index" for number in range(3)))
        self.emit("%true = arith.constant true\n%x = arith.constant 1.0 : f32")
        scope = [self.allocate(None, 0)] if frees else ["%arg"]
        self.statements(scope, 2, self.random.randint(1, size))
        if self.random.random() < 0.3:
            label, merged = self.name()[1:], self.name()
            self.emit(f"cf.cond_br {self.flag(scope)}, ^{label}, ^{label}end({self.pick(scope)} : {M})\n^{label}:")
            self.emit(f"cf.br ^{label}end({self.statements(list(scope), 1, 2)} : {M})\n^{label}end({merged}: {M}):")
            self.statements([*scope, merged], 1, 2)
        self.emit("return\n}")
        self.text = "\n".join([*self.lines, CALLEES, RELEASE * frees])

    def emit(self, line):
        self.lines.append(line)

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def define(self, op):
        self.emit(f"{(name := self.name())} = {op}")
        return name

    def pick(self, scope):
        return self.random.choice(scope[-3:])

    def flag(self, scope):
        kind, flag = self.random.randrange(6), f"%p{self.random.randrange(3)}"
        if kind == 0:
            return self.define(f"arith.xori {flag}, %true : i1")
        if kind == 1:
            predicate = self.random.choice(["eq", "ne", "sgt", "sle"])
            return self.define(f"arith.cmpi {predicate}, %n, %c{self.random.randrange(3)} : index")
        if kind == 2 and self.frees:
            a, b = (
                self.define(f"memref.extract_aligned_pointer_as_index {self.pick(scope)} : {M} -> index") for _ in "ab"
            )
            return self.define(f"arith.cmpi ne, {a}, {b} : index")
        return flag

    def statements(self, scope, depth, count):
        kinds = [self.allocate, self.use, self.select, self.call, *[self.free] * 3 * self.frees]
        kinds += [self.branch, self.branch, self.loop, self.while_loop] * (depth > 0)
        for _ in range(count):
            scope += filter(None, [self.random.choice(kinds)(scope, depth)])
        return self.pick(scope)

    def allocate(self, *_):
        return self.define(f"memref.alloc() : {M}")

    def use(self, scope, _):
        self.emit(f"memref.store %x, {self.pick(scope)}[%c0] : {M}")

    def select(self, scope, _):
        return self.define(f"arith.select {self.flag(scope)}, {self.pick(scope)}, {self.pick(scope)} : {M}")

    def call(self, scope, _):
        calls = [f"@same({self.pick(scope)}) : ({M})", "@fresh() : ()", f"@renew({self.pick(scope)}, %p1) : ({M}, i1)"]
        return self.define(f"func.call {self.random.choice(calls)} -> {M}")

    def free(self, scope, _):
        buffer, kind = self.pick(scope), self.random.randrange(3)
        if kind == 0:
            self.emit(f"func.call @release({buffer}, {self.flag(scope)}) : ({M}, i1) -> ()")
        else:
            free = f"memref.dealloc {buffer} : {M}"
            self.emit(f"scf.if {self.flag(scope)} {{ {free} }}" if kind == 1 else free)

    def region(self, scope, depth):
        return self.statements(list(scope), depth - 1, self.random.randrange(3))

    def branch(self, scope, depth):
        result = self.define(f"scf.if {self.flag(scope)} -> {M} {{")
        for end in ("} else {", "}"):
            self.emit(f"scf.yield {self.region(scope, depth)} : {M}\n{end}")
        return result

    def loop(self, scope, depth):
        carried, end = self.name(), self.random.choice(["%n", "%n", "%c1"])
        result = self.define(
            f"scf.for {self.name()} = %c0 to {end} step %c1 iter_args({carried} = {self.pick(scope)}) -> {M} {{"
        )
        self.emit(f"scf.yield {self.region([*scope, carried], depth)} : {M}\n}}")
        return result

    def while_loop(self, scope, depth):
        count, before, again, after = (self.name() for _ in range(4))
        result = self.name()
        self.emit(
            f"{result}:2 = scf.while ({before} = {self.pick(scope)}, {count} = %c0) : ({M}, index) -> ({M}, index) {{"
        )
        more = self.define(f"arith.cmpi slt, {count}, %n : index")
        self.emit(
            f"scf.condition({more}) {before}, {count} : {M}, index\n}} do {{\n^bb0({after}: {M}, {again}: index):"
        )
        passed, following = self.region([*scope, after], depth), self.define(f"arith.addi {again}, %c1 : index")
        self.emit(f"scf.yield {passed}, {following} : {M}, index\n}}")
        return f"{result}#0"


def observed_faults(program):
    """Whether some input uses freed memory, and whether one that does not leaks."""
    outcomes = [run(program, "@main", arguments) for arguments in INPUTS]
    assert {outcome.trap for outcome in outcomes} <= {None, "use after free", "double free"}
    return any(outcome.trap for outcome in outcomes), any(outcome.leaks for outcome in outcomes)
