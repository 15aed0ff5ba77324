"""The rows of IREE's own dialects, of tosa and of index, as the analyses see them."""

import random

import pytest

import dfx
from analyses.constants import Constant, constant_of
from analyses.effects import AccessKind, Effects
from analyses.globals import GlobalAccesses
from analyses.ranges import IntegerRange
from dfx.cli import main
from dfx.solver import ANYTHING

T = "tensor<4xf32>"
FLOW = f"""
flow.func private @extern(%x: {T}) -> %x
util.func public @f(%view: !hal.buffer_view, %storage: !hal.buffer, %fence: !hal.fence) -> !hal.buffer_view {{
  %c7 = arith.constant 7 : index
  %ones = flow.tensor.constant dense<1.0> : {T}
  %weights = flow.tensor.constant #flow.parameter.named<"w"> : {T}
  %x = hal.tensor.import wait(%fence) => %view : !hal.buffer_view -> {T}
  %tied, %fresh = flow.dispatch @e::@k[%c7](%x, %ones) : ({T}, {T}) -> (%ones, {T})
  %region = flow.dispatch.region -> ({T}) {{
    %sum = arith.addf %tied, %fresh : {T}
    flow.return %sum : {T}
  }}
  %groups = flow.dispatch.workgroups(%c7, %region) : (index, {T}) -> %region =
      (%n: index, %binding: !iree_tensor_ext.dispatch.tensor<readwrite:{T}>) {{
    %same = iree_tensor_ext.dispatch.workload.ordinal %n, 0 : index
    flow.return
  }}
  %called = flow.call @extern(%groups) : ({T}) -> %groups
  %stored = hal.tensor.alias %called : {T} to %storage : !hal.buffer
  %ready = hal.tensor.barrier join(%stored : {T}) => %fence : !hal.fence
  check.expect_almost_eq(%ready, %weights) : {T}
  %out = hal.tensor.export %ready : {T} -> !hal.buffer_view
  util.return %out : !hal.buffer_view
}}"""


def sources(facts, name):
    return {str(flow.source) for flow in facts.explorer.flows_to(facts.program.value("@f", name))}


def test_tensors_flow_through_ties_regions_and_the_edge_of_a_function():
    facts = dfx.solve(dfx.parse(FLOW))
    expected = {
        "%x": {"%view"},
        "%tied": {"%ones"},
        "%fresh": set(),
        "%region": {"%sum"},
        "%groups": {"%region"},
        "%called": {"%groups", "result 0 of @extern"},
        "%stored": {"%called", "%storage"},
        "%ready": {"%stored"},
        "%out": {"%ready"},
    }
    assert {name: sources(facts, name) for name in expected} == expected
    assert not facts.explorer.names_without_rows
    assert not facts[GlobalAccesses, facts.program.function("@f")]


def test_neither_a_tied_result_nor_a_parameter_is_a_constant():
    program = dfx.parse(FLOW)
    facts = dfx.solve(program)
    ones, tied, weights = (facts[Constant, program.value("@f", name)] for name in ("%ones", "%tied", "%weights"))
    assert (ones, tied, weights) == ((1.0,) * 4, ANYTHING, ANYTHING)
    assert facts[IntegerRange, program.value("@f", "%same")].constant == 7


def test_a_scan_of_buffers_writes_only_its_outputs():
    program = dfx.parse("""func.func @f(%in: memref<8xi32>, %out: memref<8xi32>, %sum: memref<i32>) {
      iree_linalg_ext.scan dimension(0) inclusive(true)
          ins(%in : memref<8xi32>) outs(%out, %sum : memref<8xi32>, memref<i32>) {
        ^bb0(%a: i32, %b: i32):
          %c = arith.addi %a, %b : i32
          iree_linalg_ext.yield %c : i32
      }
      return
    }""")
    effects = dfx.solve(program)[Effects, program.op("@f", "iree_linalg_ext.scan")]
    assert {str(each.on) for each in effects.of_kind(AccessKind.WRITE)} == {"%out", "%sum"}


def test_tosa_passes_values_through_its_branches_and_loops():
    program = dfx.parse("""func.func @f(%p: tensor<i1>) -> tensor<i32> {
      %one = "tosa.const"() <{values = dense<1> : tensor<i32>}> : () -> tensor<i32>
      %chosen = "tosa.cond_if"(%p, %one) ({
        ^bb0(%a: tensor<i32>): tosa.yield %a : tensor<i32>
      }, {
        ^bb0(%b: tensor<i32>): tosa.yield %b : tensor<i32>
      }) : (tensor<i1>, tensor<i32>) -> tensor<i32>
      %last = "tosa.while_loop"(%chosen) ({
        ^bb0(%c: tensor<i32>): tosa.yield %p : tensor<i1>
      }, {
        ^bb0(%d: tensor<i32>):
          %next = "tosa.abs"(%d) : (tensor<i32>) -> tensor<i32>
          tosa.yield %next : tensor<i32>
      }) : (tensor<i32>) -> tensor<i32>
      return %last : tensor<i32>
    }""")
    facts = dfx.solve(program)
    assert facts[Constant, program.value("@f", "%chosen")] == (1,)
    assert sources(facts, "%last") == {"%chosen", "%next"}


BINARY = "add sub mul and or xor shl shrs shru mins minu maxs maxu divs divu rems remu ceildivs ceildivu floordivs"


@pytest.mark.parametrize("name", [*BINARY.split(), "eq", "slt", "uge"])
def test_an_index_op_computes_what_its_twin_in_arith_does(name):
    numbers = random.Random(name)
    ours, twin = f'"index.{name}"(%a, %b) : (index, index) -> index', f"arith.{name}i %a, %b"
    if name not in BINARY.split():
        ours = f'"index.cmp"(%a, %b) <{{pred = #index<cmp_predicate {name}>}}> : (index, index) -> i1'
        twin = f"arith.cmpi {name}, %a, %b"
    text = f"""func.func @f() {{
      %a = "index.constant"() <{{value = {numbers.randint(-99, -9)} : index}}> : () -> index
      %b = arith.constant {numbers.randint(2, 7)} : index
      %ours = {ours}
      %twin = {twin} : index
      return
    }}"""
    program = dfx.parse(text, allow_unregistered=True)
    found, expected = (constant_of(dfx.solve(program), program.value("@f", each)) for each in ("%ours", "%twin"))
    assert found == expected is not None


def test_an_index_op_that_is_malformed_computes_anything():
    text = """func.func @f(%a: index, %x: f32, %narrow: i8) {
      %few = "index.divu"(%a) : (index) -> index
      %float = "index.add"(%x, %x) : (f32, f32) -> index
      %mixed = "index.add"(%a, %narrow) : (index, i8) -> index
      "index.cmp"() : () -> ()
      return
    }"""
    facts = dfx.solve(program := dfx.parse(text, allow_unregistered=True), IntegerRange, Effects)
    assert [constant_of(facts, program.value("@f", name)) for name in ("%few", "%float", "%mixed")] == [None] * 3


def test_ops_without_rows_are_named_once(tmp_path, capsys):
    (path := tmp_path / "f.mlir").write_text(
        'func.func @f() { "my.b"() : () -> ()\n' + '"my.a"() : () -> ()\n' * 2 + "return }"
    )
    assert main(["analyze", "effects", str(path), "--allow-unregistered-dialect"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "no row describes my.a, my.b;" in line
    path.write_text(FLOW)
    assert main(["analyze", "effects", str(path)]) == 0
    assert not capsys.readouterr().err
