"""A small program for each fault of IREE that dfx works around, with the calls that show the fault."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.device import test_guards as guards
from tests.oracles.execution import DRIVERS, first_fault
from tests.oracles.tensor_programs import Call, Function, TensorProgram
from tests.oracles.wide_execution import Environment, execute_wide
from tests.oracles.wide_programs import SCOPE, Signature, WideCall, imported


@dataclass(frozen=True)
class Example:
    text: str
    fault: Callable[[bytes], str | None]
    """Runs a compiled module, and says what goes wrong."""


def results_case(name):
    return (Path(__file__).parents[1] / "cases" / "results" / f"{name}.mlir").read_text()


def plain(text, arguments, results):
    calls = [Call(Function("main", [], []), arguments, results)]
    return Example(text, lambda module: first_fault(module, calls))


def on_vulkan(text, *pairs):
    """Each pair has the arguments and the results of one call."""
    calls = [Call(Function("main", [], []), arguments, results) for arguments, results in pairs]
    return Example(text, lambda module: first_fault(module, calls, ["vulkan"]))


def wide(text, calls, imports=(), parameters=None):
    """For a program that needs more of its caller. Each of `imports` takes storage for its result."""
    environment = Environment(parameters or {}, dict.fromkeys(imports, True))

    def fault(module):
        faults = (execute_wide(module, environment, calls, driver).fault for driver in DRIVERS)
        return next(filter(None, faults), None)

    return Example(text, fault)


def guarded(name):
    return Example(guards.CASES[name][0], lambda module: guards.fault(name, lambda _: module))


def generated(seed):
    program = TensorProgram(seed)
    return Example(program.text, lambda module: first_fault(module, program.calls()))


X = np.arange(8, dtype=np.int32) + 1
ROWS = X.reshape(4, 2)
V, T = "!torch.vtensor", "tensor<8xi32>"

LAST_ROW = plain(
    f"""func.func @main(%x: {V}<[4,2],si32>, %row: {V}<[2],si32>) -> {V}<[4,2],si32> {{
      %axis = torch.constant.int 0
      %last = torch.constant.int -1
      %y = torch.aten.select_scatter %x, %row, %axis, %last
        : {V}<[4,2],si32>, {V}<[2],si32>, !torch.int, !torch.int -> {V}<[4,2],si32>
      return %y : {V}<[4,2],si32>
    }}""",
    [ROWS, -X[:2]],
    [np.vstack([ROWS[:-1], -X[:2]])],
)

ROW_AT_A_NEGATIVE_TENSOR = plain(
    f"""func.func @main(%x: {V}<[4,2],si32>, %row: {V}<[1,2],si32>, %at: {V}<[1],si64>) -> {V}<[4,2],si32> {{
      %indices = torch.prim.ListConstruct %at : ({V}<[1],si64>) -> !torch.list<optional<vtensor>>
      %accumulate = torch.constant.bool false
      %y = torch.aten.index_put %x, %indices, %row, %accumulate
        : {V}<[4,2],si32>, !torch.list<optional<vtensor>>, {V}<[1,2],si32>, !torch.bool -> {V}<[4,2],si32>
      return %y : {V}<[4,2],si32>
    }}""",
    [ROWS, -ROWS[:1], np.array([-1])],
    [np.vstack([ROWS[:-1], -ROWS[:1]])],
)

IMPORT_THAT_WRITES = wide(
    f"""util.func private @host.f(%x: {T}, %into: {T} {{iree.abi.output = 0 : index}}) -> {T}
    util.func public @main(%x: {T}) -> ({T}, {T}) {{
      %square = arith.muli %x, %x : {T}
      %y = util.call @host.f(%x, %square) : ({T}, {T}) -> {T}
      util.return %y, %square : {T}, {T}
    }}""",
    [WideCall(Signature("main", [], []), [X], (), [imported(X), X * X], [])],
    imports=["f"],
)

_DOUBLED = 2 * X.reshape(2, 4)
SHIFTED_CONSTANT = plain(
    results_case("constant-shifted-in-place"), [0 * _DOUBLED], [np.hstack([_DOUBLED[:, :1], _DOUBLED[:, :-1]])]
)

_SQUARE = np.arange(1024, dtype=np.int32).reshape(32, 32)
_SUMS = _SQUARE.sum(0)
OUTER_SUM = plain(results_case("reduction-used-twice"), [_SQUARE], [np.add.outer(_SUMS, _SUMS)])

TRANSIENTS_IN_A_LOOP = wide(
    results_case("transients-in-a-loop"),
    [WideCall(Signature("main", [], [], has_transients=True), [X[:2]], (2,), [X[0] + np.arange(0, 300, 60)], [])],
)

_TABLE = np.arange(24, dtype=np.int32)
PART_OF_A_PARAMETER = wide(
    f"""util.func public @main(%x: {T}) -> {T} {{
      %scope = util.buffer.constant : !util.buffer = "{SCOPE}"
      %key = util.buffer.constant : !util.buffer = "table"
      %offset = arith.constant 64 : i64
      %part = flow.parameter.load %scope::%key[%offset] : {T}
      %y = arith.addi %x, %part : {T}
      util.return %y : {T}
    }}""",
    [WideCall(Signature("main", [], []), [X], (), [X + _TABLE[16:]], [])],
    parameters={"table": _TABLE},
)

LOOP_IN_AN_INITIALIZER = plain(results_case("loop-in-an-initializer"), [], [6 * X[:4]])

POWERS_IN_AN_INITIALIZER = plain(
    f"""util.global private @power : {T}
    util.initializer {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %base = arith.constant dense<{X.tolist()}> : {T}
      %power = scf.for %i = %c0 to %c3 step %c1 iter_args(%old = %base) -> {T} {{
        %new = arith.muli %old, %base : {T}
        scf.yield %new : {T}
      }}
      util.global.store %power, @power : {T}
      util.return
    }}
    util.func public @main() -> {T} {{
      %power = util.global.load @power : {T}
      util.return %power : {T}
    }}""",
    [],
    [X**4],
)

TRANSIENTS_AND_STATE = wide(
    f"""util.global private mutable @state = dense<2> : {T}
    util.func public @main(%x: {T}, %transients: !hal.buffer {{iree.abi.transients}}) -> {T} {{
      %state = util.global.load @state : {T}
      %y = arith.muli %x, %state : {T}
      util.return %y : {T}
    }}
    util.func public @scale(%factors: tensor<4xi32>, %number: i32) {{
      %at = arith.index_cast %number : i32 to index
      %old = util.global.load @state : {T}
      %head = tensor.extract_slice %old[0] [4] [1] : {T} to tensor<4xi32>
      %part = arith.muli %head, %factors : tensor<4xi32>
      %new = tensor.insert_slice %part into %old[%at] [4] [1] : tensor<4xi32> into {T}
      util.global.store %new, @state : {T}
      util.return
    }}""",
    [
        WideCall(Signature("scale", [], []), [X[:4]], (4,), [], []),
        WideCall(Signature("main", [], [], has_transients=True), [X], (), [2 * X * np.r_[1, 1, 1, 1, X[:4]]], []),
    ],
)

CALLEE_WITH_A_CHECK = wide(
    f"""util.func private @f(%a: {T}, %b: {T}) -> {T} {{
      check.expect_eq(%a, %a) : {T}
      %twice = arith.addi %a, %a : {T}
      %difference = arith.subi %twice, %b : {T}
      util.return %difference : {T}
    }}
    util.func public @main(%x: {T}) -> {T} {{
      %square = arith.muli %x, %x : {T}
      %first = util.call @f(%x, %square) : ({T}, {T}) -> {T}
      %y = util.call @f(%first, %first) : ({T}, {T}) -> {T}
      util.return %y : {T}
    }}""",
    [WideCall(Signature("main", [], []), [X], (), [2 * X - X * X], [X, 2 * X - X * X])],
)

RESULT_IN_LARGER_STORAGE = wide(
    """util.func public @main(%storage: tensor<?xi32> {iree.abi.output = 0 : index}, %x: tensor<?xi32>)
        -> tensor<?xi32> attributes {iree.abi.model = "coarse-fences"} {
      %y = arith.muli %x, %x : tensor<?xi32>
      util.return %y : tensor<?xi32>
    }""",
    [WideCall(Signature("main", [], [], donated={0: 0}, has_fences=True), [X, X[:3]], (), [X[:3] ** 2], [])],
)

ONLY_COPIES = on_vulkan(
    f"""func.func @main(%a: {T}, %b: {T}) -> tensor<16xi32> {{
      %y = tensor.concat dim(0) %a, %b : ({T}, {T}) -> tensor<16xi32>
      return %y : tensor<16xi32>
    }}""",
    *(([X + n, X * n], [np.concatenate([X + n, X * n])]) for n in (1, 2)),
)

_BYTES = X[:7].astype(np.int8)
PARTIAL_WORD = on_vulkan(
    """func.func @main(%x: tensor<7xi8>) -> tensor<7xi8> {
      %y = arith.muli %x, %x : tensor<7xi8>
      return %y : tensor<7xi8>
    }""",
    ([_BYTES], [_BYTES * _BYTES]),
)
_COLUMNS = np.arange(37 * 48, dtype=np.int32).reshape(37, 48)
CENTRED_COLUMNS = on_vulkan(
    """func.func @main(%x: tensor<37x48xi32>) -> tensor<37x48xi32> {
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
        : (tensor<37x48xi32>, tensor<i32>) -> tensor<48xi32>
      %wide = stablehlo.broadcast_in_dim %sums, dims = [1] : (tensor<48xi32>) -> tensor<37x48xi32>
      %y = stablehlo.subtract %x, %wide : tensor<37x48xi32>
      return %y : tensor<37x48xi32>
    }""",
    ([_COLUMNS], [_COLUMNS - _COLUMNS.sum(0, dtype=np.int32)]),
)
_LARGE_BYTES = np.arange(60, 68, dtype=np.int8)
WRAPPED_BYTES = on_vulkan(
    """func.func @main(%x: tensor<8xi8>) -> tensor<8xi8> {
      %twice = arith.addi %x, %x : tensor<8xi8>
      %y = arith.maxsi %twice, %x : tensor<8xi8>
      return %y : tensor<8xi8>
    }""",
    ([_LARGE_BYTES], [np.maximum(_LARGE_BYTES + _LARGE_BYTES, _LARGE_BYTES)]),
)
