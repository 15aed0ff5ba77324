"""The rule files that come with dfx: what each must find, and what it must not."""

import pytest

import dfx
from analyses.relations import query
from dfx.query import relation

M = "memref<4xf32>"
ANY = "!stream.resource<*>{%n}"
EXTERNAL = "!stream.resource<external>{%n}"
STAGING = "!stream.resource<staging>{%n}"
LOOP = "scf.for %i = %c0 to %n step %c1"
CONSTANTS = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n%n = arith.constant 16 : index"
CALLEES = f"""
func.func private @unknown({M})
func.func private @release(%m: {M}) {{ memref.dealloc %m : {M}  return }}
func.func private @release_later(%m: {M}) {{ func.call @release(%m) : ({M}) -> ()  return }}
func.func private @fresh() -> {M} {{ %m = memref.alloc() : {M}  return %m : {M} }}
func.func private @look(%m: {M}) {{ %c0 = arith.constant 0 : index  %x = memref.load %m[%c0] : {M}  return }}
"""


def alloc(name):
    return f"{name} = memref.alloc() : {M}"


def free(name):
    return f"memref.dealloc {name} : {M}"


def use(name):
    return f"memref.store %x, {name}[%c0] : {M}"


def call(callee, name):
    return f"func.call @{callee}({name}) : ({M}) -> ()"


def marked(rules, text):
    """The rules must report exactly the lines that end in `// here`."""
    found = {row[0].location.line for row in query(dfx.parse(text), rules)}
    assert found == {number for number, line in enumerate(text.splitlines(), 1) if line.endswith("// here")}


def here(line):
    return f"{line} // here"


def memory(lines):
    return "\n".join([CALLEES, f"func.func @main(%p: i1, %x: f32, %arg: {M}) {{", CONSTANTS, *lines, "return }"])


A, B = alloc("%a"), alloc("%b")
VIEW = f"%v = memref.cast %a : {M} to {M}"
SELECT = f"%s = arith.select %p, %a, %b : {M}"
CARRY = f"%r = {LOOP} iter_args(%old = %a) -> {M} {{"
SWAP = [A, CARRY, B, use("%old"), free("%old"), f"scf.yield %b : {M} }}", use("%r"), free("%r")]
REPLACE = [A, f"%r = scf.if %p -> {M} {{", B, free("%a"), f"scf.yield %b : {M} }} else {{ scf.yield %a : {M} }}"]

USES = {
    "straight": [A, free("%a"), here(use("%a"))],
    "in order": [A, use("%a"), free("%a")],
    "twice": [A, free("%a"), here(free("%a"))],
    "argument": [free("%arg"), here(use("%arg"))],
    "another buffer": [A, B, free("%a"), use("%b")],
    "earlier view": [A, VIEW, use("%v"), free("%a"), here(use("%v"))],
    "later view": [A, free("%a"), VIEW, here(use("%v"))],
    "freed through a view": [A, VIEW, free("%v"), here(use("%a"))],
    "select": [A, B, SELECT, free("%a"), use("%b"), here(use("%s"))],
    "conditional free": [A, "scf.if %p {", free("%a"), "}", here(use("%a"))],
    "other branch": [A, "scf.if %p {", free("%a"), "} else {", use("%a"), free("%a"), "}"],
    "next iteration": [A, LOOP + " {", here(use("%a")), here(free("%a")), "}"],
    "fresh each iteration": [LOOP + " {", A, VIEW, use("%v"), "scf.if %p {", use("%a"), "}", free("%a"), "}"],
    "double buffering": SWAP,
    "carried after its free": [A, CARRY, here(use("%old")), B, free("%b"), f"scf.yield %b : {M} }}"],
    "replaced": [*REPLACE, use("%r"), free("%r")],
    "callee frees": [A, call("release_later", "%a"), here(use("%a"))],
    "callee reads": [A, call("look", "%a"), free("%a"), here(call("look", "%a"))],
    "unknown callee": [A, call("unknown", "%a"), use("%a"), free("%a"), here(call("unknown", "%a"))],
    "realloc": [A, f"%r = memref.realloc %a : {M} to {M}", use("%r"), here(use("%a"))],
    "blocks": [A, "cf.cond_br %p, ^l, ^r", "^l:", free("%a"), "cf.br ^e", "^r:", use("%a"), "cf.br ^e",
               "^e:", here(use("%a"))],
    "cycle": [A, "cf.br ^l", "^l:", here(use("%a")), here(free("%a")), "cf.cond_br %p, ^l, ^e", "^e:"],
    "fresh in cycle": ["cf.br ^l", "^l:", A, "cf.br ^m", "^m:", use("%a"), free("%a"), "cf.cond_br %p, ^l, ^e", "^e:"],
}  # fmt: skip
LEAKS = {
    "never freed": [here(A), use("%a")],
    "freed": [A, free("%a")],
    "one of two": [A, here(B), free("%a")],
    "on the stack": [f"%a = memref.alloca() : {M}"],
    "through a view": [A, VIEW, free("%v")],
    "by a callee": [A, call("release_later", "%a")],
    "only read by a callee": [here(A), call("look", "%a")],
    "handed to the unknown": [A, call("unknown", "%a")],
    "from a callee": [here(f"%a = func.call @fresh() : () -> {M}")],
    "from a callee and freed": [f"%a = func.call @fresh() : () -> {M}", free("%a")],
    "one branch": [here(A), "scf.if %p {", free("%a"), "}"],
    "both branches": [A, "scf.if %p {", free("%a"), "} else {", free("%a"), "}"],
    "in a loop": [LOOP + " {", here(A), B, free("%b"), "}"],
    "double buffering": SWAP,
    "replaced": [*REPLACE, free("%r")],
}


@pytest.mark.parametrize("name", USES)
def test_use_after_free(name):
    marked("use-after-free", memory(USES[name]))


def test_freed_memory_that_is_returned():
    give = [f"func.func private @give() -> {M} {{", A, free("%a"), here(f"return %a : {M} }}")]
    marked("use-after-free", "\n".join([*give, memory([f"%g = func.call @give() : () -> {M}", here(use("%g"))])]))


def test_the_c_library_frees():
    marked(
        "use-after-free",
        """llvm.func @free(!llvm.ptr)
        llvm.func @main(%p: !llvm.ptr) {
          %a = llvm.load %p : !llvm.ptr -> i32
          llvm.call @free(%p) : (!llvm.ptr) -> ()
          %b = llvm.load %p : !llvm.ptr -> i32 // here
          llvm.return
        }""",
    )


@pytest.mark.parametrize("name", LEAKS)
def test_leaked_allocations(name):
    marked("leaked-allocations", memory(LEAKS[name]))


def stream(lines, helper=()):
    head = "util.func public @main(%p: i1, %x: i32, %view: !hal.buffer_view) {"
    imported = f"%in = stream.tensor.import %view : !hal.buffer_view -> tensor<4xi32> in {EXTERNAL}"
    helper = ["util.func private @helper(%in: !stream.resource<external>) {", CONSTANTS, *helper, "util.return }"]
    return "\n".join([*helper, head, CONSTANTS, imported, *lines, "util.return }"])


def export(name):
    return f"%out = stream.tensor.export {name} : tensor<4xi32> in {EXTERNAL} -> !hal.buffer_view"


TO_HOST = f"%h = stream.async.transfer %in : {EXTERNAL} -> {STAGING}"
READ = f"%r = stream.async.load %h[%c0] : {STAGING} -> i32 util.optimization_barrier %r : i32"
HELP = "util.call @helper(%in) : (!stream.resource<external>) -> ()"
SPLAT = f"%s = stream.async.splat %x : i32 -> {ANY}"


@pytest.mark.parametrize("rules", ["copies-in-loops", "readbacks-in-loops"])
def test_what_repeats(rules):
    found = [here(TO_HOST), READ] if rules == "copies-in-loops" else [TO_HOST, here(READ)]
    marked(rules, stream([LOOP + " {", "scf.if %p {", *found, "} }"]))
    marked(rules, stream(["cf.br ^l", "^l:", *found, "cf.cond_br %p, ^l, ^e", "^e:"]))
    marked(rules, stream([LOOP + " {", HELP, "}"], found))
    marked(rules, stream([HELP, "scf.if %p {", TO_HOST, READ, "}", LOOP + " {}"], [TO_HOST, READ]))


def test_a_transfer_that_refinement_removes_is_no_copy():
    filled = f"%f = stream.async.fill %x, %s[%c0 to %n for %n] : i32 -> %s as {ANY}"
    moved = f"%t = stream.async.transfer %f : {ANY} -> {EXTERNAL}"
    marked("copies-in-loops", stream([LOOP + " {", SPLAT, filled, moved, export("%t"), "}"]))


def test_unexported_externals():
    made = f"%e = stream.async.splat %x : i32 -> {EXTERNAL}"
    cast = f"%c = stream.async.cast %s : {ANY} -> {EXTERNAL}"
    marked("unexported-externals", stream([here(made), SPLAT]))
    marked("unexported-externals", stream([made, export("%e")]))
    marked("unexported-externals", stream([here(made), SPLAT, cast, export("%c")]))
    marked(
        "unexported-externals",
        stream([made, "%m = arith.select %p, %e, %in : !stream.resource<external>", export("%m")]),
    )
    assert [size for _, size in query(dfx.parse(stream([made])), "unexported-externals")] == [16]


def test_a_rule_file_keeps_the_callers_relations_but_uses_ours():
    @relation(number="number")
    def mine(facts):
        return [(7,)]

    program = dfx.parse(f"func.func @f() {{ {alloc('%a')}  return }}")
    answers = query(program, "leaked-allocations", mine, mine._replace(name="effect"))
    assert (len(answers), answers["mine"]) == (1, [(7,)])


def test_a_misspelled_rule_file():
    with pytest.raises(dfx.InputError, match=r"one of the rule files: .*leaked-allocations"):
        query(dfx.parse("module {}"), "leaks.dl")
