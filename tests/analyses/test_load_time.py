"""Which values are constant expressions."""

import pytest

import dfx
from analyses.load_time import LoadTime, parameters_of
from analyses.relations import query

T = "tensor<4xf32>"
MAP = "affine_map<(i) -> (i)>"
DECLARATIONS = f"""util.global private @w = #flow.parameter.named<"model"::"w"> : {T}
util.global private mutable @never_stored = dense<1.0> : {T}
util.global private mutable @state = dense<1.0> : {T}
util.global public mutable @shared = dense<1.0> : {T}
util.global private @derived : {T}
util.initializer {{
  %w = util.global.load @w : {T}
  %x = arith.negf %w : {T}
  util.global.store %x, @derived : {T}
  util.return
}}
util.func private @extern({T}) -> {T}
util.func private @scaled(%x: {T}) -> {T} {{
  %s = flow.tensor.constant #flow.parameter.named<"scale"> : {T}
  %y = arith.mulf %x, %s : {T}
  util.return %y : {T}
}}
util.func private @saved(%x: {T}) -> {T} {{
  util.global.store %x, @state : {T}
  util.return %x : {T}
}}"""


def generic(body):
    return f"""%e = tensor.empty() : {T}
    %v = linalg.generic {{indexing_maps = [{MAP}, {MAP}], iterator_types = ["parallel"]}}
        ins(%w : {T}) outs(%e : {T}) {{
      ^bb0(%in: f32, %out: f32): {body}
      linalg.yield %y : f32
    }} -> {T}"""


def scaled_by(index):
    return generic(f"%i = {index}\n%j = arith.index_cast %i : index to i32\n%y = math.fpowi %in, %j : f32, i32")


CASES = {
    "a literal": (f"%v = arith.constant dense<2.0> : {T}", []),
    "a parameter": (f"%v = arith.addf %w, %w : {T}", ["model::w"]),
    "an input": (f"%v = arith.addf %w, %given : {T}", None),
    "an initialized global": (f"%v = util.global.load @derived : {T}", ["model::w"]),
    "a global that is never stored": (f"%v = util.global.load @never_stored : {T}", []),
    "state": (f"%v = util.global.load @state : {T}", None),
    "a public variable": (f"%v = util.global.load @shared : {T}", None),
    "a call": (f"%v = util.call @scaled(%w) : ({T}) -> {T}", ["model::w", "scale"]),
    "a call with an effect": (f"%v = util.call @saved(%w) : ({T}) -> {T}", None),
    "a call out of sight": (f"%v = util.call @extern(%w) : ({T}) -> {T}", None),
    "a body with its own index": (scaled_by("linalg.index 0 : index"), ["model::w"]),
    "a body with a thread's index": (scaled_by("gpu.thread_id x"), None),
    "a body that takes an input": (generic("%y = arith.addf %in, %x : f32"), None),
    "a choice by an input": (f"%v = scf.if %p -> {T} {{ scf.yield %w : {T} }} else {{ scf.yield %w : {T} }}", None),
    "a barrier": (f"%v = util.optimization_barrier %w : {T}", None),
    "a parameter that may be written": (
        f"""%v = arith.negf %w : {T}
        %key = util.buffer.constant : !util.buffer = "w"
        %c0 = arith.constant 0 : i64
        %written = "flow.parameter.write"(%given, %key, %c0) <{{operandSegmentSizes = array<i32: 1, 0, 0, 1, 1>}}>
            : ({T}, !util.buffer, i64) -> {T}""",
        None,
    ),
}


def main(body):
    return dfx.parse(f"""{DECLARATIONS}
    util.func public @f(%given: {T}, %x: f32, %p: i1) {{
      %w = util.global.load @w : {T}
      {body}
      util.return
    }}""")


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    body, expected = CASES[name]
    facts = dfx.solve(program := main(body))
    assert parameters_of(facts, program.value("@f", "%v")) == expected
    assert facts.validate(LoadTime)


def test_why_and_relations():
    program = main(CASES["state"][0])
    facts, value = dfx.solve(program), program.value("@f", "%v")
    assert facts.why(LoadTime, value).steps[-1].at.name == "util.global.store"
    assert [each.name for (each,) in query(facts, 'r(v) :- needs_parameter(v, "scale").')] == ["%s"]
    assert (value,) not in list(query(facts, "r(v) :- constant_expression(v)."))
