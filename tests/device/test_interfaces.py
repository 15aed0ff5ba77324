"""Modules keep the promises of IREE's interfaces: to a user that dfx has no row for, and to an asynchronous caller.

The caller signals a wait fence, and fills the arguments, only after the call has returned.
"""

import numpy as np
import pytest

from tests.device.iree_faults import T, X, wide
from tests.oracles.trials import VMVX, by_dfx
from tests.oracles.wide_programs import Signature, WideCall

ASYNC = 'attributes {iree.abi.model = "coarse-fences"}'


def fault(text, calls):
    return wide(text, calls).fault(by_dfx(text))


def async_call(name, arguments, results, **more):
    return WideCall(Signature(name, [], [], has_fences=True, **more), arguments, (), results, [])


def test_a_value_lives_until_a_check_has_read_it():
    text = f"""util.func public @main(%x: {T}) -> {T} {{
      %square = arith.muli %x, %x : {T}
      check.expect_eq(%square, %square) : {T}
      %y = arith.addi %x, %x : {T}
      util.return %y : {T}
    }}"""
    assert fault(text, [WideCall(Signature("main", [], []), [X], (), [2 * X], [X * X])]) is None


def test_a_type_of_a_custom_module_is_passed_on():
    text = f"""func.func private @custom.describe({T}) -> !custom.string
    func.func @main(%x: {T}) -> !custom.string {{
      %square = arith.muli %x, %x : {T}
      %name = call @custom.describe(%square) : ({T}) -> !custom.string
      return %name : !custom.string
    }}"""
    assert b"-> !vm.ref<!custom.string>" in by_dfx(text, [*VMVX, "--compile-to=vm"])


STATE = f"""util.global private mutable @state = dense<1> : {T}
util.func public @poke(%part: tensor<2xi32>) {ASYNC} {{
  %old = util.global.load @state : {T}
  %new = tensor.insert_slice %part into %old[3] [2] [1] : tensor<2xi32> into {T}
  util.global.store %new, @state : {T}
  util.return
}}
util.func public @read() -> {T} {ASYNC} {{
  %state = util.global.load @state : {T}
  util.return %state : {T}
}}"""


def test_a_call_without_results_does_not_block_and_changes_no_earlier_result():
    before = np.ones_like(X)
    after = np.concatenate([before[:3], X[6:], before[5:]])
    calls = [async_call("read", [], [before]), async_call("poke", [X[6:]], []), async_call("read", [], [after])]
    assert fault(STATE, calls) is None


@pytest.mark.parametrize(
    ("returned", "results"), [("%y, %y", [X * X, X * X]), ("%x, %x", [X, X])], ids=["new", "given"]
)
def test_the_copy_of_a_result_runs_between_the_two_fences(returned, results):
    text = f"""util.func public @main(%x: {T}) -> ({T}, {T}) {ASYNC} {{
      %y = arith.muli %x, %x : {T}
      util.return {returned} : {T}, {T}
    }}"""
    assert fault(text, 3 * [async_call("main", [X], results)]) is None


def test_a_donated_argument_is_written_between_the_two_fences():
    text = f"""util.func public @main(%x: {T} {{iree.abi.output = 0 : index}}) -> ({T}, {T}) {ASYNC} {{
      %y = arith.muli %x, %x : {T}
      util.return %y, %x : {T}, {T}
    }}"""
    assert fault(text, 3 * [async_call("main", [X], [X * X, X], donated={0: 0})]) is None
