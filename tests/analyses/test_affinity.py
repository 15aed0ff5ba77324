"""Each rule of the affinity analysis, and the attributes that `--annotate-affinities` writes."""

import pytest

import dfx
from analyses.affinity import Affinity, RunsOn, UsedOn, placement_of, runs_on
from analyses.relations import query
from rewrites import annotate_affinities

T = "tensor<4xf32>"
A, B = "#hal.device.promise<@a>", "#hal.device.promise<@b>"
CONSTANT = f"flow.tensor.constant dense<1.0> : {T}"
DECLARATIONS = f"""util.global private mutable @state : {T}
util.func private @extern({T}) -> {T}
flow.func private @streamed(%x: {T}) -> {T}
util.func private @same(%x: {T}) -> {T} {{ util.return %x : {T} }}"""


def dispatch(*operands, to=T, on=None):
    attributes = f"{{stream.affinity = {on}}}" if on else ""
    return f"flow.dispatch @e::@k({', '.join(operands)}) {attributes} : ({', '.join([T] * len(operands))}) -> {to}"


def transfer(value, device):
    return f"flow.tensor.transfer {value} : {T} to {device}"


def loop(end):
    return f"""%v = scf.for %i = %c0 to {end} step %c1 iter_args(%x = %a) -> {T} {{
      %y = {transfer("%x", B)}
      scf.yield %y : {T} }}"""


def main(body, attributes=""):
    return dfx.parse(f"""module attributes {{{attributes}}} {{ {DECLARATIONS}
    util.func public @f(%given: {T}, %view: !hal.buffer_view, %p: i1, %n: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %a = {dispatch(on=A)}
      %b = {dispatch(on=B)}
      {body}
      util.return
    }} }}""")


# For %v: where it is made, lives and is used. `?` is unknown.
RULES = {
    "operands": (f"%v = {dispatch('%a', '%b')}", "ab", "ab", ""),
    "its own device": (f"%v = {dispatch('%a', on=B)}", "b", "b", ""),
    "a tie": (f"%v = {dispatch('%a', to='%a', on=B)}", "a", "a", ""),
    "users": (f"%v = {CONSTANT}\n%x = {transfer('%v', A)}\n%y = {transfer('%v', B)}", "ab", "ab", "ab"),
    "users past a tie": (f"%v = {CONSTANT}\n%x = {dispatch('%v', to='%v')}\n%y = {transfer('%x', B)}", "b", "b", "b"),
    "another dialect": (f"%v = arith.addf %a, %a : {T}", "a", "a", ""),
    "a select": (f"%v = arith.select %p, %a, %b : {T}", "ab", "ab", ""),
    "a call": (f"%v = util.call @same(%b) : ({T}) -> {T}", "b", "b", ""),
    "a call on the device": (f"%v = flow.call @streamed(%b) : ({T}) -> {T}", "b", "b", ""),
    "a call out of sight": (f"%v = util.call @extern(%a) : ({T}) -> {T}", "?", "?", ""),
    "an argument": (f"%v = {dispatch('%a', '%given')}", "a?", "a?", ""),
    "a loop that may not run": (loop("%n"), "ab", "ab", ""),
    "a loop that runs": (loop("%c1"), "b", "b", ""),
    "a global": (
        f"util.global.store %a, @state : {T}\n%v = util.global.load @state : {T}\n%x = {transfer('%v', B)}",
        *("b", "b", "b"),
    ),
    "a later pin": (
        f"%v = {dispatch('%a')}\n%x = hal.tensor.export on({B}) %v : {T} -> !hal.buffer_view",
        "a",
        "b",
        "b",
    ),
    "an earlier pin": (f"%x = flow.tensor.barrier %given : {T} on {B}\n%v = {dispatch('%x', to='%x')}", "b", "b", ""),
    "a region": (
        f"%v = flow.dispatch.region -> ({T}) {{ %x = math.exp %b : {T}\n flow.return %x : {T} }}",
        "b",
        "b",
        "",
    ),
    "nothing": (f"%v = {CONSTANT}", "", "", ""),
}


@pytest.mark.parametrize("name", RULES)
def test_rule(name):
    body, *expected = RULES[name]
    facts = dfx.solve(program := main(body))
    letters = {A: "a", B: "b", "unknown": "?"}
    found = placement_of(facts, program.value("@f", "%v"))
    assert ["".join(letters[each] for each in devices) for devices in found] == expected
    assert all(facts.validate(kind) for kind in (Affinity, UsedOn, RunsOn))


def test_the_default_applies_where_nothing_decides():
    program = main(f"%v = {CONSTANT}", f"stream.affinity.default = {B}")
    assert runs_on(dfx.solve(program), program.value("@f", "%v").defining_op) == [B]


def test_a_long_chain_has_no_cap_and_a_reason():
    steps = "\n".join(f"%t{n + 1} = {dispatch(f'%t{n}', to=f'%t{n}')}" for n in range(500))
    program = main(f"%t0 = {CONSTANT}\n{steps}\n%end = {transfer('%t500', B)}")
    facts, first = dfx.solve(program), program.value("@f", "%t0")
    assert placement_of(facts, first).made_on == [B]
    assert facts.why(Affinity, first).steps[-1].at.name == "flow.tensor.transfer"


def test_relations():
    program = main(f"%v = {transfer('%a', B)}")
    assert {value.name for (value,) in query(program, f'r(v) :- affinity(v, "used", "{B}").')} == {"%a"}
    assert [op.result.name for (op,) in query(program, f'r(op) :- runs_on(op, "{A}").')] == ["%a"]


def test_annotations_read_back_and_say_what_is_left_out():
    program = main(
        f"%x = hal.tensor.import on({A}) %view : !hal.buffer_view -> {T}\n%v = {dispatch('%x', '%given', on=B)}"
    )
    declined = [remark.op.name for remark in annotate_affinities(program)]
    assert declined == ["hal.tensor.import", "util.func"]
    written = dfx.parse(program.text()).ops("flow.dispatch")[-1].attributes
    assert {name: str(each) for name, each in written.items() if name.startswith("stream.affinities")} == {
        "stream.affinities": f"[{B}]",
        "stream.affinities.operands": f"[[{A}], []]",
        "stream.affinities.operands.usage": f"[[{A}, {B}], [{B}]]",
        "stream.affinities.results": f"[[{B}]]",
        "stream.affinities.results.usage": f"[[{B}]]",
    }
