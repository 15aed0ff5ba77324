"""The last check of a compile refuses a write to a caller's buffer, on any path that can be taken."""

from contextlib import nullcontext

import pytest

import dfx
from dfx.ir import EditError
from dfx.pipeline._checks import check_ownership

R = "!stream.resource<external>"


@pytest.mark.parametrize(("trips", "is_refused"), [("%c4", False), ("%c0", True), ("%n", True)])
def test_the_result_of_a_loop_is_its_initial_value_only_if_it_may_make_no_trip(trips, is_refused):
    program = dfx.parse(f"""util.func public @f(%view: !hal.buffer_view, %n: index, %byte: i8) {{
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %given = stream.tensor.import %view : !hal.buffer_view -> tensor<4xi8> in {R}{{%c4}}
      cf.br ^head(%c0, %given : index, {R})
    ^head(%i: index, %last: {R}):
      %goes_on = arith.cmpi slt, %i, {trips} : index
      cf.cond_br %goes_on, ^body, ^exit
    ^body:
      %new = stream.resource.alloc uninitialized : {R}{{%c4}}
      cf.br ^head(%c4, %new : index, {R})
    ^exit:
      %done = stream.cmd.execute with(%last as %target: {R}{{%c4}}) {{
        stream.cmd.fill %byte, %target[%c0 for %c4] : i8 -> {R}{{%c4}}
      }} => !stream.timepoint
      util.return
    }}""")
    with pytest.raises(EditError, match="not the module's own") if is_refused else nullcontext():
        check_ownership(dfx.solve(program))
