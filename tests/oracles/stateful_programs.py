"""Random `stream.async` programs that end, and keep state in globals, for the stream interpreter to run.

They have the casts and copies that IREE's conversion puts around imports, loads, stores and exports. With
`copy_on_write`, each write in place gets a clone of its own, so that the device computes what the tensors mean.
"""

import random

ANY = "!stream.resource<*>"
SIZED = ANY + "{%c16}"
WHOLE = "[%c0 to %c16 for %c16]"
GLOBALS = {"@a": "variable", "@b": "variable", "@table": "constant"}
PUBLIC = ("first", "second")
_SCALARS = "%p: i1, %q: i1, %n: index"


def typed(lifetime):
    return f"!stream.resource<{lifetime}>"


class StatefulProgram:
    def __init__(self, seed, *, copy_on_write=True):
        self.random, self.copy_on_write = random.Random(seed), copy_on_write
        self.lines = [
            f"util.global private {'mutable' * (lifetime == 'variable')} {name} : {typed(lifetime)}"
            for name, lifetime in GLOBALS.items()
        ]
        self.count, self.helpers = 0, []
        for number in range(self.random.randrange(3)):
            self.helper(f"@helper{number}")
        for name in PUBLIC:
            self.public(name)
        self.text = "\n".join(self.lines)
        self.calls = [
            (name, [None, None, *(self.random.randrange(2) for _ in "pq"), self.random.randrange(4)])
            for name in PUBLIC * 4
        ]

    def emit(self, line):
        self.lines.append(line)

    def new(self):
        self.count += 1
        return f"%v{self.count}"

    def define(self, op):
        self.emit(f"{(name := self.new())} = {op}")
        return name

    def pick(self, scope):
        return self.random.choice(scope[-3:] if self.random.random() < 0.6 else scope)

    def copy(self, source, have="*", want="*", ops=("clone", "transfer")):
        types = f"{typed(have)}{{%c16}} -> {typed(want)}{{%c16}}"
        return self.define(f"stream.async.{self.random.choice(ops)} {source} : {types}")

    def constants(self):
        self.lines += [f"%c{number} = arith.constant {number} : index" for number in (0, 1, 4, 8, 12, 16)]

    def helper(self, name):
        self.emit(f"util.func private {name}(%x: {ANY}, %y: {ANY}, {_SCALARS}) -> ({ANY}, {ANY}) {{")
        self.constants()
        first, second = self.body(["%x", "%y"])
        self.emit(f"util.return {first}, {second} : {ANY}, {ANY}\n}}")
        self.helpers.append(name)

    def public(self, name):
        view, external = "!hal.buffer_view", f"tensor<4xi32> in {typed('external')}{{%c16}}"
        self.emit(f"util.func public @{name}(%x: {view}, %y: {view}, {_SCALARS}) -> ({view}, {view}) {{")
        self.constants()
        given = [self.define(f"stream.tensor.import {each} : {view} -> {external}") for each in ("%x", "%y")]
        results = self.body([self.copy(each, "external", ops=["cast"]) for each in given])
        results = [self.copy(each, want="external", ops=["cast"]) for each in results]
        first, second = (self.define(f"stream.tensor.export {each} : {external} -> {view}") for each in results)
        self.emit(f"util.return {first}, {second} : {view}, {view}\n}}")

    def body(self, scope):
        if self.random.random() < 0.2:
            self.branch_loop(scope)
        return self.statements(scope, 2, most=7)

    def statements(self, scope, depth, most=4):
        """Two values that are in scope after some statements."""
        kinds = [self.splat, self.dispatch, self.select, self.copied, self.slice, self.store, self.advance]
        kinds += [self.write] * 3 + [self.load] * 2 + [self.call] * bool(self.helpers)
        kinds += [self.branch, self.for_loop, self.while_loop] * (depth > 0)
        for _ in range(self.random.randrange(most)):
            scope += self.random.choice(kinds)(scope, depth)
        return self.pick(scope), self.pick(scope)

    def pattern(self):
        return self.define(f"arith.constant {self.count} : i32")

    def splat(self, *_):
        return [self.define(f"stream.async.splat {self.pattern()} : i32 -> {SIZED}")]

    def dispatch(self, scope, _):
        kernel = f"@e::@k{self.random.randrange(2)}"
        return [self.define(f"stream.async.dispatch {kernel}({self.pick(scope)}{WHOLE}) : ({SIZED}) -> {SIZED}")]

    def select(self, scope, _):
        return [self.define(f"arith.select %q, {self.pick(scope)}, {self.pick(scope)} : {ANY}")]

    def copied(self, scope, _):
        return [self.copy(self.pick(scope))]

    def target(self, value):
        return self.copy(value, ops=["clone"]) if self.copy_on_write else value

    def slice(self, scope, _):
        """Moves a part of one value into another."""
        small = f"{ANY}{{%c4}}"
        part = self.define(f"stream.async.slice {self.pick(scope)}[%c4 to %c8] : {SIZED} -> {small}")
        made = self.write(scope, 0) if self.random.random() < 0.5 else []
        target = self.target(self.pick(scope + made))
        return [
            *made,
            self.define(f"stream.async.update {part}, {target}[%c0 to %c4] : {small} -> {target} as {SIZED}"),
        ]

    def write(self, scope, _):
        other, target = self.pick(scope), self.target(self.pick(scope))
        if self.random.random() < 0.5:
            start = self.random.choice([0, 4, 8])
            place = f"{target}[%c{start} to %c{start + 4} for %c4]"
            return [self.define(f"stream.async.fill {self.pattern()}, {place} : i32 -> {target} as {SIZED}")]
        other = self.splat()[0] if other == target else other
        call = f"@e::@k({target}{WHOLE}, {other}{WHOLE}) : ({SIZED}, {SIZED}) -> {target}{{%c16}}"
        return [self.define(f"stream.async.dispatch {call}")]

    def load(self, *_, name=None):
        name = name or self.random.choice(list(GLOBALS))
        loaded = self.define(f"util.global.load {name} : {typed(GLOBALS[name])}")
        return [self.copy(loaded, GLOBALS[name], ops=["clone", "clone", "transfer"])]

    def store(self, scope, _, name=None):
        stored = self.copy(self.pick(scope), want="variable")
        self.emit(f"util.global.store {stored}, {name or self.random.choice(['@a', '@b'])} : {typed('variable')}")
        return []

    def advance(self, *_):
        """Writes a global's value and stores it back, which needs no copy."""
        name = self.random.choice(["@a", "@b"])
        written = self.write(self.load(name=name), 0)
        return written + self.store(written, 0, name)

    def results(self, op):
        self.emit(f"{(name := self.new())}:2 = {op}")
        return [f"{name}#0", f"{name}#1"]

    def call(self, scope, _):
        arguments = f"({self.pick(scope)}, {self.pick(scope)}, %q, %p, %n) : ({ANY}, {ANY}, i1, i1, index)"
        return self.results(f"util.call {self.random.choice(self.helpers)}{arguments} -> ({ANY}, {ANY})")

    def region(self, scope, depth, end="}"):
        self.emit(f"scf.yield {', '.join(self.statements(list(scope), depth - 1))} : {ANY}, {ANY}\n{end}")

    def branch(self, scope, depth):
        results = self.results(f"scf.if {self.random.choice(['%p', '%q'])} -> ({ANY}, {ANY}) {{")
        self.region(scope, depth, "} else {")
        self.region(scope, depth)
        return results

    def for_loop(self, scope, depth):
        carried = [self.new(), self.new()]
        starts = ", ".join(f"{each} = {self.pick(scope)}" for each in carried)
        results = self.results(f"scf.for {self.new()} = %c0 to %n step %c1 iter_args({starts}) -> ({ANY}, {ANY}) {{")
        self.region(scope + carried, depth)
        return results

    def while_loop(self, scope, depth):
        types = f"index, {ANY}, {ANY}"
        name, count, a, b, again, c, d = (self.new() for _ in range(7))
        starts = f"{count} = %c0, {a} = {self.pick(scope)}, {b} = {self.pick(scope)}"
        self.emit(f"{name}:3 = scf.while ({starts}) : ({types}) -> ({types}) {{")
        passed = ", ".join(self.statements([*scope, a, b], 0, most=2))
        self.emit(f"scf.condition({self.define(f'arith.cmpi slt, {count}, %n : index')}) {count}, {passed} : {types}")
        self.emit(f"}} do {{\n^bb0({again}: index, {c}: {ANY}, {d}: {ANY}):")
        passed = ", ".join(self.statements([*scope, c, d], depth - 1))
        self.emit(f"scf.yield {self.define(f'arith.addi {again}, %c1 : index')}, {passed} : {types}\n}}")
        return [f"{name}#1", f"{name}#2"]

    def branch_loop(self, scope):
        types = f"index, {ANY}, {ANY}"
        count, a, b = (self.new() for _ in range(3))
        self.emit(f"cf.br ^head(%c0, {', '.join(self.statements(scope, 0))} : {types})")
        self.emit(f"^head({count}: index, {a}: {ANY}, {b}: {ANY}):")
        scope += [a, b]
        self.emit(f"cf.cond_br {self.define(f'arith.cmpi slt, {count}, %n : index')}, ^body, ^exit\n^body:")
        passed = ", ".join(self.statements(list(scope), 1))
        self.emit(f"cf.br ^head({self.define(f'arith.addi {count}, %c1 : index')}, {passed} : {types})\n^exit:")
