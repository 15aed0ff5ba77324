"""Small programs whose only effect is in the place of a donated argument or a global, run on both CPU drivers."""

import numpy as np
import pytest

import dfx.device
from tests.oracles.execution import first_fault
from tests.oracles.tensor_programs import Call, Function
from tests.oracles.trials import LLVM_CPU, VMVX, by_dfx

T = "tensor<4096xi32>"
X = np.arange(4096, dtype=np.int32)[::-1].copy()
DOUBLE = f"%new = arith.addi %old, %old : {T}"
BODIES = {
    "branch": (
        f"""%y = scf.if %p -> {T} {{ {DOUBLE.replace("%old", "%x")}
          scf.yield %new : {T} }} else {{ scf.yield %x : {T} }}""",
        2 * X,
    ),
    "loop": (
        f"""%y = scf.for %i = %c0 to %c9 step %c1 iter_args(%old = %x) -> {T} {{ {DOUBLE}
          scf.yield %new : {T} }}""",
        512 * X,
    ),
    "while": (
        f"""%y, %count = scf.while (%tested = %x, %i = %c1) : ({T}, index) -> ({T}, index) {{
          %again = arith.cmpi ult, %i, %c9 : index
          scf.condition(%again) %tested, %i : {T}, index
        }} do {{ ^bb0(%old: {T}, %j: index): {DOUBLE}
          %next = arith.addi %j, %j : index
          scf.yield %new, %next : {T}, index }}""",
        16 * X,
    ),
    "guarded_loop": (
        f"""%y = scf.if %p -> {T} {{
          %last, %count = scf.while (%old = %x, %i = %c1) : ({T}, index) -> ({T}, index) {{ {DOUBLE}
            %next = arith.addi %i, %i : index
            %again = arith.cmpi ult, %next, %c9 : index
            scf.condition(%again) %new, %next : {T}, index
          }} do {{ ^bb0(%kept: {T}, %j: index): scf.yield %kept, %j : {T}, index }}
          scf.yield %last : {T} }} else {{ scf.yield %x : {T} }}""",
        16 * X,
    ),
    "sort": (
        f"""%y = "stablehlo.sort"(%x) <{{dimension = 0 : i64}}> ({{
          ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %less = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %less : tensor<i1> }}) : ({T}) -> {T}""",
        np.sort(X),
    ),
}


def donating(name):
    return f"""func.func @{name}(%x: {T} {{iree.abi.output = 0 : index}}, %flag: tensor<i32>) -> {T} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c9 = arith.constant 9 : index
      %number = tensor.extract %flag[] : tensor<i32>
      %p = arith.trunci %number : i32 to i1
      {BODIES[name][0]}
      return %y : {T}
    }}"""


@pytest.mark.parametrize("plan_memory", [True, pytest.param(False, marks=pytest.mark.peers)])
def test_work_on_a_donated_argument_is_done_when_the_call_returns(plan_memory):
    module = by_dfx("\n".join(map(donating, BODIES)), LLVM_CPU, plan_memory=plan_memory)
    calls = [
        Call(Function(name, [], [], frozenset([0])), [X, np.array(1, np.int32)], [result])
        for name, (_, result) in BODIES.items()
    ]
    assert first_fault(module, calls) is None


@pytest.mark.parametrize("name", ["while", "guarded_loop"])
def test_a_loop_computes_in_the_donated_argument_that_it_carries(name):
    assert dfx.device.memory(donating(name), compiler="dfx", flags=VMVX)[0].peak_bytes < X.nbytes


def test_a_donated_argument_is_sorted_where_it_lies():
    (sort,) = dfx.device.memory(donating("sort"), compiler="dfx", flags=VMVX).footprints
    assert (sort.peak_bytes, sort.copied_bytes) == (0, 0)


def test_the_warning_about_a_write_back_has_the_line_of_its_value():
    text = donating("branch").replace(f"scf.yield %x : {T} }}", f'scf.yield %x : {T} }} loc("net.py":3:1)')
    (warning,) = dfx.device.memory(text, flags=VMVX)[0].warnings
    assert warning.source is not None
    assert "may be copied onto itself" in warning.message


@pytest.mark.parametrize(("trips", "is_fault"), [(2, True), (3, False), (7, False)])
def test_a_loop_that_swaps_its_values_leaves_the_argument_behind(trips, is_fault):
    text = f"""func.func @main(%a: {T}, %b: {T}, %c: {T} {{iree.abi.output = 0 : index}}) -> ({T}, {T}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant {trips} : index
      %y:3 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b, %r = %c) -> ({T}, {T}, {T}) {{
        %sum = arith.addi %p, %q : {T}
        scf.yield %q, %r, %sum : {T}, {T}, {T}
      }}
      return %y#0, %y#2 : {T}, {T}
    }}"""
    assert bool(dfx.device.memory(text, flags=VMVX)[0].warnings) == is_fault


HEAD = "tensor<8xi32>"
OLD_VALUE = f"""func.func @switch(%x: {T} {{iree.abi.output = 0 : index}}, %way: tensor<i32>) -> ({T}, {HEAD}) {{
  %y = "stablehlo.case"(%way) ({{
    stablehlo.return %x : {T}
  }}, {{
    %doubled = stablehlo.add %x, %x : {T}
    stablehlo.return %doubled : {T}
  }}, {{
    %negated = stablehlo.negate %x : {T}
    stablehlo.return %negated : {T}
  }}) : (tensor<i32>) -> {T}
  %head = stablehlo.slice %x [0:8] : ({T}) -> {HEAD}
  return %y, %head : {T}, {HEAD}
}}
func.func @twice(%x: {T} {{iree.abi.output = 0 : index}}, %at: tensor<i32>, %part: {HEAD}) -> ({T}, {HEAD}) {{
  %y = stablehlo.dynamic_update_slice %x, %part, %at : ({T}, {HEAD}, tensor<i32>) -> {T}
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %other = stablehlo.dynamic_update_slice %x, %part, %zero : ({T}, {HEAD}, tensor<i32>) -> {T}
  %seen = stablehlo.dynamic_slice %other, %at, sizes = [8] : ({T}, tensor<i32>) -> {HEAD}
  return %y, %seen : {T}, {HEAD}
}}"""


def test_the_old_value_of_a_donated_argument_is_read_at_the_least_cost():
    switch, twice = (Function(name, [], [], frozenset([0])) for name in ("switch", "twice"))
    calls = [Call(switch, [X, np.array(way, np.int32)], [new, X[:8]]) for way, new in enumerate([X, 2 * X, -X])]
    part = np.arange(8, dtype=np.int32)
    results = [np.concatenate([X[:4], part, X[12:]]), np.concatenate([part[4:], X[8:12]])]
    calls.append(Call(twice, [X, np.array(4, np.int32), part], results))
    assert first_fault(by_dfx(OLD_VALUE, LLVM_CPU), calls) is None
    report = dfx.device.memory(OLD_VALUE, compiler="dfx", flags=VMVX)
    assert [each.copied_bytes // X.nbytes for each in report.footprints] == [0, 1]


MASK = """func.func @main(%mask: tensor<13xi1>, %at: tensor<1xi32>) -> tensor<13xi1> {
  %true = stablehlo.constant dense<true> : tensor<i1>
  %set = "stablehlo.scatter"(%mask, %at, %true) <{scatter_dimension_numbers = #stablehlo.scatter<
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>, unique_indices = true}> ({
  ^bb0(%old: tensor<i1>, %new: tensor<i1>):
    stablehlo.return %new : tensor<i1>
  }) : (tensor<13xi1>, tensor<1xi32>, tensor<i1>) -> tensor<13xi1>
  return %set : tensor<13xi1>
}"""


def test_a_scatter_into_booleans_stays_in_place():
    call = Call(Function("main", [], []), [np.zeros(13, bool), np.array([4], np.int32)], [np.arange(13) == 4])
    assert first_fault(by_dfx(MASK, LLVM_CPU), [call]) is None


STATE = f"""util.global private mutable @a = dense<1> : {T}
util.global private mutable @b = dense<2> : {T}
func.func @step(%p: i1) {{
  %old = util.global.load @a : {T}
  %y = scf.if %p -> {T} {{ {DOUBLE}
    scf.yield %new : {T} }} else {{ scf.yield %old : {T} }}
  util.global.store %y, @a : {T}
  return
}}
func.func @swap() {{
  %a = util.global.load @a : {T}
  %b = util.global.load @b : {T}
  util.global.store %a, @b : {T}
  util.global.store %b, @a : {T}
  return
}}
func.func @get() -> {T} {{
  %a = util.global.load @a : {T}
  return %a : {T}
}}"""


def test_globals_that_pass_through_a_branch_or_a_swap_keep_their_sizes_and_are_not_copied():
    report = dfx.device.memory(STATE, compiler="dfx", flags=VMVX)
    figures = [(each.peak_bytes, each.copied_bytes) for each in report.footprints]
    assert figures == [(X.nbytes, 0), (0, 0), (X.nbytes, X.nbytes)]


def test_a_size_past_64_bits_does_not_wrap_around():
    outer = """func.func @main(%x: tensor<?xi32>) -> tensor<?x?xi32> {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : tensor<?xi32>
      %empty = tensor.empty(%n, %n) : tensor<?x?xi32>
      %y = linalg.broadcast ins(%x : tensor<?xi32>) outs(%empty : tensor<?x?xi32>) dimensions = [0]
      return %y : tensor<?x?xi32>
    }"""
    assert dfx.device.memory(outer, shapes={0: [1 << 31]}, flags=VMVX)[0].peak_bytes == 1 << 64


def test_a_mutable_torch_argument_is_updated_where_it_lies():
    value = "!torch.vtensor<[4096],f32>"
    model = f"""func.func @main(%x: !torch.tensor<[4096],f32>, %y: {value}) {{
      %old = torch.copy.to_vtensor %x : {value}
      %one = torch.constant.int 1
      %new = torch.aten.add.Tensor %old, %y, %one : {value}, {value}, !torch.int -> {value}
      torch.overwrite.tensor.contents %new overwrites %x : {value}, !torch.tensor<[4096],f32>
      return
    }}"""
    main = dfx.device.memory(model, compiler="dfx", flags=VMVX)["main"]
    assert (main.peak_bytes, main.copied_bytes, main.overwritten_arguments) == (0, 0, [0])
