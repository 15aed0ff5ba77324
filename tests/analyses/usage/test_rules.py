"""The exact bits of every rule. They are model-labelled from IREE's ResourceUsage.cpp and op definitions."""

import inspect
import re
from importlib import import_module

import pytest

import dfx
from analyses.usage import ResourceUsage
from analyses.usage._rules import RULES
from rewrites import refine_usage

PROGRAM = """
util.global private mutable @variable : !stream.resource<variable>
util.global private mutable @constant : !stream.resource<constant>
stream.async.func private @host(%a: R, %b: R) -> %a
stream.cmd.func private @command(%a[%o for %l]: R, %b[%o2 for %l2]: R)
util.func private @same(%a: R) -> R { util.return %a : R }
util.func private @f(%a: R, %b: R, %s: S, %n: index, %i: i32, %l: i64, %t: !stream.timepoint, %key: !util.buffer,
    %v: !stream.resource<variable>, %c: !stream.resource<constant>, %ch: !stream.channel, %file: !stream.file,
    %fence: !stream.test.fence, %p: !util.ptr<R>, %list: !util.list<?>) {
  BODY
  util.return
}
"""
READ, WRITE = "transfer_read", "transfer_write"
OVERWRITTEN = "mutable transfer_write"
LITERAL = "constant transfer_write"
HOST_WRITTEN = "mutable staging_write"
DISPATCHED = "mutable dispatch_read dispatch_write"
CALLED = "mutable transfer_read transfer_write dispatch_read dispatch_write"
ALL = "%n to %n for %n"
DONE = "=> !stream.timepoint"


def command(body):
    return f"%d = stream.cmd.execute with(%a as %x: R{{%n}}, %b as %y: R{{%n}}) {{ {body} }} {DONE}"


def case(body, **bits):
    return body, bits


CASES = {
    "stream.async.alloca": case("%r = @ : R{%n}", r="mutable"),
    "stream.async.barrier": case("%r = @ %s : S{%n}\n%x = stream.async.load %r[%n] : S{%n} -> i32", s="staging_read"),
    "stream.async.call": case(
        f"%r = @ @host(%a[{ALL}], %b[{ALL}]) : (R{{%n}}, R{{%n}}) -> %a{{%n}}",
        r=f"external {CALLED}",
        b="external transfer_read dispatch_read",
    ),
    "stream.async.cast": case("%r = @ %a : R{%n} -> !stream.resource<external>{%n}", a="external", r="external"),
    "stream.async.clone": case("%r = @ %a : R{%n} -> R{%n}", a=READ, r=READ),
    "stream.async.collective": case(
        f"%r = @<all_gather : f32>[%n] channel(%ch) %b[{ALL}], %a[{ALL}] : R{{%n}} -> %a as R{{%n}}",
        r="mutable transfer_write dispatch_write",
        b="transfer_read dispatch_read",
    ),
    "stream.async.concurrent": case(
        "%r, %d = stream.async.execute with(%a as %w: R{%n}) -> R{%n} { %z = @ with(%w as %x: R{%n}) -> R{%n} {"
        f"%y = stream.async.dispatch @e::@k(%x[{ALL}]) : (R{{%n}}) -> R{{%n}}\n"
        f"stream.yield %y : R{{%n}} }}\nstream.yield %z : R{{%n}} }} {DONE}",
        a="dispatch_read",
        r="dispatch_write",
    ),
    "stream.async.constant": case("%r = @ : R{%n} = dense<1> : tensor<i32>", r=LITERAL),
    "stream.async.copy": case("%r = @ %b[%n to %n], %a[%n to %n], %n : R{%n} -> %a as R{%n}", a=OVERWRITTEN, b=READ),
    "stream.async.dispatch": case(
        f"%r, %q = @ @e::@k[%n, %n](%i, %b[{ALL}], %a[{ALL}]) : (i32, R{{%n}}, R{{%n}}) -> (%a{{%n}}, R{{%n}})",
        a=DISPATCHED,
        r=DISPATCHED,
        b="dispatch_read",
        q="dispatch_write",
    ),
    "stream.async.execute": case(
        f"%r, %d = @ with(%a as %x: R{{%n}}) -> %a{{%n}} {{ %y = stream.async.fill %i, %x[{ALL}] : i32 -> %x as R{{%n}}"
        f"\nstream.yield %y : R{{%n}} }} {DONE}",
        a=OVERWRITTEN,
        r=OVERWRITTEN,
    ),
    "stream.async.fill": case(f"%r = @ %i, %a[{ALL}] : i32 -> %a as R{{%n}}", a=OVERWRITTEN, r=OVERWRITTEN),
    "stream.async.load": case("%x = @ %s[%n] : S{%n} -> i32", s="staging_read"),
    "stream.async.parameter.gather": case(
        f"%r, %d = @ {{ %key::%key[%l] -> %a[{ALL}] : R{{%n}} }} : R {DONE}", a=OVERWRITTEN, r=OVERWRITTEN
    ),
    "stream.async.parameter.load": case(f"%r, %d = @ %key::%key[%l] : R{{%n}} {DONE}", r=LITERAL),
    "stream.async.parameter.read": case(f"%r, %d = @ %key::%key[%l] -> %a[{ALL}] : R{{%n}} {DONE}", r=OVERWRITTEN),
    "stream.async.parameter.scatter": case(
        f"%r, %d = @ {{ %a[{ALL}] : R{{%n}} -> %key::%key[%l] }} : R {DONE}", r=READ
    ),
    "stream.async.parameter.write": case(f"%r, %d = @ %a[{ALL}] -> %key::%key[%l] : R{{%n}} {DONE}", a=READ, r=READ),
    "stream.async.slice": case("%r = @ %a[%n to %n] : R{%n} -> R{%n}", a=f"{READ} {WRITE}", r=f"{READ} {WRITE}"),
    "stream.async.splat": case("%r = @ %i : i32 -> R{%n}", r=WRITE),
    "stream.async.store": case("%r = @ %i, %s[%n] : i32 -> %s as S{%n}", s=HOST_WRITTEN, r=HOST_WRITTEN),
    "stream.async.transfer": case("%r = @ %a : R{%n} -> R{%n}", a=f"{READ} {WRITE}", r=f"{READ} {WRITE}"),
    "stream.async.update": case("%r = @ %b, %a[%n to %n] : R{%n} -> %a as R{%n}", r=OVERWRITTEN, b=READ),
    "stream.cmd.call": case(
        command("@ @command(ro %x[%n for %n], wo %y[%n for %n]) : (R{%n}, R{%n}) -> ()"),
        a="external transfer_read dispatch_read",
        b="external mutable transfer_write dispatch_write",
    ),
    "stream.cmd.collective": case(
        command("@<all_gather : f32>[%n] channel(%ch) { ro %x[%n for %n] : R{%n}, wo %y[%n for %n] : R{%n} }"),
        a="transfer_read dispatch_read",
        b="mutable transfer_write dispatch_write",
    ),
    "stream.cmd.copy": case(command("@ %x[%n], %y[%n], %n : R{%n} -> R{%n}"), a=READ, b=OVERWRITTEN),
    "stream.cmd.discard": case(command("@ %x[%n for %n] : R{%n}"), a=""),
    "stream.cmd.dispatch": case(
        command("@ @e::@k { ro %x[%n for %n] : R{%n}, rw %y[%n for %n] : R{%n} }"), a="dispatch_read", b=DISPATCHED
    ),
    "stream.cmd.execute": case(
        command("stream.cmd.serial { stream.cmd.fill %i, %y[%n for %n] : i32 -> R{%n} }"), a="", b=OVERWRITTEN
    ),
    "stream.cmd.fill": case(command("@ %i, %x[%n for %n] : i32 -> R{%n}"), a=OVERWRITTEN),
    "stream.cmd.flush": case(command("@ %x[%n for %n] : R{%n}"), a=""),
    "stream.cmd.invalidate": case(command("@ %x[%n for %n] : R{%n}"), a=""),
    "stream.cmd.parameter.gather": case(
        f"%d = @ {{ %key::%key[%l] -> %a[%n for %n] : R{{%n}} }} {DONE}", a=OVERWRITTEN
    ),
    "stream.cmd.parameter.load": case(
        f"%r, %q, %d = @ {{ %key::%key[%l] : R{{%n}}, %key::%key[%l] : R{{%n}} }} {DONE}\n"
        "%x = util.cast %q : R to !util.object",
        r=f"external {WRITE}",
    ),
    "stream.cmd.parameter.read": case(f"%d = @ %key::%key[%l] -> %a[%n for %n] : R{{%n}} {DONE}", a=OVERWRITTEN),
    "stream.cmd.parameter.scatter": case(f"%d = @ {{ %a[%n for %n] : R{{%n}} -> %key::%key[%l] }} {DONE}", a=READ),
    "stream.cmd.parameter.write": case(f"%d = @ %a[%n for %n] : R{{%n}} -> %key::%key[%l] {DONE}", a=READ),
    "stream.context.resolve": case("%r = @ : R", r="external"),
    "stream.file.read": case(
        f"%d = @ await(%t) => %file[%l], %a[%n], %n : !stream.file -> R{{%n}} {DONE}", a=OVERWRITTEN
    ),
    "stream.file.write": case(f"%d = @ await(%t) => %a[%n], %file[%l], %n : R{{%n}} -> !stream.file {DONE}", a=READ),
    "stream.resource.alloc": case("%r = @ : R{%n}", r=""),
    "stream.resource.alloca": case(f"%r, %d = @ uninitialized : R{{%n}} {DONE}", r=""),
    "stream.resource.constants": case(
        f"%r, %d = @ : !stream.resource<constant>{{%n}} = dense<1> : tensor<i32> {DONE}", r=LITERAL
    ),
    "stream.resource.dealloca": case(f"%d = @ %a : R{{%n}} {DONE}", a=""),
    "stream.resource.is_terminal": case("%x = @ %a : R{%n}", a=""),
    "stream.resource.load": case("%x = @ %s[%n] : S{%n} -> i32", s="staging_read"),
    "stream.resource.release": case("%x = @ %a : R{%n}", a=""),
    "stream.resource.retain": case("@ %a : R{%n}", a=""),
    "stream.resource.size": case("%x = @ %a : R", a=""),
    "stream.resource.store": case("@ %i, %s[%n] : i32 -> S{%n}", s=HOST_WRITTEN),
    "stream.resource.subview": case("%x = stream.async.alloca : R{%n}\n%r = @ %x[%n] : R{%n} -> R{%n}", r="mutable"),
    "stream.resource.transients": case(
        f"%x = stream.async.alloca : R{{%n}}\n%r, %d = @ %x : R{{%n}} from %b : R{{%n}} {DONE}", r="mutable", b=""
    ),
    "stream.resource.try_map": case("%x, %r = @ %key[%n] : !util.buffer -> i1, R{%n}", r="constant"),
    "stream.tensor.clone": case("%r = @ %a : T in R{%n} -> T in R{%n}", a=READ, r=READ),
    "stream.tensor.constant": case("%r = @ : T in R = dense<1> : T", r=LITERAL),
    "stream.tensor.dispatch": case(
        "%r = @ @e::@k[%n](%b, %a) : (T in R{%n}, T in R{%n}) -> T in %a{%n}", a=DISPATCHED, b="dispatch_read"
    ),
    "stream.tensor.empty": case("%r = @ : T in R{%n}", r="mutable"),
    "stream.tensor.encode": case("%r = @ %a : T in R{%n} -> T in R{%n}", a="dispatch_read", r="dispatch_write"),
    "stream.tensor.export": case(
        "%x = @ %a : T in R{%n} -> !util.buffer\n%y = @ %s : T in S{%n} -> !util.buffer\n"
        "%z = @ %v : T in !stream.resource<variable>{%n} -> !util.buffer\n"
        "%w = @ %c : T in !stream.resource<constant>{%n} -> !util.buffer",
        a="external mutable",
        s="mutable transfer_read transfer_write staging_read staging_write",
        v=CALLED,
        c="constant transfer_read dispatch_read",
    ),
    "stream.tensor.fill": case("%r = @ %i, %a[%n for %n] : i32 -> T in %a as R{%n}", r=OVERWRITTEN),
    "stream.tensor.import": case(
        "\n".join(
            f"%{name} = @ %key : !util.buffer -> T in !stream.resource<{lifetime}>{{%n}}"
            for name, lifetime in zip("rxyzw", ("*", "staging", "transient", "variable", "constant"), strict=True)
        ),
        r="external mutable",
        x="mutable staging_read staging_write",
        y="mutable",
        z="mutable global_read global_write",
        w="constant",
    ),
    "stream.tensor.load": case("%x = @ %s[%n] : T in S{%n} -> i32", s="staging_read"),
    "stream.tensor.parameter.load": case("%r = @ %key::%key[%l] : T in R{%n}", r=LITERAL),
    "stream.tensor.parameter.write": case("%r = @ %a -> %key::%key[%l] : T in R{%n}", r=READ),
    "stream.tensor.slice": case("%r = @ %a[%n for %n] : T in R{%n} -> T in R{%n}", r=f"{READ} {WRITE}"),
    "stream.tensor.splat": case("%r = @ %i : i32 -> T in R{%n}", r=WRITE),
    "stream.tensor.store": case("%r = @ %i, %s[%n] : i32 -> T in %s as S{%n}", r=HOST_WRITTEN),
    "stream.tensor.trace": case('@ "x" = [%s : T in S{%n}]', s="staging_read"),
    "stream.tensor.update": case("%r = @ %b, %a[%n] : T in R{%n} -> T in %a as R{%n}", r=OVERWRITTEN, b=READ),
    "stream.test.timeline_aware": case(
        "%r = @(%a) waits(%fence) signals(%fence) : (R) -> R", a="external", r="external"
    ),
    "stream.test.timeline_op": case(
        f"%r, %d = @ with(%a, %b) : (R{{%n}}, R{{%n}}) -> %a{{%n}} {DONE}", a=CALLED, b="transfer_read dispatch_read"
    ),
    "stream.timepoint.await": case(
        "%x = stream.async.alloca : R{%n}\n%q, %r = @ %t => %a, %x : R{%n}, R{%n}", q="", r="mutable"
    ),
    "stream.timepoint.barrier": case(
        f"%x = stream.async.alloca : R{{%n}}\n%r, %d = @ %x : R{{%n}} {DONE}", r="mutable"
    ),
    "stream.timepoint.chain_external": case("@ %t => (%a : R)", a="external"),
    "stream.timepoint.export": case("%r = @ %t => (R)", r="external"),
    "stream.timepoint.import": case(f"%d = @ %a : (R) {DONE}", a="external"),
    "stream.yield": case(
        "%r, %d = stream.async.execute with() -> R{%n} { %y = stream.async.alloca : R{%n}\n@ %y : R{%n} }" + DONE,
        r="mutable",
    ),
    "util.call": case("%x = stream.async.alloca : R{%n}\n%r = @ @same(%x) : (R) -> R", r="mutable"),
    "util.cast": case("%x = @ %a : R to !util.object", a="external"),
    "util.cmp.eq": case("%r = stream.async.alloca : R{%n}\n%x = @ %a, %r : R", a="mutable"),
    "util.cmp.ne": case("%r = stream.async.alloca : R{%n}\n%x = @ %r, %a : R", a="mutable"),
    "util.global.load": case(
        "%r = @ @variable : !stream.resource<variable>\n%q = @ @constant : !stream.resource<constant>",
        r="global_read global_storage",
        q="constant global_read global_storage",
    ),
    "util.global.load.indirect": case(
        "%r = @ %p : !util.ptr<R> -> R", r="indirect external global_read global_storage"
    ),
    "util.global.store": case(
        "@ %v, @variable : !stream.resource<variable>\n@ %c, @constant : !stream.resource<constant>",
        v="global_write global_storage",
        c="constant global_write global_storage",
    ),
    "util.global.store.indirect": case(
        "@ %a, %p : R -> !util.ptr<R>", a="indirect external global_write global_storage"
    ),
    "util.hoistable_conversion": case(
        '%r = @ "a" inverts("b") (%x = %a) : (R) -> R { util.return %x : R }', a="external", r="external"
    ),
    "util.list.construct": case("%x = @ [%a : R] : !util.list<R>", a="external"),
    "util.list.get": case("%r = @ %list[%n] : !util.list<?> -> R", r="external"),
    "util.list.set": case("@ %list[%n], %a : R -> !util.list<?>", a="external"),
    "util.null": case("%r = @ : R", r=""),
    "util.optimization_barrier": case("%x = stream.async.alloca : R{%n}\n%q, %r = @ %a, %x : R, R", q="", r="mutable"),
    "util.return": case("%r = util.call @same(%a) : (R) -> R\n%x = util.cast %r : R to !util.object", a="external"),
    "util.unfoldable_constant": case("%r = @ #util.uninitialized : R", r="external"),
    "ub.poison": case("%r = @ : R", r=""),
}

# By their definitions, these neither take nor give a resource.
WITHOUT_RESOURCES = (
    "stream.async.func stream.binding. stream.channel. stream.cmd.concurrent stream.cmd.func stream.cmd.serial "
    "stream.dispatch.workgroup. stream.executable stream.file.constant stream.resource.pack stream.return "
    "stream.tensor.sizeof stream.timepoint.immediate stream.timepoint.join util.align "
    "util.assume.int util.buffer. "
    "util.global.address util.initializer util.list.create util.list.resize util.list.size "
    "util.numeric.optional_narrow "
    "util.range. util.scf.unreachable util.sizeof util.status.check_ok "
    "util.string. util.switch util.unreachable util.func"
)
EXECUTABLE = """stream.executable private @e { stream.executable.export public @k
  builtin.module { func.func @k(%a: !stream.binding, %b: !stream.binding) { return } } }"""


def program_for(name, body):
    text = PROGRAM.replace("BODY", re.sub(r"@(?=[ <(])", name, body))
    for short, type in (("R", "!stream.resource<*>"), ("S", "!stream.resource<staging>"), ("T", "tensor<4xi32>")):
        text = re.sub(rf"\b{short}\b", type, text)
    return dfx.parse(text + EXECUTABLE * (name == "stream.cmd.dispatch"))


@pytest.mark.parametrize("name", RULES)
def test_exact_bits(name):
    body, expected = CASES[name]
    program = program_for(name, body)
    assert program.ops(name)
    facts = dfx.solve(program, ResourceUsage)
    found = {value: " ".join(facts[ResourceUsage, program.value("@f", value)].labels) for value in expected}
    assert found == expected
    refine_usage(program, facts)
    assert "resource<*>" not in program.text()


@pytest.mark.parametrize("dialect", ["stream", "util"])
def test_every_op_of_the_wheel_has_a_rule_or_no_resources(dialect):
    module = import_module(f"iree.compiler.dialects._{dialect}_ops_gen")
    names = {
        op.OPERATION_NAME for _, op in inspect.getmembers(module, inspect.isclass) if hasattr(op, "OPERATION_NAME")
    }
    assert len(names) > 40
    missing = {name for name in names - RULES.keys() if not name.startswith(tuple(WITHOUT_RESOURCES.split()))}
    assert missing <= {"util.global"}  # it holds a resource, but has neither operands nor results
