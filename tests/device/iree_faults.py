"""A small program for each fault of IREE that dfx works around, with the calls that show the fault."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.device import test_guards as guards
from tests.oracles.execution import DRIVERS, first_fault
from tests.oracles.tensor_programs import Call, Function, TensorProgram
from tests.oracles.wide_execution import Environment, execute_wide
from tests.oracles.wide_programs import Signature, WideCall, imported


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


def wide(text, calls, imports=()):
    """For a program that needs more of its caller. Each of `imports` takes storage for its result."""
    environment = Environment({}, dict.fromkeys(imports, True))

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

LOOP_IN_AN_INITIALIZER = plain(results_case("loop-in-an-initializer"), [], [6 * X[:4]])
