import pytest

import dfx
from dfx.dialects import Dialect, FlowKind, Row, passes
from dfx.explorer import Action, BoundaryKind, Explorer
from dfx.ir import StaleError


def sources(text, name="%end", function="@f", **options):
    """The constants that may be `name`, and the kinds of boundary on the way."""
    program = dfx.parse(text, allow_unregistered=True)
    walk = Explorer(program, **options).defining_ops(program.value(function, name))
    found = {op.result.name for op in walk.found if op.name == "arith.constant"}
    return " ".join(sorted(found)), {boundary.kind for boundary in walk.boundaries}


def function(body):
    constants = "\n".join(f"%{name} = arith.constant {number} : i32" for number, name in enumerate("abc"))
    return f"util.func private @f(%p: i1, %n: index) {{\n{constants}\n{body}\nutil.return\n}}\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%end = arith.select %p, %a, %c : i32", "%a %c"),
        ("cf.cond_br %p, ^x(%a, %b : i32, i32), ^x(%b, %c : i32, i32)\n^x(%other: i32, %end: i32):", "%b %c"),
        (
            "cf.switch %a : i32, [default: ^y(%a : i32), 1: ^x(%b : i32), 2: ^x(%c : i32)]\n"
            "^y(%q: i32): util.return\n^x(%end: i32):",
            "%b %c",
        ),
        ("%end = scf.if %p -> i32 { scf.yield %a : i32 } else { scf.yield %b : i32 }", "%a %b"),
        ("%end = scf.index_switch %n -> i32 case 1 { scf.yield %a : i32 } default { scf.yield %c : i32 }", "%a %c"),
        (
            "%end = scf.execute_region -> i32 { cf.cond_br %p, ^x, ^y\n"
            "^x: scf.yield %a : i32\n^y: scf.yield %b : i32 }",
            "%a %b",
        ),
        (
            "%q, %end = scf.for %i = %n to %n step %n iter_args(%x = %a, %y = %b) -> (i32, i32)"
            " { scf.yield %x, %c : i32, i32 }",
            "%b %c",
        ),
        (
            "%end = scf.while (%x = %a, %y = %b) : (i32, i32) -> i32 { scf.condition(%p) %y : i32 }"
            " do { ^bb0(%z: i32): scf.yield %z, %c : i32, i32 }",
            "%b %c",
        ),
        (
            "%end = scf.parallel (%i) = (%n) to (%n) step (%n) init (%a) -> i32 {"
            " scf.reduce(%b : i32) { ^bb0(%l: i32, %r: i32): scf.reduce.return %r : i32 } }",
            "%a %b",
        ),
        (
            "%t = arith.constant dense<1> : tensor<4xi32>\n"
            "%end = scf.forall (%i) in (%n) shared_outs(%o = %t) -> tensor<4xi32> { scf.forall.in_parallel {} }",
            "%t",
        ),
        ("%q, %end = util.optimization_barrier %a, %b : i32, i32", "%b"),
        ("%end = util.switch i32 from [%a] at %n else %c : i32", "%a %c"),
        ("%end = arith.addi %a, %b : i32", ""),
    ],
)
def test_flows_inside_a_function(body, expected):
    assert sources(function(body)) == (expected, set())


RECURSIVE = """func.func private @g(%x: i32, %p: i1) -> i32 {
  %deeper = func.call @g(%x, %p) : (i32, i1) -> i32
  %either = arith.select %p, %x, %deeper : i32
  return %either : i32
}"""
CALL = function("%end = func.call @g(%a, %p) : (i32, i1) -> i32")
GLOBAL = """util.global private mutable @g : i32
util.initializer { %first = arith.constant 9 : i32  util.global.store %first, @g : i32  util.return }
"""
LOAD = "util.global.store %b, @g : i32\n%end = util.global.load @g : i32"


@pytest.mark.parametrize(
    ("text", "expected", "boundary"),
    [
        (CALL + RECURSIVE, "%a", None),
        (CALL + RECURSIVE.replace("private", ""), "%a", BoundaryKind.PUBLIC),
        (CALL + "func.func private @g(i32, i1) -> i32", "", BoundaryKind.DECLARATION),
        (CALL + RECURSIVE + '"my.table"() <{entry = @g}> : () -> ()', "%a", BoundaryKind.INDIRECT),
        (CALL + RECURSIVE + "func.func private @h() attributes {my.hook = @g}", "%a", BoundaryKind.INDIRECT),
        (
            CALL + RECURSIVE + "func.func @h() { %f = func.constant @g : (i32, i1) -> i32  return }",
            "%a",
            BoundaryKind.INDIRECT,
        ),
        (GLOBAL + function(LOAD), "%b %first", None),
        (
            GLOBAL + function(f"%at = util.global.address @g : !util.ptr<i32>\n{LOAD}"),
            "%b %first",
            BoundaryKind.INDIRECT,
        ),
        (function('%end = "my.op"(%a) : (i32) -> i32'), "", BoundaryKind.UNKNOWN_OP),
        (
            function('"my.op"(%a) ({ ^bb0(%end: i32): "my.end"() : () -> () }) : (i32) -> ()'),
            "",
            BoundaryKind.UNKNOWN_OP,
        ),
        (function('"my.jump"(%a)[^x] : (i32) -> ()\n^x(%end: i32):'), "", BoundaryKind.UNKNOWN_OP),
    ],
)
def test_calls_globals_and_what_cannot_be_seen(text, expected, boundary):
    assert sources(text) == (expected, {boundary} - {None})


def test_the_call_graph_is_followed_in_both_directions():
    unused = "func.func private @unused() { return }"
    program = dfx.parse(function("%x = func.call @g(%a, %p) : (i32, i1) -> i32") + RECURSIVE + unused)
    explorer = Explorer(program)
    graph, (f, g, unused) = explorer.call_graph, map(program.function, ("@f", "@g", "@unused"))
    assert [call.function for call in explorer.calls_to(g)] == graph.callers(g) == [f, g]
    assert list(graph.transitive_callers(g)) == [g, f]
    assert list(graph.transitive_callees(f)) == [f, g]
    assert list(graph.transitive_callees(unused)) == [unused]
    assert graph.with_calls([g.regions[0][-1].ops[-1]])[1:] == list(explorer.calls_to(g))
    assert (explorer.recursive_functions, graph.roots([f, g, unused])) == ({g}, {f, unused})


def test_a_table_makes_an_op_known():
    table = Dialect("my", {"my.view": Row(flows=passes(FlowKind.VIEW, 1))})
    assert sources(function('%end = "my.view"(%a, %b) : (i32, i32) -> i32'), dialects=[table]) == ("%b", set())


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ({"scf": Action.SHALLOW}, ("", {BoundaryKind.SHALLOW})),
        ({"scf": Action.IGNORE}, ("", set())),
        ({"scf": Action.SHALLOW, "scf.execute_region": Action.RECURSE}, ("%a", set())),
    ],
)
def test_actions(actions, expected):
    assert sources(function("%end = scf.execute_region -> i32 { scf.yield %a : i32 }"), actions=actions) == expected


def test_a_call_from_inside_a_shallow_op_opens_its_callee():
    text = function("scf.if %p { %x = func.call @g(%a, %p) : (i32, i1) -> i32 }") + RECURSIVE
    assert sources(text, "%x", "@g", actions={"scf.if": Action.SHALLOW}) == ("", {BoundaryKind.SHALLOW})


def test_symbols_are_found_in_the_nearest_module():
    inner = f"module @inner {{ {CALL} {RECURSIVE} }}"
    assert sources(f"func.func private @g(i32, i1) -> i32\n{inner}") == ("%a", set())


def test_an_explorer_is_stale_after_an_edit():
    program = dfx.parse(function(""))
    explorer, plan = Explorer(program), dfx.Plan(program)
    plan.erase(program.value("@f", "%a").defining_op)
    program.apply(plan)
    with pytest.raises(StaleError):
        explorer.ops()
