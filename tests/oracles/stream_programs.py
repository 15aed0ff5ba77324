"""Random stream programs with mixed control flow. Each comes with its usage constraints, solved naively by value."""

import random
from collections import defaultdict

ANY = "!stream.resource<*>"
SIZED = ANY + "{%n}"
RANGE = "[%n to %n for %n]"
STAGING = {"staging_read", "staging_write"}
DISPATCH = {"dispatch_read", "dispatch_write"}
RULED_OUT = {
    "*": set(),
    "external": {"constant", *STAGING},
    "staging": {"external", "constant", "global_read", "global_write", *DISPATCH},
    "variable": {"external", "constant", *STAGING},
    "constant": {"external", "mutable", *STAGING},
}
GLOBALS = {"@open": "*", "@state": "variable", "@table": "constant"}
HELPERS = 2


def typed(lifetime):
    return f"!stream.resource<{lifetime}>"


class StreamProgram:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = [f"util.global private mutable {name} : {typed(each)}" for name, each in GLOBALS.items()]
        self.lifetime = dict(GLOBALS)
        self.bits = defaultdict(set)
        self.same, self.casts, self.clones, self.transfers, self.loads = [], [], [], [], []
        self.written, self.stored = set(), set()
        self.count = 0
        self.parameters = [self.new() for _ in range(HELPERS)]
        self.results = [f"result {number}" for number in range(HELPERS)]
        self.lifetime.update(dict.fromkeys(self.results, "*"))
        for number in range(HELPERS):
            self.emit(f"util.func private @f{number}({self.parameters[number]}: {ANY}, %n: index, %p: i1) -> {ANY} {{")
            last = self.function_body([self.parameters[number]])
            self.same.append((last, self.results[number]))
            self.emit(f"util.return {last} : {ANY}\n}}")
        self.emit("util.func public @main(%view: !util.buffer, %n: index, %p: i1) -> !util.buffer {")
        given = self.define(
            f"stream.tensor.import %view : !util.buffer -> tensor<i8> in {typed('external')}{{%n}}", "external"
        )
        self.bits[given] |= {"external", "mutable"}
        out = self.copy("cast", self.function_body([self.copy("cast", given)]), "external")
        self.bits[out] |= {"external", "mutable"}
        self.emit(f"%out = stream.tensor.export {out} : tensor<i8> in {typed('external')}{{%n}} -> !util.buffer")
        self.emit("util.return %out : !util.buffer\n}")
        self.text = "\n".join(self.lines)

    def emit(self, line):
        self.lines.append(line)

    def new(self, lifetime="*"):
        self.count += 1
        self.lifetime[f"%v{self.count}"] = lifetime
        return f"%v{self.count}"

    def define(self, op, lifetime="*", bits=()):
        name = self.new(lifetime)
        self.emit(f"{name} = {op}")
        self.bits[name] |= set(bits)
        return name

    def copy(self, op, source, lifetime="*", device=""):
        types = f"{typed(self.lifetime[source])}{{%n}} -> {device}{typed(lifetime)}{{%n}}"
        result = self.define(f"stream.async.{op} {source} : {types}", lifetime)
        if op != "cast":
            self.bits[source].add("transfer_read")
        if op == "transfer":
            self.bits[result].add("transfer_write")
            self.transfers.append((source, result, bool(device)))
        else:
            (self.casts if op == "cast" else self.clones).append((source, result))
        return result

    def function_body(self, scope):
        self.emit("%i = arith.constant 7 : i32")
        for block in range(self.random.randrange(3)):
            value, argument = self.statements(scope, 2), self.new()
            self.emit(f"cf.br ^b{block}({value} : {ANY})\n^b{block}({argument}: {ANY}):")
            scope.append(argument)
            again = self.statements(scope, 2)
            self.same += [(value, argument), (again, argument)]
            self.emit(f"cf.cond_br %p, ^b{block}({again} : {ANY}), ^after{block}\n^after{block}:")
        return self.statements(scope, 2)

    def statements(self, scope, depth):
        simple = [
            self.fresh,
            self.dispatch,
            self.write,
            self.select,
            self.copies,
            self.copies,
            self.call,
            self.globals,
            self.readback,
        ]
        for _ in range(self.random.randrange(4)):
            make = self.random.choice(simple + [self.branch, self.loop, self.while_loop] * (depth > 0))
            scope.append(make(self.random.choice(scope), scope, depth))
        return self.random.choice(scope[-2:])

    def fresh(self, *_):
        if self.random.random() < 0.5:
            return self.define(f"stream.async.splat %i : i32 -> {SIZED}", bits={"transfer_write"})
        return self.define(
            f"stream.async.constant : {SIZED} = dense<1> : tensor<i8>", bits={"constant", "transfer_write"}
        )

    def dispatch(self, value, *_):
        self.bits[value].add("dispatch_read")
        return self.define(
            f"stream.async.dispatch @e::@k({value}{RANGE}) : ({SIZED}) -> {SIZED}", bits={"dispatch_write"}
        )

    def write(self, value, *_):
        if self.random.random() < 0.5:
            op, bits = f"dispatch @e::@k({value}{RANGE}) : ({SIZED}) -> {value}{{%n}}", DISPATCH
        else:
            op, bits = f"fill %i, {value}{RANGE} : i32 -> {value} as {SIZED}", {"transfer_write"}
        result = self.define(f"stream.async.{op}", bits={"mutable", *bits})
        self.written.add(value)
        self.same.append((value, result))
        return result

    def select(self, value, scope, _):
        other = self.random.choice(scope)
        result = self.define(f"arith.select %p, {value}, {other} : {ANY}")
        self.same += [(value, result), (other, result)]
        return result

    def copies(self, value, *_):
        op = self.random.choice(["cast", "clone", "transfer", "transfer"])
        elsewhere = op == "transfer" and self.random.random() < 0.5
        return self.copy(op, value, device="to(#hal.device.promise<@other>) " * elsewhere)

    def call(self, value, *_):
        number = self.random.randrange(HELPERS)
        result = self.define(f"util.call @f{number}({value}, %n, %p) : ({ANY}, index, i1) -> {ANY}")
        self.same += [(value, self.parameters[number]), (self.results[number], result)]
        return result

    def globals(self, value, *_):
        name, lifetime = self.random.choice(list(GLOBALS.items()))
        bits = {"global_storage", "constant"} if lifetime == "constant" else {"global_storage"}
        if self.random.random() < 0.5:
            stored = value if lifetime == "*" else self.copy(self.random.choice(["cast", "transfer"]), value, lifetime)
            self.emit(f"util.global.store {stored}, {name} : {typed(lifetime)}")
            self.bits[stored] |= {"global_write", *bits}
            self.same.append((stored, name))
            self.stored.add(name)
        loaded = self.define(f"util.global.load {name} : {typed(lifetime)}", lifetime, {"global_read", *bits})
        self.loads.append((name, loaded))
        return loaded if lifetime == "*" else self.copy(self.random.choice(["cast", "clone", "transfer"]), loaded)

    def readback(self, value, *_):
        host = self.copy("transfer", value, "staging")
        self.emit(f"%read{self.count} = stream.async.load {host}[%n] : {typed('staging')}{{%n}} -> i32")
        self.bits[host].add("staging_read")
        return self.copy("transfer", host)

    def region(self, scope, depth, targets, end="scf.yield"):
        value = self.statements(list(scope), depth - 1)
        self.same += [(value, target) for target in targets]
        self.emit(f"{end} {value} : {ANY}\n}}")

    def branch(self, _, scope, depth):
        result = self.new()
        head, *others = self.random.choice(
            [
                (f"scf.if %p -> {ANY} {{", "else {"),
                (f"scf.index_switch %n -> {ANY} case 1 {{", "case 2 {", "default {"),
                (f"scf.execute_region -> {ANY} {{",),
            ]
        )
        for opening in (f"{result} = {head}", *others):
            self.emit(opening)
            self.region(scope, depth, [result])
        return result

    def loop(self, value, scope, depth):
        result, carried = self.new(), self.new()
        self.emit(f"{result} = scf.for %k{self.count} = %n to %n step %n iter_args({carried} = {value}) -> {ANY} {{")
        self.same += [(value, carried), (value, result)]
        self.region([*scope, carried], depth, [carried, result])
        return result

    def while_loop(self, value, scope, depth):
        """Takes a flag and a buffer, and hands on only a buffer, which need not be that one."""
        result, before, after = self.new(), self.new(), self.new()
        self.emit(f"{result} = scf.while (%go{self.count} = %p, {before} = {value}) : (i1, {ANY}) -> {ANY} {{")
        self.same.append((value, before))
        self.region([*scope, before], depth, [after, result], "scf.condition(%p)")
        self.emit(f"do {{\n^bb0({after}: {ANY}):")
        again = self.statements([*scope, after], depth - 1)
        self.same.append((again, before))
        self.emit(f"scf.yield %p, {again} : i1, {ANY}\n}}")
        return result

    def usage(self, *, favor_transients=False):
        """The bits of every value, by name."""
        loads = [(name, value) for name, value in self.loads if name in self.stored or GLOBALS[name] == "*"]
        edges = [(a, b, set()) for pair in (*self.same, *self.casts, *loads) for a, b in (pair, pair[::-1])]
        edges += [(result, source, set()) for source, result in self.clones]
        for source, result in self.clones:
            if result in self.written:
                self.bits[result].add("transfer_write")
            else:
                edges.append((source, result, set()))
        local = self.propagate(edges)
        for source, result, elsewhere in self.transfers:
            for giver, taker in ((source, result), (result, source)):
                own, other = local[taker], local[giver]
                merged = (own | other) - RULED_OUT[self.lifetime[taker]]
                stays_inside = (elsewhere or favor_transients) and "external" not in own
                invalid = (merged & STAGING and merged & DISPATCH) or {"constant", "mutable"} <= merged
                if (
                    bool(own & STAGING) == bool(other & STAGING)
                    and not invalid
                    and not (stays_inside and "external" in other)
                ):
                    edges.append((giver, taker, {"external"} if stays_inside else set()))
        return {name: bits for name, bits in self.propagate(edges).items() if name.startswith("%")}

    def propagate(self, edges):
        bits = {name: self.bits[name] | ({lifetime} & {"external"}) for name, lifetime in self.lifetime.items()}
        while True:
            size = sum(map(len, bits.values()))
            for giver, taker, held_back in edges:
                bits[taker] |= bits[giver] - held_back - RULED_OUT[self.lifetime[taker]]
            if size == sum(map(len, bits.values())):
                return bits
