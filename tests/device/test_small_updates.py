"""A change to a small part of a large tensor costs about that part, and gives numpy's results."""

import numpy as np
import pytest

import dfx.device
from tests.oracles.execution import first_fault
from tests.oracles.tensor_programs import Call, Function
from tests.oracles.trials import TARGETS, VMVX, by_dfx
from tests.oracles.update_programs import UpdateProgram

T, ROW, AT = "tensor<4x64x8xi32>", "tensor<4x1x8xi32>", "tensor<i32>"
X = np.arange(2048, dtype=np.int32).reshape(4, 64, 8)
NEW = -np.arange(32, dtype=np.int32).reshape(4, 1, 8)
PUT = f"%new = stablehlo.dynamic_update_slice %x, %row, %zero, %at, %zero : ({T}, {ROW}, {AT}, {AT}, {AT}) -> {T}"
SCATTER = f"""%place = stablehlo.reshape %at : ({AT}) -> tensor<1xi32>
  %flat = stablehlo.reshape %row : ({ROW}) -> tensor<4x8xi32>
  %new = "stablehlo.scatter"(%x, %place, %flat) <{{scatter_dimension_numbers = #stablehlo.scatter<
      update_window_dims = [0, 1], inserted_window_dims = [1], scatter_dims_to_operand_dims = [1]>}}> ({{
  ^bb0(%a: {AT}, %b: {AT}):
    %sum = stablehlo.add %a, %b : {AT}
    stablehlo.return %sum : {AT}
  }}) : ({T}, tensor<1xi32>, tensor<4x8xi32>) -> {T}"""
ODD = f"""%batch = stablehlo.iota dim = 0 : {T}
  %ones = stablehlo.constant dense<1> : {T}
  %bit = stablehlo.and %batch, %ones : {T}
  %odd = stablehlo.compare EQ, %bit, %ones : ({T}, {T}) -> tensor<4x64x8xi1>"""
IS_ODD = np.arange(4).reshape(4, 1, 1) % 2 == 1


def with_row(at, row):
    return np.concatenate([X[:, :at], row, X[:, at + 1 :]], axis=1)


BODIES = {
    "move": (
        f"""%part = stablehlo.slice %x [0:4, 4:6, 0:8] : ({T}) -> tensor<4x2x8xi32>
  %y = stablehlo.dynamic_update_slice %x, %part, %zero, %at, %zero
    : ({T}, tensor<4x2x8xi32>, {AT}, {AT}, {AT}) -> {T}""",
        np.concatenate([X[:, :5], X[:, 4:6], X[:, 7:]], axis=1),
    ),
    "swap_if_less": (
        f"""%a = tensor.extract_slice %x[0, 2, 0] [4, 1, 8] [1, 1, 1] : {T} to {ROW}
  %b = tensor.extract_slice %x[0, 3, 0] [4, 1, 8] [1, 1, 1] : {T} to {ROW}
  %more = arith.maxsi %a, %b : {ROW}
  %half = tensor.insert_slice %more into %x[0, 2, 0] [4, 1, 8] [1, 1, 1] : {ROW} into {T}
  %old = tensor.extract_slice %half[0, 9, 0] [4, 1, 8] [1, 1, 1] : {T} to {ROW}
  %less = arith.minsi %a, %b : {ROW}
  %sum = arith.addi %less, %old : {ROW}
  %y = tensor.insert_slice %sum into %half[0, 3, 0] [4, 1, 8] [1, 1, 1] : {ROW} into {T}""",
        np.concatenate([X[:, :2], X[:, 3:4], X[:, 2:3] + X[:, 9:10], X[:, 4:]], axis=1),
    ),
    "inner_scatter": (SCATTER.replace("%new", "%y"), with_row(5, X[:, 5:6] + NEW)),
    "where": (
        f"{PUT}\n{ODD}\n%y = stablehlo.select %odd, %new, %x : tensor<4x64x8xi1>, {T}",
        np.where(IS_ODD, with_row(5, NEW), X),
    ),
    "where_not_added": (
        f"{SCATTER}\n{ODD}\n%y = stablehlo.select %odd, %x, %new : tensor<4x64x8xi1>, {T}",
        np.where(IS_ODD, X, with_row(5, X[:, 5:6] + NEW)),
    ),
}


def function(name, attributes="{tf.aliasing_output = 0 : i32}"):
    return f"""func.func @{name}(%x: {T} {attributes}, %row: {ROW}, %at: {AT}) -> {T} {{
      %zero = stablehlo.constant dense<0> : {AT}
      {BODIES[name][0]}
      return %y : {T}
    }}"""


def test_a_small_update_needs_little_memory():
    footprints = dfx.device.memory("\n".join(map(function, BODIES)), compiler="dfx", flags=VMVX).footprints
    assert [max(each.peak_bytes, each.copied_bytes) < X.nbytes // 10 for each in footprints] == [True] * len(BODIES)


@pytest.mark.peers
def test_a_small_update_is_right():
    text = "\n".join(map(function, BODIES))
    arguments = [X, NEW, np.array(5, np.int32)]
    calls = [Call(Function(name, [], [], frozenset([0])), arguments, [result]) for name, (_, result) in BODIES.items()]
    assert first_fault(by_dfx(text), calls) is None


@pytest.mark.peers
def test_an_argument_that_is_donated_by_the_flag_stays_in_place_too():
    (where,) = dfx.device.memory(function("where", ""), compiler="dfx", flags=VMVX, donate=[0]).footprints
    assert max(where.peak_bytes, where.copied_bytes) < X.nbytes // 10


def test_a_returned_slice_of_a_global_copies_only_that_slice():
    text = f"""util.global private mutable @state = dense<1> : {T}
    func.func @main(%row: {ROW}) -> tensor<8xi32> {{
      %old = util.global.load @state : {T}
      %new = tensor.insert_slice %row into %old[0, 5, 0] [4, 1, 8] [1, 1, 1] : {ROW} into {T}
      util.global.store %new, @state : {T}
      %part = tensor.extract_slice %new[1, 9, 0] [1, 1, 8] [1, 1, 1] : {T} to tensor<8xi32>
      return %part : tensor<8xi32>
    }}"""
    assert dfx.device.memory(text, compiler="dfx", flags=VMVX)["main"].copied_bytes == 32


SEEDS = [1, 5, 15, 21]
"""Between them, they need each of the rewrites."""


def fault_of(seeds, target="vmvx", **options):
    programs, (flags, drivers) = list(map(UpdateProgram, seeds)), TARGETS[target]
    module = by_dfx("".join(each.text for each in programs), flags, **options)
    return first_fault(module, [each.call for each in programs], drivers)


def test_generated_programs_are_right():
    remarks = []
    assert fault_of(SEEDS, on_remark=remarks.append) is None
    for edit in (
        "set aside",
        "now selects only",
        "is now a slice",
        "only the new parts",
        "only what changed",
        "needs no transposes",
    ):
        assert any(edit in each for each in remarks), edit


@pytest.mark.peers
@pytest.mark.parametrize(("target", "seeds"), [("llvm-cpu", range(10, 20)), ("vulkan", [32, 33, 34, 35, 37, 40])])
def test_more_generated_programs_are_right(target, seeds):
    """IREE cannot generate code for some of the programs on Vulkan, so those are chosen."""
    assert fault_of(seeds, target) is None
